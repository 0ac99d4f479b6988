//! Paces MirrorMaker 2 flows.
//!
//! A flow that keeps up rests under a steady baseline quota. One that is behind asks the budget
//! for its ingest plus a drain, and its grant is split into a quota for each task's clients.
//! Each tick: [`Mirrors::observe`], then `loads` and `demands`, then `decide`.

mod bucket;
mod claim;
mod diagnosis;
pub mod entity;
mod gauge;
mod pacer;
mod records;
mod split;
mod spread;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use itertools::Itertools;
pub use records::{Boost, Origin, Peaks, RaisedTasks};
use serde::{Deserialize, Serialize};

use self::{
    bucket::{Bucket, BucketId},
    claim::Claim,
    pacer::{Mode, Pacer},
};
use super::budget::{Demand, Grant, Resource};
use crate::{
    model::{
        ClusterId, Desired, Earlier, FlowId, FlowReport, Headroom, Limit, Node, Observation, Scope,
        Wish,
    },
    state::{Batch, View},
    units::{Moment, Rate},
};

#[derive(Debug, Default)]
pub struct Mirrors {
    now: Moment,
    pacers: BTreeMap<FlowId, Pacer>,
    /// Apart from the flows, as flows can share one.
    buckets: BTreeMap<BucketId, Bucket>,
}

/// What the mirrors put on one broker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub delivered: Rate,
    /// Whether any of it flows into the broker.
    pub inbound: bool,
    /// Whether a flow here is being paced.
    pub busy: bool,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// A scope is absent until the lag of each of its flows has been read.
    pub desired: BTreeMap<Scope, Desired>,
    pub journal: BTreeMap<Scope, Batch>,
    /// Connectors whose `tasks.max` should change. The journal already has what to put back.
    pub tasks_max: BTreeMap<FlowId, u32>,
    pub reports: BTreeMap<FlowId, FlowReport>,
}

impl Mirrors {
    /// `views` has the state topic of each flow's target.
    pub fn observe(&mut self, observation: &Observation, views: &BTreeMap<ClusterId, View>) {
        self.now = observation.now;
        self.pacers.retain(|id, _| observation.flows.contains_key(id));
        for (id, seen) in &observation.flows {
            let pacer = self.pacers.entry(id.clone()).or_insert_with(|| Pacer::new(seen.clone()));
            let passed = pacer.observe(observation, seen, views.get(&seen.target));
            for (id, bytes) in passed {
                self.buckets.entry(id).or_default().count(bytes);
            }
        }
    }

    pub fn loads(&self) -> BTreeMap<Node, Load> {
        let mut loads = BTreeMap::<Node, Load>::new();
        for pacer in self.pacers.values() {
            let busy = pacer.mode() != Mode::Resting;
            for &(ref node, _, delivered) in &pacer.spread.nodes {
                let inbound = node.cluster == pacer.seen.target;
                let load = loads.entry(node.clone()).or_default();
                load.delivered += delivered;
                load.inbound |= inbound;
                load.busy |= busy;
            }
        }
        loads
    }

    /// Whether a flow is draining under quotas that need frequent, small steps.
    pub fn is_pacing(&self) -> bool {
        self.pacers.values().any(|pacer| pacer.mode() == Mode::Paced)
    }

    /// One for each flow.
    pub fn demands(&self) -> Vec<Demand> {
        self.pacers.values().map(Pacer::demand).collect()
    }

    /// The capacity of each named link.
    pub fn links(&self) -> impl Iterator<Item = (Resource, Rate)> {
        let links = self.pacers.values().filter_map(|pacer| pacer.flow().policy.link.as_ref());
        links.map(|link| (Resource::Link(link.name.clone()), link.capacity))
    }

    /// `grants` answer [`Mirrors::demands`], in order.
    pub fn decide(&mut self, grants: &[Grant], headroom: &BTreeMap<Node, Headroom>) -> Outcome {
        let mut outcome = Outcome::default();
        let mut claims = BTreeMap::<BucketId, (Scope, Claim)>::new();
        for (pacer, grant) in self.pacers.values_mut().zip(grants) {
            pacer.accept(grant, headroom);
            for (id, claim) in pacer.claims() {
                let shared = claims.remove(&id).map(|(_, other)| other);
                claims.insert(id, (pacer.flow().scope(), claim.joined(shared)));
            }
            outcome.desired.entry(pacer.flow().scope()).or_default();
            pacer.keep_records(&self.buckets, &mut outcome);
        }
        self.buckets.retain(|id, _| claims.contains_key(id));
        for (id, (scope, claim)) in claims {
            let bucket = self.buckets.entry(id.clone()).or_default();
            if let Some((rate, on_stop)) = bucket.settle(self.now, &claim) {
                let limit = Limit::Quota(claim.entity.clone(), id.kind);
                let wish = Wish { rate: Some(rate), on_stop, earlier: Earlier::AsFound };
                outcome.desired.entry(scope).or_default().limits.insert((id.cluster, limit), wish);
            }
        }
        let users = self
            .pacers
            .values()
            .flat_map(|it| it.first_buckets().map(move |id| (id, it)))
            .into_group_map();
        for (id, pacer) in &self.pacers {
            if !pacer.is_ready() {
                outcome.desired.remove(&pacer.flow().scope());
            }
            let mut sharers =
                pacer.first_buckets().flat_map(|bucket| users[&bucket].iter().copied());
            let sharer = sharers.find(|other| other.flow().id != *id);
            outcome.reports.insert(id.clone(), pacer.report(&self.buckets, sharer));
        }
        outcome
    }
}
