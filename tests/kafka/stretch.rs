//! A cluster with one broker far away, behind real delay.

use std::time::{Duration, SystemTime};

use lab::{ClusterSpec, Flyball, Lab, LoadSpec, MB, Plan, wait_until};

use crate::doctor::{checks, doctor};

const ONE_WAY: Duration = Duration::from_millis(40);
const BUDGET: f64 = 4e6;

#[test]
fn a_distant_broker_copies_at_the_budget_between_racks() {
    let spec = ClusterSpec::brokers(2).racks(&["near", "far"]);
    let spec = spec.setting("replica.socket.receive.buffer.bytes", -1);
    let lab = Lab::start(spec.setting("socket.send.buffer.bytes", -1));
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[2, 1]]);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 600 * MB);
    kafka.make_distant(2, ONE_WAY);
    let _load = kafka.produce(LoadSpec::new("live", 5.0));
    let budgets = format!(
        "[[rack-budget]]\nto = 'far'\nmax-rate = {BUDGET}
         [[rack-budget]]\nfrom = 'far'\nto = 'near'\nmax-rate = '1MB/s'"
    );
    let flyball = lab.flyball(crate::BINARY).args(["run", "--latency", "500ms"]);
    let flyball = flyball.arg("--config").arg(lab.write("flyball.toml", budgets));
    let flyball = flyball.on(kafka).listening().start();
    flyball.wait_until_ready();

    // Distance alone puts a busy producer over the objective, and yet spends none of its budget.
    wait_until("the distant broker's floor is known", || {
        of_far(&flyball, "flyball_broker_latency_seconds") > Some(0.5)
            && of_far(&flyball, "flyball_broker_burn_ratio").is_some_and(|burn| burn < 0.1)
    });

    let report = doctor(&lab, &["--latency", "50ms"]);
    assert_eq!(checks(&report), ["objective-out-of-reach", "cross-region"], "{report}");
    let far = &report["clusters"][0]["brokers"][1];
    let [trip, all] =
        ["round_trip_seconds", "acks_all_seconds"].map(|it| far[it].as_f64().unwrap());
    assert!(trip > 1.9 * ONE_WAY.as_secs_f64() && all > 3.8 * ONE_WAY.as_secs_f64(), "{far}");

    let recorder = kafka.record("bulk", 2);
    kafka.reassign(&Plan::for_topic("bulk", &[[2]]));
    wait_until("the budget is what binds", || {
        let reason = [("broker", "2"), ("reason", "rack-budget")];
        flyball.metrics().get("flyball_move_reason", &reason).is_some()
    });
    // One whole window of the broker's throttle.
    let window = Duration::from_secs(11);
    let bound = SystemTime::now();
    wait_until("the copy keeps to the budget", || {
        let now = SystemTime::now();
        let rate = || recorder.recording().rate_during(now - window..now);
        now > bound + window && (0.7..1.2).contains(&(rate() / BUDGET))
    });
}

fn of_far(flyball: &Flyball, metric: &str) -> Option<f64> {
    flyball.metrics().get(metric, &[("broker", "2")])
}
