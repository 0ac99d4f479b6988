//! Live traffic needs more room in the middle of a move, and flyball has to make way.

use std::{
    thread::sleep,
    time::{Duration, SystemTime},
};

use lab::{ClusterSpec, Interval, Lab, Link, LoadSpec, MB, Plan, Recording, Scene};

use crate::{
    adopt::THROTTLE,
    machine::Ballast,
    stage::{LIVE_RATE, Stage},
    trial::{self, OBJECTIVE, SECOND, Trial, megabytes},
};

const STEP: Duration = Duration::from_millis(100);
const COMMIT_INTERVAL: Duration = Duration::from_secs(5);

/// On 500 Mbit/s links, 40 MB/s of live writes come for 12 s. Then the same under a fixed throttle.
pub fn live_load(stage: &Stage) {
    let kafka = stage.cluster();
    kafka.set_links(Link::Mbit(500));
    stage.live.set_rate(LIVE_RATE / 2.0);
    kafka.create_topic("peak", &kafka.replicas(Scene::LIVE));
    let peak = kafka.produce(LoadSpec::new("peak", 1.0).record_bytes(100_000));
    let surge = |label: &str, options: &[&str], lead_in: u32, after: u32| {
        let (tool, recorder) = (kafka.stock_tool(&stage.plan(3)), stage.record());
        tool.execute(options);
        sleep(SECOND * lead_in);
        let began = SystemTime::now();
        peak.set_rate(400.0);
        sleep(SECOND * 12);
        peak.set_rate(1.0);
        let ended = SystemTime::now();
        sleep(SECOND * after);
        let trial = Trial::of(recorder.recording(), &stage.live);
        tool.cancel();
        trial.print(label);
        print_reaction(&trial, began..ended)
    };

    let flyball = trial::sidecar(&stage.lab, &[]);
    let before = surge("under flyball", &THROTTLE, 18, 25);
    trial::stop(&flyball);
    stage.settle();
    surge("throttled at that first rate", &["--throttle", &format!("{before:.0}")], 7, 1);

    drop(peak);
    kafka.delete_topic("peak");
    kafka.set_links(Link::Mbit(1000));
    stage.live.set_rate(LIVE_RATE);
    stage.reset();
}

/// Returns the rate before the surge.
fn print_reaction(trial: &Trial, surge: Interval) -> f64 {
    let before = trial.copy.rate_during(surge.start - SECOND * 5..surge.start);
    let during = trial.live.during(surge.clone());
    let missed = during.requests().iter().find(|request| request.latency > OBJECTIVE);
    let halved = first_span(&trial.copy, surge.clone(), SECOND, |rate| rate <= before / 2.0);
    let after = surge.end..trial.copy.interval().end;
    let back = first_span(&trial.copy, after, SECOND, |rate| rate >= before * 0.8);
    println!(
        "  {:.1} MB/s before the surge and {:.1} during it, with {:.2}% over; from its start, the \
         first miss after {} and half the rate after {}; from its end, 80% of the rate after {}",
        megabytes(before),
        megabytes(trial.copy.rate_during(surge.clone())),
        100.0 * during.share_over(OBJECTIVE),
        delay(surge.start, missed.map(|request| request.due)),
        delay(surge.start, halved),
        delay(surge.end, back),
    );
    before
}

/// A consumer that fetches one batch at a time falls behind when the copy fills its broker's link.
/// The objective is loose, so that only its lag can brake.
pub fn lagging_group() {
    let lab = Lab::builder().cluster(ClusterSpec::brokers(2).link(Link::Mbit(200))).start();
    let kafka = lab.cluster();
    kafka.create_topic("events", &[[1]]);
    kafka.create_topic("bulk", &[[1]; 3]);
    kafka.fill("bulk", 500 * MB);
    let _ballast = Ballast::of(&lab, 1500 * MB);
    let _events = kafka.produce(LoadSpec::new("events", 400.0));
    let commit_ms = COMMIT_INTERVAL.as_millis().to_string();
    let settings = [("auto.commit.interval.ms", commit_ms.as_str()), ("fetch.max.bytes", "1")];
    let _group = kafka.consume_with("readers", "events", &settings);
    let watch = |label: &str, options: &[&str], seconds: u32| {
        let plan = Plan::for_topic("bulk", &[[2]; 3]);
        let (tool, recorder) = (kafka.stock_tool(&plan), kafka.record("bulk", 2));
        tool.execute(options);
        let until = SystemTime::now() + SECOND * seconds;
        let mut lags = Vec::new();
        while SystemTime::now() < until {
            lags.push((SystemTime::now(), kafka.group_lag("readers")));
            sleep(STEP);
        }
        let copy = recorder.recording();
        tool.cancel();
        print_braking(label, &copy, &lags);
    };

    let command = lab.flyball(trial::FLYBALL).args(["run", "--latency", "5s"]);
    let flyball = command.on(kafka).listening().start();
    flyball.wait_until_ready();
    sleep(SECOND * 20);
    watch("under flyball", &THROTTLE, 45);
    trial::stop(&flyball);
    watch("no throttle", &[], 25);
}

fn print_braking(label: &str, copy: &Recording, lags: &[(SystemTime, u64)]) {
    // Lag is lowest just after a commit. More than half a second's records then is falling behind.
    let commits = || lags.windows(2).filter(|pair| pair[1].1 < pair[0].1).map(|pair| pair[1]);
    let worst = lags.iter().map(|&(_, lag)| lag).max().unwrap_or_default();
    let Some((behind, _)) = commits().find(|&(_, lag)| lag > 200) else {
        return println!("{label}: the group never fell behind");
    };
    let rate = copy.rate_during(behind - SECOND * 2..behind);
    // A full link also dips for a second now and then.
    let halved = first_span(copy, behind..copy.interval().end, SECOND * 3, |now| now <= rate / 2.0);
    println!(
        "{label}: {:.1} MB/s when a commit first showed the group behind; half of that after {}, \
         or {} after the commit before it; lag reached {worst} records, and {} at the last commit",
        megabytes(rate),
        delay(behind, halved),
        delay(behind - COMMIT_INTERVAL, halved),
        commits().next_back().map_or(0, |(_, lag)| lag),
    );
}

/// The end of the first `span` within `interval` whose rate passes the test.
fn first_span(
    copy: &Recording,
    interval: Interval,
    span: Duration,
    test: impl Fn(f64) -> bool,
) -> Option<SystemTime> {
    let ends = (0..).map(|step| interval.start + span + STEP * step);
    ends.take_while(|&end| end <= interval.end).find(|&end| test(copy.rate_during(end - span..end)))
}

fn delay(from: SystemTime, to: Option<SystemTime>) -> String {
    to.map_or("never".into(), |to| format!("{:.1?}", to.duration_since(from).unwrap_or_default()))
}
