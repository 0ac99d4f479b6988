//! Real MirrorMaker 2 between two real clusters.

pub mod budget;
pub mod drain;
pub mod incidents;

use std::{
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use lab::{Cluster, ClusterSpec, Flyball, Lab, Link, Mirroring, wait_until};

const BINARY: &str = env!("CARGO_BIN_EXE_flyball");
/// Of the records that the lab's producer writes.
const RECORD_MB: f64 = 0.002;

fn two_clusters(link: Link) -> Lab {
    let spec = || ClusterSpec::brokers(1).link(link);
    Lab::builder().cluster(spec()).cluster(spec()).alone().start()
}

fn govern(lab: &Lab, mirroring: &Mirroring, settings: &str) -> Flyball {
    let run = lab.flyball(BINARY).args(["run", "--rpo", "30s", "--config"]);
    run.arg(lab.write("flyball.toml", settings)).args(mirroring.flags()).listening().start()
}

fn gauge(flyball: &Flyball, flow: &str, name: &str) -> Option<f64> {
    flyball.metrics().get(&format!("flyball_flow_{name}"), &[("flow", flow)])
}

/// Whether this is the flow's diagnosis, or one of its concerns.
fn says(flyball: &Flyball, flow: &str, reason: &str) -> bool {
    let (metrics, labels) = (flyball.metrics(), [("flow", flow), ("reason", reason)]);
    ["diagnosis", "concern"]
        .iter()
        .any(|it| metrics.get(&format!("flyball_flow_{it}"), &labels).is_some())
}

fn wait_until_mirrored(lab: &Lab, topic: &str) {
    let (target, copy) = (&lab.clusters()[1], format!("A.{topic}"));
    wait_until("MM2 mirrors", || ends(target, &copy).iter().any(|&end| end > 0));
}

/// Empty before the topic exists.
fn ends(cluster: &Cluster, topic: &str) -> Vec<u64> {
    let exists = cluster.topics().iter().any(|name| name == topic);
    if exists { cluster.end_offsets(topic) } else { Vec::new() }
}

/// The true lag of a topic that is copied offset for offset, from the referee's readings.
struct Truth<'a> {
    lab: &'a Lab,
    topic: &'a str,
    samples: Vec<Sample>,
}

struct Sample {
    at: SystemTime,
    source: Vec<u64>,
    mirrored: u64,
    waiting: u64,
    age: f64,
}

impl<'a> Truth<'a> {
    fn of(lab: &'a Lab, topic: &'a str) -> Self {
        Self { lab, topic, samples: Vec::new() }
    }

    fn sample(&mut self) -> &Sample {
        let [source, target] = self.lab.clusters() else { unreachable!() };
        let (at, source) = (SystemTime::now(), source.end_offsets(self.topic));
        let mut copied = ends(target, &format!("A.{}", self.topic));
        copied.resize(source.len(), 0);
        let waiting =
            |ends: &[u64]| ends.iter().zip(&copied).map(|(end, to)| end.saturating_sub(*to)).sum();
        let first_seen = self.samples.iter().find(|sample| waiting(&sample.source) > 0);
        let age = first_seen.map_or(0.0, |sample| seconds(sample.at, at));
        let sample =
            Sample { at, mirrored: copied.iter().sum(), waiting: waiting(&source), age, source };
        self.samples.push(sample);
        &self.samples[self.samples.len() - 1]
    }

    fn since(&self, start: SystemTime) -> &[Sample] {
        &self.samples[self.samples.partition_point(|sample| sample.at < start)..]
    }
}

fn seconds(from: SystemTime, to: SystemTime) -> f64 {
    to.duration_since(from).unwrap_or_default().as_secs_f64()
}

/// Calls `step` twice a second until it says to stop, or `limit` seconds have passed.
fn watch(limit: u64, mut step: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed().as_secs() < limit {
        if step() {
            return true;
        }
        sleep(Duration::from_millis(500));
    }
    false
}

/// Calls `step` twice a second for so many seconds.
fn repeat<T>(limit: u64, mut step: impl FnMut() -> T) {
    watch(limit, || {
        step();
        false
    });
}

fn is_traced() -> bool {
    std::env::var_os("LAB_TRACE").is_some()
}

fn finish(flyball: &Flyball) {
    flyball.stop();
    if is_traced() {
        println!("{}", flyball.log());
    }
}
