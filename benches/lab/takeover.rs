//! How soon a standby takes over and a stripped throttle is mended, and what the copy feels.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use itertools::Itertools;
use lab::{ClusterSpec, Flyball, Lab, Link, MB, Plan, Resource, Signal, wait_until};

use crate::trial::{FLYBALL, SECOND};

const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const FOLLOWER_LIST: &str = "follower.replication.throttled.replicas";
const ROUNDS: usize = 3;
/// How long a broker may go on showing a deleted setting.
const PROPAGATION: Duration = Duration::from_millis(200);
const FROZEN: Duration = Duration::from_secs(60);

pub fn run() {
    let lab = Lab::start(ClusterSpec::brokers(2).link(Link::Mbit(400)));
    let kafka = lab.cluster();
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 1500 * MB);
    let start = || {
        let run = lab.flyball(FLYBALL).args(["run", "--latency", "5s", "--max-rate", "6MB/s"]);
        let flyball = run.on(kafka).listening().start();
        flyball.wait_until_ready();
        flyball
    };
    let mut owner = start();
    wait_until("it is elected", || is_active(&owner));
    kafka.reassign(&Plan::for_topic("bulk", &[[2]]));
    sleep(SECOND * 12);

    let rate = || kafka.config(Resource::Broker(2), FOLLOWER_RATE)?.parse::<f64>().ok();
    for (event, signal) in [("clean stop", Signal::TERM), ("kill -9", Signal::KILL)].repeat(ROUNDS)
    {
        let standby = start();
        sleep(SECOND * 3);
        let before = rate().expect("the move is throttled");
        owner.signal(signal);
        let took = time_until(|| is_active(&standby));
        let after = (0..15).map(|_| {
            sleep(SECOND / 5);
            rate().expect("the move stays throttled")
        });
        let (least, most) = after.minmax().into_option().expect("it was read");
        let [before, least, most] = [before, least, most].map(|rate| rate / 1e6);
        println!("{event}: {took:.2?}; throttle {before:.1} MB/s, then {least:.1} to {most:.1}");
        owner = standby;
    }

    let mend = |resource, key| {
        kafka.meddle(resource, key, None);
        sleep(PROPAGATION);
        PROPAGATION + time_until(|| kafka.config(resource, key).is_some())
    };
    for _ in 0..ROUNDS {
        let list = mend(Resource::Topic("bulk"), FOLLOWER_LIST);
        println!(
            "mended: a list in {list:.2?}, a rate in {:.2?}",
            mend(Resource::Broker(2), FOLLOWER_RATE)
        );
    }

    let standby = start();
    sleep(SECOND * 3);
    let writes = || owner.metrics().get("flyball_config_writes_total", &[]).expect("it is served");
    owner.signal(Signal::STOP);
    let took = time_until(|| is_active(&standby));
    kafka.cancel_reassignment("bulk", 0);
    sleep(FROZEN.saturating_sub(took));
    owner.signal(Signal::CONT);
    let before = writes();
    sleep(SECOND * 5);
    let (late, left) = (writes() - before, kafka.throttles().len());
    println!(
        "frozen for a minute: {took:.2?}; once thawed, {late} writes and {left} throttles left"
    );
}

fn is_active(flyball: &Flyball) -> bool {
    flyball.metrics().get("flyball_role", &[("role", "active")]) >= Some(1.0)
}

fn time_until(condition: impl FnMut() -> bool) -> Duration {
    let began = Instant::now();
    wait_until("flyball has acted", condition);
    began.elapsed()
}
