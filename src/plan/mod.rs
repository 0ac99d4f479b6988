//! Reassignment plans: reading, making, checking and ordering them. Nothing here does I/O.

mod check;
mod deadline;
mod disks;
mod drain;
mod fill;
#[cfg(test)]
pub(crate) mod fixture;
pub mod journal;
mod order;
mod read;
mod write;

use std::collections::{BTreeMap, BTreeSet};

pub use check::{Draft, Finding, Problem, check};
pub use deadline::{DeadlineError, deadline};
pub use disks::Disks;
pub use drain::drain;
pub use fill::fill;
use itertools::Itertools;
pub use order::order;
pub use read::{Assignment, MAX_PLAN_SIZE, Place, PlanFile, ReadError, read};
use serde::{Deserialize, Serialize};
pub use write::rollback;

use crate::{
    model::{BrokerId, ClusterObservation, Partition, Placement, Topic},
    units::Bytes,
};

/// One partition's way from where it was to where the plan wants it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub partition: Partition,
    pub from: Vec<BrokerId>,
    pub to: Vec<BrokerId>,
    /// Leaving replicas whose brokers were down when the plan was made. Nothing waits for them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub abandoned: Vec<BrokerId>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dirs: Vec<DirChange>,
    /// The leader and the size of its replica, when last seen.
    pub source: Option<BrokerId>,
    pub size: Bytes,
}

/// The log directory that one replica should end in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DirChange {
    pub broker: BrokerId,
    /// `None` for a new replica.
    pub from: Option<String>,
    pub to: String,
}

/// The bytes that moves take through one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    pub sends: Bytes,
    pub receives: Bytes,
    /// Between its own log directories.
    pub shifts: Bytes,
}

/// The topics that flyball itself keeps in a cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnTopics {
    pub state: Topic,
    pub probe: Topic,
}

impl Move {
    pub fn new(
        partition: Partition,
        placement: &Placement,
        to: Vec<BrokerId>,
        cluster: &ClusterObservation,
    ) -> Self {
        let live = &cluster.layout.value.topology.brokers;
        let from = placement.replicas.clone();
        let abandoned = from.iter().filter(|&id| !to.contains(id) && !live.contains_key(id));
        let abandoned = abandoned.copied().collect();
        let size = size_of(&partition, cluster);
        Self { partition, from, to, abandoned, dirs: Vec::new(), source: placement.leader, size }
    }

    pub fn adding(&self) -> impl Iterator<Item = BrokerId> + Clone {
        self.to.iter().copied().filter(|broker| !self.from.contains(broker))
    }

    pub fn leaving(&self) -> impl Iterator<Item = BrokerId> {
        self.from.iter().copied().filter(|broker| !self.to.contains(broker))
    }

    /// The original replicas that serve the partition until the new ones are ready.
    pub fn serving(&self) -> impl Iterator<Item = BrokerId> {
        self.from.iter().copied().filter(|broker| !self.abandoned.contains(broker))
    }

    /// The replicas while the new ones copy and soak. They come last, so Kafka does not elect them.
    pub fn interim(&self) -> Vec<BrokerId> {
        self.serving().chain(self.adding()).collect()
    }

    /// The directory changes that copy an existing replica within its broker.
    pub fn shifts(&self) -> impl Iterator<Item = &DirChange> {
        self.dirs.iter().filter(|change| change.from.is_some())
    }

    pub fn dir_on(&self, broker: BrokerId) -> Option<&str> {
        self.dirs.iter().find(|change| change.broker == broker).map(|change| change.to.as_str())
    }

    /// Whether live partitions would wait behind any of its copies, on a fetcher thread.
    pub fn shares_thread(&self, cluster: &ClusterObservation) -> bool {
        let shares =
            |from| self.adding().any(|to| cluster.shares_thread(&self.partition, from, to));
        self.source.is_some_and(shares)
    }

    /// All that the move copies.
    pub fn bytes(&self) -> Bytes {
        Bytes(self.size.0 * (self.adding().count() + self.shifts().count()) as u64)
    }
}

impl Traffic {
    pub fn of<'a>(moves: impl IntoIterator<Item = &'a Move>) -> BTreeMap<BrokerId, Self> {
        let mut traffic = BTreeMap::<BrokerId, Self>::new();
        for step in moves {
            for broker in step.adding() {
                traffic.entry(broker).or_default().receives += step.size;
                if let Some(source) = step.source {
                    traffic.entry(source).or_default().sends += step.size;
                }
            }
            for change in step.shifts() {
                traffic.entry(change.broker).or_default().shifts += step.size;
            }
        }
        traffic
    }

    /// The three flow side by side, so the largest sets the time they take.
    pub fn largest(&self) -> Bytes {
        self.sends.max(self.receives).max(self.shifts)
    }
}

impl OwnTopics {
    pub fn contains(&self, topic: &Topic) -> bool {
        *topic == self.state || *topic == self.probe
    }
}

/// Replicas as Kafka's tools print them: `1,2,3`.
pub fn list<'a>(brokers: impl IntoIterator<Item = &'a BrokerId>) -> String {
    brokers.into_iter().join(",")
}

fn size_of(partition: &Partition, cluster: &ClusterObservation) -> Bytes {
    cluster.leader_replica(partition).map_or(Bytes::ZERO, |replica| replica.size)
}

/// How many racks hold these replicas, as far as is known.
fn rack_count(replicas: &[BrokerId], cluster: &ClusterObservation) -> usize {
    let brokers = &cluster.layout.value.topology.brokers;
    let racks = replicas.iter().filter_map(|id| brokers.get(id)?.rack.as_deref());
    racks.collect::<BTreeSet<_>>().len()
}

/// What a replica counts for when brokers are evened out: empty ones then go by number.
fn weight(size: Bytes) -> u64 {
    size.0 + 1000
}

/// The total weight on each live broker.
fn weights(cluster: &ClusterObservation) -> BTreeMap<BrokerId, u64> {
    let topology = &cluster.layout.value.topology;
    let mut weights: BTreeMap<_, _> = topology.brokers.keys().map(|&id| (id, 0)).collect();
    for (partition, placement) in topology.partitions() {
        let weight = weight(size_of(&partition, cluster));
        for broker in &placement.replicas {
            weights.entry(*broker).and_modify(|total| *total += weight);
        }
    }
    weights
}

/// `replicas` with `new` in the place of `old`.
fn replaced(replicas: &[BrokerId], old: BrokerId, new: BrokerId) -> Vec<BrokerId> {
    replicas.iter().map(|&broker| if broker == old { new } else { broker }).collect()
}
