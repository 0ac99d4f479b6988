//! Twelve 400 MB partitions from three brokers to a fourth, a few at a time.

use jiff::Timestamp;

use crate::{
    plans::{self, Forecast},
    stage::Stage,
    trial::{self, FLYBALL, LONGEST_COPY, Trial},
};

pub fn own_plan(stage: &Stage, options: &[&str]) {
    let started = Timestamp::now();
    let (forecasts, ended) = run_plan(stage, options);
    plans::print_errors(&forecasts, started, ended);
    stage.reset();
}

/// Runs the whole plan with `flyball move` alone. Returns its ETAs, and when it ended.
pub fn run_plan(stage: &Stage, options: &[&str]) -> (Vec<Forecast>, Timestamp) {
    let kafka = stage.cluster();
    let before = kafka.throttles();
    let recorder = stage.record();
    // The soak holds up no copy, so a short one changes only how long this waits at the end.
    let command =
        stage.lab.flyball(FLYBALL).args(["move", "-", "--latency", "100ms", "--soak", "1s"]);
    let flyball = command.args(options).on(kafka).listening().stdin(stage.plan.to_json()).start();
    let (forecasts, ended) = (plans::forecasts(&flyball), Timestamp::now());
    let status = flyball.wait_for_exit(LONGEST_COPY);
    assert!(status.success(), "flyball move failed:\n{}", flyball.log());
    Trial::finish(recorder, &stage.live).print("flyball move");
    assert_eq!(kafka.throttles(), before, "a throttle is left");
    println!("no throttle is left");
    trial::stop(&flyball);
    (forecasts, ended)
}

pub fn parked(stage: &Stage) {
    let kafka = stage.cluster();
    let before = kafka.throttles();
    let flyball = trial::sidecar(&stage.lab, &["--park"]);

    let recorder = stage.record();
    kafka.stock_tool(&stage.plan).execute(&["--throttle", "2000000"]);
    let copy = recorder.finish(LONGEST_COPY);
    trial::print_clean_up(kafka, &before, &copy);
    Trial::of(copy, &stage.live).print("stock tool under flyball run --park");
    trial::stop(&flyball);
    stage.reset();
}
