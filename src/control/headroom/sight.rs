//! Without its signal a rate holds for a while, and then eases to one that needs no watching.

use std::time::Duration;

use super::CONSERVATIVE;
use crate::units::{Moment, Rate};

const HOLD: Duration = Duration::from_secs(10);
/// What a rate keeps of itself each second after that.
const EASING: f64 = 0.95;

/// When a signal was last read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sight(pub Moment);

impl Sight {
    /// What is left of `rate` after a blind step. It never rises, nor eases to under `safe`.
    pub fn ease(self, now: Moment, step: Duration, rate: Rate, safe: Rate) -> Rate {
        if now.since(self.0) <= HOLD {
            return rate;
        }
        (rate * EASING.powf(step.as_secs_f64())).max(safe.max(CONSERVATIVE)).min(rate)
    }
}
