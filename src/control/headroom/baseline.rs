//! What live latency is like without flyball's traffic, and so what can be asked of flyball.

use std::{collections::BTreeMap, time::Duration};

use super::{
    felt::{MEMORY, Yardstick},
    lanes::Witnesses,
    stride::Strain,
};
use crate::model::{FlatOut, Lane, Objective};

/// A derived objective is this many times idle latency, in whole steps, and at least the minimum.
const DERIVED_FACTOR: u32 = 5;
const DERIVED_STEP: Duration = Duration::from_millis(25);
const DERIVED_MINIMUM: Duration = Duration::from_millis(50);

/// A lane is watched for this long before its latency may excuse anything.
const EVIDENCE: Duration = Duration::from_secs(8);

#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// Each lane's median with no background traffic to speak of. A distant or ailing follower
    /// raises its own lane's, and excuses no other.
    floors: BTreeMap<Lane, Duration>,
    /// What each lane takes at best. Unlike a floor, it is known from the first request.
    distances: BTreeMap<Lane, Duration>,
    /// The burn that backing off did not cure.
    foreign_burn: f64,
    derived: Duration,
}

impl Baseline {
    /// Background traffic can only raise latency, so under it a floor can only fall.
    pub fn learn(&mut self, witnesses: &Witnesses, stated: Option<Duration>, idle: bool) {
        let unproven = self.objective(stated).latency / 4;
        let floors = witnesses.quantiles(MEMORY, 0.5).map(|(lane, median)| {
            let known = self.floors.get(&lane).copied().unwrap_or(unproven);
            (
                lane,
                if idle && witnesses.has_heard(lane, EVIDENCE) {
                    median
                } else {
                    known.min(median)
                },
            )
        });
        self.floors = floors.collect();
        let Some(&slowest) = self.floors.values().max() else { return };
        let derived = slowest * DERIVED_FACTOR;
        let known = idle && self.floors.keys().all(|&lane| witnesses.has_heard(lane, EVIDENCE));
        if (known && derived > self.derived) || derived + DERIVED_STEP * 2 < self.derived {
            self.derived = DERIVED_STEP.mul_f64(derived.div_duration_f64(DERIVED_STEP).ceil());
        }
        if self.foreign_burn > 0.0 {
            let burn = self.burn(witnesses, stated, MEMORY);
            self.foreign_burn = self.foreign_burn.min(burn.unwrap_or(f64::MAX));
        }
    }

    /// Only a flood slows every single request, so a distance is believed once it has been seen
    /// without one.
    pub fn learn_distances(&mut self, witnesses: &Witnesses, quiet: bool) {
        let believed = |(lane, _): &(Lane, _)| quiet || self.distances.contains_key(lane);
        self.distances = witnesses.at_best().filter(believed).collect();
    }

    /// Backing off for a long while did not help: what is left is not flyball's.
    pub fn blame_others(&mut self, witnesses: &Witnesses, stated: Option<Duration>) {
        self.learn(witnesses, stated, true);
        self.foreign_burn = self.burn(witnesses, stated, MEMORY / 2).unwrap_or(0.0);
    }

    pub fn objective(&self, stated: Option<Duration>) -> Objective {
        let latency = stated.unwrap_or(self.derived.max(DERIVED_MINIMUM));
        Objective { latency, derived: stated.is_none() }
    }

    pub fn burn(
        &self,
        witnesses: &Witnesses,
        stated: Option<Duration>,
        over: Duration,
    ) -> Option<f64> {
        self.burn_within(1.0, witnesses, stated, over)
    }

    /// The burn if only `share` of the room under the objective could be used.
    pub fn burn_within(
        &self,
        share: f64,
        witnesses: &Witnesses,
        stated: Option<Duration>,
        over: Duration,
    ) -> Option<f64> {
        witnesses.burn(over, |lane| {
            let Yardstick { floor, limit } = self.yardstick(lane, stated);
            Yardstick { floor, limit: floor + (limit - floor).mul_f64(share) }
        })
    }

    /// `step` is the time since the governor's last step.
    pub fn strain(
        &self,
        witnesses: &Witnesses,
        stated: Option<Duration>,
        step: Duration,
    ) -> Strain {
        let used = |(lane, latency): (Lane, Duration)| {
            let Yardstick { floor, limit } = self.yardstick(lane, stated);
            latency.saturating_sub(floor).div_duration_f64(limit - floor)
        };
        Strain {
            closeness: witnesses.most_telling(witnesses.quantiles(step, 0.99).map(used)),
            flat_out: FlatOut(witnesses.most_telling(witnesses.at_worst(MEMORY).map(used))),
            held_up: witnesses.most_telling(witnesses.held_up(step * 2)),
        }
    }

    pub fn foreign_burn(&self) -> f64 {
        self.foreign_burn
    }

    /// Whether the objective is missed whatever flyball does.
    pub fn is_external(&self, stated: Option<Duration>) -> bool {
        let excused = |&lane| self.yardstick(lane, stated).limit > self.objective(stated).latency;
        self.foreign_burn > 1.0 || self.floors.keys().any(excused)
    }

    /// Where the objective is out of reach anyway, flyball holds itself to doubling the latency.
    fn yardstick(&self, lane: Lane, stated: Option<Duration>) -> Yardstick {
        let floor =
            self.floors.get(&lane).max(self.distances.get(&lane)).copied().unwrap_or_default();
        let objective = self.objective(stated).latency;
        Yardstick { floor, limit: if floor * 5 > objective * 4 { floor * 2 } else { objective } }
    }
}
