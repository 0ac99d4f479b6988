//! One reassignment twice: with the stock tool and no throttle, then with `flyball move`.

use lab::MB;

use crate::{
    stage::Stage,
    trial::{SECOND, Trial},
    window,
};

pub fn run() {
    println!("Warming up four brokers on 1 Gbit/s links, with 1,000 live records a second...");
    let stage = Stage::start(100 * MB, SECOND * 30);

    println!("Moving twelve 100 MB partitions to broker 4 with the stock tool...");
    let recorder = stage.record();
    stage.cluster().stock_tool(&stage.plan).execute(&[]);
    Trial::finish(recorder, &stage.live).print("stock tool");

    println!("Putting them back, and moving them again with flyball...");
    stage.reset();
    window::run_plan(&stage, &[]);
}
