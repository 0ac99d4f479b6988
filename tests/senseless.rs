//! The whole sidecar against brokers whose replies are scrambled at random.

use std::{thread::sleep, time::Duration};

use lab::{MB, wait_until};
use standin::{Instance, Scene, Size};

const SIZE: Size =
    Size { brokers: 6, partitions: 240, groups: 8, moves: 120, flows: 2, mirrored: 80 };

#[test]
fn senseless_replies_cause_no_panic_and_it_governs_again_afterwards() {
    let scene = Scene::start(SIZE);
    let flyball = Instance::start(env!("CARGO_BIN_EXE_flyball"), &scene);
    flyball.submit_plan();
    scene.fall_behind();

    let clusters = [&scene.home, &scene.source];
    clusters.iter().for_each(|cluster| cluster.scramble(Some(1)));
    sleep(Duration::from_secs(20));
    wait_until("it has told of them", || flyball.log().contains("makes no sense"));
    clusters.iter().for_each(|cluster| cluster.scramble(None));

    wait_until("it governs again", || flyball.is_governing());
    assert!(flyball.peak_rss() < 150 * MB, "{} bytes", flyball.peak_rss());
}
