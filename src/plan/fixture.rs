//! A toy cluster for tests. It reassigns as a KRaft controller does, and copies at a set rate.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

use super::{Draft, Move, OwnTopics, check, read};
use crate::{
    model::*,
    units::{Bytes, Moment, Rate, Reading},
};

const DIRS: [&str; 2] = ["/a", "/b"];

pub fn ids<const N: usize>(ids: [i32; N]) -> Vec<BrokerId> {
    ids.map(BrokerId).into()
}

pub fn own() -> OwnTopics {
    OwnTopics { state: "state".into(), probe: "probe".into() }
}

#[derive(Clone, Default)]
pub struct Cluster {
    pub now: Moment,
    pub placements: BTreeMap<Partition, Placement>,
    pub reassignments: Reassignments,
    pub replicas: BTreeMap<(BrokerId, Partition), Replica>,
    brokers: BTreeMap<BrokerId, Broker>,
    disk: Option<Bytes>,
    live: BTreeSet<Topic>,
}

impl Cluster {
    pub fn new(brokers: i32) -> Self {
        let brokers = (1..=brokers).map(|id| (BrokerId(id), Broker::default())).collect();
        Self { brokers, ..Self::default() }
    }

    pub fn racks<const N: usize>(mut self, racks: [&str; N]) -> Self {
        self.brokers.values_mut().zip(racks).for_each(|(it, rack)| it.rack = Some(rack.into()));
        self
    }

    /// The size of every log directory.
    pub fn disk(self, megabytes: u64) -> Self {
        Self { disk: Some(Bytes::mb(megabytes)), ..self }
    }

    pub fn live(mut self, topic: &str) -> Self {
        self.live.insert(topic.into());
        self
    }

    pub fn with(mut self, topic: &str, megabytes: u64, placements: &[&[i32]]) -> Self {
        for (index, replicas) in (0..).zip(placements) {
            let replicas = replicas.iter().copied().map(BrokerId).collect();
            self.store(&Partition::new(topic, index), replicas, Bytes::mb(megabytes));
        }
        self
    }

    /// Moves a partition in an instant.
    pub fn place(&mut self, partition: &Partition, replicas: Vec<BrokerId>) {
        self.store(partition, replicas, self.size(partition));
    }

    pub fn delete(&mut self, topic: &str) {
        self.placements.retain(|partition, _| partition.topic.as_str() != topic);
        self.reassignments.retain(|partition, _| partition.topic.as_str() != topic);
        self.replicas.retain(|(_, partition), _| partition.topic.as_str() != topic);
    }

    pub fn stop(&mut self, broker: i32) {
        self.brokers.remove(&BrokerId(broker));
        for placement in self.placements.values_mut() {
            placement.in_sync.retain(|id| id.0 != broker);
            placement.leader = elect(placement);
        }
    }

    pub fn start(&mut self, broker: i32) {
        self.brokers.insert(BrokerId(broker), Broker::default());
    }

    pub fn reassign(&mut self, partition: &Partition, to: Vec<BrokerId>) {
        let Some(placement) = self.placements.get_mut(partition) else { return };
        if self.reassignments.get(partition).is_some_and(|it| it.target().eq(to.clone())) {
            return;
        }
        let from = &placement.replicas;
        let adding = to.iter().copied().filter(|id| !from.contains(id)).collect_vec();
        let removing = from.iter().copied().filter(|id| !to.contains(id)).sorted().collect_vec();
        placement.replicas = [to, removing.clone()].concat();
        for &broker in &adding {
            self.replicas.insert((broker, partition.clone()), Replica::default());
        }
        let replicas = placement.replicas.clone();
        self.reassignments.insert(partition.clone(), Reassignment { replicas, adding, removing });
        self.complete(partition);
    }

    pub fn carry_out(&mut self, order: &Order) {
        match order {
            Order::Reassign { partition, replicas } => self.reassign(partition, replicas.clone()),
            Order::Cancel { partition } => {
                if let Some(cancelled) = self.reassignments.remove(partition) {
                    self.drop_replicas(partition, &cancelled.adding);
                }
            }
            Order::ElectPreferredLeader { partition } => {
                if let Some(placement) = self.placements.get_mut(partition) {
                    placement.leader = elect(&Placement { leader: None, ..placement.clone() });
                }
            }
            Order::MoveToDir { partition, broker, dir } => {
                if let Some(replica) = self.replicas.get_mut(&(*broker, partition.clone())) {
                    let elsewhere = DIRS[usize::from(replica.dir)] != dir;
                    replica.future = elsewhere.then(|| replica.future.unwrap_or_default());
                }
            }
        }
    }

    /// Each broker divides `rate` among the replicas that it is catching up.
    pub fn pass(&mut self, span: Duration, rate: Rate) {
        self.now = self.now + span;
        let behind = self.placements.iter().flat_map(|(partition, placement)| {
            let behind = placement.replicas.iter().filter(|id| !placement.in_sync.contains(id));
            behind.filter(|id| self.brokers.contains_key(id)).map(|&id| (id, partition.clone()))
        });
        for (broker, partitions) in behind.into_group_map() {
            let share = rate / partitions.len() as f64 * span;
            for partition in partitions {
                let full = self.size(&partition);
                let replica = self.replicas.get_mut(&(broker, partition.clone())).unwrap();
                replica.size = full.min(replica.size + share);
                if replica.size == full {
                    self.placements.get_mut(&partition).unwrap().in_sync.push(broker);
                    self.complete(&partition);
                }
            }
        }
        for replica in self.replicas.values_mut() {
            replica.future = replica.future.map(|copied| copied + rate * span);
            if replica.future.take_if(|copied| *copied >= replica.size).is_some() {
                replica.dir = 1 - replica.dir;
            }
        }
    }

    pub fn observe(&self) -> ClusterObservation {
        let by_topic = self.placements.iter().map(|(p, at)| (p.topic.clone(), at.clone()));
        let topics =
            by_topic.into_group_map().into_iter().map(|(t, all)| (t, all.into())).collect();
        let layout = Layout {
            topology: Arc::new(Topology { brokers: self.brokers.clone(), topics }),
            reassignments: Arc::new(self.reassignments.clone()),
            ..Layout::default()
        };
        let survey =
            |&id| (id, Reading { at: self.now, value: Arc::new(self.survey(id, &layout)) });
        let surveys = self.brokers.keys().map(survey).collect();
        ClusterObservation {
            layout: Reading { at: self.now, value: layout },
            surveys,
            ..ClusterObservation::default()
        }
    }

    pub fn step<const N: usize>(&self, topic: &str, index: i32, to: [i32; N]) -> Move {
        let partition = Partition::new(topic, index);
        Move::new(partition.clone(), &self.placements[&partition], ids(to), &self.observe())
    }

    /// Checks a plan's entries, where topic `t` needs two replicas in sync.
    pub fn check(&self, entries: &str) -> Draft {
        let file = read(&format!(r#"{{"partitions":[{entries}]}}"#)).unwrap();
        check(file, &self.observe(), &[("t".into(), 2)].into(), 85)
    }

    fn survey(&self, broker: BrokerId, layout: &Layout) -> Survey {
        let held = self.replicas.iter().filter(|((id, _), _)| *id == broker);
        let replicas: BTreeMap<_, _> = held
            .map(|((_, p), replica)| {
                (p.clone(), Replica { live: self.live.contains(&p.topic), ..*replica })
            })
            .collect();
        let dirs = DIRS.iter().enumerate().map(|(index, &path)| {
            let used =
                replicas.values().filter(|it| usize::from(it.dir) == index).map(|it| it.size).sum();
            let disk = self.disk.map(|total| Disk { total, usable: total.saturating_sub(used) });
            LogDir { path: path.into(), disk }
        });
        let mut survey = Survey { dirs: dirs.collect(), replicas, ..Survey::default() };
        survey.trace_live_paths(broker, layout);
        survey
    }

    fn size(&self, partition: &Partition) -> Bytes {
        let replicas = self.placements[partition].replicas.iter();
        replicas.map(|&id| self.replicas[&(id, partition.clone())].size).max().unwrap()
    }

    fn store(&mut self, partition: &Partition, replicas: Vec<BrokerId>, size: Bytes) {
        self.replicas.retain(|(_, held), _| held != partition);
        for &broker in &replicas {
            self.replicas
                .insert((broker, partition.clone()), Replica { size, ..Replica::default() });
        }
        let placement =
            Placement { leader: Some(replicas[0]), in_sync: replicas.clone(), replicas };
        self.placements.insert(partition.clone(), placement);
    }

    fn complete(&mut self, partition: &Partition) {
        let in_sync = &self.placements[partition].in_sync;
        let reassignment = self.reassignments.get(partition);
        if let Some(done) = reassignment.filter(|it| it.target().all(|id| in_sync.contains(&id))) {
            let removing = done.removing.clone();
            self.reassignments.remove(partition);
            self.drop_replicas(partition, &removing);
        }
    }

    fn drop_replicas(&mut self, partition: &Partition, brokers: &[BrokerId]) {
        let placement = self.placements.get_mut(partition).unwrap();
        placement.replicas.retain(|id| !brokers.contains(id));
        placement.in_sync.retain(|id| !brokers.contains(id));
        placement.leader = elect(placement);
        for &broker in brokers {
            self.replicas.remove(&(broker, partition.clone()));
        }
    }
}

/// The leader stays if it can. Otherwise the first replica in sync takes over.
fn elect(placement: &Placement) -> Option<BrokerId> {
    let mut candidates = placement.leader.iter().chain(&placement.replicas).copied();
    candidates.find(|broker| placement.in_sync.contains(broker))
}
