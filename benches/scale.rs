//! What the sidecar costs beside a very large stand-in cluster. It fails past the targets.
//!
//! `cargo bench --bench scale -- PERCENT...` runs at these shares of the full size. The default
//! is 10 and then 100.

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant},
};

use flyball::{report::Status, units::Bytes};
use itertools::Itertools;
use standin::{Instance, Scene, Size, Traffic};

const SETTLING: Duration = Duration::from_secs(15);
/// What `flyball_tick_seconds` covers.
const MEASURED: Duration = Duration::from_secs(30);

const LONGEST_TICK: Duration = Duration::from_millis(50);
const LONGEST_STATUS: Duration = Duration::from_secs(1);
const MOST_MEMORY: Bytes = Bytes::mb(250);

fn main() {
    // Cargo adds `--bench`.
    let asked = env::args().filter_map(|arg| arg.parse().ok()).collect_vec();
    let percents = if asked.is_empty() { vec![10, 100] } else { asked };
    let missed = percents.into_iter().filter(|&percent| !meets_targets(percent)).collect_vec();
    assert!(missed.is_empty(), "a target was missed at {missed:?} percent");
}

fn meets_targets(percent: usize) -> bool {
    let [brokers, partitions, groups, moves, flows, mirrored] =
        [200, 200_000, 5_000, 20_000, 50, 20_000].map(|full| full * percent / 100);
    let size = Size { brokers, partitions, groups, moves, flows, mirrored };
    println!("== {size:?}");
    let scene = Scene::start(size);
    let flyball = Instance::start(env!("CARGO_BIN_EXE_flyball"), &scene);

    let idle = measure("idle", &flyball, &scene);
    flyball.submit_plan();
    let moving = measure("moving", &flyball, &scene);
    scene.fall_behind();
    let both = measure("moving, every flow behind", &flyball, &scene);

    let began = Instant::now();
    assert!(flyball.command(&["status"]).output().is_ok_and(|output| output.status.success()));
    let (status, memory) = (began.elapsed(), Bytes(flyball.peak_rss()));
    println!("status in {status:.0?}; at most {memory}");
    idle.max(moving).max(both) < LONGEST_TICK && status < LONGEST_STATUS && memory < MOST_MEMORY
}

/// Returns the p99 of a tick's time.
fn measure(phase: &str, flyball: &Instance, scene: &Scene) -> Duration {
    sleep(SETTLING);
    scene.home.take_traffic();
    let before = flyball.cpu_time();
    sleep(MEASURED);
    let core = (flyball.cpu_time() - before).div_duration_f64(MEASURED) * 100.0;
    let traffic = scene.home.take_traffic();
    let status: Status = serde_json::from_value(flyball.status()).expect("it is a status");
    let tick = Duration::from_secs_f64(status.tick_seconds);
    println!(
        "{phase}: {} moves copy and {} flows are behind; tick p99 {tick:.1?}, {core:.0}% of a core, {}",
        scene.home.moves(),
        status
            .flows
            .values()
            .filter(|flow| flow.lag.as_ref().is_some_and(|lag| lag.seconds > 4.0))
            .count(),
        Bytes(flyball.peak_rss()),
    );
    let spread = |of: fn(&Traffic) -> u64| {
        let each = traffic.iter().map(|it| of(it) / MEASURED.as_secs()).sorted().collect_vec();
        [each[each.len() / 2], each[each.len() - 1]]
    };
    let (requests, bytes) = (spread(|it| it.requests), spread(|it| it.bytes).map(Bytes));
    for (index, broker) in ["median", "busiest"].into_iter().enumerate() {
        println!(
            "  the {broker} broker: {} requests and {} a second",
            requests[index], bytes[index]
        );
    }
    // The stand-in answers at once, so this is what a busy process adds to its own probes.
    let probed = status.brokers.iter().filter_map(|broker| broker.latency_seconds);
    let probed = probed.sorted_by(f64::total_cmp).collect_vec();
    println!("  probed p99 of the median broker: {:.0} ms", probed[probed.len() / 2] * 1e3);
    status.instance.alerts.iter().take(3).for_each(|alert| println!("  alert: {alert}"));
    tick
}
