//! The clusters and loads that tests start from. They copy the real-Kafka lab's.

use flyball::{
    model::{BrokerId, Partition},
    units::Bytes,
};

use crate::{
    brokers,
    plant::{Cluster, Hardware, Pace, ProducerId},
    stock::Plan,
};

pub const GIGABIT: Hardware = Hardware::with_link(1000.0);
pub const RECORD: Bytes = Bytes(2000);

/// `count` placements of `replicas` replicas, dealt in turn over brokers 1 to `over`.
pub fn spread(count: i32, replicas: i32, over: i32) -> impl Iterator<Item = Vec<BrokerId>> {
    (0..count).map(move |first| brokers((first..first + replicas).map(|slot| slot % over + 1)))
}

/// Twelve partitions of three replicas over every broker, and the producer whose latency counts.
pub fn add_live_load(cluster: &mut Cluster, records_per_second: f64) -> ProducerId {
    let count = cluster.live_brokers().len() as i32;
    let placements = (0..12).map(|index| {
        let others = (0..count - 1).map(move |nth| 1 + (index / count + nth) % (count - 1));
        brokers([0].into_iter().chain(others).take(3).map(|step| (index + step) % count + 1))
    });
    let partitions = cluster.add_partitions("live", Bytes::ZERO, placements);
    cluster.add_producer("live", &partitions, RECORD, Pace::OpenLoop(records_per_second))
}

/// A silent producer of 100 kB records, for [`Cluster::set_pace`] to turn into a peak.
pub fn add_peak_load(cluster: &mut Cluster) -> ProducerId {
    let count = cluster.live_brokers().len() as i32;
    let partitions = cluster.add_partitions("peak", Bytes::ZERO, spread(12, 3, count));
    cluster.add_producer("peak", &partitions, Bytes(100_000), Pace::OpenLoop(0.0))
}

/// Idle partitions with one replica on brokers 1 to 3, and the plan that moves them to broker 4.
pub fn add_cargo(cluster: &mut Cluster, partitions: i32, size: Bytes) -> Plan {
    let cargo = cluster.add_partitions("cargo", size, spread(partitions, 1, 3));
    cargo.into_iter().map(|partition| (partition, brokers([4]))).collect()
}

/// Creates a topic on both clusters, with `backlog` in each source partition. Returns the pairs.
pub fn add_mirrored_topic(
    source: &mut Cluster,
    target: &mut Cluster,
    backlog: Bytes,
) -> Vec<(Partition, Partition)> {
    let placements = |cluster: &Cluster| spread(8, 1, cluster.live_brokers().len() as i32);
    let originals = source.add_partitions("events", backlog, placements(source));
    let name = format!("{}.events", source.id);
    let copies = target.add_partitions(&name, Bytes::ZERO, placements(target));
    originals.into_iter().zip(copies).collect()
}
