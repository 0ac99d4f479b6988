//! Things that happen to a flow that had caught up.

use std::time::{Instant, SystemTime};

use lab::{Link, LoadSpec, Mode, wait_until};

use super::{
    Truth, finish, govern, repeat, says, seconds, two_clusters, wait_until_mirrored, watch,
};

pub fn run(mode: Mode) {
    let lab = two_clusters(Link::Unshaped);
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1]; 2]);
    let settings = [("topics", "events"), ("producer.override.max.request.size", "100000")];
    let mut mirroring = lab.mirroring(mode, &settings);
    let flow = mirroring.flow();
    mirroring.start();
    let ingest = source.produce(LoadSpec::new("events", 500.0));
    wait_until_mirrored(&lab, "events");
    let flyball = govern(&lab, &mirroring, "latency = '1s'");
    flyball.wait_until_ready();
    wait_until("it has caught up", || says(&flyball, flow, "caught-up"));
    let mut truth = Truth::of(&lab, "events");
    repeat(15, || truth.sample().age);

    let tripled = SystemTime::now();
    ingest.set_rate(1500.0);
    repeat(30, || truth.sample().age);
    let worst = truth.since(tripled).iter().max_by_key(|sample| sample.waiting).unwrap();
    let oldest = truth.since(tripled).iter().map(|sample| sample.age).fold(0.0, f64::max);
    println!(
        "ingest from 1 to 3 MB/s: lag peaked at {} records after {:.0} s, and was at most {oldest:.1} s",
        worst.waiting,
        seconds(tripled, worst.at)
    );
    ingest.set_rate(500.0);

    let time = |incident: &str, reason: &str| {
        let start = Instant::now();
        match watch(45, || says(&flyball, flow, reason)) {
            true => println!("{incident}: {reason} after {:.0} s", start.elapsed().as_secs_f64()),
            false => println!("{incident}: NOT DIAGNOSED as {reason}"),
        }
    };
    target.set_quota(&[("user", None)], "producer_byte_rate", 1e9);
    time("a default user quota", "shadowed");
    target.set_link(1, Link::Mbit(4));
    time("a slow target", "produce-leg-slow");
    target.set_link(1, Link::Unshaped);
    time("the target recovers", "caught-up");
    mirroring.kill();
    time("a dead worker", "stalled");
    mirroring.start();
    watch(90, || says(&flyball, flow, "caught-up"));
    let _too_large = source.produce(LoadSpec::new("events", 5.0).record_bytes(200_000));
    time("a failed task", "task-failed");
    finish(&flyball);
}
