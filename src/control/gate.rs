//! Chooses the value to publish so that a throttle or quota delivers the wanted rate, without echo.
//!
//! A broker lets bytes through while their average over the last 11 s is under the published
//! value. Publishing the wanted rate itself would release, or withhold, 11 s worth of the change
//! at once, and that burst would repeat as it left the window. So the shaper keeps the total that
//! an ideal token bucket would have let through by now, and publishes the value at which the
//! broker's window admits just that total:
//!
//! ```text
//! value = (ideal total now − measured total a window ago) / window
//! ```
//!
//! That also cancels the echo of bursts that something else caused. Each write costs the broker
//! 20 kB of log, so a value stands for as long as it admits nearly the right total. And while the
//! wanted rate is steady, the value goes straight to it and stays there.

use std::{collections::VecDeque, time::Duration};

use super::aim::Aim;
use crate::units::{Bytes, Moment, Rate, Reading};

/// Eleven one-second samples, and on average half of a twelfth (`SampledStat`).
pub const WINDOW: Duration = Duration::from_millis(11_500);
/// A broker never divides by less than one sample.
const SAMPLE: Duration = Duration::from_secs(1);
/// Unused allowance is kept this long: a fetcher with nothing else to do sleeps for a second.
const CREDIT: Duration = Duration::from_millis(1250);
/// Where live traffic would feel the burst, less of a pause is made up: this long, or two fetches.
const SMOOTH_CREDIT: (Duration, Bytes) = (Duration::from_millis(150), Bytes::mib(2));
/// A rate that falls under this share at once has done harm, and keeps no unused allowance.
const CUT: f64 = 0.5;
/// Overshoot is paid back up to this much, which is more than one fetch response. The rest is
/// forgiven, but slowly: at once, any error in the model would feed on itself.
const DEBT: Bytes = Bytes::mib(12);
/// How far the admitted total may stray from the ideal: some time at the wanted rate, or the
/// granularity of fetches.
const TOLERANCE: (Duration, Bytes) = (Duration::from_millis(80), Bytes::mib(3));
/// With no live traffic behind it, a fetcher sleeps and bursts whatever the value is.
const ROUGH_TOLERANCE: Duration = Duration::from_millis(500);
/// The burst or stall that is worth a detour from a steady rate.
const ECHO: Duration = Duration::from_millis(250);
/// A climb needs this long's worth of its height from each raise.
const CLIMB: Duration = Duration::from_millis(280);
/// The burst that live traffic on the same fetcher thread does not notice: some time at the
/// standing rate, or a few fetches.
const BURST: (Duration, Bytes) = (Duration::from_millis(70), Bytes::mib(5));

/// On a slow link, a few fetches are a long time. Neither may then exceed this long at the rate.
const COARSEST: Duration = Duration::from_millis(225);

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
    /// What the gate is taken to have delivered before the first reading.
    earlier: Option<Rate>,
    bucket: Option<Bucket>,
    aim: Option<Aim>,
    published: Option<Rate>,
    smooth: bool,
    ramping: bool,
}

#[derive(Clone, Copy, Debug)]
struct Bucket {
    at: Moment,
    total: Bytes,
    rate: Rate,
}

impl Shaper {
    pub fn new(start: Start) -> Self {
        let earlier = (start == Start::Full).then_some(Rate::ZERO);
        Self {
            start,
            totals: VecDeque::new(),
            earlier,
            bucket: None,
            aim: None,
            published: None,
            smooth: false,
            ramping: false,
        }
    }

    /// Takes over a gate that has been delivering `rate` for a while.
    pub fn resume(&mut self, rate: Rate) {
        self.earlier = Some(rate);
    }

    /// Drops unused allowance, so that the next transfer does not open with a burst.
    pub fn forfeit(&mut self) {
        self.bucket = None;
    }

    /// Takes a new reading of the running total of bytes that the gate counts.
    pub fn record(&mut self, total: Reading<Bytes>) {
        if self.totals.back().is_some_and(|last| last.at >= total.at) {
            return;
        }
        self.totals.push_back(total);
        while self.totals.get(1).is_some_and(|next| total.at.since(next.at) > WINDOW) {
            self.totals.pop_front();
        }
        let is_known = self.earlier.is_none() || self.measured_span() >= WINDOW;
        if self.start == Start::Short && is_known && self.bytes_in_last(WINDOW) == Bytes::ZERO {
            *self = Self { totals: [total].into(), ..Self::new(self.start) };
        }
    }

    /// The mean rate over the last `span` of readings.
    pub fn delivered(&self, span: Duration) -> Rate {
        let span = span.min(self.measured_span());
        self.bytes_in_last(span) / span
    }

    /// The rate that was last wanted, if the gate is what keeps the transfer to it.
    pub fn pressing(&self) -> Option<Rate> {
        let (bucket, last) = self.bucket.zip(self.totals.back())?;
        let unused = bucket.total.saturating_sub(last.value);
        (unused < bucket.rate * (bucket.at.since(last.at) + CREDIT / 2)).then_some(bucket.rate)
    }

    /// The value to publish now. It is never under `floor`, so it is safe if left forever.
    pub fn shape(&mut self, now: Moment, wanted: Rate, floor: Rate) -> Rate {
        let aim = *self.aim.insert(Aim::follow(self.aim, now, wanted));
        let tolerance = aim.rate * if self.smooth { TOLERANCE.0 } else { ROUGH_TOLERANCE };
        let tolerance = tolerance.max(TOLERANCE.1.min(aim.rate * COARSEST));
        let arrived = self.published.is_some_and(|it| it.distance(aim.rate) <= tolerance / WINDOW);
        let (ideal, window) = self.admitting(now, aim.rate, arrived && aim.is_steady());
        let standing = self.published.unwrap_or_default();
        let on_course = ideal.clamp(standing.min(aim.rate), standing.max(aim.rate));
        let detour = tolerance + if aim.is_steady() { aim.rate * ECHO } else { Bytes::ZERO };
        let next = if ideal.distance(on_course) > detour / window {
            ideal
        } else if on_course.distance(standing) > tolerance / window || standing < floor {
            on_course
        } else {
            standing
        };
        let highest =
            self.largest_raise(standing, aim.rate).map_or(Rate::MAX, |it| standing + it / window);
        self.ramping = next > highest;
        *self.published.insert(next.min(highest).max(floor))
    }

    /// Whether live traffic queues behind the transfer, so that bursts cost more than pauses. A
    /// raise comes out at once, at line rate, so raises are then small.
    pub fn set_smooth(&mut self, smooth: bool) {
        self.smooth = smooth;
    }

    /// Whether the value has yet to climb to what the wanted rate needs.
    pub fn is_ramping(&self) -> bool {
        self.ramping
    }

    /// The exact value until the next call, and the length of the window that it divides by.
    pub fn ideal(&mut self, now: Moment, wanted: Rate) -> (Rate, Duration) {
        self.admitting(now, wanted, false)
    }

    /// A gate that has stood at the wanted rate keeps the account itself, and better.
    fn admitting(&mut self, now: Moment, wanted: Rate, standing: bool) -> (Rate, Duration) {
        let Some(&last) = self.totals.back() else { return (wanted, SAMPLE) };
        let unread = now.since(last.at).min(SAMPLE);
        let measured = last.value + self.bucket.map_or(Rate::ZERO, |bucket| bucket.rate) * unread;
        let step = self.bucket.map_or(Duration::ZERO, |bucket| now.since(bucket.at));
        let account = self.bucket.filter(|_| !standing);
        let total = account.map_or(measured, |bucket| bucket.total + bucket.rate * step);
        let forgiven = measured.saturating_sub(total + DEBT) / WINDOW * step.min(WINDOW);
        let is_cut = self.bucket.is_some_and(|bucket| wanted < bucket.rate * CUT);
        let credit = if is_cut { Bytes::ZERO } else { self.credit(wanted) };
        let total = (total + forgiven).min(measured + credit);
        self.bucket = Some(Bucket { at: now, total, rate: wanted });

        let horizon = step.clamp(SAMPLE / 8, SAMPLE);
        let longest = WINDOW - unread - horizon;
        let behind = self.measured_span().min(longest);
        let assumed = if self.earlier.is_some() { longest - behind } else { Duration::ZERO };
        // A window shorter than one sample is filled up at the wanted rate.
        let horizon = horizon.max(SAMPLE.saturating_sub(assumed + behind + unread));
        let window = assumed + behind + unread + horizon;
        let before = self.earlier.unwrap_or_default() * assumed + self.bytes_in_last(behind);
        ((before + total + wanted * horizon).saturating_sub(last.value) / window, window)
    }

    fn largest_raise(&self, standing: Rate, aim: Rate) -> Option<Bytes> {
        let climb = aim.saturating_sub(standing) * CLIMB;
        self.smooth.then(|| (standing * BURST.0).max(BURST.1.min(aim * COARSEST)).max(climb))
    }

    fn credit(&self, wanted: Rate) -> Bytes {
        if self.smooth { (wanted * SMOOTH_CREDIT.0).max(SMOOTH_CREDIT.1) } else { wanted * CREDIT }
    }

    fn measured_span(&self) -> Duration {
        let ends = self.totals.front().zip(self.totals.back());
        ends.map_or(Duration::ZERO, |(first, last)| last.at.since(first.at))
    }

    fn bytes_in_last(&self, span: Duration) -> Bytes {
        let Some((first, last)) = self.totals.front().zip(self.totals.back()) else {
            return Bytes::ZERO;
        };
        let start = Moment(last.at.0.saturating_sub(span)).max(first.at);
        let next = self.totals.partition_point(|total| total.at <= start);
        let (from, to) = (self.totals[next - 1], self.totals.get(next).unwrap_or(last));
        let part = to.value.saturating_sub(from.value) / to.at.since(from.at) * to.at.since(start);
        last.value.saturating_sub(to.value) + part
    }
}
