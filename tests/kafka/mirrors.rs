//! `flyball run` beside real MirrorMaker 2.

mod connect;
mod fan_in;

use lab::{
    Cluster, ClusterSpec, Flyball, FlyballCommand, Lab, Link, LoadSpec, MB, Mirroring, Mode,
    Resource, Settings, wait_until,
};

const PRODUCE: &str = "producer_byte_rate";
const FETCH: &str = "consumer_byte_rate";

fn two_clusters() -> Lab {
    Lab::builder().cluster(ClusterSpec::brokers(1)).cluster(ClusterSpec::brokers(1)).start()
}

fn govern(lab: &Lab, mirroring: &Mirroring, settings: &str) -> Flyball {
    command(lab, "run", settings).args(mirroring.flags()).listening().start()
}

/// With an objective that a busy test machine never misses.
fn command<'a>(lab: &'a Lab, verb: &str, settings: &str) -> FlyballCommand<'a> {
    let config = lab.write("flyball.toml", settings);
    lab.flyball(crate::BINARY).args([verb, "--latency", "20s", "--config"]).arg(config)
}

fn throttles(lab: &Lab) -> Vec<Settings> {
    lab.clusters().iter().map(Cluster::throttles).collect()
}

/// How many records a topic has had, if it exists. A target can have had more than its source:
/// MM2 restarts its tasks as it finds topics, and they repeat what they had not committed.
fn records(cluster: &Cluster, topic: &str) -> Option<u64> {
    let exists = cluster.topics().iter().any(|name| name == topic);
    exists.then(|| cluster.end_offsets(topic).iter().sum())
}

/// One flow, as flyball's metrics tell of it.
struct Flow<'a>(&'a Flyball, &'a str);

impl Flow<'_> {
    fn labelled(&self, name: &str, label: (&str, &str)) -> Option<f64> {
        self.0.get("/healthz")?;
        self.0.metrics().get(&format!("flyball_flow_{name}"), &[("flow", self.1), label])
    }

    fn get(&self, name: &str) -> Option<f64> {
        self.labelled(name, ("flow", self.1))
    }

    #[track_caller]
    fn wait_for(&self, name: &str, holds: impl Fn(f64) -> bool) {
        wait_until(name, || self.get(name).is_some_and(&holds));
    }

    #[track_caller]
    fn wait_for_diagnosis(&self, reason: &str) {
        wait_until(reason, || self.labelled("diagnosis", ("reason", reason)).is_some());
    }

    #[track_caller]
    fn wait_for_concern(&self, reason: &str) {
        wait_until(reason, || self.labelled("concern", ("reason", reason)).is_some());
    }
}

/// A failed wait shows what flyball made of the flow.
impl Drop for Flow<'_> {
    fn drop(&mut self) {
        if let Some(status) = std::thread::panicking().then(|| self.0.get("/status")).flatten() {
            eprintln!("---- flow {} ----\n{}", self.1, status.json()["flows"][self.1]);
        }
    }
}

fn quota(cluster: &Cluster, client_id: &str, key: &str) -> Option<f64> {
    cluster.quota(&[("client-id", Some(client_id))], key)
}

#[test]
fn a_dedicated_flow_is_measured_paced_diagnosed_and_released() {
    const PRODUCER: &str = "connector-producer-MirrorSourceConnector-0";
    const CONSUMER: &str = "A->B|MirrorSourceConnector-0|replication-consumer";
    let lab = two_clusters();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1], [1]]);
    source.create_topic_with("ledger", &[[1]], &[("cleanup.policy", "compact")]);
    source.fill("events", 15 * MB);
    source.burst("ledger", 500, &[("transactional.id", "kept")], false);
    source.burst("ledger", 500, &[("transactional.id", "undone")], true);
    target.set_quota(&[("client-id", Some(PRODUCER))], PRODUCE, 77e6);
    let before = throttles(&lab);
    let mut mirroring = lab.mirroring(
        Mode::Dedicated,
        &[
            ("topics", "events,ledger"),
            ("consumer.isolation.level", "read_committed"),
            ("B->A.emit.heartbeats.enabled", "true"),
        ],
    );
    let settings =
        format!("[flows.'A->B']\nmax-rate = '1MB/s'\nmetrics-url = '{}'", mirroring.metrics_url());
    let flyball = govern(&lab, &mirroring, &settings);
    let flow = Flow(&flyball, "A->B");

    // Before MM2 has ever run, its lag is known and its clients have quotas.
    flow.wait_for("lag_records", |records| records == 3000.0 + 1002.0);
    flow.wait_for_concern("metrics-missing");
    wait_until("the quotas are set", || {
        quota(target, PRODUCER, PRODUCE) < Some(2e6) && quota(source, CONSUMER, FETCH).is_some()
    });
    let load = source.produce(LoadSpec::new("events", 10.0).timestamp_offset_ms(-3_600_000));
    flow.wait_for("clock_skew_seconds", |skew| (skew + 3600.0).abs() < 30.0);

    mirroring.start();
    flow.wait_for("worker_produce_throttle_seconds", |seconds| seconds > 0.0);
    // Confirming a quota takes a steady stretch at it, which the backlog alone may not last for.
    load.set_rate(400.0);
    flow.wait_for("quota_confirmed", |confirmed| confirmed == 1.0);
    load.set_rate(10.0);
    flow.wait_for_diagnosis("caught-up");
    assert_eq!(flow.labelled("topic_lag_records", ("topic", "ledger")), Some(0.0));
    assert!(records(target, "A.ledger") >= Some(500));
    flow.wait_for("heartbeat_age_seconds", |age| age < 5.0);
    let copied = target.throttles();
    assert!(copied.keys().all(|key| key.contains("MirrorSourceConnector")), "{copied:?}");

    // A default user quota would override quotas for client ids alone.
    target.set_quota(&[("user", None)], PRODUCE, 1e9);
    flow.wait_for_concern("shadowed");
    let paired = [("user", None), ("client-id", Some(PRODUCER))];
    wait_until("the quota has moved", || {
        target.quota(&paired, PRODUCE).is_some() && quota(target, PRODUCER, PRODUCE) == Some(77e6)
    });
    target.delete_quota(&[("user", None)], PRODUCE);

    let command = |words: &[&str]| lab.flyball(crate::BINARY).args(words).on(target).succeed();
    command(&["boost", "A->B", "--for", "1h"]);
    wait_until("the quotas are lifted", || throttles(&lab) == before);
    wait_until("status says so", || command(&["status"]).contains("A->B: boosted until"));
    command(&["boost", "A->B", "--end"]);
    wait_until("the quotas are back", || quota(source, CONSUMER, FETCH).is_some());

    mirroring.kill();
    flow.wait_for_diagnosis("stalled");
    source.set_config(Resource::Topic("events"), "retention.ms", 60_000);
    flow.wait_for_concern("retention-near");
    flow.wait_for_concern("records-lost");
    drop(load);

    flyball.kill();
    lab.flyball(crate::BINARY).arg("release").args(mirroring.flags()).succeed();
    wait_until("all is as it was", || throttles(&lab) == before);
}

#[test]
fn connectors_are_followed_as_they_change() {
    let lab = two_clusters();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1]; 4]);
    source.create_topic("fragile", &[[1]]);
    let mut mirroring = lab.mirroring(
        Mode::Distributed,
        &[
            ("topics", "events"),
            ("tasks.max", "1"),
            (
                "replication.policy.class",
                "org.apache.kafka.connect.mirror.IdentityReplicationPolicy",
            ),
            ("offset-syncs.topic.location", "target"),
        ],
    );
    let flyball = govern(&lab, &mirroring, "[flows.main]\nraise-tasks-to = 4");
    mirroring.start();
    let flow = Flow(&flyball, "main");
    let load = source.produce(LoadSpec::new("events", 20.0));
    flow.wait_for("delivered_bytes_per_second", |rate| rate > 0.0);
    wait_until("a task to come has a quota", || {
        quota(target, "connector-producer-main-3", PRODUCE).is_some()
    });

    // A link that is slower than the ingest: no quota helps, so flyball tries more tasks.
    target.set_link(1, Link::Mbit(4));
    load.set_rate(600.0);
    flow.wait_for_diagnosis("produce-leg-slow");
    wait_until("tasks.max is raised", || {
        mirroring.setting("main", "tasks.max").as_deref() == Some("4")
    });
    flow.wait_for("tasks", |tasks| tasks == 4.0);
    target.set_link(1, Link::Unshaped);
    load.set_rate(0.0);
    wait_until("tasks.max is back", || {
        mirroring.setting("main", "tasks.max").as_deref() == Some("1")
    });
    flow.wait_for("lag_records", |records| records == 0.0);
    let reader = target.consume_with("reader", "events", &[]);
    wait_until("the target has every record", || reader.missing(&load) == 0);

    // A new connector that may drop records, and then one whose task cannot send them.
    let fragile = Flow(&flyball, "fragile");
    let lossy = [("errors.tolerance", "all"), ("producer.override.delivery.timeout.ms", "120000")];
    mirroring.put("fragile", &[("topics", "fragile"), lossy[0], lossy[1]]);
    fragile.wait_for_concern("fetch-only");
    wait_until("its fetches have a quota", || {
        quota(source, "A->B|fragile-0|replication-consumer", FETCH).is_some()
    });
    assert_eq!(quota(target, "connector-producer-fragile-0", PRODUCE), None);
    mirroring
        .put("fragile", &[("topics", "fragile"), ("producer.override.max.request.size", "500")]);
    wait_until("the task has failed", || {
        source.burst("fragile", 1, &[], false);
        fragile.labelled("diagnosis", ("reason", "task-failed")).is_some()
    });

    mirroring.rest("DELETE", "/connectors/fragile", None);
    wait_until("a deleted connector's quotas are gone", || {
        lab.clusters().iter().flat_map(Cluster::throttles).all(|(key, _)| !key.contains("fragile"))
    });
    flow.wait_for_diagnosis("caught-up");
    assert!(flyball.stop().success());
    wait_until("no quota is left", || {
        source.throttles().is_empty() && target.throttles().is_empty()
    });
}
