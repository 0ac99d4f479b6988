//! What live latency is like without flyball's traffic, and so what can be asked of flyball.

use std::time::Duration;

use super::{
    felt::{MEMORY, Yardstick},
    lanes::Witnesses,
};
use crate::model::Objective;

/// A derived objective is this many times idle latency, in whole steps, and at least the minimum.
const DERIVED_FACTOR: u32 = 5;
const DERIVED_STEP: Duration = Duration::from_millis(25);
const DERIVED_MINIMUM: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// The median with no background traffic to speak of.
    latency: Option<Duration>,
    /// The burn that backing off did not cure.
    foreign_burn: f64,
    derived: Duration,
}

impl Baseline {
    /// Background traffic can only raise latency, so under it the baseline can only fall.
    pub fn learn(&mut self, witnesses: &Witnesses, stated: Option<Duration>, idle: bool) {
        let Some(median) = witnesses.quantile(MEMORY, 0.5) else { return };
        let latency = self.latency.filter(|_| !idle).map_or(median, |known| known.min(median));
        self.latency = Some(latency);
        let derived = latency * DERIVED_FACTOR;
        if derived > self.derived || derived + DERIVED_STEP * 2 < self.derived {
            self.derived = DERIVED_STEP.mul_f64(derived.div_duration_f64(DERIVED_STEP).ceil());
        }
        if self.foreign_burn > 0.0 {
            let burn = witnesses.burn(MEMORY, self.yardstick(stated));
            self.foreign_burn = self.foreign_burn.min(burn.unwrap_or(f64::MAX));
        }
    }

    /// Backing off for a long while did not help: what is left is not flyball's.
    pub fn blame_others(&mut self, witnesses: &Witnesses, stated: Option<Duration>) {
        self.learn(witnesses, stated, true);
        self.foreign_burn = witnesses.burn(MEMORY / 2, self.yardstick(stated)).unwrap_or(0.0);
    }

    pub fn objective(&self, stated: Option<Duration>) -> Objective {
        let latency = stated.unwrap_or(self.derived.max(DERIVED_MINIMUM));
        Objective { latency, derived: stated.is_none() }
    }

    /// Where the objective is out of reach anyway, flyball holds itself to doubling the latency.
    pub fn yardstick(&self, stated: Option<Duration>) -> Yardstick {
        let (floor, objective) = (self.latency.unwrap_or_default(), self.objective(stated).latency);
        let limit = if floor * 5 > objective * 4 { floor * 2 } else { objective };
        Yardstick { floor, limit }
    }

    pub fn foreign_burn(&self) -> f64 {
        self.foreign_burn
    }

    /// Whether the objective is missed whatever flyball does.
    pub fn is_external(&self, stated: Option<Duration>) -> bool {
        self.foreign_burn > 1.0 || self.yardstick(stated).limit > self.objective(stated).latency
    }
}
