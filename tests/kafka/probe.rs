//! The probe goes where live traffic goes, and nowhere else.

use std::{collections::BTreeSet, thread::sleep, time::Duration};

use flyball::model::Partition;
use lab::{BrokerId, Cluster, ClusterSpec, Flyball, Lab, LoadSpec, MB, Plan, wait_until};

use crate::faults::{becomes, crawl, owner};

const PROBE: &str = "__flyball_probe";
const THREADS: u32 = 4;

/// A leader, its follower, and the follower's fetcher thread.
type Path = (BrokerId, BrokerId, u32);

#[test]
fn the_probe_covers_each_live_path_as_brokers_come_and_go() {
    let lab = Lab::start(ClusterSpec::brokers(3).setting("num.replica.fetchers", THREADS));
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[1, 2], [1, 2], [1, 2], [1, 2], [2, 1], [2, 1]]);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 100 * MB);
    let _load = kafka.produce(LoadSpec::new("live", 30.0).record_bytes(10));
    let flyball = owner(&lab, &[]);
    let live = BTreeSet::from_iter(paths(kafka, "live"));
    assert_eq!(live.len(), 6);
    becomes(live.clone(), || probed(kafka));

    // An empty destination has no live traffic to harm.
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[3]]));
    let unprotected = [("broker", "3"), ("reason", "no-live-traffic")];
    wait_until("broker 3 has nothing to protect", || {
        flyball.metrics().get("flyball_broker_reason", &unprotected) == Some(1.0)
    });
    becomes(live.clone(), || probed(kafka));
    assert!(has_latency(&flyball, "1") && !has_latency(&flyball, "3"));

    kafka.create_topic("late", &[[1, 3]]);
    let _late = kafka.produce(LoadSpec::new("late", 10.0).record_bytes(10));
    let all = BTreeSet::from_iter(paths(kafka, "late").into_iter().chain(live.clone()));
    becomes(all.clone(), || probed(kafka));

    kafka.stop(3);
    becomes(live, || probed(kafka).into_iter().filter(|path| path.1 != 3).collect());
    wait_until("broker 3 is not reported", || !has_latency(&flyball, "3"));
    kafka.restart(3);
    becomes(all, || probed(kafka));
    wait_until("broker 3 is reported again", || has_latency(&flyball, "3"));
    assert!(kafka.partitions(PROBE).len() < 32);
}

fn has_latency(flyball: &Flyball, broker: &str) -> bool {
    flyball.metrics().get("flyball_broker_latency_seconds", &[("broker", broker)]).is_some()
}

fn paths(kafka: &Cluster, topic: &str) -> Vec<Path> {
    let path = |(index, replicas): (i32, Vec<BrokerId>)| {
        (replicas[0], replicas[1], Partition::new(topic, index).fetcher_thread(THREADS))
    };
    (0..).zip(kafka.replicas(topic)).map(path).collect()
}

/// The paths of the probe partitions that are being written.
fn probed(kafka: &Cluster) -> BTreeSet<Path> {
    if !kafka.topics().contains(&PROBE.into()) {
        return BTreeSet::new();
    }
    let before = kafka.end_offsets(PROBE);
    sleep(Duration::from_secs(3));
    let ends = before.into_iter().zip(kafka.end_offsets(PROBE));
    let written = paths(kafka, PROBE).into_iter().zip(ends).filter(|(_, (was, is))| is > was);
    written.map(|(path, _)| path).collect()
}
