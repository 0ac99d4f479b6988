//! `flyball move` beyond its speed: a drain under load with its ETA, and a thousand tiny partitions.

use std::{
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;
use lab::{
    ClusterSpec, Flyball, FlyballCommand, Lab, Latencies, LoadSpec, MB, PATIENCE, Plan, Scene,
    wait_until,
};

use crate::trial::{self, FLYBALL, LONGEST_COPY, OBJECTIVE, SECOND};

const WARM_UP: Duration = Duration::from_secs(30);

/// The share of the bytes copied, when that was, and the ETA then.
pub type Forecast = (f64, Timestamp, Timestamp);

/// Under 200 live records a second, broker 1 gives up nine live replicas and 2.4 GB besides.
pub fn drain() {
    let lab = Lab::builder().cluster(Scene::cluster_spec()).alone().start();
    let kafka = lab.cluster();
    let rotations = (0..12).map(|partition| [0, 1, 2].map(|rank| (partition + rank) % 4 + 1));
    kafka.create_topic("live", &rotations.collect::<Vec<_>>());
    let load = kafka.produce(LoadSpec::new("live", 200.0));
    let readers = kafka.consume("readers", "live", SECOND);
    kafka.create_topic("bulk", &[[1]; 12]);
    kafka.fill("bulk", 200 * MB);
    sleep(WARM_UP);
    print_latencies("before", &load.latencies_since(SystemTime::now() - SECOND * 10));

    let (began, started) = (SystemTime::now(), Timestamp::now());
    let flyball = command(&lab, "10s").args(["--drain", "1"]).listening().start();
    let forecasts = forecasts(&flyball);
    let ended = Timestamp::now();
    finish(&flyball);
    print_latencies("during the drain", &load.latencies_since(began));
    load.set_rate(0.0);
    wait_until("every acknowledged record is read", || readers.missing(&load) == 0);
    let left = kafka.topics().into_iter().flat_map(|topic| kafka.replicas(&topic).concat());
    let left = left.filter(|&broker| broker == 1).count();
    println!(
        "all {} acknowledged records were read; {left} replicas are left",
        load.acknowledged()
    );
    print_errors(&forecasts, started, ended);
}

fn print_latencies(label: &str, live: &Latencies) {
    println!(
        "{label}: {:.2}% of {} live requests over {OBJECTIVE:?}, p99 {:.0?}, worst {:.0?}",
        100.0 * live.share_over(OBJECTIVE),
        live.requests().len(),
        live.percentile(99.0),
        live.max(),
    );
}

/// One a second, from a quarter of the bytes until the command ends.
pub fn forecasts(flyball: &Flyball) -> Vec<Forecast> {
    let forecast = || {
        let plan = flyball.get("/status")?.json()["plan"].take();
        let (copied, remaining) = (plan["copied"].as_f64()?, plan["remaining"].as_f64()?);
        Some((copied / (copied + remaining), Timestamp::now(), plan["eta"].as_str()?.parse().ok()?))
    };
    let mut forecasts = Vec::new();
    while flyball.is_running() {
        forecasts.extend(forecast().filter(|&(share, ..)| share >= 0.25));
        sleep(SECOND);
    }
    forecasts
}

pub fn print_errors(forecasts: &[Forecast], started: Timestamp, ended: Timestamp) {
    let error = |eta: Timestamp| {
        100.0 * eta.duration_since(ended).as_secs_f64()
            / ended.duration_since(started).as_secs_f64()
    };
    for mark in [0.25, 0.5, 0.75] {
        let &(_, at, eta) = forecasts.iter().find(|(share, ..)| *share >= mark).unwrap();
        println!(
            "at {}% of the bytes: {:.0} s predicted and {:.0} s left, off by {:+.0}% of the plan's time",
            mark * 100.0,
            eta.duration_since(at).as_secs_f64(),
            ended.duration_since(at).as_secs_f64(),
            error(eta),
        );
    }
    let worst = forecasts.iter().map(|&(.., eta)| error(eta).abs()).fold(0.0, f64::max);
    println!("the worst of {} ETAs was off by {worst:.0}%", forecasts.len());
}

/// Each is timed from the start of its command until every partition has its new replicas.
pub fn tiny_partitions() {
    let lab = Lab::builder().cluster(ClusterSpec::brokers(3)).alone().start();
    let kafka = lab.cluster();
    let (home, away) = (vec![[1, 2]; 1000], vec![[3, 2]; 1000]);
    kafka.create_topic("tiny", &home);
    kafka.fill("tiny", 10_000);
    let time = |label: &str, replicas: &[[i32; 2]], run: &dyn Fn(&Plan)| {
        let began = Instant::now();
        run(&Plan::for_topic("tiny", replicas));
        kafka.wait_for_reassignments(PATIENCE);
        println!("{label}: {:.1?}", began.elapsed());
        wait_until("the partitions have moved", || kafka.replicas("tiny") == replicas);
        // The brokers are still deleting the old replicas.
        sleep(SECOND * 5);
    };
    let stock = |plan: &Plan| _ = kafka.stock_tool(plan).execute(&[]);
    let flyball = |plan: &Plan| finish(&command(&lab, "0s").arg("-").stdin(plan.to_json()).start());
    time("stock tool, warming the brokers up", &away, &stock);
    time("flyball move, creating its topics first", &home, &flyball);
    time("stock tool", &away, &stock);
    time("flyball move", &home, &flyball);
}

fn command<'a>(lab: &'a Lab, soak: &str) -> FlyballCommand<'a> {
    lab.flyball(FLYBALL).args(["move", "--latency", "100ms", "--soak", soak]).on(lab.cluster())
}

fn finish(flyball: &Flyball) {
    let status = flyball.wait_for_exit(LONGEST_COPY);
    assert!(status.success(), "flyball move failed:\n{}", flyball.log());
    println!("{}", flyball.wait_for_log("done in"));
    trial::stop(flyball);
}
