//! How much background traffic each broker of a cluster can carry without live traffic noticing.

mod allowance;
mod baseline;
mod felt;
mod governor;
mod guards;
mod knee;
mod lanes;
mod regime;
mod sight;
mod stride;
mod velocity;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;

pub use self::{allowance::CONSERVATIVE, governor::Load};
use self::{
    felt::Felt,
    governor::{Governor, Live, STALE, Signals},
    guards::Guards,
    lanes::{Inflow, Witnesses},
};
use super::lag::LagWatch;
use crate::{
    model::{BrokerId, ClusterObservation, Headroom, Lane, Policy, Reason, Topology},
    sorted::take,
    units::{Moment, Rate},
};

/// Large brokers are surveyed seldom, and which partitions are live changes slowly.
const SURVEY_STALE: Duration = Duration::from_secs(120);
/// How long a replica's leaving the ISR brakes for.
const ISR_BRAKE: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct ClusterHeadroom {
    lanes: BTreeMap<Lane, Felt>,
    governors: BTreeMap<BrokerId, Governor>,
    guards: BTreeMap<BrokerId, Guards>,
    lag: LagWatch,
    topology: Arc<Topology>,
    /// When a partition of each broker last lost an in-sync replica.
    shrunk: BTreeMap<BrokerId, Moment>,
}

impl ClusterHeadroom {
    pub fn tick(
        &mut self,
        now: Moment,
        cluster: &ClusterObservation,
        loads: &BTreeMap<BrokerId, Load>,
        copying: BTreeSet<Lane>,
        policy: &Policy,
    ) -> BTreeMap<BrokerId, Headroom> {
        self.record_probes(now, cluster);
        let mut brakes = self.brakes(now, cluster, !loads.is_empty());
        let receiving = loads.iter().filter(|(_, load)| load.inbound).map(|(&broker, _)| broker);
        let inflow = Inflow { receiving: receiving.collect(), copying };
        let touching = (self.lanes.iter())
            .flat_map(|(&lane, felt)| lane.brokers().map(move |broker| (broker, (lane, felt))))
            .into_group_map();
        let crowded = loads.values().filter(|load| load.shares_thread).count() > 1;
        let brokers = &cluster.layout.value.topology.brokers;
        let mut headroom = BTreeMap::new();
        for &broker in brokers.keys().merge(loads.keys()).dedup() {
            let lanes = touching.get(&broker).map_or(&[][..], Vec::as_slice);
            let left_to_guards = policy.guards_alone
                && cluster.guards.values().any(|observed| observed.guard.speaks_for(broker));
            let signals = Signals {
                now,
                stated: policy.latency,
                witnesses: Witnesses::of(broker, now, lanes, &inflow),
                live: match liveness(now, cluster, broker) {
                    Live::Present if left_to_guards => Live::Absent,
                    live => live,
                },
                ingest: cluster.surveys.get(&broker).map_or(Rate::ZERO, |read| read.value.ingest),
                load: loads.get(&broker).copied(),
                crowded,
                brake: brakes.remove(&broker),
            };
            let mut room = self.governors.entry(broker).or_default().tick(&signals);
            if left_to_guards && room.reason == Reason::NoLiveTraffic {
                room.reason = Reason::NotBinding;
            }
            let guards = self.guards.entry(broker).or_default();
            guards.bound(now, broker, &cluster.guards, signals.load, &mut room);
            headroom.insert(broker, room);
        }
        self.governors.retain(|broker, _| headroom.contains_key(broker));
        self.guards.retain(|broker, _| headroom.contains_key(broker));
        headroom
    }

    fn record_probes(&mut self, now: Moment, cluster: &ClusterObservation) {
        for (lane, timings) in &cluster.probes {
            let felt = self.lanes.entry(*lane).or_insert_with(|| Felt::of(*lane));
            timings.iter().for_each(|&timing| felt.record(timing));
        }
        self.lanes.retain(|_, felt| {
            felt.forget_old(now);
            felt.last_heard().is_some_and(|heard| now.since(heard) < STALE * 2)
        });
    }

    fn brakes(
        &mut self,
        now: Moment,
        cluster: &ClusterObservation,
        copying: bool,
    ) -> BTreeMap<BrokerId, Reason> {
        let topology = &cluster.layout.value.topology;
        if !Arc::ptr_eq(topology, &self.topology) {
            self.shrunk.extend(shrunk(&self.topology, topology).map(|broker| (broker, now)));
            self.topology = topology.clone();
        }
        self.shrunk.retain(|_, at| now.since(*at) < ISR_BRAKE);
        let mut brakes = BTreeMap::new();
        for (group, brokers) in self.lag.update(now, &cluster.groups, copying) {
            brakes.extend(brokers.iter().map(|&b| (b, Reason::ConsumerLag(group.clone()))));
        }
        brakes.extend(self.shrunk.keys().map(|&broker| (broker, Reason::IsrShrank)));
        brakes
    }
}

/// Both ends of each replication path that fell out of sync.
fn shrunk(before: &Topology, after: &Topology) -> impl Iterator<Item = BrokerId> {
    let mut known = before.topics.iter().peekable();
    let topics =
        (after.topics.iter()).filter_map(move |(name, now)| Some((take(&mut known, name)?, now)));
    let changed = topics.filter(|(was, now)| !Arc::ptr_eq(was, now) && was != now);
    changed.flat_map(|(was, now)| was.iter().zip(now.iter())).flat_map(|(was, now)| {
        let left = was.in_sync.iter().filter(|b| now.replicas.contains(b));
        left.filter(|b| !now.in_sync.contains(b)).flat_map(|&b| now.leader.into_iter().chain([b]))
    })
}

fn liveness(now: Moment, cluster: &ClusterObservation, broker: BrokerId) -> Live {
    let survey = cluster.surveys.get(&broker).and_then(|read| read.fresh(now, SURVEY_STALE));
    match survey.filter(|_| cluster.layout.fresh(now, STALE * 2).is_some()) {
        Some(survey) if survey.ingest > Rate::ZERO => Live::Present,
        Some(survey) if survey.replicas.values().any(|replica| replica.live) => Live::Present,
        Some(_) => Live::Absent,
        None => Live::Unknown,
    }
}
