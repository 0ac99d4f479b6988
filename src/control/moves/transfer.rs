//! The governed moves, broken down into the copies that they need.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    model::{BrokerId, ClusterObservation, Partition, Reassignment, Reassignments, Topic},
    units::{Bytes, Rate},
};

/// What a plan adds to the moves that are in flight.
#[derive(Clone, Debug, Default)]
pub struct Agenda {
    /// Moves that it is about to submit, whose throttles must be in force first.
    pub upcoming: Reassignments,
    /// Its moves that are in flight. It gives them their window itself.
    pub own: BTreeSet<Partition>,
    /// Whether to leave other people's moves alone.
    pub only_own: bool,
    /// Brokers that copy between their own log directories, or are about to.
    pub shuffling: BTreeSet<BrokerId>,
    /// The rates that a deadline needs, where no more is to be used.
    pub gentle: BTreeMap<BrokerId, Rate>,
}

#[derive(Clone, Debug)]
pub struct Move {
    pub partition: Partition,
    pub originals: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    /// Whether every original replica is in sync.
    pub whole: bool,
    pub own: bool,
    pub stage: Stage,
    pub source: Option<BrokerId>,
    pub ingest: Rate,
    /// Whether anything writes to it.
    pub live: bool,
    /// Whether a destination fetches it on a thread that also fetches live partitions.
    pub shares_thread: bool,
    /// The adding replicas that are not in sync yet, and what each has left, if that is known.
    pub destinations: BTreeMap<BrokerId, Option<Bytes>>,
    /// The other followers that the source feeds, in sync or catching up.
    pub followers: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Upcoming,
    Parked,
    Copying,
}

/// The probe's partitions move in an instant, and a throttle on them would blind it.
pub fn governed(cluster: &ClusterObservation, agenda: &Agenda, probe: &Topic) -> Vec<Move> {
    let in_flight = &cluster.layout.value.reassignments;
    let own = |partition| agenda.own.contains(partition) || agenda.upcoming.contains_key(partition);
    let running = in_flight.iter().map(|entry| (entry, Stage::Copying));
    let upcoming = (agenda.upcoming.iter())
        .filter(|(partition, _)| !in_flight.contains_key(partition))
        .map(|entry| (entry, Stage::Upcoming));
    (running.chain(upcoming))
        .filter(|((partition, _), _)| partition.topic != *probe)
        .filter(|((partition, _), _)| own(partition) || !agenda.only_own)
        .filter(|((_, reassignment), _)| !reassignment.adding.is_empty())
        .filter_map(|((partition, reassignment), stage)| {
            Move::new(cluster, partition, reassignment, stage, own(partition))
        })
        .collect()
}

impl Move {
    fn new(
        cluster: &ClusterObservation,
        partition: &Partition,
        reassignment: &Reassignment,
        stage: Stage,
        own: bool,
    ) -> Option<Self> {
        let placement = cluster.layout.value.topology.placement(partition)?;
        let size = placement.leader.and_then(|leader| cluster.size(partition, leader));
        let left = |to| Some(size?.saturating_sub(cluster.size(partition, to).unwrap_or_default()));
        let behind = reassignment.adding.iter().filter(|to| !placement.in_sync.contains(to));
        let is_fed = |holder: &&BrokerId| !behind.clone().any(|to| to == *holder);
        Some(Self {
            partition: partition.clone(),
            originals: reassignment.originals().collect(),
            adding: reassignment.adding.clone(),
            whole: reassignment.originals().all(|broker| placement.in_sync.contains(&broker)),
            own,
            shares_thread: false,
            stage,
            source: placement.leader,
            ingest: cluster.ingest(partition),
            live: (cluster.leader_replica(partition))
                .is_some_and(|replica| replica.live || replica.growth > Rate::ZERO),
            followers: placement.replicas.iter().filter(is_fed).count().saturating_sub(1),
            destinations: behind.map(|&to| (to, left(to))).collect(),
        })
    }

    /// A move with nothing left to copy. It only has throttles on `brokers` to clean up.
    pub fn over(partition: Partition, brokers: Vec<BrokerId>) -> Self {
        Self {
            shares_thread: false,
            partition,
            originals: Vec::new(),
            adding: brokers,
            whole: true,
            own: false,
            stage: Stage::Copying,
            source: None,
            ingest: Rate::ZERO,
            live: false,
            destinations: BTreeMap::new(),
            followers: 0,
        }
    }

    pub fn is_submitted(&self) -> bool {
        self.stage != Stage::Upcoming
    }

    /// Every broker that holds or will hold the partition.
    pub fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.originals.iter().chain(&self.adding).copied()
    }

    /// The brokers between which bytes flow.
    pub fn ends(&self) -> impl Iterator<Item = BrokerId> {
        self.source.into_iter().chain(self.destinations.keys().copied())
    }
}

/// Notes which moves hold up live partitions at their destination.
pub fn mark_shared_threads(cluster: &ClusterObservation, moves: &mut [Move]) {
    for moving in moves {
        moving.shares_thread = moving.destinations.keys().any(|&to| {
            moving.source.is_some_and(|from| cluster.shares_thread(&moving.partition, from, to))
        });
    }
}
