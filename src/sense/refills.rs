//! Finds the replicas that are catching up outside any move, as after a broker has lost its disk.
//!
//! Each is described as a move that adds it, so that it is measured and paced like one.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::NotLive;
use crate::{
    kafka::Client,
    model::{Partition, Placement, Reassignment, Reassignments, Topic, Topology},
};

const MIN_ISR: &str = "min.insync.replicas";

#[derive(Debug, Default)]
pub struct Refills {
    min_isr: BTreeMap<Topic, usize>,
}

impl Refills {
    /// Has each topic's minimum ISR read again when it is next needed.
    pub fn forget(&mut self) {
        self.min_isr.clear();
    }

    /// Those that may be slowed. Nothing is, in a topic whose minimum ISR cannot be read.
    pub async fn find(
        &mut self,
        client: &Client,
        topology: &Topology,
        not_live: &NotLive,
    ) -> Reassignments {
        let short = topology.topics.iter().filter(|(topic, placements)| {
            placements.iter().any(|at| at.in_sync.len() < at.replicas.len())
                && !not_live.is_internal(topic)
        });
        let short = short.collect_vec();
        let unknown = short.iter().filter(|(topic, _)| !self.min_isr.contains_key(*topic));
        let unknown = unknown.map(|(topic, _)| (*topic).clone()).collect_vec();
        for (topic, configs) in client.topic_configs(&unknown, &[MIN_ISR]).await.found {
            let least = configs.get(MIN_ISR).and_then(|least| least.parse().ok());
            self.min_isr.extend(least.map(|least| (topic, least)));
        }
        let mut refills = Reassignments::new();
        for (topic, placements) in short {
            let Some(&least) = self.min_isr.get(topic) else { continue };
            refills.extend((0..).zip(placements.iter()).filter_map(|(index, placement)| {
                Some((Partition::new(topic.clone(), index), refill(placement, least, topology)?))
            }));
        }
        refills
    }
}

fn refill(placement: &Placement, min_isr: usize, topology: &Topology) -> Option<Reassignment> {
    let Placement { replicas, in_sync, .. } = placement;
    let behind = replicas.iter().filter(|broker| !in_sync.contains(broker));
    let adding =
        behind.copied().filter(|broker| topology.brokers.contains_key(broker)).collect_vec();
    (in_sync.len() > min_isr && !adding.is_empty()).then(|| Reassignment {
        replicas: replicas.clone(),
        adding,
        removing: Vec::new(),
    })
}
