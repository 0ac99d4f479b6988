use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{BrokerId, Partition, Topic};

/// The live brokers, and where every partition lies.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Topology {
    pub brokers: BTreeMap<BrokerId, Broker>,
    /// Each topic's placements, by partition index.
    pub topics: BTreeMap<Topic, Arc<[Placement]>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Broker {
    pub rack: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    pub leader: Option<BrokerId>,
    /// In order of preference. During a move this includes adding and removing replicas.
    pub replicas: Vec<BrokerId>,
    pub in_sync: Vec<BrokerId>,
}

/// A move in flight, as the controller lists it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reassignment {
    pub replicas: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

pub type Reassignments = BTreeMap<Partition, Reassignment>;

impl Topology {
    pub fn placement(&self, partition: &Partition) -> Option<&Placement> {
        self.topics.get(&partition.topic)?.get(usize::try_from(partition.index).ok()?)
    }

    pub fn leader(&self, partition: &Partition) -> Option<BrokerId> {
        self.placement(partition)?.leader
    }

    /// The number of partitions.
    pub fn size(&self) -> usize {
        self.topics.values().map(|placements| placements.len()).sum()
    }

    /// Older topologies are still held here and there, and should not each be a whole copy.
    pub fn sharing(self, older: &Self) -> Self {
        let share = |(name, now): (Topic, _)| match older.topics.get_key_value(&name) {
            Some((name, was)) => (name.clone(), if *was == now { was.clone() } else { now }),
            None => (name, now),
        };
        Self { topics: self.topics.into_iter().map(share).collect(), ..self }
    }

    pub fn rack(&self, broker: BrokerId) -> Option<&str> {
        self.brokers.get(&broker)?.rack.as_deref()
    }

    pub fn racks(&self) -> BTreeSet<&str> {
        self.brokers.values().filter_map(|broker| broker.rack.as_deref()).collect()
    }

    pub fn replicas_on(&self, brokers: &BTreeSet<BrokerId>) -> usize {
        let replicas = self.topics.values().flat_map(|all| all.iter()).flat_map(|at| &at.replicas);
        replicas.filter(|broker| brokers.contains(broker)).count()
    }

    pub fn partitions(&self) -> impl Iterator<Item = (Partition, &Placement)> {
        self.topics.iter().flat_map(|(topic, placements)| {
            (0..).map(|index| Partition::new(topic.clone(), index)).zip(placements.iter())
        })
    }
}

impl Placement {
    /// The followers that an `acks=all` write waits for.
    pub fn in_sync_followers(&self) -> impl Iterator<Item = BrokerId> {
        self.in_sync.iter().copied().filter(|&broker| Some(broker) != self.leader)
    }
}

impl Reassignment {
    /// The replicas that held the partition before the move.
    pub fn originals(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().copied().filter(|broker| !self.adding.contains(broker))
    }

    /// The replicas that will hold it afterwards, in order.
    pub fn target(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().copied().filter(|broker| !self.removing.contains(broker))
    }
}
