//! A backlog on links that MM2 could fill, beside live traffic on both clusters.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use lab::{
    ClusterSpec, Flyball, Interval, Lab, Link, Load, LoadSpec, MB, Mirroring, Mode, wait_until,
};

use super::{RECORD_MB, Truth, finish, gauge, govern, is_traced, repeat, seconds, watch};

const OBJECTIVE: Duration = Duration::from_millis(100);
const SETTINGS: &str = "latency = '100ms'";
const INGEST_PER_SECOND: f64 = 150.0;
const PARTITIONS: u64 = 15;
const BACKLOG: u64 = 100 * MB;
const OUTAGE_SECONDS: u64 = 120;

struct Stage<'a> {
    lab: &'a Lab,
    mirroring: Mirroring<'a>,
    live: [Load; 2],
    truth: Truth<'a>,
    /// For each report of lag, how far it was from the truth of the 3 s before, and that truth.
    errors: Vec<(f64, f64)>,
}

/// MM2 starts for the first time, 100 MB behind.
pub fn backlog() {
    let lab = clusters();
    let mut stage = Stage::set(&lab, Mode::Dedicated);
    lab.cluster().fill("events", BACKLOG / PARTITIONS);
    let _ingest = lab.cluster().produce(LoadSpec::new("events", INGEST_PER_SECOND));
    let flyball = govern(&lab, &stage.mirroring, SETTINGS);
    flyball.wait_until_ready();
    stage.drain("with flyball", Some(&flyball));
    stage.rest(&flyball);
    println!("flyball's peak memory: {} MB", flyball.peak_rss() / MB);
    finish(&flyball);
    stage.without_flyball(BACKLOG / 2);
}

/// The worker is down for two minutes. Record timestamps are an hour slow.
pub fn outage(mode: Mode) {
    let lab = clusters();
    let mut stage = Stage::set(&lab, mode);
    let spec = LoadSpec::new("events", INGEST_PER_SECOND).timestamp_offset_ms(-3_600_000);
    let ingest = lab.cluster().produce(spec);
    let flyball = govern(&lab, &stage.mirroring, SETTINGS);
    stage.mirroring.start();
    super::wait_until_mirrored(&lab, "events");
    wait_until("it has caught up", || super::says(&flyball, stage.mirroring.flow(), "caught-up"));
    stage.rest(&flyball);

    stage.mirroring.stop();
    println!("the worker is down for {OUTAGE_SECONDS} s");
    repeat(OUTAGE_SECONDS, || stage.step(Some(&flyball)));
    stage.drain("with flyball", Some(&flyball));
    stage.rest(&flyball);
    let outside = stage.errors.iter().filter(|(error, truth)| *error > (truth * 0.05).max(2.0));
    let worst = stage.errors.iter().map(|&(error, _)| error).fold(0.0, f64::max);
    let (outside, all) = (outside.count(), stage.errors.len());
    println!(
        "reported lag: at worst {worst:.1} s off, and {outside} of {all} reports over 5% and 2 s"
    );
    finish(&flyball);

    let backlog = INGEST_PER_SECOND * RECORD_MB * OUTAGE_SECONDS as f64;
    stage.without_flyball(backlog as u64 * MB);
    ingest.set_rate(0.0);
    let reader = lab.clusters()[1].consume_with("reader", "A.events", &[]);
    lab.clusters()[1].unshaped(|| _ = watch(30, || reader.missing(&ingest) == 0));
    println!(
        "records missing from the target: {} of {}",
        reader.missing(&ingest),
        ingest.acknowledged()
    );
}

fn clusters() -> Lab {
    let source = ClusterSpec::brokers(1).link(Link::Mbit(200));
    let target = ClusterSpec::brokers(3).link(Link::Mbit(60));
    Lab::builder().cluster(source).cluster(target).alone().start()
}

impl<'a> Stage<'a> {
    fn set(lab: &'a Lab, mode: Mode) -> Self {
        lab.cluster().create_topic("events", &[[1]; PARTITIONS as usize]);
        let [source, target] = lab.clusters() else { unreachable!() };
        source.create_topic("live", &[[1]; 4]);
        target.create_topic("live", &[[1, 2, 3], [2, 3, 1], [3, 1, 2]].repeat(2));
        let live = [(source, 100.0), (target, 300.0)]
            .map(|(cluster, per_second)| cluster.produce(LoadSpec::new("live", per_second)));
        let settings = [("topics", "events"), ("replication.factor", "3")];
        let mirroring = lab.mirroring(mode, &settings);
        Self { lab, mirroring, live, truth: Truth::of(lab, "events"), errors: Vec::new() }
    }

    /// Returns the true lag in seconds.
    fn step(&mut self, flyball: Option<&Flyball>) -> f64 {
        let flow = self.mirroring.flow();
        let reported = flyball.and_then(|flyball| gauge(flyball, flow, "lag_seconds"));
        let &super::Sample { at, age, mirrored, .. } = self.truth.sample();
        let lately = self.truth.since(at - Duration::from_secs(3)).iter().map(|sample| sample.age);
        if let Some((reported, (least, most))) = reported.zip(lately.minmax().into_option()) {
            self.errors.push(((reported - reported.clamp(least, most)).abs(), age));
        }
        if let Some(flyball) = flyball.filter(|_| is_traced()) {
            let (metrics, start) = (flyball.metrics(), self.truth.samples[0].at);
            let of = |name: &str| {
                let values = metrics.values(&format!("flyball_{name}"), &[]);
                values.into_iter().sorted_by(f64::total_cmp).collect_vec()
            };
            println!(
                "{:.1} mirrored {mirrored} lag {age:.1} reported {reported:.1?} allowed {:.0?} allowance {:.0?} burn {:.1?}",
                seconds(start, at),
                of("flow_allowed_bytes_per_second"),
                of("broker_allowance_bytes_per_second"),
                of("broker_burn_ratio"),
            );
        }
        age
    }

    /// Starts the worker, and judges from its first record until it has caught up.
    fn drain(&mut self, title: &str, flyball: Option<&Flyball>) {
        let target = &self.lab.clusters()[1];
        let (before, bytes_before) = (self.truth.sample().mirrored, target.bytes_on(1, "A.events"));
        self.mirroring.start();
        self.mirroring.worker().step_back();
        let (mut start, mut mutes, mut scraped) =
            (SystemTime::now(), Vec::new(), SystemTime::now());
        let drained = watch(150, || {
            let age = self.step(flyball);
            if self.truth.samples.last().is_some_and(|sample| sample.mirrored == before) {
                (start, scraped) = (SystemTime::now(), SystemTime::now());
                return false;
            }
            // A client forgets its longest mute after 30 s or more.
            if seconds(scraped, SystemTime::now()) > 29.0 {
                scraped = SystemTime::now();
                mutes.extend(self.mirroring.longest_mutes_seconds());
            }
            age < 1.0
        });
        let copy = start..SystemTime::now();
        mutes.extend(self.mirroring.longest_mutes_seconds());
        let mb = (target.bytes_on(1, "A.events") - bytes_before) as f64 / 1e6;
        let (took, mute) = (seconds(copy.start, copy.end), mutes.into_iter().fold(0.0, f64::max));
        let ending = if drained { "drained" } else { "NOT DRAINED" };
        println!(
            "{title}: {ending}, {mb:.0} MB in {took:.0} s ({:.1} MB/s), longest mute {mute:.1} s",
            mb / took
        );
        self.judge(&copy);
    }

    fn judge(&self, copy: &Interval) {
        for (name, live) in ["source", "target"].iter().zip(&self.live) {
            let latencies = live.latencies(copy.clone());
            let slow = latencies.share_over(OBJECTIVE) * 100.0;
            println!("  {name}: {slow:.2}% of live requests over {OBJECTIVE:?} ({latencies})");
            if is_traced() {
                let slow = latencies.requests().iter().filter(|it| it.latency > OBJECTIVE);
                let by_second =
                    slow.map(|it| seconds(copy.start, it.due) as u64).dedup_with_count();
                println!("  (count, second): {:?}", by_second.collect_vec());
            }
        }
    }

    fn rest(&mut self, flyball: &Flyball) {
        let start = SystemTime::now();
        repeat(12, || self.step(Some(flyball)));
        let worst = self.truth.since(start).iter().map(|sample| sample.age).fold(0.0, f64::max);
        let quotas =
            self.lab.clusters()[1].throttles().into_iter().filter(|(key, _)| key.contains("-0"));
        println!(
            "at rest: lag at most {worst:.1} s, {}",
            quotas.map(|(key, value)| format!("{key} {value}")).join(", ")
        );
    }

    fn without_flyball(&mut self, backlog: u64) {
        // A flow that is still catching up keeps its quotas when flyball stops.
        self.lab.flyball(super::BINARY).arg("release").args(self.mirroring.flags()).succeed();
        self.mirroring.stop();
        self.lab.cluster().fill("events", backlog / PARTITIONS);
        self.drain("without flyball", None);
    }
}
