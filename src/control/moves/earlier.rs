//! Tells a rate that came with a move from one that was there before it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::traffic::Traffic;
use crate::{
    model::{BrokerId, Earlier, Gate, Limit, ReplicaList, Settings},
    state::claims::is_signed,
    units::Moment,
};

/// Tools set lists and rates just before they submit. A rate counts as standing on its own after
/// the first of these if no list names its broker, and else after the second.
const SETTLES: (Duration, Duration) = (Duration::from_millis(900), Duration::from_secs(30));

#[derive(Clone, Debug, Default)]
pub struct StandingRates {
    seen: BTreeMap<Limit, Sighting>,
    settled: BTreeMap<Limit, Option<u64>>,
}

#[derive(Clone, Copy, Debug)]
struct Sighting {
    value: Option<u64>,
    since: Moment,
}

impl StandingRates {
    /// Watches the rates of the brokers that are in no move.
    pub fn watch(&mut self, now: Moment, found: &Settings, moving: &BTreeMap<BrokerId, Traffic>) {
        let listed: BTreeSet<_> = (found.lists.values().flatten())
            .flat_map(|list| match list {
                ReplicaList::Entries(entries) => Some(entries),
                ReplicaList::All => None,
            })
            .flatten()
            .map(|&(_, broker)| broker)
            .collect();
        for (limit, &value) in &found.limits {
            let Limit::Throttle(broker, _) = limit else { continue };
            if moving.contains_key(broker) || value.is_some_and(is_signed) {
                self.seen.remove(limit);
                continue;
            }
            let fresh = Sighting { value, since: now };
            let sighting = self.seen.entry(limit.clone()).or_insert(fresh);
            if sighting.value != value {
                *sighting = fresh;
            }
            let wait = if listed.contains(broker) { SETTLES.1 } else { SETTLES.0 };
            if value.is_none() || now.since(sighting.since) >= wait {
                self.settled.insert(limit.clone(), value);
            }
        }
    }

    /// What a gate returns to. `submitted` says whether the move came with list entries.
    pub fn earlier(
        &self,
        broker: BrokerId,
        gate: Gate,
        traffic: &Traffic,
        submitted: bool,
    ) -> Earlier {
        match self.settled.get(&Limit::Throttle(broker, gate)) {
            _ if !submitted || gate == Gate::LogDir => Earlier::AsFound,
            Some(&value) => Earlier::Was(value),
            // Never seen without the move. If other entries depend on the rate, it stays.
            None if traffic.shared.contains(&gate) => Earlier::AsFound,
            None => Earlier::Was(None),
        }
    }
}
