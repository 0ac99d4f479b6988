//! Two connectors on a link budget of 3 MB/s, which is less than their ingest.

use std::time::SystemTime;

use itertools::Itertools;
use lab::{Link, LoadSpec, Mode};

use super::{
    RECORD_MB, Sample, Truth, finish, gauge, govern, is_traced, repeat, seconds, two_clusters,
    wait_until_mirrored,
};

const SETTINGS: &str = "latency = '5s'
links.wan = '3MB/s'
flows.main = { priority = 'bulk', link = 'wan' }
flows.urgent = { priority = 'critical', link = 'wan' }";

pub fn run() {
    let lab = two_clusters(Link::Unshaped);
    let source = lab.cluster();
    source.create_topic("logs", &[[1]; 8]);
    source.create_topic("orders", &[[1]; 2]);
    let mut mirroring = lab.mirroring(Mode::Distributed, &[("topics", "logs"), ("tasks.max", "1")]);
    mirroring.start();
    mirroring.put("urgent", &[("topics", "orders")]);
    let flyball = govern(&lab, &mirroring, SETTINGS);
    let [_logs, orders] = [("logs", 1500.0), ("orders", 750.0)].map(|(topic, per_second)| {
        let load = source.produce(LoadSpec::new(topic, per_second));
        wait_until_mirrored(&lab, topic);
        load
    });
    let mut truths = [Truth::of(&lab, "logs"), Truth::of(&lab, "orders")];
    let observe = |truths: &mut [Truth; 2], limit| {
        let start = SystemTime::now();
        repeat(limit, || truths.each_mut().map(|truth| truth.sample().age));
        start
    };
    observe(&mut truths, 25);
    let start = observe(&mut truths, 30);
    let [bulk, critical] = truths.each_ref().map(|truth| truth.since(start));
    println!(
        "critical (1.5 MB/s in): {:.2} MB/s, lag at most {:.1} s; bulk (3 MB/s in): {:.2} MB/s",
        rate(critical),
        critical.iter().map(|sample| sample.age).fold(0.0, f64::max),
        rate(bulk)
    );

    orders.set_rate(0.0);
    observe(&mut truths, 25);
    mirroring.put("main", &[("tasks.max", "8")]);
    let start = observe(&mut truths, 45);
    let bulk = truths[0].since(start);
    // Kafka holds a quota over 11 s, which is about 22 samples.
    let worst = bulk.windows(22.min(bulk.len())).map(rate).fold(0.0, f64::max);
    let tasks = gauge(&flyball, "main", "tasks").unwrap_or_default();
    println!(
        "from 1 task to {tasks}: {:.2} MB/s over 45 s, and {worst:.2} MB/s over the worst 11 s",
        rate(bulk)
    );
    println!("longest mutes, producer and consumer: {:.1?} s", mirroring.longest_mutes_seconds());
    if is_traced() {
        println!("{:.1}", truths[0].samples.windows(3).step_by(2).map(rate).format(" "));
    }
    finish(&flyball);
}

/// In MB/s.
fn rate(samples: &[Sample]) -> f64 {
    let (first, last) = (&samples[0], &samples[samples.len() - 1]);
    (last.mirrored - first.mirrored) as f64 * RECORD_MB / seconds(first.at, last.at)
}
