//! The conditions that a knee holds under, and the knees of conditions that have passed.

use std::collections::VecDeque;

use super::knee::Knee;
use crate::units::Rate;

/// Enough for the levels of a day's load.
const REMEMBERED: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Regime {
    /// A shared fetcher thread has one knee, and the link and the disk have another.
    pub shares_thread: bool,
    /// Live bytes.
    pub ingest: Rate,
    /// Whether a mirror is catching up. It takes seconds to slow down, so it has to be told early.
    pub has_mirror: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Memory(VecDeque<(Regime, Knee)>);

impl Regime {
    pub fn is_like(self, other: Self, rate: Rate) -> bool {
        self.shares_thread == other.shares_thread && self.has_load_like(other, rate)
    }

    /// Whether the difference in live bytes is only noise, beside a copy at `rate`.
    pub fn has_load_like(self, other: Self, rate: Rate) -> bool {
        let noise = self.ingest * 0.2 + rate * if other.has_mirror { 0.02 } else { 0.1 };
        self.ingest.distance(other.ingest) <= noise
    }
}

impl Memory {
    pub fn keep(&mut self, regime: Regime, knee: Knee) {
        self.0.push_front((regime, knee));
        self.0.truncate(REMEMBERED);
    }

    pub fn take(&mut self, regime: Regime) -> Option<Knee> {
        let found = self.0.iter().position(|(kept, knee)| kept.is_like(regime, knee.known))?;
        self.0.remove(found).map(|(_, knee)| knee)
    }
}
