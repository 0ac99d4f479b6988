//! The standard scene with twelve bulk partitions, warmed up until the machine is not what limits.

use std::{
    fs::File,
    io::Write,
    ops::Deref,
    process::Command,
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use lab::{Lab, MB, PATIENCE, Plan, Scene};

use crate::trial::{FLYBALL, SECOND};

pub const PARTITIONS: usize = 12;
pub const LIVE_RATE: f64 = 1000.0;
const WARM_P99: Duration = Duration::from_millis(30);
const LONGEST_WARM_UP: Duration = Duration::from_secs(150);

pub struct Stage(Scene);

impl Deref for Stage {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

impl Stage {
    pub fn start(bytes_each: u64) -> Self {
        // Without the optimising compiler, four brokers need two whole cores for the live load.
        let spec = Scene::cluster_spec().jvm_option("-XX:TieredStopAtLevel=4");
        let lab = Lab::start(spec.jvm_option("-XX:CompileThresholdScaling=0.5"));
        let stage = Self(Scene::start_in(lab, PARTITIONS, bytes_each));
        stage.warm_up(bytes_each * PARTITIONS as u64);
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
    fn warm_up(&self, bulk_bytes: u64) {
        let (kafka, began) = (self.cluster(), Instant::now());
        self.live.set_rate(LIVE_RATE / 4.0);
        touch_memory(&self.lab, bulk_bytes + 1000 * MB);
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
            if p99 < WARM_P99 || began.elapsed() > LONGEST_WARM_UP {
                break p99;
            }
            self.live.set_rate(LIVE_RATE / 10.0);
            sleep(SECOND * 12);
        };
        flyball.stop();
        println!(
            "warmed up in {:.0?}: with nothing moving, live p99 is {p99:.0?}",
            began.elapsed()
        );
    }
}

/// A virtual machine can take milliseconds to get each fresh megabyte from its host, and hands
/// back large free blocks. This touches memory for the copies, and frees all but scattered pages.
fn touch_memory(lab: &Lab, bytes: u64) {
    let path = lab.write("touched", "");
    let mut block = vec![0; 256 << 10];
    block[0] = 1;
    let mut file = File::create(&path).expect("the lab's files are writable");
    (0..bytes / block.len() as u64).for_each(|_| file.write_all(&block).expect("there is room"));
    let freed = Command::new("fallocate").arg("--dig-holes").arg(path).status();
    assert!(freed.is_ok_and(|status| status.success()), "the benchmarks need fallocate");
}
