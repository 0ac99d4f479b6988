//! The standard latency experiment.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use crate::BrokerId;
use crate::cluster::Cluster;
use crate::lab::Lab;
use crate::load::{Load, LoadSpec};
use crate::network::Link;
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::spec::ClusterSpec;

const SETTLING_ATTEMPTS: usize = 10;
const SETTLED_FOR: Duration = Duration::from_secs(3);
const SETTLED_P99: Duration = Duration::from_millis(50);

/// Four brokers on 1 Gbit/s links that serve 1,000 live records/s of 2 kB, on 12 partitions of
/// three replicas. Brokers 1 to 3 also hold bulk partitions of one replica, to be copied to broker
/// 4.
pub struct Scene {
    pub live: Load,
    /// Moves every bulk partition to broker 4.
    pub plan: Plan,
    pub lab: Lab,
}

impl Scene {
    pub const LIVE: &str = "live";
    pub const BULK: &str = "bulk";
    pub const DESTINATION: BrokerId = 4;

    /// Takes the machine alone, and lets live latency settle.
    pub fn start(bulk_partitions: usize, bytes_each: u64) -> Self {
        Self::start_in(
            Lab::builder().cluster(Self::cluster_spec()).alone().start(),
            bulk_partitions,
            bytes_each,
        )
    }

    /// The standard cluster, to vary for [`Self::start_in`].
    pub fn cluster_spec() -> ClusterSpec {
        ClusterSpec::brokers(4).link(Link::Mbit(1000))
    }

    /// Sets the scene on the first cluster of `lab`.
    pub fn start_in(lab: Lab, bulk_partitions: usize, bytes_each: u64) -> Self {
        let kafka = lab.cluster();
        let live_replicas: Vec<_> =
            (0..12).map(|partition| [0, 1, 2].map(|rank| (partition + rank) % 4 + 1)).collect();
        kafka.create_topic(Self::LIVE, &live_replicas);
        // Running during the fill warms up the brokers' code.
        let live = kafka.produce(LoadSpec::new(Self::LIVE, 1000.0));
        let sources: Vec<_> = [[1], [2], [3]].into_iter().cycle().take(bulk_partitions).collect();
        kafka.create_topic(Self::BULK, &sources);
        kafka.fill(Self::BULK, bytes_each);
        let plan = Plan::for_topic(Self::BULK, &vec![[Self::DESTINATION]; bulk_partitions]);
        let scene = Self { live, plan, lab };
        scene.settle();
        scene
    }

    pub fn cluster(&self) -> &Cluster {
        self.lab.cluster()
    }

    /// Starts recording the bulk topic's arrival on broker 4.
    pub fn record(&self) -> Recorder {
        self.cluster().record(Self::BULK, Self::DESTINATION)
    }

    /// Waits until live p99 has been under 50 ms for 3 s, or 30 s on a machine too busy for that.
    pub fn settle(&self) {
        for _ in 0..SETTLING_ATTEMPTS {
            let start = SystemTime::now();
            sleep(SETTLED_FOR);
            let latencies = self.live.latencies_since(start);
            if latencies.percentile(99.0) < SETTLED_P99 {
                return;
            }
        }
        eprintln!("lab: live p99 is still over {SETTLED_P99:?}");
    }
}
