//! Which lanes speak for a broker, and what they say together.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;

use super::felt::{Felt, Yardstick};
use crate::{
    model::{BrokerId, Lane},
    units::Moment,
};

/// The share of requests that a p99 objective lets be slow.
const BUDGET: f64 = 0.01;

/// Where a cluster's background traffic goes.
#[derive(Debug)]
pub struct Inflow {
    pub receiving: BTreeSet<BrokerId>,
    /// The lanes whose follower also takes a copy from their leader.
    pub copying: BTreeSet<Lane>,
}

/// One broker's lanes at one moment.
pub struct Witnesses<'a> {
    now: Moment,
    lanes: Vec<(Lane, &'a Felt)>,
    /// Whether it only sends, and all of its lanes end at brokers that are taking in.
    in_doubt: bool,
}

impl<'a> Witnesses<'a> {
    /// A request counts against its leader and its follower. But where the other end is taking in
    /// background traffic, that is the likelier cause, so such lanes count only for want of others.
    /// A lane that a copy runs along always counts against its follower: no other shows a shared thread.
    pub fn of(
        broker: BrokerId,
        now: Moment,
        touching: &[(Lane, &'a Felt)],
        Inflow { receiving, copying }: &Inflow,
    ) -> Self {
        let suspect =
            |lane: Lane| lane.brokers().any(|end| end != broker && receiving.contains(&end));
        let clearest = |lanes: Vec<(Lane, &'a Felt)>| {
            lanes.into_iter().min_set_by_key(|&(lane, _)| suspect(lane))
        };
        let (led, followed): (Vec<(Lane, &Felt)>, _) =
            touching.iter().partition(|(lane, _)| lane.leader == broker);
        let mut lanes = clearest(led);
        let in_doubt = !receiving.contains(&broker)
            && !lanes.is_empty()
            && lanes.iter().all(|&(lane, _)| suspect(lane));
        if receiving.contains(&broker) || lanes.is_empty() {
            let copied = followed.iter().filter(|(lane, _)| copying.contains(lane));
            let both = copied.copied().chain(clearest(followed.clone()));
            lanes.extend(both.unique_by(|&(lane, _)| lane));
        }
        Self { now, lanes, in_doubt }
    }

    pub fn has_heard(&self, lane: Lane, for_at_least: Duration) -> bool {
        self.lanes.iter().any(|(heard, felt)| *heard == lane && felt.covered() >= for_at_least)
    }

    pub fn silent_for(&self) -> Duration {
        let heard = self.lanes.iter().filter_map(|(_, felt)| felt.last_heard()).max();
        heard.map_or(Duration::MAX, |heard| self.now.since(heard))
    }

    /// How fast the budget of slow requests was spent in the last while: 1 uses it exactly.
    /// A producer has a connection to each leader, which is as slow as its slowest follower.
    pub fn burn(&self, over: Duration, yardstick: impl Fn(Lane) -> Yardstick) -> Option<f64> {
        let mut by_leader = BTreeMap::<BrokerId, f64>::new();
        for (lane, felt) in &self.lanes {
            if let Some(share) = felt.slow_share(self.now, over, yardstick(*lane)) {
                let telling = by_leader.entry(lane.leader).or_insert(share);
                *telling = self.more_telling(*telling, share);
            }
        }
        let leaders = by_leader.len() as f64;
        (leaders > 0.0).then(|| by_leader.values().sum::<f64>() / leaders / BUDGET)
    }

    pub fn most_telling(&self, figures: impl Iterator<Item = f64>) -> f64 {
        figures.reduce(|one, other| self.more_telling(one, other)).unwrap_or(0.0)
    }

    /// The worse of two lanes' figures. But a source that was the cause would slow all of its
    /// lanes, and not just one destination's.
    fn more_telling(&self, one: f64, other: f64) -> f64 {
        if self.in_doubt { one.min(other) } else { one.max(other) }
    }

    pub fn at_best(&self) -> impl Iterator<Item = (Lane, Duration)> {
        self.lanes.iter().filter_map(|(lane, felt)| Some((*lane, felt.at_best()?)))
    }

    pub fn at_worst(&self, over: Duration) -> impl Iterator<Item = (Lane, Duration)> {
        let at_worst =
            move |(lane, felt): &(Lane, &Felt)| Some((*lane, felt.at_worst(self.now, over)?));
        self.lanes.iter().filter_map(at_worst)
    }

    pub fn held_up(&self, over: Duration) -> impl Iterator<Item = f64> {
        self.lanes.iter().filter_map(move |(_, felt)| felt.held_up(self.now, over))
    }

    pub fn quantiles(&self, over: Duration, share: f32) -> impl Iterator<Item = (Lane, Duration)> {
        let quantile = move |(lane, felt): &(Lane, &Felt)| {
            Some((*lane, felt.quantile(self.now, over, share)?))
        };
        self.lanes.iter().filter_map(quantile)
    }
}
