//! How far the rate may move in a step, by what the probe shows before any request misses.

use std::ops::RangeInclusive;

use crate::{model::FlatOut, units::Rate};

/// The fast start slows down over this last share of the way to the objective.
const WARY: f64 = 0.5;
/// Where p99 stays under this share of the way, not even a run of fetches would reach it. The rate
/// may then rise up to this many times as fast.
const ROOMY: f64 = 0.12;
const MOST_HASTE: f64 = 3.0;
/// The same once there have been runs, and they were harmless.
const ROOMY_IN_RUNS: f64 = 0.25;
/// What is left after a step of the worst that p99 has been.
const FORGETTING: f64 = 0.95;
/// Under this rate, the probe meets too few fetches to learn from.
const TELLING: Rate = Rate::mb_per_second(4.0);
/// Some fetches have come back to back once they take this share of the time, or come at this rate.
const RUNS: (f64, Rate) = (0.35, Rate::mb_per_second(20.0));
/// What a rate differs by from the mean of the gate's window comes out in bursts, now or a window
/// later. Short of a cut, one on a shared thread strays by no more than this share, or this rate.
const STRAY: (f64, Rate) = (0.075, Rate::mb_per_second(5.0));
/// The fast start may stray up to this many times further, as a rise that lasts does not echo.
const BOLD_STRAY: f64 = 2.4;
/// The fast start ends where fetches take this share of the time. One more step would fill a slow link.
const MOST_HELD_UP: f64 = 0.5;

/// What a copy does to live requests, short of making them miss the objective.
#[derive(Clone, Copy, Debug, Default)]
pub struct Strain {
    /// The share of the way to the objective that p99 has gone.
    pub closeness: f64,
    pub flat_out: FlatOut,
    /// The share of the time in which requests wait behind long fetches.
    pub held_up: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Stride {
    strain: Strain,
    /// The closest that p99 has lately come to the objective.
    closest: Option<f64>,
    has_run: bool,
}

impl Stride {
    pub fn observe(&mut self, strain: Strain, delivered: Rate) {
        self.strain = strain;
        if delivered > TELLING {
            let before = self.closest.unwrap_or(0.0) * FORGETTING;
            self.closest = Some(strain.closeness.min(1.0).max(before));
        }
        self.has_run = delivered > RUNS.1
            || (delivered > TELLING && (self.has_run || strain.held_up > RUNS.0));
    }

    /// Runs on one fetcher thread say nothing of another.
    pub fn change_thread(&mut self) {
        self.has_run = false;
    }

    pub fn flat_out(&self) -> Option<FlatOut> {
        self.has_run.then_some(self.strain.flat_out)
    }

    /// The share of the fast start that p99 leaves.
    pub fn eagerness(&self) -> f64 {
        ((1.0 - self.strain.closeness) / WARY).clamp(0.0, 1.0)
    }

    /// How many steps of the fast start to take at once.
    pub fn haste(&self) -> f64 {
        let roomy = if self.is_harmless() { ROOMY_IN_RUNS } else { ROOMY };
        self.closest.map_or(1.0, |closest| (roomy / closest).clamp(1.0, MOST_HASTE))
    }

    /// Where the fast start ends, for a copy that now runs at `rate`.
    pub fn furthest(&self, rate: Rate) -> Rate {
        let fills_link = self.strain.held_up > 0.0 && !self.is_harmless();
        if fills_link { rate * (MOST_HELD_UP / self.strain.held_up) } else { Rate::MAX }
    }

    /// The rates that a gate with this `mean` delivers without bursts that a shared thread feels.
    pub fn even(&self, mean: Rate, boldness: f64) -> RangeInclusive<Rate> {
        if self.is_harmless() {
            return Rate::ZERO..=Rate::MAX;
        }
        let stray = (mean * STRAY.0).max(STRAY.1);
        let leeway = self.haste().powi(2) * (1.0 + BOLD_STRAY * boldness);
        mean.saturating_sub(stray)..=mean + stray * leeway
    }

    fn is_harmless(&self) -> bool {
        self.flat_out().is_some_and(FlatOut::is_harmless)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLOW: Rate = Rate::mb_per_second(6.0);

    fn after(delivered: Rate, held_up: f64, flat_out: f64) -> Stride {
        let mut stride = Stride::default();
        stride.observe(Strain { closeness: 0.4, flat_out: FlatOut(flat_out), held_up }, delivered);
        stride
    }

    #[test]
    fn bursts_count_as_harmless_only_once_there_have_been_runs() {
        let is_free = |stride: Stride| *stride.even(SLOW, 0.0).end() == Rate::MAX;
        assert!(is_free(after(SLOW, 0.5, 0.5)) && is_free(after(SLOW * 4.0, 0.0, 0.5)));
        assert!(!is_free(after(SLOW, 0.0, 0.5)) && !is_free(after(SLOW, 0.5, 1.0)));
    }

    #[test]
    fn the_fast_start_ends_at_half_of_a_slow_link_unless_filling_it_is_harmless() {
        assert_eq!(after(SLOW, 0.5, 1.0).furthest(SLOW), SLOW);
        assert_eq!(after(SLOW, 0.5, 0.5).furthest(SLOW), Rate::MAX);
    }
}
