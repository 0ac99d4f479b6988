//! Guards put a ceiling on a broker's allowance, and the lowest ceiling wins.
//!
//! A guard answers seconds or minutes late, so it cannot share the probe's PID: a fast start would
//! be far past the limit before the guard had seen it. Each guard has a slow integral loop of its
//! own. It takes a step, waits for a reading made wholly after that step has had time to show, and
//! then scales the rate that was carried by how far the reading is from its aim.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use super::{CONSERVATIVE, Load, allowance::LEAST, governor::RECALL, sight::Sight};
use crate::{
    model::{
        BrokerId, Guard, GuardId, GuardObservation, GuardReading, GuardReport, Headroom, Reason,
    },
    units::{Bytes, Moment, Rate},
};

/// Shares of the limit: the rate rises under the first, falls over the last, and aims between.
const LOW: f64 = 0.8;
const AIM: f64 = 0.875;
const HIGH: f64 = 0.95;
/// The most that a step multiplies the rate by, if the guard is linear and if it may have a knee.
const LINEAR_RAISE: f64 = 8.0;
const WARY_RAISE: f64 = 2.0;
const DEEPEST_CUT: f64 = 0.5;
/// A raise that had to be cut halves the next ones. Each that holds wins some of that back.
const LEAST_GAIN: f64 = 0.125;
const REGAIN: f64 = 1.25;
/// A reading this much higher than at the last cut is new harm, and not the memory of the old.
const WORSE: f64 = 1.1;

/// The guards of one broker.
#[derive(Debug, Default)]
pub struct Guards {
    ceilings: BTreeMap<GuardId, Ceiling>,
}

impl Guards {
    /// Lowers `headroom` to what the tightest guard allows, and names that guard in its reason.
    pub fn bound(
        &mut self,
        now: Moment,
        broker: BrokerId,
        observed: &BTreeMap<GuardId, GuardObservation>,
        load: Option<Load>,
        headroom: &mut Headroom,
    ) {
        self.ceilings.retain(|_, ceiling| now.since(ceiling.loaded) < RECALL);
        let ceilings = self.ceilings.values().map(|ceiling| ceiling.rate);
        let in_force = ceilings.fold(headroom.allowance, Rate::min);
        for (id, GuardObservation { guard, readings }) in observed {
            if !guard.speaks_for(broker) {
                continue;
            }
            let reading = readings.get(&broker).copied().filter(|it| now <= it.expires);
            if load.is_some() {
                self.ceilings.entry(id.clone()).or_insert_with(|| Ceiling::at(now, in_force));
            }
            let allowed = self.ceilings.get_mut(id).map(|ceiling| {
                ceiling.tick(now, guard, reading, load, in_force);
                ceiling.rate
            });
            // JSON has no infinity.
            let value = reading.map(|reading| reading.value.clamp(-1e300, 1e300));
            let (limit, unit) = (guard.limit.value, guard.limit.unit);
            headroom.guards.insert(id.clone(), GuardReport { value, limit, unit, allowed });
        }

        let limiting = headroom.guards.iter().filter_map(|(id, it)| Some((it.allowed?, id, it)));
        let tightest = limiting.min_by(|a, b| a.0.cmp(&b.0).then(b.2.cmp_worry(a.2)));
        let Some((allowed, id, report)) = tightest.filter(|it| it.0 <= headroom.allowance) else {
            return;
        };
        (headroom.allowance, headroom.proven) = (allowed, headroom.proven.min(allowed));
        if let Some(load) = load {
            headroom.reason = match report.spent() {
                None => Reason::GuardBlind(id.clone()),
                Some(1.0..) if allowed <= least(load) => Reason::GuardExceeded(id.clone()),
                Some(_) => Reason::Guard(id.clone()),
            };
        }
    }
}

/// One guard's loop for one broker.
#[derive(Debug)]
struct Ceiling {
    rate: Rate,
    gain: f64,
    last: Step,
    stepped: Moment,
    /// The background traffic since then.
    carried: Bytes,
    ticked: Moment,
    loaded: Moment,
    sight: Sight,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Hold,
    Raise,
    Cut { spent: f64 },
}

impl Ceiling {
    fn at(now: Moment, rate: Rate) -> Self {
        let (stepped, ticked, loaded, sight) = (now, now, now, Sight(now));
        let carried = Bytes::ZERO;
        Self { rate, gain: 1.0, last: Step::Hold, stepped, carried, ticked, loaded, sight }
    }

    /// `in_force` is the broker's allowance so far, which must not rise while this guard is blind.
    fn tick(
        &mut self,
        now: Moment,
        guard: &Guard,
        reading: Option<GuardReading>,
        load: Option<Load>,
        in_force: Rate,
    ) {
        let elapsed = now.since(std::mem::replace(&mut self.ticked, now));
        if let Some(load) = load {
            self.loaded = now;
            self.carried += load.delivered * elapsed;
        }
        let Some(reading) = reading else {
            let held = self.rate.min(in_force.max(CONSERVATIVE));
            self.rate = self.sight.ease(now, elapsed, held, CONSERVATIVE);
            return;
        };
        self.sight = Sight(now);
        let spent = reading.value.max(0.0) / guard.limit.value;
        if self.is_due(guard, reading.since, spent) {
            self.last = load.map_or(Step::Hold, |load| self.step(now, guard, spent, least(load)));
            (self.stepped, self.carried) = (now, Bytes::ZERO);
        }
    }

    /// Harm is acted on as soon as it shows, but only once.
    fn is_due(&self, guard: &Guard, since: Moment, spent: f64) -> bool {
        let waited = |span| since >= self.stepped + span;
        match self.last {
            _ if spent <= HIGH => waited(guard.lag),
            Step::Cut { spent: before } if spent > before * WORSE => waited(guard.lag),
            Step::Cut { .. } => waited(guard.memory),
            Step::Hold | Step::Raise => true,
        }
    }

    /// Only the rate that was really carried has been judged, so a step starts from that.
    fn step(&mut self, now: Moment, guard: &Guard, spent: f64, least: Rate) -> Step {
        let carried = self.carried / now.since(self.stepped);
        let (judged, raised) = (carried.min(self.rate), self.last == Step::Raise);
        if spent > HIGH {
            self.gain = if raised { (self.gain / 2.0).max(LEAST_GAIN) } else { self.gain };
            let from = judged.max(self.rate / LINEAR_RAISE);
            self.rate = (from * (AIM / spent).max(DEEPEST_CUT)).max(least);
            Step::Cut { spent }
        } else if spent < LOW {
            self.gain = if raised { (self.gain * REGAIN).min(1.0) } else { self.gain };
            let most = if guard.linear { LINEAR_RAISE } else { WARY_RAISE };
            self.rate = self.rate.max(judged * (AIM / spent).min(most).powf(self.gain));
            Step::Raise
        } else {
            Step::Hold
        }
    }
}

fn least(load: Load) -> Rate {
    load.least.max(LEAST)
}
