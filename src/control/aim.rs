//! A wanted rate without its jitter, as each change of a gate costs writes.

use super::gate::WINDOW;
use crate::units::{Moment, Rate};

/// The rate stands while what is wanted is within this share of it.
const DEADBAND: f64 = 0.03;
/// It is steady within this share of its mean.
const STEADY: f64 = 0.12;

#[derive(Clone, Copy, Debug)]
pub struct Aim {
    pub rate: Rate,
    at: Moment,
    /// Over the last few seconds.
    mean: Rate,
}

impl Aim {
    pub fn follow(last: Option<Self>, now: Moment, wanted: Rate) -> Self {
        let Some(last) = last else { return Self { rate: wanted, at: now, mean: Rate::ZERO } };
        let rate =
            if wanted.distance(last.rate) < last.rate * DEADBAND { last.rate } else { wanted };
        let kept = (-now.since(last.at).div_duration_f64(WINDOW / 2)).exp();
        Self { rate, at: now, mean: last.mean * kept + rate * (1.0 - kept) }
    }

    pub fn is_steady(self) -> bool {
        self.rate.distance(self.mean) < self.rate * STEADY
    }
}
