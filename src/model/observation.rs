//! What `sense` tells `control`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;

use super::{
    BrokerId, ClusterId, FlowId, FlowObservation, GroupId, GuardId, GuardObservation, Limit, Order,
    Partition, Reassignments, Settings, Side, Topic, Topology,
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
    pub guards: BTreeMap<GuardId, GuardObservation>,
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
    /// Those of them that are no move, but a replica that is catching up and is to be paced.
    pub refills: Arc<BTreeSet<Partition>>,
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
    /// The lanes of live writes that it leads or follows, each with a thread of the follower.
    pub live_paths: BTreeSet<(Lane, u32)>,
    /// Its topics that the layout lacked.
    pub unplaced: BTreeSet<Topic>,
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
    pub dir: u16,
    /// The size of its copy in another log directory of this broker, while one is being made.
    pub future: Option<Bytes>,
    /// How fast it grew lately. On a leader, that is the partition's ingest.
    pub growth: Rate,
    pub in_sync: bool,
    /// Whether it grew, while in sync, in the last few minutes. Never true of internal topics,
    /// flyball's own or a mirror's targets.
    pub live: bool,
    /// For how much longer its last write counts. Replicas are most of flyball's memory, so this
    /// is no `Duration`.
    pub written_for_seconds: f32,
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
    /// The part of `received` that no throttle was seen to cover.
    pub unthrottled: Bytes,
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
        let leader = self.layout.value.topology.leader(partition)?;
        self.surveys.get(&leader)?.value.replicas.get(partition)
    }

    pub fn ingest(&self, partition: &Partition) -> Rate {
        self.leader_replica(partition).map_or(Rate::ZERO, |replica| replica.growth)
    }

    /// The log directory that holds a broker's replica.
    pub fn dir(&self, partition: &Partition, broker: BrokerId) -> Option<&str> {
        let survey = &self.surveys.get(&broker)?.value;
        Some(&survey.dirs.get(usize::from(survey.replicas.get(partition)?.dir))?.path)
    }

    /// The lanes that live writes take, each with a fetcher thread of its follower.
    pub fn live_paths(&self) -> impl Iterator<Item = (Lane, u32)> {
        let brokers = &self.layout.value.topology.brokers;
        self.surveys.iter().flat_map(move |(&broker, survey)| {
            survey.value.live_paths.iter().copied().filter(move |(lane, _)| {
                lane.leader == broker && lane.brokers().all(|end| brokers.contains_key(&end))
            })
        })
    }

    /// Whether live partitions would wait behind a copy of `partition`, on its fetcher thread.
    pub fn shares_thread(&self, partition: &Partition, leader: BrokerId, to: BrokerId) -> bool {
        let thread = partition.fetcher_thread(self.layout.value.fetcher_threads(to));
        let path = (Lane { leader, follower: Some(to) }, thread);
        self.surveys.get(&to).is_some_and(|survey| survey.value.live_paths.contains(&path))
    }

    pub fn unplaced_topics(&self) -> BTreeSet<Topic> {
        self.surveys.values().flat_map(|survey| &survey.value.unplaced).cloned().collect()
    }

    /// The freshest known size of a broker's replica.
    pub fn size(&self, partition: &Partition, broker: BrokerId) -> Option<Bytes> {
        let watched = self.progress.get(&broker).and_then(|read| read.value.sizes.get(partition));
        let surveyed = || Some(self.surveys.get(&broker)?.value.replicas.get(partition)?.size);
        watched.copied().or_else(surveyed)
    }
}

impl Survey {
    /// Works out [`Self::live_paths`], once, so that no tick has to walk every replica.
    pub fn trace_live_paths(&mut self, broker: BrokerId, layout: &Layout) {
        for (partition, _) in self.replicas.iter().filter(|(_, replica)| replica.live) {
            let Some(placement) = layout.topology.placement(partition) else { continue };
            let Some(leader) = placement.leader else { continue };
            let path = |follower: Option<BrokerId>| {
                let threads = follower.map_or(1, |follower| layout.fetcher_threads(follower));
                (Lane { leader, follower }, partition.fetcher_thread(threads))
            };
            if leader == broker {
                let followers = placement.in_sync_followers().map(Some).pad_using(1, |_| None);
                self.live_paths.extend(followers.map(path));
            } else {
                self.live_paths.insert(path(Some(broker)));
            }
        }
    }
}

impl Layout {
    /// The reassignments that Kafka lists.
    pub fn submitted(&self) -> Arc<Reassignments> {
        let mut moves = self.reassignments.clone();
        self.refills.iter().for_each(|refill| _ = Arc::make_mut(&mut moves).remove(refill));
        moves
    }

    /// Whether either end of a copy is listed and has a rate.
    pub fn is_throttled(&self, partition: &Partition, to: BrokerId) -> bool {
        let from = self.topology.leader(partition);
        let mut ends =
            from.map(|from| (Side::Leader, from)).into_iter().chain([(Side::Follower, to)]);
        ends.any(|(side, broker)| {
            let list = self.throttles.lists.get(&(partition.topic.clone(), side));
            let rate = self.throttles.limits.get(&Limit::Throttle(broker, side.gate()));
            matches!((list, rate), (Some(Some(list)), Some(Some(_))) if list.covers(partition.index, broker))
        })
    }

    pub fn fetcher_threads(&self, broker: BrokerId) -> u32 {
        self.fetcher_threads.get(&broker).copied().unwrap_or(1)
    }
}

impl Lane {
    pub fn brokers(self) -> impl Iterator<Item = BrokerId> {
        [self.leader].into_iter().chain(self.follower)
    }
}
