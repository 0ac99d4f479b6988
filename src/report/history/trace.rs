//! Figures over time, averaged into steps of equal length.

use std::{collections::VecDeque, num::NonZeroU32, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::Throughput;

/// The most samples in a trace, which is about what a chart can show.
pub const POINTS: usize = 300;
/// Ticks further apart than this have missed some.
pub const GAP: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    step_seconds: NonZeroU32,
    /// Oldest first. A step in which nothing was measured has none.
    pub samples: VecDeque<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The first of the ticks that it is the mean of.
    pub at: Timestamp,
    pub ticks: NonZeroU32,
    pub delay: Option<Delay>,
    pub rates: Throughput,
}

/// A latency and its objective, or a lag and its RPO, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delay {
    pub mean: f64,
    pub peak: f64,
    pub limit: f64,
}

impl Trace {
    /// With the finest step at which it covers `span`.
    pub fn covering(span: Duration) -> Self {
        let step = NonZeroU32::new((span / POINTS as u32).as_secs() as u32);
        Self { step_seconds: step.unwrap_or(NonZeroU32::MIN), samples: VecDeque::new() }
    }

    pub fn step(&self) -> Duration {
        Duration::from_secs(self.step_seconds.get().into())
    }

    /// Makes room by forgetting the oldest sample.
    pub fn slide(&mut self, sample: Sample) {
        self.add(sample);
        if self.samples.len() > POINTS {
            self.samples.pop_front();
        }
    }

    /// Makes room by doubling the step, so that it still reaches back to its start.
    pub fn stretch(&mut self, sample: Sample) {
        self.add(sample);
        while self.samples.len() > POINTS {
            self.step_seconds = self.step_seconds.saturating_add(self.step_seconds.get());
            std::mem::take(&mut self.samples).into_iter().for_each(|sample| self.add(sample));
        }
    }

    /// A sample from a clock that was set back joins the last step.
    fn add(&mut self, sample: Sample) {
        let step = |it: &Sample| it.at.as_second().div_euclid(self.step_seconds.get().into());
        match self.samples.back_mut() {
            Some(last) if step(&sample) <= step(last) => last.absorb(sample),
            _ => self.samples.push_back(sample),
        }
    }
}

impl Sample {
    /// `delay` is a reading and its limit.
    pub fn new(at: Timestamp, delay: Option<(f64, f64)>, rates: Throughput) -> Self {
        let delay = delay.map(|(value, limit)| Delay { mean: value, peak: value, limit });
        Self { at, ticks: NonZeroU32::MIN, delay, rates }
    }

    fn absorb(&mut self, later: Self) {
        self.ticks = self.ticks.saturating_add(later.ticks.get());
        let share = f64::from(later.ticks.get()) / f64::from(self.ticks.get());
        self.rates = self.rates * (1.0 - share) + later.rates * share;
        let merged = self.delay.zip(later.delay).map(|(old, new)| Delay {
            mean: old.mean * (1.0 - share) + new.mean * share,
            peak: old.peak.max(new.peak),
            limit: new.limit,
        });
        self.delay = merged.or(self.delay).or(later.delay);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Rate;

    /// 10 MB/s on average, and one slow second in the first minute.
    fn sample(second: i64) -> Sample {
        let latency = if second == 40 { 3.0 } else { 0.02 };
        let delivered = Rate::mb_per_second([5.0, 15.0][second as usize % 2]);
        let rates = Throughput { allowed: Rate::ZERO, delivered };
        Sample::new(Timestamp::from_second(second).unwrap(), Some((latency, 0.1)), rates)
    }

    #[test]
    fn a_stretched_trace_keeps_its_start_its_means_and_its_peaks() {
        let mut trace = Trace::covering(Duration::ZERO);
        (0..100_000).for_each(|second| trace.stretch(sample(second)));
        assert!((POINTS / 2..=POINTS).contains(&trace.samples.len()));
        assert_eq!(trace.samples.iter().map(|it| it.ticks.get()).sum::<u32>(), 100_000);
        let first = trace.samples[0];
        assert_eq!((first.at.as_second(), first.delay.unwrap().peak), (0, 3.0));
        assert!((first.rates.delivered.bytes_per_second() - 10e6).abs() < 1.0);
    }

    #[test]
    fn a_sliding_trace_covers_its_span_and_stays_in_order() {
        let mut trace = Trace::covering(Duration::from_hours(1));
        (0..7200).chain(0..100).for_each(|second| trace.slide(sample(second)));
        assert_eq!((trace.samples.len(), trace.samples[0].at.as_second()), (POINTS, 3600));
        assert!(trace.samples.iter().is_sorted_by_key(|sample| sample.at));
    }
}
