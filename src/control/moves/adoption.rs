//! What a broker's gates held when its moves were first seen, and what they return to.

use std::collections::BTreeMap;

use super::{arrivals::Arrivals, earlier::StandingRates, traffic::Traffic, transfer::Move};
use crate::{
    model::{BrokerId, Earlier, Gate, Limit, Scope, Settings, Side},
    state::{
        View,
        claims::{ListClaim, is_signed},
    },
    units::{Moment, Rate},
};

#[derive(Clone, Debug)]
pub struct Adoption {
    pub earlier: BTreeMap<Gate, Earlier>,
    /// The rate that was in force on the moves.
    pub in_force: Option<Rate>,
    /// The same, if their submitter set it.
    pub submitted: Option<Rate>,
}

/// All that tells whose a rate is.
pub struct Evidence<'a> {
    pub now: Moment,
    pub moves: &'a [Move],
    pub found: &'a Settings,
    pub view: &'a View,
    pub standing: &'a StandingRates,
    pub arrivals: &'a Arrivals,
}

impl Evidence<'_> {
    pub fn adoption(&self, broker: BrokerId, traffic: &Traffic) -> Adoption {
        let Self { now, standing, arrivals, .. } = *self;
        let here = self.moves.iter().filter(|moving| moving.brokers().any(|it| it == broker));
        let is_foreign = here.clone().any(|moving| !moving.own);
        let listed = Vec::from_iter(here.filter(|it| it.is_submitted() && self.is_listed(it)));
        let by_a_tool = listed.iter().filter(|moving| !moving.own && !self.is_inherited(moving));
        let listed_at = by_a_tool.clone().filter_map(|it| arrivals.listed_at(now, &it.partition));
        let listed_at = listed_at.chain(arrivals.announced(now, broker)).min();
        let with_a_tool = listed_at.is_some() || by_a_tool.count() > 0;
        let earlier = |gate| match with_a_tool && gate != Gate::LogDir {
            true => standing.earlier(now, (broker, gate), traffic, listed_at),
            // Its entries may have fallen to the clean-up after the batch before.
            false if is_foreign && standing.is_in_doubt(now, (broker, gate)) => {
                standing.earlier(now, (broker, gate), traffic, Some(now))
            }
            false => standing.last_seen((broker, gate)),
        };
        let gate = if traffic.receives() { Gate::Follower } else { Gate::Leader };
        let value = self.found.limits.get(&Limit::Throttle(broker, gate)).copied().flatten();
        let value = value.filter(|_| !listed.is_empty());
        let is_submitters =
            |&value: &u64| !is_signed(value) && matches!(earlier(gate), Earlier::Was(_));
        let rate = |value: u64| Rate::new(value as f64);
        Adoption {
            earlier: Gate::ALL.map(|gate| (gate, earlier(gate))).into(),
            in_force: value.map(rate),
            submitted: value.filter(is_submitters).map(rate),
        }
    }

    fn is_listed(&self, moving: &Move) -> bool {
        let list = |side| self.found.lists.get(&(moving.partition.topic.clone(), side))?.as_ref();
        let mut lists = Side::ALL.into_iter().filter_map(list);
        lists.any(|list| moving.brokers().any(|broker| list.covers(moving.partition.index, broker)))
    }

    /// Entries that an earlier owner left say nothing of where a rate came from.
    fn is_inherited(&self, Move { partition, .. }: &Move) -> bool {
        let claim = self.view.get::<ListClaim>(&Scope::Moves, partition.topic.as_str());
        self.arrivals.was_listed_from_the_start(partition)
            && claim.ok().flatten().is_some_and(|it| it.partitions.contains(&partition.index))
    }
}
