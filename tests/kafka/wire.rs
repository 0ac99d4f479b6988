//! Every call of the wire client against real brokers, with Kafka's own clients as the judge.

use std::{collections::BTreeMap, fmt::Debug, slice, time::Duration};

use flyball::{
    kafka::{Batch, Client, Code, Compression, Endpoint, Position, Record, Replicas, Tail},
    model::{
        BrokerId, EntityName, Gate, GroupId, Limit, Partition, QuotaEntity, QuotaKind, Settings,
        Side, Topic, Write,
    },
};
use lab::{Cluster, ClusterSpec, Lab, MB, PATIENCE, Resource, wait_until};
use tokio::time::{Instant, sleep};

const ONE: BrokerId = BrokerId(1);
const TWO: BrokerId = BrokerId(2);

#[test]
fn every_call_works_on_real_brokers() {
    let spec = ClusterSpec::brokers(2).log_dirs(2).racks(&["east", "west"]);
    Lab::builder().cluster(spec).run_inside(async |lab| {
        let kafka = lab.cluster();
        let client = Client::connect(Endpoint::plaintext(&kafka.bootstrap()).unwrap()).await;
        let client = client.unwrap().with_timeout(Duration::from_secs(20));
        creates_topics(kafka, &client).await;
        reads_what_it_writes_in_every_codec(kafka, &client).await;
        changes_settings(kafka, &client).await;
        moves_partitions(kafka, &client).await;
        reads_group_offsets(kafka, &client).await;
        outlasts_a_frozen_broker(kafka, &client).await;
    });
}

/// Brokers learn of a change some time after the controller has accepted it.
pub async fn eventually<T: PartialEq + Debug>(expected: T, mut read: impl AsyncFnMut() -> T) {
    let deadline = Instant::now() + PATIENCE;
    loop {
        let found = read().await;
        if found == expected || Instant::now() > deadline {
            return assert_eq!(found, expected);
        }
        sleep(Duration::from_millis(50)).await;
    }
}

async fn creates_topics(kafka: &Cluster, client: &Client) {
    let (topic, absent) = (Topic::from("events"), Topic::from("absent"));
    let replicas = Replicas::On(vec![vec![ONE, TWO]]);
    let configs = [("retention.ms", "86400000")];
    assert_eq!(client.create_topic(&topic, &replicas, &configs).await, Ok(true));
    assert_eq!(client.create_topic(&topic, &replicas, &configs).await, Ok(false));
    client.create_partitions(&topic, 1, &[vec![TWO, ONE]]).await.unwrap();
    let too_many = Replicas::Anywhere { partitions: 1, factor: Some(3) };
    let refusal = client.create_topic(&absent, &too_many, &[]).await.unwrap_err();
    assert_eq!(refusal.code(), Some(Code::InvalidReplicationFactor));
    eventually(Ok(TWO), async || client.leader(&Partition::new("events", 1)).await).await;
    wait_until("the referee sees it", || kafka.replicas("events") == [[1, 2], [2, 1]]);

    let both = [topic.clone(), absent.clone()];
    let topology = client.topology_of(&both).await.unwrap();
    assert_eq!(topology, client.topology().await.unwrap());
    assert_eq!(topology.brokers[&TWO].rack.as_deref(), Some("west"));
    assert_eq!(topology.topics[&topic][1].in_sync, [TWO, ONE]);
    assert!(client.topic_id(&topic).await.unwrap().is_some_and(|id| id != 0));
    assert_eq!(client.topic_id(&absent).await, Ok(None));

    let configs = client.topic_configs(&both, &["retention.ms", "cleanup.policy"]).await;
    let configs = configs.complete().unwrap();
    assert_eq!(configs.len(), 1);
    assert_eq!(Vec::from_iter(configs[&topic].values()), ["delete", "86400000"]);
    let configs = client.broker_configs(TWO, &["num.replica.fetchers"]).await.unwrap();
    assert_eq!(configs["num.replica.fetchers"], "1");
}

fn batch(values: &[&str], codec: Compression) -> Batch {
    let entries = values.iter().map(|value| (None, Some(value.to_string().into())));
    Batch::compressed(entries, None, codec).unwrap()
}

fn values(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.value.as_ref().unwrap()).unwrap()).collect()
}

async fn read(tail: &mut Tail, count: usize) -> Vec<Record> {
    let mut records = Vec::new();
    eventually((count, true), async || {
        records.extend(tail.next().await.unwrap_or_default());
        (records.len(), tail.at_end())
    })
    .await;
    records.sort_by_key(|record| (record.partition, record.offset));
    records
}

async fn reads_what_it_writes_in_every_codec(kafka: &Cluster, client: &Client) {
    use Compression::{Gzip, Lz4, Snappy, Zstd};
    let partitions = [0, 1].map(|index| Partition::new("events", index));
    for (offset, codec) in (0..).step_by(2).zip([Gzip, Snappy, Lz4, Zstd]) {
        assert_eq!(client.produce(&partitions[0], batch(&["a", "b"], codec)).await, Ok(offset));
    }
    let mut connection = client.dedicated(TWO).await.unwrap();
    let batches = partitions.clone().map(|p| (p, batch(&["c", "d"], Compression::None)));
    let outcomes = connection.produce(&batches, flyball::kafka::Acks::All).await.unwrap();
    let refusal = outcomes[&partitions[0]].as_ref().unwrap_err();
    assert_eq!(refusal.code(), Some(Code::NotLeaderOrFollower));
    assert_eq!(outcomes[&partitions[1]], Ok(0));
    assert_eq!(kafka.end_offsets("events"), [8, 2]);

    let topology = client.topology().await.unwrap();
    use Position::{Earliest, Latest, LatestCommitted};
    for (position, expected) in [(Earliest, [0, 0]), (Latest, [8, 2]), (LatestCommitted, [8, 2])] {
        let offsets = client.offsets(&topology, &partitions, position).await.complete().unwrap();
        assert_eq!(Vec::from_iter(offsets.into_values()), expected);
    }
    let (first, _) = client.records_at(ONE, &partitions[0], 3).await.unwrap();
    assert_eq!(values(&first), ["b"]);
    assert_eq!(first[0].timestamp, None, "flyball stamps no record");

    let mut tail = client.tail_from("events".into(), [(0, 1)].into());
    assert_eq!(values(&read(&mut tail, 9).await).concat(), "bababab".to_owned() + "cd");

    let swap = BTreeMap::from([(partitions[0].clone(), Some(vec![TWO, ONE]))]);
    assert_eq!(client.reassign(&swap).await[&partitions[0]], Ok(()));
    let elected = client.elect_preferred_leaders(&partitions).await;
    assert_eq!(Vec::from_iter(elected.into_values()), [Ok(()), Ok(())]);
    eventually(Ok(TWO), async || client.leader(&partitions[0]).await).await;
    eventually(Ok(8), async || client.produce(&partitions[0], batch(&["e"], Gzip)).await).await;
    assert_eq!(values(&read(&mut tail, 1).await), ["e"]);
}

async fn changes_settings(kafka: &Cluster, client: &Client) {
    let topic = Topic::from("events");
    let entity = QuotaEntity {
        user: Some(EntityName::Default),
        client_id: Some(EntityName::Named("A->B|task 0".into())),
    };
    let limits = [
        Limit::Throttle(ONE, Gate::Leader),
        Limit::Throttle(ONE, Gate::LogDir),
        Limit::Throttle(TWO, Gate::Follower),
        Limit::Quota(entity, QuotaKind::Produce),
    ];
    kafka.set_config(Resource::BrokerDefaults, "leader.replication.throttled.rate", 900_000_000);
    let before = kafka.throttles();

    for (rate, list) in [(Some(5 * MB), Some("0:1,1:2".parse().unwrap())), (None, None)] {
        let mut writes = Vec::from(limits.clone().map(|limit| Write::Limit(limit, rate)));
        writes.push(Write::List(topic.clone(), Side::Leader, list.clone()));
        writes.push(Write::List("absent".into(), Side::Leader, list.clone()));
        let mut results = client.write_settings(&writes).await;
        assert!(results.pop().unwrap().unwrap_err().is_unknown_topic());
        assert_eq!(results, [const { Ok(()) }; 5]);

        let topics = [topic.clone(), "absent".into()];
        let unset = topics.iter().flat_map(|t| Side::ALL.map(|side| ((t.clone(), side), None)));
        let expected = Settings {
            limits: limits.clone().map(|limit| (limit, rate)).into(),
            lists: unset.chain([((topic.clone(), Side::Leader), list)]).collect(),
            ..Settings::default()
        };
        eventually(Ok(expected), async || client.read_settings(&limits, &topics).await.complete())
            .await;
        let added = if rate.is_some() { 5 } else { 0 };
        wait_until("the referee agrees", || kafka.throttles().len() == before.len() + added);
    }
}

async fn moves_partitions(kafka: &Cluster, client: &Client) {
    let bulk = Partition::new("bulk", 0);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 5 * MB);
    let survey = client.log_dirs(ONE, Some(slice::from_ref(&bulk))).await.unwrap();
    assert_eq!(Vec::from_iter(survey.replicas.keys()), [&bulk]);
    assert_eq!(survey.replicas[&bulk].size.0, kafka.bytes_on(1, "bulk"));
    assert!(survey.dirs.iter().all(|dir| dir.disk.is_some_and(|disk| disk.usable <= disk.total)));

    let other = survey.dirs[usize::from(1 - survey.replicas[&bulk].dir)].path.clone();
    let outcomes = client.move_to_dirs(ONE, &[(bulk.clone(), other.clone())].into()).await;
    assert_eq!(outcomes[&bulk], Ok(()));
    eventually((other, None), async || {
        let survey = client.log_dirs(ONE, None).await.unwrap();
        let replica = survey.replicas[&bulk];
        (survey.dirs[usize::from(replica.dir)].path.clone(), replica.future)
    })
    .await;

    kafka.set_config(Resource::Broker(1), "leader.replication.throttled.rate", 1);
    kafka.set_config(Resource::Topic("bulk"), "leader.replication.throttled.replicas", "*");
    let unknown = Partition::new("bulk", 1);
    let targets = [&bulk, &unknown].map(|partition| (partition.clone(), Some(vec![TWO])));
    let outcomes = client.reassign(&targets.into()).await;
    assert_eq!(outcomes[&bulk], Ok(()));
    assert!(outcomes[&unknown].as_ref().unwrap_err().is_unknown_topic());
    let listed = &client.reassignments().await.unwrap()[&bulk];
    assert_eq!((&listed.adding[..], &listed.removing[..]), (&[TWO][..], &[ONE][..]));
    for _ in 0..2 {
        assert_eq!(client.reassign(&[(bulk.clone(), None)].into()).await[&bulk], Ok(()));
    }
    wait_until("the move is undone", || kafka.replicas("bulk") == [[1]]);
}

async fn reads_group_offsets(kafka: &Cluster, client: &Client) {
    let _readers = kafka.consume("readers", "bulk", Duration::from_millis(100));
    let end = kafka.end_offsets("bulk")[0] as i64;
    let groups = ["readers", "nobody"].map(GroupId::from);
    let commits = [(Partition::new("bulk", 0), end)].into();
    let expected = [(groups[0].clone(), commits), (groups[1].clone(), BTreeMap::new())].into();
    eventually(Ok(expected), async || client.committed_offsets(&groups).await.complete()).await;

    let listed = client.groups().await.complete().unwrap();
    let listed = listed.iter().map(|g| (g.id.as_str(), &*g.state, &*g.protocol_type));
    assert_eq!(Vec::from_iter(listed), [("readers", "Stable", "consumer")]);
}

async fn outlasts_a_frozen_broker(kafka: &Cluster, client: &Client) {
    let client = client.with_timeout(Duration::from_secs(2));
    let limits = [ONE, TWO].map(|broker| Limit::Throttle(broker, Gate::Follower));
    let known = async || {
        let read = client.read_settings(&limits, &[]).await;
        Vec::from_iter(read.found.limits.into_keys())
    };
    kafka.pause(1);
    eventually(true, async || client.reassignments().await.is_ok()).await;
    eventually(limits[1..].to_vec(), known).await;
    let write = [Write::List("bulk".into(), Side::Leader, None)];
    eventually(vec![Ok(())], async || client.write_settings(&write).await).await;
    kafka.resume(1);
    eventually(limits.to_vec(), known).await;
}
