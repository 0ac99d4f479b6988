use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::*;
use crate::{
    config::{Config, mm2},
    doctor::{
        Report,
        facts::{Mirror, key::*},
        producer::Producer,
        tool::Tool,
    },
    kafka::Endpoint,
    model::*,
    units::{Bytes, Rate},
};

const MANUAL: &str = include_str!("../../../docs/doctor.md");
const CONSUMER: &str = "A->B|MirrorSourceConnector-0|replication-consumer";
const PRODUCER: &str = "connector-producer-MirrorSourceConnector-0";
const DEFAULTS: [(&str, &str); 9] = [
    (FETCHER_THREADS, "1"),
    (FETCH_BYTES, "1048576"),
    (FETCH_RESPONSE_BYTES, "10485760"),
    (FETCH_MIN_BYTES, "1"),
    (FETCH_WAIT, "500"),
    (LAG_TIME, "30000"),
    (MESSAGE_BYTES, "1048588"),
    (RECEIVE_BUFFER, "65536"),
    (SEND_BUFFER, "102400"),
];

/// Three brokers with Kafka's defaults. Topic `t` has a partition led by each, which takes 1 MB/s.
/// A mirror's source and target are both this cluster.
struct Case(Facts);

impl Case {
    fn healthy() -> Self {
        let tool = Tool::new(&Endpoint::plaintext("k:1").unwrap(), None);
        let mut site =
            Site::new("c".into(), tool, Config::default().own_topics(), Layout::default());
        let layout = &mut site.seen.layout.value;
        for id in (1..=3).map(BrokerId) {
            Arc::make_mut(&mut layout.topology).brokers.insert(id, Broker::default());
            let unset = Gate::ALL.map(|gate| (Limit::Throttle(id, gate), None));
            Arc::make_mut(&mut layout.throttles).limits.extend(unset);
            site.brokers.insert(id, DEFAULTS.map(|(key, value)| (key.into(), value.into())).into());
            site.round_trips.insert(id, Duration::from_millis(1));
            let replica = Replica { growth: Rate::mb_per_second(1.0), ..Replica::default() };
            let replicas = [(Partition::new("t", id.0 - 1), replica)].into();
            site.seen.surveys.entry(id).or_default().value =
                Arc::new(Survey { replicas, ..Survey::default() });
        }
        let facts = Facts { sites: [("c".into(), site)].into(), ..Facts::default() };
        Self(facts).topic("t", &[&[1, 2, 3], &[2, 3, 1], &[3, 1, 2]]).apart(2)
    }

    fn with(mut self, change: impl FnOnce(&mut Site)) -> Self {
        change(self.0.sites.get_mut("c").unwrap());
        self
    }

    fn topology(self, change: impl FnOnce(&mut Topology)) -> Self {
        self.with(|site| change(Arc::make_mut(&mut site.seen.layout.value.topology)))
    }

    fn topic(self, name: &str, partitions: &[&[i32]]) -> Self {
        let placements = partitions.iter().map(|ids| {
            let replicas = ids.iter().copied().map(BrokerId).collect_vec();
            Placement { leader: Some(replicas[0]), in_sync: replicas.clone(), replicas }
        });
        self.topology(|it| _ = it.topics.insert(name.into(), placements.collect()))
            .topic_set(name, TOPIC_MESSAGE_BYTES, "1048588")
            .topic_set(name, MIN_IN_SYNC, "1")
    }

    fn placements(self, topic: &str, change: impl Fn(&mut Placement)) -> Self {
        self.topology(|it| {
            Arc::make_mut(it.topics.get_mut(topic).unwrap()).iter_mut().for_each(change)
        })
    }

    fn topic_set(self, topic: &str, key: &str, value: &str) -> Self {
        self.with(|site| {
            _ = site.topics.entry(topic.into()).or_default().insert(key.into(), value.into())
        })
    }

    fn set(self, key: &str, value: &str) -> Self {
        self.with(|site| {
            site.brokers.values_mut().for_each(|it| _ = it.insert(key.into(), value.into()))
        })
    }

    fn racks(self, racks: &[&str]) -> Self {
        self.topology(|it| {
            it.brokers
                .values_mut()
                .zip(racks)
                .for_each(|(broker, &rack)| broker.rack = Some(rack.into()))
        })
    }

    fn throttle(self, write: Write) -> Self {
        self.with(|site| {
            if let Write::Limit(Limit::Throttle(broker, gate), Some(rate)) = &write {
                site.brokers.get_mut(broker).unwrap().insert(gate.to_string(), rate.to_string());
            }
            Arc::make_mut(&mut site.seen.layout.value.throttles).apply(write);
        })
    }

    fn rate(self, gate: Gate, rate: u64) -> Self {
        self.throttle(Write::Limit(Limit::Throttle(BrokerId(1), gate), Some(rate)))
    }

    fn list(self, side: Side, list: &str) -> Self {
        self.throttle(Write::List("t".into(), side, list.parse().ok()))
    }

    /// Partition 0 is on its way to broker 3.
    fn moving(self) -> Self {
        let replicas = [1, 2, 3].map(BrokerId).into();
        let moving = Reassignment { replicas, adding: vec![BrokerId(3)], removing: Vec::new() };
        self.with(|site| {
            site.seen.layout.value.reassignments =
                Arc::new([(Partition::new("t", 0), moving)].into())
        })
    }

    /// Broker 1 waits this many milliseconds for broker 2.
    fn apart(self, millis: u64) -> Self {
        let write = |follower, millis| {
            (Lane { leader: BrokerId(1), follower }, Duration::from_millis(millis))
        };
        self.with(|site| {
            site.writes = [write(None, 1), write(Some(BrokerId(2)), 1 + millis)].into()
        })
    }

    fn objective(mut self, millis: u64) -> Self {
        self.0.objective = Some(Duration::from_millis(millis));
        self
    }

    fn producer(mut self, settings: &[(&str, &str)]) -> Self {
        let settings = settings.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        self.0.producers.push(("c".into(), Producer::read("app".into(), &settings).unwrap()));
        self
    }

    fn mirror(mut self, settings: &str) -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let flow = "clusters=A,B\nbootstrap.servers=k:1\nA->B.enabled=true\ntopics=t\n";
        std::fs::write(&file, [flow, settings].concat()).unwrap();
        let definition = Arc::new(mm2::load(file.path(), &Config::default()).unwrap().remove(0));
        let producer = Producer::of_mirror(&definition).unwrap();
        self.0.mirrors.push(Mirror {
            definition,
            source: "c".into(),
            target: "c".into(),
            producer,
        });
        self
    }

    /// An empty name leaves that part out, and `*` is the default.
    fn quota(self, user: &str, client_id: &str, kind: QuotaKind, rate: u64) -> Self {
        let [user, client_id] = [user, client_id].map(|name| match name {
            "" => None,
            "*" => Some(EntityName::Default),
            name => Some(EntityName::Named(name.into())),
        });
        self.with(|site| _ = site.quotas.insert((QuotaEntity { user, client_id }, kind), rate))
    }

    fn fetchers(self, own: u32, running: u32) -> Self {
        let found = Fetchers {
            own: Some(own),
            inherited: 1,
            in_file: 1,
            running,
            response: Bytes::mib(10),
        };
        self.with(|site| site.fetchers.push((BrokerId(1), found)))
    }

    fn bounded(mut self, in_file: u32, memory: Bytes) -> Self {
        self.0.fetcher_bound = Some(FetcherBound { threads: 8, memory });
        let (inherited, running, response) = (in_file, in_file, Bytes::mib(10));
        let found = Fetchers { own: None, inherited, in_file, running, response };
        self.with(|site| site.fetchers.push((BrokerId(1), found)))
    }
}

/// Each case, the start of the only finding that it has, and a part of that finding's text.
#[rustfmt::skip]
fn faults() -> Vec<(Case, &'static str, &'static str)> {
    use QuotaKind::*;
    let case = Case::healthy;
    let crowd: &[&[i32]] = &[&[1, 2][..], &[2, 3], &[3, 1]].repeat(250);
    let long = |millis| case().apart(millis).set(RECEIVE_BUFFER, "-1").set(SEND_BUFFER, "-1");
    let racked = |racks| case().racks(racks).topic_set("t", MIN_IN_SYNC, "2");
    vec![
        (case().rate(Gate::Leader, 5_000_000), "warning: forgotten-rate", "brokers --entity-name '1' --delete-config leader."),
        (case().set("follower.replication.throttled.rate", "5000000"), "warning: forgotten-rate", "brokers --entity-default"),
        (case().list(Side::Follower, "*"), "warning: forgotten-list", "'t' --delete-config follower."),
        (case().moving().list(Side::Leader, "0:1,0:2,1:2"), "warning: forgotten-list", "replicas=[0:1,0:2]'"),
        (case().moving().list(Side::Leader, "0:1").rate(Gate::Leader, 1_500_000), "SERIOUS: rate-under-ingest", "take 2.0 MB/s"),
        (case().with(|it| it.journal.unattended.push("a rate".into())), "warning: unattended-settings", "flyball release"),
        (case().topic_set("t", TOPIC_MESSAGE_BYTES, "2000000"), "warning: fetch-under-message-size", "topic t (2000000)"),
        (case().set(MESSAGE_BYTES, "2000000"), "warning: fetch-under-message-size", "fetch.max.bytes=2000000"),
        (case().set(FETCH_BYTES, "10485760"), "warning: fetch-fills-response", "broker 1, 2, 3"),
        (case().set(LAG_TIME, "800"), "warning: fetch-wait-near-lag-time", "wait.max.ms=200"),
        (case().set(FETCH_MIN_BYTES, "1000").objective(100), "SERIOUS: fetch-min-bytes", "500ms"),
        (case().topic("u", crowd), "note: few-fetchers", "251 partitions"),
        (case().topic("u", &crowd[..90]).set(FETCH_BYTES, "50000000").set(FETCH_RESPONSE_BYTES, "2000000000"), "warning: fetch-memory", "1.6 GB"),
        (case().fetchers(4, 4), "warning: fetchers-past-double", "fetchers=2'"),
        (case().fetchers(4, 1), "SERIOUS: fetchers-past-double", "fetchers=1'"),
        (case().bounded(4, Bytes::mib(50)), "note: fetchers-bounded", "--fetcher-memory 160MiB"),
        (case().bounded(1, Bytes::mib(512)), "note: fetchers-bounded", "fetchers=4 in server.properties"),
        (case().topic("u", &[&[1, 2][..]; 30]), "warning: leader-skew", "move --fill 2"),
        (case().topic("u", &crowd[..30]).placements("u", |it| it.leader = Some(BrokerId(1))), "warning: leader-skew", "election-type preferred"),
        (racked(&["a", "b", "c"]).topic("u", &[&[1][..]; 30]), "warning: leader-skew", "rack a leads 31 of 33"),
        (case().racks(&["a"]), "warning: rack-missing", "broker 2, 3"),
        (case().racks(&["a", "a", "b"]).topic("t", &[&[1, 2], &[1, 3]]), "warning: rack-spread", "partition 0 (a, a)\n"),
        (racked(&["a", "b", "c"]).placements("t", |it| it.in_sync.truncate(1)), "SERIOUS: under-min-insync", "0, 1, 2"),
        (case().topic_set("t", MIN_IN_SYNC, "4"), "warning: min-insync-over-replicas", "replicas=2'"),
        (case().topic_set("t", MIN_IN_SYNC, "3"), "warning: min-insync-no-spare", "replicas=2'"),
        (racked(&["a", "a", "b"]), "warning: min-insync-one-rack", "third rack"),
        (case().racks(&["a", "b", "c"]), "note: min-insync-of-one", "no quicker"),
        (long(30).objective(25), "SERIOUS: objective-out-of-reach", "--latency 360ms"),
        (long(30).objective(100), "warning: objective-out-of-reach", "feels 180ms"),
        (long(70), "warning: cross-region", "MirrorMaker 2"),
        (case().apart(20), "warning: socket-buffers", "3.3 MB/s"),
        (case().mirror("").quota("", CONSUMER, Fetch, 900_000), "SERIOUS: quota-no-headroom", "consumer_byte_rate=3000000'"),
        (case().mirror("").quota("", "*", Produce, 1_200_000), "warning: quota-no-headroom", "clients --entity-default"),
        (case().topic_set("t", TOPIC_MESSAGE_BYTES, "30000000").set(FETCH_BYTES, "30000000").set(FETCH_RESPONSE_BYTES, "90000000").mirror("").quota("", CONSUMER, Fetch, 2_000_000), "warning: quota-under-batch", "stall"),
        (case().mirror("").quota("ANONYMOUS", "", Produce, 9_000_000), "warning: quota-shared", "heartbeats"),
        (case().mirror("tasks.max=2\nB.producer.client.id=x").quota("", "x", Produce, 9_000_000), "warning: quota-shared", "all its tasks"),
        (case().mirror("").quota("", PRODUCER, Produce, 5).quota("*", "*", Produce, 9_000_000), "warning: quota-shadowed", "users --entity-default --entity-type clients --entity-name 'connector-"),
        (case().mirror("A.consumer.client.id=dr").quota("", "dr", Fetch, 5), "warning: quota-wrong-client", "'dr|A->B|"),
        (case().mirror("").quota("", PRODUCER, Fetch, 5), "warning: quota-wrong-client", CONSUMER),
        (long(40).mirror(""), "warning: producer-throughput", "A->B.producer.override.batch.size=524288"),
        (long(40).producer(&[]), "warning: producer-throughput", "allows 409.6 kB/s"),
        (case().producer(&[("acks", "1")]), "warning: producer-reorders", "acks=all"),
        (case().mirror("B.producer.max.in.flight.requests.per.connection=5"), "warning: producer-reorders", "override.enable.idempotence=true"),
        (case().producer(&[("linger.ms", "200")]).objective(100), "warning: producer-lingers", "linger.ms=24"),
        (case().set(LISTENER, "REPLICATION-9091"), "warning: strimzi-topic-operator", "pause-reconciliation"),
        (case().set(REPORTERS, "x.CruiseControlMetricsReporter"), "note: cruise-control", "default.replication.throttle"),
    ]
}

#[test]
fn each_fault_raises_its_own_finding_and_no_other() {
    for (Case(facts), heading, part) in faults() {
        let (findings, text) = (examine(&facts), Report::new(&facts).to_string());
        let headings = findings.iter().map(|it| format!("{}: {}", it.severity, it.check));
        assert_eq!(headings.dedup().collect_vec(), [heading], "{text}");
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn sound_settings_raise_nothing() {
    let case = Case::healthy;
    let parked = case().moving().list(Side::Leader, "0:1").rate(Gate::Leader, 1).with(|site| {
        site.journal.governed.insert(Scope::Moves);
        site.journal.limits.insert(Limit::Throttle(BrokerId(1), Gate::Leader));
    });
    for Case(facts) in [
        case().objective(50).producer(&[]).mirror("tasks.max=3").bounded(4, Bytes::mib(512)),
        case().racks(&["a", "b", "c"]).topic_set("t", MIN_IN_SYNC, "2").fetchers(2, 2),
        case().moving().list(Side::Leader, "0:1,0:2").rate(Gate::Leader, 9_000_000),
        case().list(Side::Leader, "").rate(Gate::Leader, i64::MAX as u64),
        case().mirror("").quota("", CONSUMER, QuotaKind::Fetch, 9_000_000).quota(
            "",
            "app",
            QuotaKind::Fetch,
            5,
        ),
        parked,
    ] {
        assert_eq!(examine(&facts), []);
    }
}

#[test]
fn strimzi_keeps_throttle_lists_when_it_runs_cruise_control() {
    let strimzi = Case::healthy().set(LISTENER, "REPLICATION-9091").mirror("");
    let Case(facts) = strimzi.topic("strimzi.cruisecontrol.metrics", &[&[1]]);
    let checks = examine(&facts).iter().map(|finding| finding.check).collect_vec();
    assert_eq!(checks, ["cruise-control", "strimzi-user-operator"]);
}

#[test]
fn a_name_stays_one_word_of_a_command_and_cannot_steer_a_terminal() {
    let Case(facts) =
        Case::healthy().mirror("").quota("a'; rm x\x1b[2J", "mm2", QuotaKind::Fetch, 5);
    let text = Report::new(&facts).to_string();
    assert!(text.contains(r"--entity-name 'a'\''; rm x") && !text.contains('\x1b'), "{text}");
}

#[test]
fn the_manual_lists_every_check() {
    let rows = MANUAL.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` | "));
    let listed: BTreeSet<_> =
        rows.map(|(name, _)| name).filter(|name| name.contains('-')).collect();
    let tried = faults().into_iter().map(|(_, heading, _)| heading.rsplit(' ').next().unwrap());
    assert_eq!(listed, tried.chain(["broker-too-old", "strimzi-user-operator"]).collect());
}
