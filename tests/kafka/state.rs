//! The state topic, the election and the fenced journal.

use std::{sync::Arc, time::Duration};

use flyball::{
    kafka::{self, Client, Endpoint, Membership, Protocol},
    model::{BrokerId, Partition, Scope},
    state::{Batch, Candidate, Election, Error, Fault, Journal, Preference, Record, Store},
};
use lab::{Cluster, ClusterSpec, Lab, PATIENCE};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout};

const TOPIC: &str = "state";
const MOVES: &Scope = &Scope::Moves;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Note(String);

impl Record for Note {
    const KIND: &'static str = "note";
}

#[test]
fn one_broker_keeps_records_and_elects_owners() {
    Lab::builder().cluster(ClusterSpec::brokers(1)).run_inside(async |lab| {
        let kafka = lab.cluster();
        a_reader_creates_nothing_and_sees_what_is_written_later(kafka).await;
        an_unfit_topic_is_refused(kafka).await;
        let store = open(kafka, true).await;
        a_newer_record_is_never_overwritten(kafka, &store).await;
        a_standby_takes_over_only_from_an_owner_that_left(&store).await;
        a_sidecar_displaces_a_fallback_without_overlap(&store).await;
        a_dead_standby_does_not_interrupt_the_owner(kafka, &store).await;
        a_later_writer_fences_the_journal(kafka, &store).await;
        a_lost_topic_is_not_an_empty_journal(kafka, &store).await;
    });
}

async fn a_reader_creates_nothing_and_sees_what_is_written_later(kafka: &Cluster) {
    let reader = open(kafka, false).await;
    assert_eq!(read(&reader, "a"), None);
    assert_eq!(reader.write(&put("a", "1")).await, Err(Error::Absent(TOPIC.into())));
    assert_eq!(kafka.topics(), [""; 0]);

    let writer = open(kafka, true).await;
    let mut rng = fastrand::Rng::with_seed(1);
    let plan: String = (0..4_000_000).map(|_| rng.alphanumeric()).collect();
    writer.write(put("a", "1").put(MOVES, "plan", &Note(plan.clone()))).await.unwrap();
    assert_eq!(read(&writer, "a").unwrap(), "1");
    until("the reader has the plan", || read(&reader, "plan").as_ref() == Some(&plan)).await;

    writer.write(Batch::default().delete::<Note>(MOVES, "plan")).await.unwrap();
    let late = open(kafka, false).await;
    assert_eq!((read(&late, "a"), read(&late, "plan")), (Some("1".into()), None));
}

async fn an_unfit_topic_is_refused(kafka: &Cluster) {
    kafka.create_topic("wide", &[[1], [1]]);
    kafka.create_topic("orders", &[[1]]);
    for (topic, why) in [("wide", "2 partitions"), ("orders", "cleanup.policy is delete")] {
        let error = Store::open(connect(kafka).await, topic.into(), true).await.unwrap_err();
        assert!(error.to_string().contains(why), "{error}");
    }
}

async fn a_newer_record_is_never_overwritten(kafka: &Cluster, store: &Store) {
    let client = connect(kafka).await;
    let (key, _) = put("a", "").records().next().unwrap();
    let write_raw = async |value: Option<&'static str>| {
        let batch = kafka::Batch::new([(Some(key.clone()), value.map(Into::into))], None).unwrap();
        client.produce(&Partition::new(TOPIC, 0), batch).await.unwrap();
        store.catch_up().await.unwrap();
    };
    write_raw(Some(r#"{"version":2}"#)).await;
    let refused = store.write(&put("a", "2")).await;
    assert!(matches!(refused, Err(Error::Fault(Fault::Newer { version: 2, .. }))), "{refused:?}");
    write_raw(None).await;
    store.write(&put("a", "2")).await.unwrap();
}

async fn a_standby_takes_over_only_from_an_owner_that_left(store: &Store) {
    assert_eq!(store.owner(MOVES).await, Ok(None));
    let first = stand(store, "first", Preference::Full);
    let lease = soon(first.won()).await;
    let mut journal = Journal::open(store, lease.clone()).await.unwrap();
    for count in 0..20 {
        journal.commit(&put("count", &count.to_string())).await.unwrap();
        assert_eq!(read(store, "count").unwrap(), count.to_string());
    }

    let second = stand(store, "second", Preference::Full);
    soon(async {
        while store.roster(MOVES).await.unwrap().standbys.is_empty() {
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
    assert_eq!(store.owner(MOVES).await.unwrap().unwrap(), "first");
    assert!(lease.is_valid() && second.lease().is_none());

    first.resign().await;
    assert_eq!(journal.commit(&put("count", "late")).await, Err(Error::LeaseLapsed(Scope::Moves)));
    Journal::open(store, soon(second.won()).await).await.unwrap();
    assert_eq!(read(store, "count").unwrap(), "19");
    second.resign().await;
    assert_eq!(store.owner(MOVES).await, Ok(None));
}

async fn a_sidecar_displaces_a_fallback_without_overlap(store: &Store) {
    let lone = stand(store, "move", Preference::Fallback);
    let lease = soon(lone.won()).await;
    let sidecar = stand(store, "run", Preference::Full);
    soon(sidecar.won()).await;
    assert!(!lease.is_valid() && lone.lease().is_none());
    sidecar.resign().await;
    soon(lone.won()).await;
    lone.resign().await;
}

async fn a_dead_standby_does_not_interrupt_the_owner(kafka: &Cluster, store: &Store) {
    let owner = stand(store, "owner", Preference::Full);
    let lease = soon(owner.won()).await;
    let session = Duration::from_secs(10);
    let protocol = Protocol { kind: "flyball", name: "owner-v1", session, rebalance: session };
    let mut dead = Membership::new("flyball.moves".into(), protocol);
    let mut coordinator = connect(kafka).await.connection(BrokerId(1));
    coordinator.join_group(&mut dead, "{}".into()).await.unwrap();
    coordinator.sync_group(&dead, Vec::new()).await.unwrap();

    // This join is held until the dead member's session runs out, which is longer than a lease.
    let newcomer = stand(store, "newcomer", Preference::Full);
    soon(async {
        let admitted = async {
            while store.roster(MOVES).await.unwrap().standbys.is_empty() {}
        };
        tokio::select! {
            () = admitted => {}
            () = until("the lease lapses", || !lease.is_valid()) => panic!("the owner was interrupted"),
        }
    })
    .await;
    assert!(newcomer.lease().is_none());
    newcomer.resign().await;
    owner.resign().await;
}

async fn a_later_writer_fences_the_journal(kafka: &Cluster, store: &Store) {
    let owner = stand(store, "owner", Preference::Full);
    let mut journal = Journal::open(store, soon(owner.won()).await).await.unwrap();
    let client = connect(kafka).await;
    client.transactional_producer("flyball.moves", Partition::new(TOPIC, 0)).await.unwrap();
    assert_eq!(journal.commit(&put("b", "1")).await, Err(Error::Fenced(Scope::Moves)));
    store.catch_up().await.unwrap();
    assert_eq!(read(store, "b"), None);
    // The group still says who the owner is, so a stray writer cannot lock it out.
    journal.commit(&put("b", "2")).await.unwrap();
    owner.resign().await;
}

async fn a_lost_topic_is_not_an_empty_journal(kafka: &Cluster, store: &Store) {
    let lost = Fault::Lost(TOPIC.into());
    kafka.delete_topic(TOPIC);
    until("the loss is noticed", || store.view().err().as_ref() == Some(&lost)).await;
    let fresh = open(kafka, true).await;
    assert_eq!(read(&fresh, "b"), None);
    let outgrown = (0..200).fold(Batch::default(), |mut batch, name| {
        batch.merge(put(&name.to_string(), ""));
        batch
    });
    fresh.write(&outgrown).await.unwrap();
    sleep(Duration::from_secs(3)).await;
    assert_eq!(store.write(&put("b", "3")).await, Err(Error::Fault(lost)));
}

#[test]
fn the_owner_keeps_its_journal_when_its_leader_and_both_coordinators_are_killed() {
    Lab::builder().cluster(ClusterSpec::brokers(3)).run_inside(async |lab| {
        let kafka = lab.cluster();
        let (client, store) = (connect(kafka).await, open(kafka, true).await);
        let owner = stand(&store, "owner", Preference::Full);
        let lease = soon(owner.won()).await;
        let standby = stand(&store, "standby", Preference::Full);
        let mut journal = Journal::open(&store, lease.clone()).await.unwrap();
        journal.commit(&put("a", "before")).await.unwrap();

        lead_from_broker_1(&client, &[TOPIC, "__consumer_offsets", "__transaction_state"]).await;
        journal.commit(&put("a", "moved")).await.unwrap();
        kafka.kill(1);
        while let Err(error) = journal.commit(&put("a", "after")).await {
            assert_eq!(error, Error::LeaseLapsed(Scope::Moves));
            until("the lease is back", || lease.is_valid()).await;
        }
        assert_eq!(read(&store, "a").unwrap(), "after");
        assert_eq!(store.owner(MOVES).await.unwrap().unwrap(), "owner");
        owner.resign().await;
        soon(standby.won()).await;
    });
}

async fn lead_from_broker_1(client: &Client, topics: &[&str]) {
    let topics = Vec::from_iter(topics.iter().map(|&topic| topic.into()));
    soon(async {
        loop {
            let topology = client.topology_of(&topics).await.unwrap();
            let astray = topology.partitions().filter(|(_, at)| at.leader != Some(BrokerId(1)));
            let astray = Vec::from_iter(astray.map(|(partition, _)| partition));
            if astray.is_empty() {
                return;
            }
            let replicas = Some([1, 2, 3].map(BrokerId).to_vec());
            client.reassign(&astray.iter().map(|p| (p.clone(), replicas.clone())).collect()).await;
            client.elect_preferred_leaders(&astray).await;
            sleep(Duration::from_millis(300)).await;
        }
    })
    .await;
}

async fn connect(kafka: &Cluster) -> Client {
    Client::connect(Endpoint::plaintext(&kafka.bootstrap()).unwrap()).await.unwrap()
}

async fn open(kafka: &Cluster, create: bool) -> Store {
    Store::open(connect(kafka).await, TOPIC.into(), create).await.unwrap()
}

fn stand(store: &Store, name: &str, preference: Preference) -> Election {
    Election::join(store, Scope::Moves, Candidate { name: name.into(), preference }, [].into())
}

fn put(name: &str, text: &str) -> Batch {
    let mut batch = Batch::default();
    batch.put(MOVES, name, &Note(text.into()));
    batch
}

fn read(store: &Store, name: &str) -> Option<String> {
    let note: Option<Arc<Note>> = store.view().unwrap().get(MOVES, name).unwrap();
    note.map(|note| note.0.clone())
}

async fn soon<T>(work: impl Future<Output = T>) -> T {
    timeout(PATIENCE, work).await.expect("it happens in time")
}

async fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "timed out waiting until {what}");
        sleep(Duration::from_millis(20)).await;
    }
}
