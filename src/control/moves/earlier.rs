//! Tells a rate that came with a move from one that was there before it.

use std::{collections::BTreeMap, time::Duration};

use super::{arrivals::SUBMITTING, traffic::Traffic};
use crate::{
    model::{BrokerId, Earlier, Gate, Limit, Settings},
    state::claims::{LimitClaim, is_signed},
    units::Moment,
};

/// A rate that was set this shortly before a move's list entries, or after them, came with it.
const TOGETHER: Duration = Duration::from_millis(900);
/// After its moves, a broker may show their rates for this long.
const CLEANING_UP: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Default)]
pub struct StandingRates {
    /// Each gate's recent values, oldest first.
    history: BTreeMap<Limit, Vec<Sighting>>,
    moved: BTreeMap<BrokerId, Moment>,
    /// Rates that the journal had as a move's. A reading may show one after it is gone.
    submitted: BTreeMap<Limit, u64>,
}

#[derive(Clone, Copy, Debug)]
struct Sighting {
    value: Option<u64>,
    /// It stood on its own if a move's entries came later than this.
    standing_from: Moment,
    /// Whether the journal has it as the gate's original.
    journalled: bool,
}

impl StandingRates {
    /// Watches the rates of the brokers that are in no move.
    pub fn watch(&mut self, now: Moment, found: &Settings, moving: &BTreeMap<BrokerId, Traffic>) {
        self.moved.extend(moving.keys().map(|&broker| (broker, now)));
        self.moved.retain(|_, at| now.since(*at) < CLEANING_UP);
        for (limit, &value) in &found.limits {
            let Limit::Throttle(broker, _) = limit else { continue };
            if self.moved.contains_key(broker) || value.is_some_and(is_signed) {
                continue;
            }
            if value.is_some() && self.submitted.get(limit) == value.as_ref() {
                continue;
            }
            self.submitted.remove(limit);
            let history = self.history.entry(limit.clone()).or_default();
            if history.last().is_none_or(|last| last.value != value) {
                let in_doubt = value.is_some() && !history.is_empty();
                // One move's clean-up can remove the entries that a tool has written for the next.
                let doubt = if self.moved.is_empty() { TOGETHER } else { SUBMITTING };
                let standing_from = if in_doubt { now + doubt } else { now };
                history.push(Sighting { value, standing_from, journalled: false });
            }
            let old = history.iter().rposition(|seen| now.since(seen.standing_from) > SUBMITTING);
            history.drain(..old.unwrap_or(0));
        }
    }

    pub fn believe(&mut self, claim: &LimitClaim) {
        self.confirm(claim.limit.clone(), claim.original);
        self.submitted.extend(claim.submitted.map(|value| (claim.limit.clone(), value)));
    }

    /// A gate that flyball holds will return to this, whether or not this instance ever saw it.
    pub fn confirm(&mut self, limit: Limit, value: Option<u64>) {
        let original = Sighting { value, standing_from: Moment::default(), journalled: true };
        self.history.insert(limit, vec![original]);
    }

    /// What a gate returns to, if no tool has been at work on its broker.
    pub fn last_seen(&self, gate: (BrokerId, Gate)) -> Earlier {
        self.latest(gate).map_or(Earlier::AsFound, |seen| Earlier::Seen(seen.value))
    }

    /// Whether a gate's rate is so new that it may have come with a move.
    pub fn is_in_doubt(&self, now: Moment, gate: (BrokerId, Gate)) -> bool {
        self.latest(gate).is_some_and(|seen| seen.standing_from > now)
    }

    fn latest(&self, (broker, gate): (BrokerId, Gate)) -> Option<&Sighting> {
        self.history.get(&Limit::Throttle(broker, gate))?.last()
    }

    /// What a gate returns to, for a move that came with list entries at `listed_at`, or at some
    /// unknown time.
    pub fn earlier(
        &self,
        now: Moment,
        (broker, gate): (BrokerId, Gate),
        traffic: &Traffic,
        listed_at: Option<Moment>,
    ) -> Earlier {
        let stood = |seen: &&Sighting| match listed_at {
            _ if seen.journalled => true,
            Some(at) => seen.standing_from < at,
            None => seen.value.is_none() || now.since(seen.standing_from) > SUBMITTING,
        };
        let history = self.history.get(&Limit::Throttle(broker, gate));
        match history.and_then(|history| history.iter().rfind(stood)) {
            Some(seen) => Earlier::Was(seen.value),
            // Never seen without the move. If other entries depend on the rate, it stays.
            None if traffic.shared.contains(&gate) => Earlier::AsFound,
            None => Earlier::Was(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GATE: (BrokerId, Gate) = (BrokerId(1), Gate::Leader);

    /// The verdict after the gate showed these values, one each half second.
    fn earlier(values: &[Option<u64>], listed_at: Option<u32>) -> Earlier {
        let at = |step| Moment(Duration::from_millis(500) * step);
        let mut rates = StandingRates::default();
        for (step, &value) in (0..).zip(values) {
            let limits = [(Limit::Throttle(GATE.0, GATE.1), value)].into();
            rates.watch(at(step), &Settings { limits, ..Settings::default() }, &BTreeMap::new());
        }
        rates.earlier(at(values.len() as u32), GATE, &Traffic::default(), listed_at.map(at))
    }

    #[test]
    fn the_rate_from_before_the_entries_returns_whichever_the_tool_wrote_first() {
        for listed_at in 1..=3 {
            let values = [Some(77), Some(77), Some(5), Some(5), Some(5), Some(5)];
            assert_eq!(earlier(&values, Some(listed_at)), Earlier::Was(Some(77)), "{listed_at}");
        }
    }

    #[test]
    fn a_rate_set_a_moment_before_the_move_and_apart_from_it_returns() {
        assert_eq!(earlier(&[None, Some(77), Some(77)], Some(3)), Earlier::Was(Some(77)));
    }

    #[test]
    fn a_moves_rate_that_is_read_after_it_was_put_back_is_no_original() {
        let (mut rates, limit) = (StandingRates::default(), Limit::Throttle(GATE.0, GATE.1));
        let (original, submitted) = (Some(77), Some(5));
        rates.believe(&LimitClaim {
            cluster: "A".into(),
            limit: limit.clone(),
            original,
            submitted,
        });
        let stale = Settings { limits: [(limit, submitted)].into(), ..Settings::default() };
        rates.watch(Moment::default(), &stale, &BTreeMap::new());
        assert_eq!(rates.last_seen(GATE), Earlier::Seen(original));
    }

    #[test]
    fn with_entries_of_unknown_age_only_a_long_standing_rate_returns() {
        assert_eq!(earlier(&[Some(5); 10], None), Earlier::Was(None));
        assert_eq!(earlier(&[Some(77); 100], None), Earlier::Was(Some(77)));
    }
}
