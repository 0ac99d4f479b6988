//! Which brokers get more fetcher threads: those that copies go to.

use std::{collections::BTreeMap, time::Duration};

use super::Workload;
use crate::{
    model::{BrokerId, FetcherBound, Gate},
    units::Moment,
};

/// A change restarts the fetches of a broker's partitions, so it is not made between two batches.
const LINGER: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default)]
pub struct Destinations {
    last_seen: BTreeMap<BrokerId, Moment>,
}

impl Destinations {
    pub fn raised(
        &mut self,
        workload: &Workload,
        bound: Option<FetcherBound>,
    ) -> BTreeMap<BrokerId, FetcherBound> {
        let Some(bound) = bound else { return BTreeMap::new() };
        let Workload { now, traffic, topology, .. } = workload;
        let receiving = traffic.iter().filter(|(_, it)| it.gates.contains_key(&Gate::Follower));
        self.last_seen.extend(receiving.map(|(&broker, _)| (broker, *now)));
        self.last_seen.retain(|_, seen| now.since(*seen) < LINGER);
        let bound = bound.per_leader(topology.brokers.len());
        self.last_seen.keys().map(|&broker| (broker, bound)).collect()
    }
}
