//! One move's way through its phases.
//!
//! Replicas `1,2,3` become `4,2,3` in three steps: `1,2,3,4` while 4 copies and soaks, then
//! `4,2,3`, then an election. Kafka records none of the steps to come, and a move that is absent
//! from its list may be done, cancelled or not yet submitted. The phase tells those apart.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;

use crate::{
    model::{BrokerId, ClusterObservation, Order, Placement, Reassignment},
    plan::{
        DirChange, Move,
        journal::{Failure, Phase},
    },
    units::{Bytes, Moment},
};

/// Brokers learn of a change at different times, so what they say must stand this long before a
/// move is given up on it.
const SETTLE: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Task {
    pub step: Move,
    pub phase: Phase,
    /// Whether the view shows this phase. If so, every order of an earlier phase is over.
    pub journalled: bool,
    /// Whether something writes to the partition.
    pub live: bool,
    /// Whether live partitions wait behind its copy on a fetcher thread.
    pub shares_thread: bool,
    /// When Kafka accepted the move, for as long as the cluster has not shown it.
    unseen_since: Option<Moment>,
    /// Since when its new replicas have been in sync. A new owner starts the soak again.
    in_sync_since: Option<Moment>,
    /// Since when the cluster has not shown what the phase expects.
    unsettled_since: Option<Moment>,
    /// The brokers that have shown its copy between log directories.
    seen_shifting: BTreeSet<BrokerId>,
}

/// What the cluster shows of one partition.
struct Sight<'a> {
    placement: &'a Placement,
    moving: Option<&'a Reassignment>,
    /// The replicas that it has, or will have when its reassignment ends.
    heading: Vec<BrokerId>,
}

impl Task {
    pub fn new(step: Move, phase: Phase) -> Self {
        let seen_shifting = BTreeSet::new();
        Self {
            step,
            phase,
            journalled: false,
            live: false,
            shares_thread: false,
            unseen_since: None,
            in_sync_since: None,
            unsettled_since: None,
            seen_shifting,
        }
    }

    pub fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.journalled = false;
        self.unseen_since = None;
        self.unsettled_since = None;
    }

    pub fn give_up(&mut self, cause: Failure) {
        match self.phase {
            Phase::Waiting => self.enter(Phase::Failed(cause)),
            Phase::Undoing(_) | Phase::Done | Phase::Failed(_) => {}
            _ => self.enter(Phase::Undoing(cause)),
        }
    }

    /// Takes in that Kafka has accepted one of its orders. A move that is cancelled before the
    /// cluster shows it leaves no other trace.
    pub fn accepted(&mut self, order: &Order, now: Moment) {
        let submits =
            matches!(order, Order::Reassign { replicas, .. } if *replicas == self.step.interim());
        if submits && self.phase == Phase::Starting {
            self.enter(Phase::Copying);
            self.unseen_since = Some(now);
        }
    }

    /// Whether the cluster is about to show its move.
    pub fn is_upcoming(&self) -> bool {
        self.phase == Phase::Starting || self.unseen_since.is_some()
    }

    /// Takes in that Kafka will never accept one of its orders.
    pub fn refused(&mut self, order: &Order, cause: &str, cluster: &ClusterObservation) {
        let current = self.orders(cluster).contains(order);
        match &self.phase {
            Phase::Undoing(first) if current => self.enter(Phase::Failed(first.clone())),
            _ if current => self.give_up(Failure::Refused(cause.into())),
            _ => {}
        }
    }

    /// Whether it may be about to end because of something that someone else did.
    pub fn is_in_doubt(&self) -> bool {
        self.unsettled_since.is_some() && !matches!(self.phase, Phase::Undoing(_))
    }

    /// Moves on to the phase that the cluster shows.
    pub fn follow(&mut self, cluster: &ClusterObservation) {
        let sight = Sight::of(&self.step, cluster);
        if let Phase::Undoing(cause) = &self.phase {
            return self.follow_undoing(cause.clone(), sight, cluster);
        }
        match sight.ok_or(Failure::Deleted).and_then(|sight| self.next_phase(&sight, cluster)) {
            Ok(None) => self.unsettled_since = None,
            Ok(Some(phase)) => {
                self.enter(phase);
                self.follow(cluster);
            }
            Err(cause) => {
                self.unsettled_since.get_or_insert(cluster.layout.at);
                if self.has_settled(cluster) {
                    self.enter(Phase::Failed(cause));
                }
            }
        }
    }

    fn next_phase(
        &mut self,
        sight: &Sight,
        cluster: &ClusterObservation,
    ) -> Result<Option<Phase>, Failure> {
        let Move { from, to, .. } = &self.step;
        let interim = self.step.interim();
        let (heading, still) = (&sight.heading, sight.moving.is_none());
        let joined = still && self.step.adding().all(|id| sight.placement.in_sync.contains(&id));
        self.unseen_since
            .take_if(|since| heading != from || cluster.layout.at.since(*since) >= SETTLE);
        Ok(match self.phase {
            Phase::Waiting if heading == from => None,
            Phase::Waiting if heading == to && self.step.dirs.is_empty() => {
                still.then_some(Phase::Done)
            }
            Phase::Starting if *heading == interim => Some(Phase::Copying),
            Phase::Starting | Phase::Copying if heading == from && self.is_upcoming() => None,
            Phase::Copying if *heading == interim => joined.then_some(Phase::Soaking),
            Phase::Soaking | Phase::Shifting if *heading == interim => {
                self.in_sync_since =
                    joined.then(|| self.in_sync_since.unwrap_or(cluster.layout.at));
                self.follow_shifts(cluster)?;
                None
            }
            Phase::Switching if heading == to => {
                (still && sight.placement.leader == to.first().copied()).then_some(Phase::Done)
            }
            Phase::Switching if *heading == interim => None,
            Phase::Done | Phase::Failed(_) => None,
            Phase::Copying if heading.iter().sorted().eq(from.iter().sorted()) => {
                return Err(Failure::CancelledByOther);
            }
            _ => return Err(Failure::Retargeted(heading.clone())),
        })
    }

    fn follow_shifts(&mut self, cluster: &ClusterObservation) -> Result<(), Failure> {
        for broker in self.misplaced(cluster).map(|change| change.broker).collect_vec() {
            if self.shifted(broker, cluster).is_some() {
                self.seen_shifting.insert(broker);
            } else if self.seen_shifting.contains(&broker) {
                return Err(Failure::CancelledByOther);
            }
        }
        Ok(())
    }

    /// An order of the phase before may not show yet, so only a settled picture is acted on.
    fn follow_undoing(
        &mut self,
        cause: Failure,
        sight: Option<Sight>,
        cluster: &ClusterObservation,
    ) {
        let Some(sight) = sight else { return self.enter(Phase::Failed(cause)) };
        let ours = [&self.step.from, &self.step.to, &self.step.interim()].contains(&&sight.heading);
        if !self.journalled || (ours && sight.moving.is_some()) {
            self.unsettled_since = None;
            return;
        }
        self.unsettled_since.get_or_insert(cluster.layout.at);
        if self.has_settled(cluster) && self.orders(cluster).is_empty() {
            let too_late = cause == Failure::Cancelled
                && sight.heading == self.step.to
                && sight.heading != self.step.from;
            self.enter(if too_late { Phase::Done } else { Phase::Failed(cause) });
        }
    }

    fn has_settled(&self, cluster: &ClusterObservation) -> bool {
        self.unsettled_since.is_some_and(|since| cluster.layout.at.since(since) >= SETTLE)
    }

    /// What the phase asks of Kafka that the cluster does not show yet.
    pub fn orders(&self, cluster: &ClusterObservation) -> Vec<Order> {
        let Some(sight) = Sight::of(&self.step, cluster).filter(|_| !self.is_in_doubt()) else {
            return Vec::new();
        };
        let Move { partition, from, to, dirs, .. } = &self.step;
        let reassign = |replicas| Order::Reassign { partition: partition.clone(), replicas };
        let into = |broker, dir: &str| Order::MoveToDir {
            partition: partition.clone(),
            broker,
            dir: dir.into(),
        };
        match self.phase {
            // A broker remembers the directory asked for a replica that it does not have yet.
            Phase::Starting if sight.heading != self.step.interim() => {
                let new = dirs.iter().filter(|change| change.from.is_none());
                new.map(|it| into(it.broker, &it.to))
                    .chain([reassign(self.step.interim())])
                    .collect()
            }
            Phase::Shifting => {
                let unseen =
                    self.misplaced(cluster).filter(|it| !self.seen_shifting.contains(&it.broker));
                unseen.map(|change| into(change.broker, &change.to)).collect()
            }
            Phase::Switching if sight.moving.is_some() => Vec::new(),
            Phase::Switching if sight.heading != *to => vec![reassign(to.clone())],
            Phase::Switching => vec![Order::ElectPreferredLeader { partition: partition.clone() }],
            Phase::Undoing(_) => {
                // Asking for the directory that a replica is in drops its unfinished copy.
                let unfinished =
                    dirs.iter().filter(|it| self.shifted(it.broker, cluster).is_some());
                let stay = unfinished
                    .filter_map(|it| Some(into(it.broker, cluster.dir(partition, it.broker)?)));
                let ours = sight.heading == *to || sight.heading == self.step.interim();
                let restorable = sight.heading != *from
                    && from.iter().all(|broker| sight.heading.contains(broker))
                    && sight.heading.iter().all(|id| from.contains(id) || to.contains(id));
                // Submitting the original replicas over a move in flight makes one that never ends.
                let undo = match sight.moving {
                    Some(_) => ours.then(|| Order::Cancel { partition: partition.clone() }),
                    None => {
                        (restorable && self.has_settled(cluster)).then(|| reassign(from.clone()))
                    }
                };
                stay.chain(undo).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The reassignment that Kafka will list once the move is submitted.
    pub fn as_submitted(&self) -> Reassignment {
        let removing = self.step.abandoned.clone();
        let replicas = [self.step.interim(), removing.clone()].concat();
        Reassignment { replicas, adding: self.step.adding().collect(), removing }
    }

    /// Whether it is still on its way to the plan's replicas.
    pub fn is_going_on(&self) -> bool {
        !self.phase.has_ended() && !matches!(self.phase, Phase::Undoing(_))
    }

    pub fn is_copying(&self) -> bool {
        matches!(self.phase, Phase::Starting | Phase::Copying)
    }

    pub fn is_soaking(&self) -> bool {
        matches!(self.phase, Phase::Soaking | Phase::Shifting)
    }

    pub fn soak_left(&self, soak: Duration, now: Moment) -> Duration {
        let soaked = self.in_sync_since.map_or(Duration::ZERO, |since| now.since(since));
        self.step.adding().next().map_or(Duration::ZERO, |_| soak.saturating_sub(soaked))
    }

    /// What a new replica has still to fetch.
    pub fn left_for(&self, broker: BrokerId, cluster: &ClusterObservation) -> Bytes {
        let fetched = || cluster.size(&self.step.partition, broker);
        match self.phase {
            Phase::Waiting | Phase::Starting => self.step.size,
            Phase::Copying => self.step.size.saturating_sub(fetched().unwrap_or_default()),
            _ => Bytes::ZERO,
        }
    }

    /// The replicas that are not known to be in the directory that the plan names.
    pub fn misplaced(&self, cluster: &ClusterObservation) -> impl Iterator<Item = &DirChange> {
        let dir = |broker| cluster.dir(&self.step.partition, broker);
        self.step.dirs.iter().filter(move |change| dir(change.broker) != Some(&change.to))
    }

    /// How much of its copy between a broker's log directories is made, while there is one.
    pub fn shifted(&self, broker: BrokerId, cluster: &ClusterObservation) -> Option<Bytes> {
        cluster.surveys.get(&broker)?.value.replicas.get(&self.step.partition)?.future
    }

    pub fn left_to_shift(&self, broker: BrokerId, cluster: &ClusterObservation) -> Bytes {
        self.step.size.saturating_sub(self.shifted(broker, cluster).unwrap_or_default())
    }

    /// Leaders change and partitions grow while a move waits or runs.
    pub fn refresh(&mut self, cluster: &ClusterObservation) {
        let placement = cluster.layout.value.topology.placement(&self.step.partition);
        self.step.source = placement.and_then(|placement| placement.leader).or(self.step.source);
        self.live = cluster.leader_replica(&self.step.partition).is_some_and(|it| it.live);
        self.shares_thread = self.step.shares_thread(cluster);
        let size = self.step.source.and_then(|leader| cluster.size(&self.step.partition, leader));
        // Later on the leader may be the new replica, last measured halfway through its copy.
        if self.phase == Phase::Waiting || self.is_copying() {
            self.step.size = size.unwrap_or(self.step.size);
        }
    }
}

impl<'a> Sight<'a> {
    fn of(step: &Move, cluster: &'a ClusterObservation) -> Option<Self> {
        let layout = &cluster.layout.value;
        let placement = layout.topology.placement(&step.partition)?;
        let moving = layout.reassignments.get(&step.partition);
        let heading = moving.map_or_else(|| placement.replicas.clone(), |it| it.target().collect());
        Some(Self { placement, moving, heading })
    }
}
