//! `flyball move` and `flyball cancel`, as the referee sees them.

use std::time::Duration;

use lab::{
    Cluster, ClusterSpec, Flyball, FlyballCommand, Lab, Link, LoadSpec, MB, PATIENCE, Plan,
    Resource, Signal, wait_until,
};
use serde_json::json;

/// Slow enough that a test can act in the middle of a copy.
const CRAWL: [&str; 2] = ["--max-rate", "2MB/s"];

fn flyball<'a>(lab: &'a Lab, args: &[&str]) -> FlyballCommand<'a> {
    // The lab shares its disk and its processors with whatever else is running.
    let command = lab.flyball(crate::BINARY).args(args).on(lab.cluster());
    command.env("FLYBALL_MAX_DISK_USE", "100%").env("FLYBALL_LATENCY", "5s")
}

fn start_move(lab: &Lab, plan: &Plan, options: &[&str]) -> Flyball {
    flyball(lab, &["move", "-"]).args(options).stdin(plan.to_json()).start()
}

#[track_caller]
fn expect_exit(command: &Flyball, status: i32, phrases: &[&str]) {
    assert_eq!(command.wait_for_exit(PATIENCE).code(), Some(status), "{}", command.log());
    for phrase in phrases {
        assert!(command.log().contains(phrase), "{phrase:?} is not in:\n{}", command.log());
    }
}

/// Each partition has these replicas, all in sync, and the first leads.
#[track_caller]
fn expect_placement(kafka: &Cluster, topic: &str, replicas: &[&[i32]]) {
    wait_until(&format!("{topic} is on {replicas:?}"), || {
        let partitions = kafka.partitions(topic);
        partitions.iter().zip(replicas).all(|(it, &replicas)| {
            it.replicas == replicas
                && it.isr.len() == replicas.len()
                && it.leader == Some(replicas[0])
        })
    });
}

fn is_copying(kafka: &Cluster, topic: &str) -> bool {
    kafka.reassignments().iter().any(|it| it.topic == topic)
}

fn dir_of(kafka: &Cluster, broker: i32, topic: &str, partition: i32) -> String {
    let mut logs = kafka.logs(broker).into_iter();
    logs.find(|log| log.topic == topic && log.partition == partition && !log.future).unwrap().dir
}

#[test]
fn a_faulty_plan_changes_nothing_and_a_sound_one_ends_as_written_and_rolls_back() {
    let lab = Lab::start(ClusterSpec::brokers(3).log_dirs(2).racks(&["x", "y", "x"]));
    let kafka = lab.cluster();
    kafka.create_topic_with("t", &[[1, 2]; 6], &[("min.insync.replicas", "1")]);
    kafka.create_topic_with("strict", &[[1, 2]], &[("min.insync.replicas", "2")]);
    kafka.fill("t", 5 * MB);

    let faulty = Plan::new().with("nope", 0, &[1]).with("t", 9, &[1]).with("t", 0, &[7]);
    let refused = start_move(&lab, &faulty.with("strict", 0, &[1]), &[]);
    let faults =
        ["entry 1: nope-0", "entry 2: t-9", "broker 7 is unknown", "min.insync.replicas, 2"];
    expect_exit(&refused, 2, &faults);

    let (old_dir, wanted_dir) = (dir_of(kafka, 2, "t", 4), kafka.log_dir(3, 1));
    let other_dir =
        (0..2).map(|index| kafka.log_dir(2, index)).find(|dir| *dir != old_dir).unwrap();
    let plan = json!({"partitions": [
        {"topic": "t", "partition": 0, "replicas": [3, 1, 2]},
        {"topic": "t", "partition": 1, "replicas": [2]},
        {"topic": "t", "partition": 2, "replicas": [2, 1]},
        {"topic": "t", "partition": 3, "replicas": [1, 3], "log_dirs": ["any", wanted_dir]},
        {"topic": "t", "partition": 4, "replicas": [1, 2], "log_dirs": ["any", other_dir]},
        {"topic": "t", "partition": 5, "replicas": [1, 2]},
    ]});
    let path = lab.write("plan.json", plan.to_string());
    let command = || flyball(&lab, &["move", "--soak", "1s"]).arg(&path);
    let preview = ["5 partitions to move, 1 already in place", "RECEIVES", "t-3: its racks fall"];
    expect_exit(&command().arg("--dry-run").start(), 0, &preview);
    assert_eq!(kafka.topics(), ["strict", "t"]);

    expect_exit(&command().start(), 0, &["depends on this terminal", "5 partitions moved"]);
    expect_placement(kafka, "t", &[&[3, 1, 2], &[2], &[2, 1], &[1, 3], &[1, 2], &[1, 2]]);
    assert_eq!([dir_of(kafka, 3, "t", 3), dir_of(kafka, 2, "t", 4)], [wanted_dir, other_dir]);
    wait_until("no throttle is left", || kafka.throttles().is_empty());
    expect_exit(&command().start(), 0, &["nothing to do"]);

    let rollback = flyball(&lab, &["move", "--print-rollback"]).succeed();
    flyball(&lab, &["move", "-", "--soak", "0s"]).stdin(rollback).succeed();
    expect_placement(kafka, "t", &[&[1, 2][..]; 6]);
    assert_eq!(dir_of(kafka, 2, "t", 4), old_dir);

    // Only broker 1 is in broker 3's rack, so only it can give.
    flyball(&lab, &["move", "--fill", "3", "--soak", "0s"]).succeed();
    wait_until("broker 3 has its share", || {
        kafka.replicas("t").iter().filter(|replicas| **replicas == [3, 2]).count() == 3
    });
}

#[test]
fn a_drain_loses_no_record_and_leaves_no_replica_even_on_a_dead_broker() {
    let lab = Lab::start(ClusterSpec::brokers(4));
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[1, 2, 3], [2, 1, 4], [1, 3, 4], [4, 2, 3]]);
    let load = kafka.produce(LoadSpec::new("live", 100.0));
    let readers = kafka.consume("readers", "live", Duration::from_millis(500));
    wait_until("records flow", || load.acknowledged() > 100);

    let drain = flyball(&lab, &["move", "--drain", "1", "--soak", "3s"]).start();
    drain.wait_for_log("to copy");
    kafka.create_topic("meanwhile", &[[1, 2]]);
    expect_exit(&drain, 0, &["done in"]);

    load.set_rate(0.0);
    wait_until("every acknowledged record is read", || readers.missing(&load) == 0);
    wait_until("broker 1 is empty", || {
        kafka.topics().iter().all(|topic| !kafka.replicas(topic).concat().contains(&1))
    });
    expect_placement(kafka, "live", &[&[4, 2, 3], &[2, 3, 4], &[2, 3, 4], &[4, 2, 3]]);
    wait_until("no throttle is left", || kafka.throttles().is_empty());

    kafka.create_topic("late", &[[2, 1]]);
    let back = Plan::new().with("live", 0, &[1, 2, 3]);
    let command = start_move(&lab, &back, &["--soak", "1h", "--give-up-after", "1s"]);
    wait_until("broker 1 has joined", || kafka.partitions("live")[0].isr.contains(&1));
    kafka.stop(1);
    expect_exit(&command, 1, &["live-0: broker 1 stayed down"]);
    expect_placement(kafka, "live", &[&[4, 2, 3]]);
    expect_exit(&start_move(&lab, &back, &[]), 2, &["broker 1 is down"]);
    flyball(&lab, &["move", "--drain", "1", "--soak", "0s"]).succeed();
    wait_until("late has two replicas in sync again", || {
        kafka.partitions("late")[0].isr.len() == 2
    });
}

#[test]
fn a_plan_survives_being_killed_in_every_phase() {
    let lab = Lab::start(ClusterSpec::brokers(2).link(Link::Mbit(80)));
    let kafka = lab.cluster();
    kafka.create_topic("bulk", &[[1]; 2]);
    kafka.create_topic("live", &[[1]; 12]);
    kafka.fill("bulk", 15 * MB);
    let _load = kafka.produce(LoadSpec::new("live", 100.0).record_bytes(100));
    kafka.set_config(Resource::Broker(2), "follower.replication.throttled.rate", 77_000_000);
    kafka.create_topic_with("other", &[[1]], &[("leader.replication.throttled.replicas", "0:1")]);
    wait_until("the earlier throttles show", || kafka.throttles().len() == 2);
    let before = kafka.throttles();

    let plan = Plan::for_topic("live", &[[2]; 12]).with("bulk", 0, &[2]).with("bulk", 1, &[2]);
    let kill_when = |phase: &str, soak: &str, reached: &dyn Fn(&Flyball) -> bool| {
        let command = start_move(&lab, &plan, &["--soak", soak]);
        wait_until(phase, || reached(&command));
        command.kill();
    };
    let replicas = || [kafka.replicas("bulk"), kafka.replicas("live")].concat();
    kill_when("it is journalled", "1h", &|command| command.log().contains("to copy"));
    kill_when("it copies", "1h", &|_| is_copying(kafka, "bulk"));
    kill_when("it soaks", "1h", &|_| {
        replicas().iter().all(|replicas| *replicas == [1, 2]) && kafka.reassignments().is_empty()
    });
    assert!(kafka.partitions("live").iter().all(|partition| partition.leader == Some(1)));
    kill_when("it switches", "0s", &|_| replicas().contains(&vec![2]));

    let _sidecar = flyball(&lab, &["run"]).start();
    expect_placement(kafka, "bulk", &[&[2][..]; 2]);
    expect_placement(kafka, "live", &[&[2][..]; 12]);
    wait_until("every config is as it was", || kafka.throttles() == before);
}

#[test]
fn a_sidecar_takes_plans_and_answers_for_cancels_and_deleted_topics() {
    let lab = Lab::start(ClusterSpec::brokers(3).link(Link::Mbit(80)));
    let kafka = lab.cluster();
    kafka.create_topic("big", &[[2, 1]]);
    kafka.create_topic("small", &[[2, 1]]);
    kafka.fill("big", 60 * MB);
    let sidecar = flyball(&lab, &["run"]).start();
    sidecar.wait_for_log("active");

    let plan = Plan::new().with("big", 0, &[3, 1]).with("small", 0, &[2, 3]);
    let command = start_move(&lab, &plan, &[CRAWL, ["--soak", "1h"]].concat());
    wait_until("big is copying", || is_copying(kafka, "big"));
    command.wait_for_log("at most 2.0 MB/s");
    command.signal(Signal::INT);
    expect_exit(&command, 1, &["a sidecar has the plan", "To resume"]);
    expect_exit(&flyball(&lab, &["move", "--drain", "1"]).start(), 1, &["another plan"]);
    assert!(flyball(&lab, &["status"]).succeed().contains("0 of 2 moves done"));
    expect_exit(&flyball(&lab, &["cancel"]).start(), 0, &["2 partitions not moved"]);
    expect_placement(kafka, "big", &[&[2, 1]]);
    expect_placement(kafka, "small", &[&[2, 1]]);

    // The long soak keeps the plan unfinished, and the second command shortens it.
    let command = start_move(&lab, &plan, &[CRAWL, ["--soak", "1h"]].concat());
    wait_until("flyball has seen the copy", || {
        is_copying(kafka, "big") && kafka.bytes_on(3, "big") > 8 * MB
    });
    kafka.cancel_reassignment("big", 0);
    command.wait_for_log("paused at big-0: someone else cancelled");
    let again = start_move(&lab, &plan, &["--soak", "0s"]);
    again.wait_for_log("continuing");
    flyball(&lab, &["resume"]).succeed();
    expect_exit(&command, 1, &["1 partition moved", "big-0: someone else cancelled"]);
    expect_placement(kafka, "big", &[&[2, 1]]);
    expect_placement(kafka, "small", &[&[2, 3]]);

    let plan = Plan::new().with("big", 0, &[3, 1]).with("small", 0, &[1, 3]);
    let command = start_move(&lab, &plan, &[CRAWL, ["--soak", "0s"]].concat());
    wait_until("big is copying", || is_copying(kafka, "big"));
    kafka.delete_topic("big");
    expect_exit(&command, 1, &["1 partition moved", "big-0: its topic was deleted"]);
    wait_until("no throttle is left", || kafka.throttles().is_empty());
}
