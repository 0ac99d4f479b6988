//! Plans, mirror outages and kills for `LAB_SOAK_MINUTES`, to see that nothing piles up.
//!
//! One instance lives through it all, and is the one measured. It loses its scopes by being
//! frozen, and wins them back when the other is killed.

use std::{
    env,
    thread::sleep,
    time::{Duration, Instant},
};

use itertools::Itertools;
use lab::{
    Cluster, ClusterSpec, Flyball, Lab, LoadSpec, MB, Mode, PATIENCE, Plan, Signal, wait_until,
};

use crate::trial::{FLYBALL, SECOND};

const ROUND: Duration = Duration::from_secs(40);
const COLUMNS: [&str; 4] = ["memory in kB", "descriptors", "series", "state topic in kB"];

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillInstance,
    FreezeInstance,
    KillBroker,
    KillMirror,
}

pub fn run() {
    let minutes = env::var("LAB_SOAK_MINUTES").map_or(5, |it| it.parse().expect("whole minutes"));
    let lab =
        Lab::builder().cluster(ClusterSpec::brokers(1)).cluster(ClusterSpec::brokers(2)).start();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic_with("events", &[[1], [1]], &[("retention.ms", "600000")]);
    target.create_topic_with("live", &[[1, 2], [2, 1]], &[("retention.ms", "600000")]);
    target.create_topic("bulk", &[[1]; 4]);
    target.fill("bulk", 5 * MB);
    let mirrored = source.produce(LoadSpec::new("events", 10.0).record_bytes(5000));
    let _live = target.produce(LoadSpec::new("live", 5.0));
    let mut mirroring = lab.mirroring(Mode::Dedicated, &[("topics", "events")]);
    let flags = mirroring.flags();
    let flyball = |words: &[&str]| {
        let command = lab.flyball(FLYBALL).args(words).on(target);
        command.args(["--latency", "5s", "--max-rate", "2MB/s"])
    };
    let start = || flyball(&["run"]).args(&flags).listening().start();
    let veteran = start();
    veteran.wait_until_ready();
    let mut other = start();
    mirroring.start();

    println!("minute, fault, {}", COLUMNS.join(", "));
    let (began, mut random, mut rows) = (Instant::now(), fastrand::Rng::with_seed(1), Vec::new());
    let mut faults = Vec::new();
    while began.elapsed() < Duration::from_mins(minutes) {
        let (round, to) = (Instant::now(), 2 - rows.len() as i32 % 2);
        let plan = flyball(&["move", "-", "--soak", "1s", "--max-disk-use", "100%"]);
        let plan = plan.stdin(Plan::for_topic("bulk", &[[to]; 4]).to_json()).start();
        sleep(SECOND.mul_f64(1.0 + 6.0 * random.f64()));
        if faults.is_empty() {
            faults = vec![
                Fault::KillInstance,
                Fault::FreezeInstance,
                Fault::KillBroker,
                Fault::KillMirror,
            ];
            random.shuffle(&mut faults);
        }
        let fault = faults.pop().expect("just filled");
        match fault {
            Fault::KillInstance => {
                other.kill();
                other = start();
            }
            Fault::FreezeInstance => {
                veteran.signal(Signal::STOP);
                sleep(SECOND * 13);
                veteran.signal(Signal::CONT);
            }
            Fault::KillBroker => {
                let broker = random.i32(1..=2);
                target.kill(broker);
                target.restart(broker);
            }
            Fault::KillMirror => {
                mirroring.kill();
                sleep(SECOND * 25);
                mirroring.start();
            }
        }
        assert!(plan.wait_for_exit(PATIENCE * 2).success(), "{}", plan.log());
        assert_eq!(target.replicas("bulk"), [[to]; 4]);
        wait_until("no throttle is left", || {
            target.throttles().keys().all(|key| key.starts_with("quota"))
        });
        sleep(ROUND.saturating_sub(round.elapsed()));
        let row = measure(&veteran, target);
        println!(
            "{:.1}, {fault:?}, {}",
            began.elapsed().as_secs_f64() / 60.0,
            row.iter().join(", ")
        );
        rows.push(row);
    }

    mirrored.set_rate(0.0);
    assert!(other.stop().success());
    wait_until("the mirror has caught up", || {
        veteran.metrics().get("flyball_flow_diagnosis", &[("reason", "caught-up")]).is_some()
    });
    // Quotas are left in place while a broker's window may still hold the end of a drain.
    sleep(SECOND * 20);
    assert!(veteran.stop().success());
    sleep(SECOND);
    let left = [source.throttles(), target.throttles()];
    println!("{} plans; throttles and quotas left: {left:?}", rows.len());
    compare(&rows);
    assert!(left.iter().all(|left| left.is_empty()));
}

fn measure(flyball: &Flyball, target: &Cluster) -> [u64; 4] {
    let state = target.bytes_on(1, "__flyball_state");
    [flyball.rss() / 1000, flyball.descriptors(), flyball.metrics().series(), state / 1000]
}

fn compare(rows: &[[u64; 4]]) {
    for (index, column) in COLUMNS.iter().enumerate() {
        let quarters = rows.chunks(rows.len().div_ceil(4));
        let most = quarters.filter_map(|rows| rows.iter().map(|row| row[index]).max());
        println!("most {column} in each quarter: {}", most.format(", "));
    }
}
