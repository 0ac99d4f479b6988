//! One dedicated worker with three flows: `A->B` and `C->B` fan in, and `B->A` goes back.

use lab::{
    Cluster, ClusterSpec, Flyball, Lab, LoadSpec, Mirroring, Mode, PATIENCE, Resource, wait_for,
    wait_until,
};

use super::{FETCH, Flow, PRODUCE, govern, quota, records, throttles};

const SETTINGS: &str = "[flows]
'A->B' = { max-rate = '400kB/s', metrics-url = 'URL' }
'B->A' = { max-rate = '100kB/s', priority = 'bulk', metrics-url = 'URL' }
'C->B' = { max-rate = '50kB/s' }";
const USER: (&str, Option<&str>) = ("user", Some("ANONYMOUS"));

#[test]
fn flows_of_every_kind_share_one_worker() {
    let spec = || ClusterSpec::brokers(1).setting("log.cleaner.backoff.ms", 500);
    let lab = Lab::builder().cluster(spec()).cluster(spec()).cluster(spec()).start();
    let [a, b, c] = lab.clusters() else { unreachable!() };
    fill_odd_topics(a);
    b.create_topic("replies", &[[1]]);
    c.create_topic("late", &[[1]]);
    c.create_topic("large", &[[1]]);
    b.set_quota(&[USER], PRODUCE, 1e9);
    let before = throttles(&lab);

    let late = c.produce(LoadSpec::new("late", 10.0).timestamp_offset_ms(-3_600_000));
    let mut worker = worker(&lab);
    let flyball = govern(&lab, &worker, &SETTINGS.replace("URL", &worker.metrics_url()));
    a_backlog_is_aged_by_the_right_clock(&Flow(&flyball, "C->B"));
    wait_until("the producers to come have quotas", || producer_quotas(b).len() == 2);
    worker.start();

    the_busy_task_gets_a_quota_that_allows_for_compression(&flyball, a, b);
    idle_topics_have_no_lag(&Flow(&flyball, "A->B"), a, b);
    drop(late);
    a_batch_far_over_the_rate_gets_through(&Flow(&flyball, "C->B"), c, b);
    near_retention_a_capped_flow_is_rescued(&Flow(&flyball, "B->A"), b, a);

    // A flow has worker metrics only if its clients have the ids that flyball expects.
    for id in ["A->B", "B->A"] {
        wait_until("it has worker metrics", || {
            Flow(&flyball, id).get("worker_records_per_second").is_some()
        });
    }

    worker.kill();
    worker.configure(&advice_to_part(&lab, b));
    Flow(&flyball, "A->B").wait_for_concern("fetch-only");
    wait_until("the flows have parted", || {
        let flow = Flow(&flyball, "C->B");
        let is_alone = flow.labelled("concern", ("reason", "shared-quota")).is_none();
        flow.get("lag_records").is_some() && is_alone
    });

    // Without the file, `release` learns of the sources from the journal.
    flyball.kill();
    for target in [b, a] {
        lab.flyball(crate::BINARY).arg("release").on(target).succeed();
    }
    wait_until("all is as it was", || throttles(&lab) == before);
}

/// A worker whose file has all three flows.
fn worker(lab: &Lab) -> Mirroring<'_> {
    let worker = lab.mirroring(Mode::Dedicated, &[("topics", "packed,idle,compacted,marked")]);
    worker.configure(&format!(
        "clusters = A, B, C
        C.bootstrap.servers = {}
        name = dr
        replication.policy.separator = _
        emit.heartbeats.enabled = false
        emit.checkpoints.enabled = false
        A->B.emit.heartbeats.enabled = true
        A.client.id = unused
        B->A.enabled = true
        B->A.topics = replies
        B.consumer.client.id = back
        C->B.enabled = true
        C->B.topics = late,large
        C->B.replication.policy.class = org.apache.kafka.connect.mirror.IdentityReplicationPolicy
        C->B.offset-syncs.topic.location = target",
        lab.clusters()[2].bootstrap()
    ));
    worker
}

fn fill_odd_topics(a: &Cluster) {
    let compact =
        [("cleanup.policy", "compact"), ("segment.ms", "1"), ("min.cleanable.dirty.ratio", "0")];
    a.create_topic("packed", &[[1]]);
    a.create_topic("idle", &[[1]]);
    a.create_topic("marked", &[[1]; 20]);
    a.create_topic_with("compacted", &[[1]], &compact);
    a.burst("idle", 10, &[], false);
    a.burst("marked", 100, &[("transactional.id", "kept")], false);
    a.burst("marked", 100, &[("transactional.id", "undone")], true);
    a.burst("compacted", 1000, &[], false);
    a.burst("compacted", 1, &[], false);
    wait_until("the topic is compacted", || a.bytes_on(1, "compacted") < 500_000);
}

/// Of the two tasks that both flows into the cluster have, lowest first.
fn producer_quotas(b: &Cluster) -> Vec<f64> {
    let ids = [0, 1].map(|task| format!("connector-producer-MirrorSourceConnector-{task}"));
    let quotas = ids.iter().filter_map(|id| b.quota(&[USER, ("client-id", Some(id))], PRODUCE));
    let mut quotas = Vec::from_iter(quotas);
    quotas.sort_by(f64::total_cmp);
    quotas
}

/// The highest fetch quota of the flow's tasks. `prefix` is what their client ids start with.
fn fetch_quota(source: &Cluster, prefix: &str) -> f64 {
    let id = |task| format!("{prefix}|dr-{task}|replication-consumer");
    (0..2).filter_map(|task| quota(source, &id(task), FETCH)).fold(0.0, f64::max)
}

/// Its first records are from before flyball started, and are stamped an hour early.
fn a_backlog_is_aged_by_the_right_clock(flow: &Flow) {
    flow.wait_for("clock_skew_seconds", |skew| (skew + 3600.0).abs() < 60.0);
    flow.wait_for("lag_seconds", |age| (2.0..600.0).contains(&age));
}

fn the_busy_task_gets_a_quota_that_allows_for_compression(
    flyball: &Flyball,
    a: &Cluster,
    b: &Cluster,
) {
    let flow = Flow(flyball, "A->B");
    wait_until("MM2 mirrors", || records(b, "A_idle") >= Some(10));
    let waiting = || a.end_offsets("packed")[0] - records(b, "A_packed").unwrap_or(0);
    wait_until("only one producer has a quota far over the cap", || {
        if waiting() < 15_000 {
            a.burst("packed", 10_000, &[("compression.type", "lz4")], false);
        }
        let expands = flow.get("expansion_ratio").is_some_and(|ratio| (3.0..4.5).contains(&ratio));
        expands && matches!(producer_quotas(b)[..], [low, high] if low < 4e5 && high > 1.1e6)
    });
    assert!(fetch_quota(a, "A->B") > 0.0);
}

fn idle_topics_have_no_lag(flow: &Flow, a: &Cluster, b: &Cluster) {
    flow.wait_for("lag_records", |records| records == 0.0);
    flow.wait_for_diagnosis("caught-up");
    assert!(records(b, "A_packed") >= records(a, "packed"));
    assert!(records(b, "A_marked") >= Some(200));
    assert!(records(b, "A_compacted") >= Some(256));
    assert_eq!(flow.get("lost_records"), Some(0.0));
}

fn a_batch_far_over_the_rate_gets_through(flow: &Flow, c: &Cluster, b: &Cluster) {
    assert!(fetch_quota(c, "C->B") > 500e3);
    flow.wait_for("lag_records", |records| records == 0.0);
    wait_until("the names are kept", || records(b, "late") >= records(c, "late"));
    let load = c.produce(LoadSpec::new("large", 1.0).record_bytes(900_000));
    wait_until("a large record is written", || load.acknowledged() > 0);
    drop(load);
    wait_until("it is mirrored", || records(b, "large") > Some(0));
}

fn near_retention_a_capped_flow_is_rescued(flow: &Flow, b: &Cluster, a: &Cluster) {
    flow.wait_for("heartbeat_age_seconds", |age| age < 5.0);
    let _load = b.produce(LoadSpec::new("replies", 300.0));
    flow.wait_for_diagnosis("capped");
    b.set_config(Resource::Topic("replies"), "retention.bytes", 4_000_000);
    wait_until("its quotas are over its cap", || {
        flow.labelled("concern", ("reason", "retention-near")).is_some()
            && quota(a, "connector-producer-MirrorSourceConnector-0", PRODUCE)
                .into_iter()
                .chain(quota(a, "connector-producer-MirrorSourceConnector-1", PRODUCE))
                .any(|quota| quota > 600e3)
            && fetch_quota(b, "back|B->A") > 600e3
    });
    flow.wait_for("delivered_bytes_per_second", |rate| rate > 600e3);
}

/// The line that `status` gives to part `A->B` from the other flow.
fn advice_to_part(lab: &Lab, b: &Cluster) -> String {
    wait_for(PATIENCE, "status tells how to part the flows", || {
        let status = lab.flyball(crate::BINARY).arg("status").on(b).succeed();
        let line =
            status.lines().find(|line| line.starts_with("A->B: it shares a quota with C->B"));
        Some(line?.split_once("set ")?.1.to_owned())
    })
}
