//! Starts the copies that the brokers' windows have room for.
//!
//! A copy fills one place in the window of its source and of its destination. With less than half
//! a second to go it fills only that fraction, and a move starts whenever any room is left. So the
//! next copy is submitted just as the last one ends, with no gap in which the throttle could build
//! up credit, and small partitions count by their bytes and go in wide batches.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{Tick, task::Task};
use crate::{
    model::{BrokerId, Hold, Partition, Reassignments},
    plan::{Disks, OwnTopics, journal::Phase},
    units::{Bytes, Rate},
};

/// About how long a move takes from the decision to its first fetch.
const LEAD_TIME: Duration = Duration::from_millis(500);
/// The least that fills a whole place: a few fetches.
const SMALL: Bytes = Bytes::mb(4);
/// Creating a replica costs something too. A broker that is not calm gets this many at once.
const NARROW_BATCH: f64 = 16.0;
/// A source has a place to spare, or a slow destination would keep all the others waiting.
const SPARE_OUT: usize = 1;
/// Caps on the moves that Kafka lists, and on those begun and not finished.
const MAX_COPYING: usize = 1000;
const MAX_ACTIVE: usize = 5000;

/// The ways that bytes pass through a broker. Each has a window of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Port {
    Out(BrokerId),
    In(BrokerId),
    Dirs(BrokerId),
}

pub struct Admission<'a> {
    tick: Tick<'a>,
    max_disk_use: u8,
    disks: Disks<'a>,
    /// Brokers with a replica that is out of sync for some reason other than a move.
    lagging: BTreeSet<BrokerId>,
    filled: BTreeMap<Port, f64>,
    copying: usize,
    active: usize,
    /// The destinations whose next move is known.
    lined_up: BTreeSet<BrokerId>,
    pub next_in_line: Reassignments,
    /// Why the first move that could not start even in an empty window is held.
    pub hold: Option<Hold>,
    /// When a running copy will leave room for the next.
    pub opens_in: Option<Duration>,
}

impl<'a> Admission<'a> {
    pub fn new(tasks: &[Task], own: &OwnTopics, max_disk_use: u8, tick: Tick<'a>) -> Self {
        let active = || tasks.iter().filter(|task| task.phase.is_active());
        let mut admission = Self {
            tick,
            max_disk_use,
            disks: Disks::new(tick.cluster, max_disk_use),
            lagging: lagging(&active().map(|task| &task.step.partition).collect(), own, tick),
            filled: BTreeMap::new(),
            copying: 0,
            active: active().count(),
            lined_up: BTreeSet::new(),
            next_in_line: Reassignments::new(),
            hold: None,
            opens_in: None,
        };
        active().for_each(|task| admission.count(task));
        admission
    }

    /// Whether it is no use to offer another move to this broker alone.
    pub fn is_closed(&self, destination: BrokerId) -> bool {
        self.lined_up.contains(&destination) && !self.has_room(Port::In(destination))
    }

    /// Starts a waiting move if it is healthy and its windows have room.
    pub fn offer(&mut self, task: &mut Task) {
        let step = &task.step;
        let source = step.source.filter(|_| step.adding().next().is_some());
        let fits = self.copying < MAX_COPYING
            && self.active < MAX_ACTIVE
            && step
                .adding()
                .map(Port::In)
                .chain(source.map(Port::Out))
                .all(|port| self.has_room(port))
            && !self.tick.would_echo(step);
        if !fits && step.adding().all(|broker| self.lined_up.contains(&broker)) {
            return;
        }
        if let Err(hold) = self.check_health(task) {
            self.hold.get_or_insert(hold);
        } else if fits {
            task.refresh(self.tick.cluster);
            task.enter(Phase::Starting);
            self.active += 1;
            self.count(task);
        } else {
            self.lined_up.extend(step.adding());
            self.next_in_line.insert(step.partition.clone(), task.as_submitted());
        }
    }

    /// Starts a soaking move's copies between log directories, if it needs any and they have room.
    pub fn offer_shift(&mut self, task: &mut Task) {
        let cluster = self.tick.cluster;
        let mut needed = false;
        for change in task.misplaced(cluster) {
            let surveyed = cluster.dir(&task.step.partition, change.broker).is_some();
            if !surveyed || !self.has_room(Port::Dirs(change.broker)) {
                return;
            }
            if let Err(hold) = self.check_disk(task, change.broker) {
                self.hold.get_or_insert(hold);
                return;
            }
            needed = true;
        }
        if needed {
            task.enter(Phase::Shifting);
            self.count(task);
        }
    }

    fn check_health(&self, task: &Task) -> Result<(), Hold> {
        let (step, layout) = (&task.step, &self.tick.cluster.layout.value);
        let partition = || step.partition.clone();
        let placement = layout.topology.placement(&step.partition).filter(|placement| {
            placement.replicas == step.from && !layout.reassignments.contains_key(&step.partition)
        });
        let placement = placement.ok_or_else(|| Hold::Changed(partition()))?;
        let mut needed = step.serving().chain(step.adding());
        if let Some(broker) = needed.find(|&broker| !self.tick.is_up(broker)) {
            return Err(Hold::BrokerDown(broker));
        }
        if placement.leader.is_none() || step.serving().any(|id| !placement.in_sync.contains(&id)) {
            return Err(Hold::OutOfSync(partition()));
        }
        // Without a survey, neither sizes nor free space are known.
        let mut copiers = step.adding().chain(placement.leader);
        if let Some(broker) = copiers.find(|id| !self.tick.cluster.surveys.contains_key(id)) {
            return Err(Hold::Unsurveyed(broker));
        }
        if let Some(broker) = step.adding().find(|broker| self.lagging.contains(broker)) {
            return Err(Hold::BrokerLagging(broker));
        }
        step.adding().try_for_each(|broker| self.check_disk(task, broker))
    }

    fn check_disk(&self, task: &Task, broker: BrokerId) -> Result<(), Hold> {
        let fits = self.disks.fits(broker, task.step.dir_on(broker), task.step.size);
        fits.then_some(()).ok_or(Hold::DiskFull { broker, percent: self.max_disk_use })
    }

    fn has_room(&self, port: Port) -> bool {
        let window = match port {
            Port::In(broker) => self.tick.room(broker).window,
            Port::Out(broker) => self.tick.room(broker).window + SPARE_OUT,
            Port::Dirs(_) => 1,
        };
        self.filled.get(&port).is_none_or(|&filled| filled < window as f64)
    }

    /// Gives a move's copies their places in the windows and on the disks.
    fn count(&mut self, task: &Task) {
        let (step, tick) = (&task.step, self.tick);
        if task.is_copying() {
            self.copying += 1;
            for broker in step.adding().filter(|&broker| tick.is_up(broker)) {
                let ports = [Port::In(broker)].into_iter().chain(step.source.map(Port::Out));
                self.fill(ports, broker, task.left_for(broker, tick.cluster));
                let survey = tick.cluster.surveys.get(&broker);
                let stored = survey.and_then(|survey| survey.value.replicas.get(&step.partition));
                let to_come = step.size.saturating_sub(stored.map_or(Bytes::ZERO, |it| it.size));
                let dir = tick.cluster.dir(&step.partition, broker).or(step.dir_on(broker));
                self.disks.add(broker, dir, to_come);
            }
        } else if task.phase == Phase::Shifting {
            for change in task.misplaced(tick.cluster) {
                let left = task.left_to_shift(change.broker, tick.cluster);
                self.fill([Port::Dirs(change.broker)], change.broker, left);
                self.disks.add(change.broker, Some(&change.to), left);
            }
        }
    }

    fn fill(&mut self, ports: impl IntoIterator<Item = Port>, destination: BrokerId, left: Bytes) {
        let room = self.tick.room(destination);
        let pace: Rate = room.delivered.min(room.allowed) / room.window.max(1) as f64;
        let whole = (pace * LEAD_TIME).max(SMALL);
        let least = if room.calm { 0.0 } else { 1.0 / NARROW_BATCH };
        let share = (left.0 as f64 / whole.0 as f64).clamp(least, 1.0);
        ports.into_iter().for_each(|port| *self.filled.entry(port).or_default() += share);
        let opens_in = left.saturating_sub(whole).time_at(pace);
        self.opens_in = self.opens_in.into_iter().chain(opens_in).min();
    }
}

fn lagging(moving: &BTreeSet<&Partition>, own: &OwnTopics, tick: Tick) -> BTreeSet<BrokerId> {
    let layout = &tick.cluster.layout.value;
    let mut lagging = BTreeSet::new();
    for (topic, placements) in layout.topology.topics.iter().filter(|(it, _)| **it != own.probe) {
        let numbered = (0..).zip(placements.iter());
        for (index, at) in numbered.filter(|(_, at)| at.in_sync.len() < at.replicas.len()) {
            let partition = Partition::new(topic.clone(), index);
            // With no leader there is nothing to catch up with.
            let excused = at.leader.is_none()
                || moving.contains(&partition)
                || layout.reassignments.contains_key(&partition);
            lagging.extend(at.replicas.iter().filter(|id| !excused && !at.in_sync.contains(id)));
        }
    }
    lagging
}
