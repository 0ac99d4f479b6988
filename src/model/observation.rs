//! What `sense` tells `control`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;

use super::{
    BrokerId, ClusterId, FlowId, FlowObservation, GroupId, Order, Partition, Reassignments,
    Settings, Topology,
};
use crate::units::{Bytes, Moment, Rate, Reading};

#[derive(Clone, Debug, Default)]
pub struct Observation {
    pub now: Moment,
    /// Only for what people state by the calendar. It can jump.
    pub wall: Timestamp,
    /// The clusters that have answered at least once.
    pub clusters: BTreeMap<ClusterId, ClusterObservation>,
    /// The cluster whose moves this instance governs now.
    pub moves: Option<ClusterId>,
    /// The flows that this instance governs now.
    pub flows: BTreeMap<FlowId, FlowObservation>,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterObservation {
    pub layout: Reading<Layout>,
    pub surveys: BTreeMap<BrokerId, Reading<Arc<Survey>>>,
    /// Present for brokers that have taken part in a copy.
    pub progress: BTreeMap<BrokerId, Reading<Arc<Progress>>>,
    /// The probe requests since the last observation, oldest first.
    pub probes: BTreeMap<Lane, Vec<Timing>>,
    /// Live consumer groups only.
    pub groups: BTreeMap<GroupId, Reading<Arc<GroupLag>>>,
    /// The orders that failed since the last observation.
    pub refusals: Vec<Refusal>,
    /// Those that succeeded. The layout may not show them yet.
    pub accepted: Vec<Order>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub order: Order,
    pub cause: String,
    /// Whether the same order would fail again, however long it waited.
    pub lasting: bool,
}

/// Read together, so that a new move comes with its placement and its submitter's throttle.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub topology: Arc<Topology>,
    pub reassignments: Arc<Reassignments>,
    /// Every broker's rates, and the lists of the topics that have any.
    pub throttles: Arc<Settings>,
    /// Each broker's `num.replica.fetchers`.
    pub fetcher_threads: Arc<BTreeMap<BrokerId, u32>>,
}

/// Everything that one broker stores.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub dirs: Vec<LogDir>,
    pub replicas: BTreeMap<Partition, Replica>,
    /// How fast its live replicas grow together.
    pub ingest: Rate,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LogDir {
    pub path: String,
    /// Unknown before Kafka 3.3.
    pub disk: Option<Disk>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disk {
    pub total: Bytes,
    pub usable: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replica {
    pub size: Bytes,
    /// An index into [`Survey::dirs`].
    pub dir: usize,
    /// The size of its copy in another log directory of this broker, while one is being made.
    pub future: Option<Bytes>,
    /// How fast it grew lately. On a leader, that is the partition's ingest.
    pub growth: Rate,
    /// Whether it grew, while in sync, in the last few minutes. Never true of internal topics,
    /// flyball's own or a mirror's targets.
    pub live: bool,
}

/// One broker's part in the copies, read several times a second.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// Its replicas of the moving partitions.
    pub sizes: BTreeMap<Partition, Bytes>,
    /// A running total of what its adding replicas have fetched, by source.
    pub received: BTreeMap<BrokerId, Bytes>,
    /// A running total of what it has copied between its own log directories.
    pub shuffled: Bytes,
}

/// The path of a live write: its leader, and a follower that the leader waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lane {
    pub leader: BrokerId,
    pub follower: Option<BrokerId>,
}

/// One probe request. A lane has one in flight at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub sent: Moment,
    pub took: Duration,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Acknowledged,
    Failed,
    /// Not answered yet. It will be reported again.
    Pending,
}

/// How far a consumer group's commits trail the log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupLag {
    pub partitions: BTreeMap<Partition, Offsets>,
}

/// A group's place in one partition. `end` is read after `committed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Offsets {
    pub leader: BrokerId,
    pub committed: u64,
    pub end: u64,
}

impl ClusterObservation {
    /// The leader's replica, as of its broker's last survey.
    pub fn leader_replica(&self, partition: &Partition) -> Option<&Replica> {
        let leader = self.layout.value.topology.placement(partition)?.leader?;
        self.surveys.get(&leader)?.value.replicas.get(partition)
    }

    pub fn ingest(&self, partition: &Partition) -> Rate {
        self.leader_replica(partition).map_or(Rate::ZERO, |replica| replica.growth)
    }

    /// The log directory that holds a broker's replica.
    pub fn dir(&self, partition: &Partition, broker: BrokerId) -> Option<&str> {
        let survey = &self.surveys.get(&broker)?.value;
        Some(&survey.dirs.get(survey.replicas.get(partition)?.dir)?.path)
    }

    /// The lanes that live writes take, each with a fetcher thread of its follower. May repeat.
    pub fn live_paths(&self) -> impl Iterator<Item = (Lane, u32)> {
        let layout = &self.layout.value;
        let led = self.surveys.iter().flat_map(move |(&leader, survey)| {
            let live = survey.value.replicas.iter().filter(|(_, replica)| replica.live);
            live.filter_map(move |(partition, _)| {
                let placement = layout.topology.placement(partition)?;
                (placement.leader == Some(leader)).then_some((leader, partition, placement))
            })
        });
        led.flat_map(move |(leader, partition, placement)| {
            placement.in_sync_followers().map(Some).pad_using(1, |_| None).map(move |follower| {
                let threads = follower.map_or(1, |follower| layout.fetcher_threads(follower));
                (Lane { leader, follower }, partition.fetcher_thread(threads))
            })
        })
    }

    /// The leaders and fetcher threads through which a broker follows live partitions.
    pub fn live_threads(&self, follower: BrokerId) -> BTreeSet<(BrokerId, u32)> {
        let layout = &self.layout.value;
        let replicas = self.surveys.get(&follower).into_iter().flat_map(|s| &s.value.replicas);
        let threads = replicas.filter(|(_, replica)| replica.live).filter_map(|(partition, _)| {
            let leader = layout.topology.placement(partition)?.leader?;
            Some((leader, partition.fetcher_thread(layout.fetcher_threads(follower))))
        });
        threads.collect()
    }

    /// The freshest known size of a broker's replica.
    pub fn size(&self, partition: &Partition, broker: BrokerId) -> Option<Bytes> {
        let watched = self.progress.get(&broker).and_then(|read| read.value.sizes.get(partition));
        let surveyed = || Some(self.surveys.get(&broker)?.value.replicas.get(partition)?.size);
        watched.copied().or_else(surveyed)
    }
}

impl Layout {
    pub fn fetcher_threads(&self, broker: BrokerId) -> u32 {
        self.fetcher_threads.get(&broker).copied().unwrap_or(1)
    }
}

impl Lane {
    pub fn brokers(self) -> impl Iterator<Item = BrokerId> {
        [self.leader].into_iter().chain(self.follower)
    }
}
