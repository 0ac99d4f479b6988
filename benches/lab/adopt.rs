//! Three 400 MB partitions, submitted with the stock tool and `--throttle 10000000`.

use std::thread::sleep;

use lab::{LoadSpec, MB, PATIENCE, Plan, Scene};

use crate::{
    stage::Stage,
    trial::{self, SECOND, Trial},
};

pub const THROTTLE: [&str; 2] = ["--throttle", "10000000"];
const WRITES: &str = "flyball_config_writes_total";

pub fn stock_move(stage: &Stage) {
    let kafka = stage.cluster();
    let before = kafka.throttles();
    let flyball = trial::sidecar(&stage.lab, &[]);
    let writes = || flyball.metrics().get(WRITES, &[]).expect("the counter is served");

    let recorder = stage.record();
    kafka.stock_tool(&stage.plan(3)).execute(&THROTTLE);
    let copy = trial::print_footprint(&flyball, || recorder.finish(trial::LONGEST_COPY));
    trial::print_clean_up(kafka, &before, &copy);
    Trial::of(copy, &stage.live).print("under flyball");

    sleep(SECOND * 2);
    let during = writes();
    trial::print_footprint(&flyball, || sleep(SECOND * 5));
    println!("settings written: {during} for the move, {} in 5 s of rest", writes() - during);
    trial::stop(&flyball);
    stage.reset();
}

/// The partitions have three replicas and take writes, and broker 4 replaces a follower of each.
pub fn live_writes(stage: &Stage) {
    const TOPIC: &str = "written";
    let kafka = stage.cluster();
    let home = [[1, 2, 3], [2, 3, 1], [3, 1, 2]];
    let plan = Plan::for_topic(TOPIC, &[[1, 2, 4], [2, 3, 4], [3, 1, 4]]);
    kafka.create_topic(TOPIC, &home);
    kafka.fill(TOPIC, 400 * MB);
    let writes = kafka.produce(LoadSpec::new(TOPIC, 100.0));
    let run = |label: &str, options: &[&str]| {
        stage.settle();
        let recorder = kafka.record(TOPIC, Scene::DESTINATION);
        kafka.stock_tool(&plan).execute(options);
        let trial = Trial::finish(recorder, &stage.live);
        trial.print(label);
        // A replica that has just joined the ISR is the one that could stall a write.
        sleep(SECOND * 3);
        let moving = writes.latencies_since(trial.copy.interval().start);
        println!("  writes to the moving partitions, until 3 s after the end: {moving}");
    };

    let flyball = trial::sidecar(&stage.lab, &[]);
    run("under flyball", &THROTTLE);
    trial::stop(&flyball);
    kafka.unshaped(|| {
        kafka.reassign(&Plan::for_topic(TOPIC, &home));
        kafka.wait_for_reassignments(PATIENCE);
    });
    run("stock tool, no throttle", &[]);
    drop(writes);
    kafka.delete_topic(TOPIC);
}

/// The first move without flyball: 15 s of it under the throttle, and then all of it under none.
pub fn stock_alone(stage: &Stage) {
    let tool = stage.cluster().stock_tool(&stage.plan(3));
    let recorder = stage.record();
    tool.execute(&THROTTLE);
    sleep(SECOND * 15);
    Trial::of(recorder.recording(), &stage.live).print("stock tool, --throttle 10000000");
    tool.cancel();
    stage.settle();

    let recorder = stage.record();
    tool.execute(&[]);
    Trial::finish(recorder, &stage.live).print("stock tool, no throttle");
    stage.reset();
}
