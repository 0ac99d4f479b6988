//! The standard scene with twelve bulk partitions, warmed up until the machine is not what limits.

use std::{
    ops::Deref,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use lab::{Lab, MB, PATIENCE, Plan, Scene};

use crate::{
    machine::Ballast,
    trial::{FLYBALL, SECOND},
};

pub const PARTITIONS: usize = 12;
pub const LIVE_RATE: f64 = 1000.0;
const WARM_P99: Duration = Duration::from_millis(30);

pub struct Stage {
    pub ballast: Option<Ballast>,
    scene: Scene,
}

impl Deref for Stage {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.scene
    }
}

impl Stage {
    pub fn start(bytes_each: u64, longest_warm_up: Duration) -> Self {
        // Without the optimising compiler, four brokers need two whole cores for the live load.
        let spec = Scene::cluster_spec().jvm_option("-XX:TieredStopAtLevel=4");
        let lab = Lab::start(spec.jvm_option("-XX:CompileThresholdScaling=0.5"));
        let scene = Scene::start_in(lab, PARTITIONS, bytes_each);
        let ballast = Ballast::of(&scene.lab, bytes_each * PARTITIONS as u64 + 1000 * MB);
        let stage = Self { ballast: Some(ballast), scene };
        stage.warm_up(longest_warm_up);
        stage
    }

    /// Moves the first few bulk partitions to broker 4.
    pub fn plan(&self, partitions: usize) -> Plan {
        Plan::for_topic(Scene::BULK, &vec![[Scene::DESTINATION]; partitions])
    }

    /// Puts the bulk partitions back on brokers 1 to 3.
    pub fn reset(&self) {
        let (kafka, homes) = (self.cluster(), [[1], [2], [3]].repeat(PARTITIONS / 3));
        kafka.unshaped(|| {
            kafka.reassign(&Plan::for_topic(Scene::BULK, &homes));
            kafka.wait_for_reassignments(PATIENCE);
        });
        // A broker's throttle remembers 11 s of traffic.
        sleep(SECOND * 8);
        self.settle();
    }

    /// Rehearses small governed moves, with pauses that leave the cores to the brokers' compilers.
    fn warm_up(&self, longest: Duration) {
        let (kafka, began) = (self.cluster(), Instant::now());
        kafka.create_topic("rehearsal", &[[1], [2], [3]]);
        kafka.fill("rehearsal", 60 * MB);
        let flyball = self.lab.flyball(FLYBALL).args(["run", "--latency", "10s"]).on(kafka).start();
        let p99 = loop {
            self.live.set_rate(LIVE_RATE);
            for replicas in [&[&[1, 4][..], &[2, 4], &[3, 4]], &[&[1][..], &[2], &[3]]] {
                kafka.reassign(&Plan::for_topic("rehearsal", replicas));
                kafka.wait_for_reassignments(PATIENCE);
            }
            let resting = SystemTime::now();
            sleep(SECOND * 4);
            let p99 = self.live.latencies_since(resting).percentile(99.0);
            if p99 < WARM_P99 || began.elapsed() > longest {
                break p99;
            }
            self.live.set_rate(LIVE_RATE / 10.0);
            sleep(SECOND * 6);
        };
        flyball.stop();
        println!(
            "warmed up in {:.0?}: with nothing moving, live p99 is {p99:.0?}",
            began.elapsed()
        );
    }
}
