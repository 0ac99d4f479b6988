//! Chooses the value to publish so that a throttle or quota delivers the wanted rate, without echo.
//!
//! A broker lets bytes through while their average over the last 11 s is under the published
//! value. Publishing the wanted rate itself would release, or withhold, 11 s worth of the change
//! at once, and that burst would repeat as it left the window. So the shaper mirrors the window
//! from measured bytes, and publishes the average it will hold after one more second at the wanted
//! rate. That also cancels bursts that something else caused. Each write costs the broker 20 kB of
//! log, so a value stands for as long as it delivers nearly what is wanted.

use std::{collections::VecDeque, time::Duration};

use crate::units::{Bytes, Moment, Rate, Reading};

/// Eleven one-second samples, and on average half of a twelfth (`SampledStat`).
pub const WINDOW: Duration = Duration::from_millis(11_500);
/// How far ahead a published value has to hold: one tick.
const HORIZON: Duration = Duration::from_secs(1);

/// How a broker's window behaves after a pause.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// It grows from the first byte, as at the follower and log directory gates.
    Short,
    /// It has its full length at once, as at the leader gate and in client quotas.
    Full,
}

#[derive(Clone, Debug)]
pub struct Shaper {
    start: Start,
    /// Running totals of the bytes through the gate, back to just before the window.
    totals: VecDeque<Reading<Bytes>>,
    published: Option<Rate>,
}

impl Shaper {
    pub fn new(start: Start) -> Self {
        Self { start, totals: VecDeque::new(), published: None }
    }

    /// Takes a new reading of the running total of bytes that the gate counts.
    pub fn record(&mut self, total: Reading<Bytes>) {
        if self.totals.back().is_some_and(|last| last.at >= total.at) {
            return;
        }
        if self.start == Start::Short && self.totals.front().is_some_and(|f| f.value == total.value)
        {
            self.totals.clear();
        }
        self.totals.push_back(total);
        while self.totals.get(1).is_some_and(|next| total.at.since(next.at) > WINDOW) {
            self.totals.pop_front();
        }
    }

    /// The mean rate over the last `span` of readings.
    pub fn delivered(&self, span: Duration) -> Rate {
        let (Some(first), Some(last)) = (self.totals.front(), self.totals.back()) else {
            return Rate::ZERO;
        };
        let span = span.min(last.at.since(first.at));
        self.bytes_in_last(span) / span
    }

    /// The value to publish now. It is never under `floor`, so it is safe if left forever.
    pub fn shape(&mut self, now: Moment, wanted: Rate, floor: Rate) -> Rate {
        let value_for = |rate: Rate| self.value_for(now, rate).max(floor);
        let slack = (wanted * 0.15).max(Rate::mb_per_second(0.5).min(wanted));
        let tolerated = value_for(wanted.saturating_sub(slack * 1.5))..=value_for(wanted + slack);
        let standing = self.published.filter(|value| tolerated.contains(value));
        *self.published.insert(standing.unwrap_or(value_for(wanted)))
    }

    fn value_for(&self, now: Moment, rate: Rate) -> Rate {
        let (Some(first), Some(last)) = (self.totals.front(), self.totals.back()) else {
            return rate;
        };
        // Bytes since the last reading are unknown, so they count as delivered at `rate` too.
        let ahead = (now.since(last.at) + HORIZON).min(WINDOW);
        let behind = match self.start {
            Start::Short => last.at.since(first.at).min(WINDOW - ahead),
            Start::Full => WINDOW - ahead,
        };
        (self.bytes_in_last(behind) + rate * ahead) / (behind + ahead)
    }

    fn bytes_in_last(&self, span: Duration) -> Bytes {
        let Some(last) = self.totals.back() else { return Bytes::ZERO };
        let steps = self.totals.iter().zip(self.totals.iter().skip(1));
        steps
            .map(|(from, to)| {
                let length = to.at.since(from.at);
                let inside = span.saturating_sub(last.at.since(to.at)).min(length);
                to.value.saturating_sub(from.value) / length * inside
            })
            .sum()
    }
}
