//! Turns a lane's probe timings into the latency that a busy producer would feel.
//!
//! A broker serves one request of a connection at a time, and a producer keeps five in flight. So
//! a record waits for the rest of the request being served, and then for five more. The probe
//! sends back to back while requests are slow, which gives the very run of service times that such
//! a producer would meet. Between runs, service is taken to stay as quick as it last was.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use itertools::Itertools;

use crate::{
    model::{Lane, Outcome, Timing},
    units::Moment,
};

/// The request being served, and `max.in.flight.requests.per.connection` behind it.
const DEPTH: usize = 6;
/// With no follower to wait for, delay is on the network, where requests do not wait for each
/// other. A record then waits only for a place in flight, and for its own answer.
const DEPTH_ALONE: usize = 2;
/// A request sent this soon after an answer belongs to the same run.
const BACK_TO_BACK: Duration = Duration::from_millis(10);
/// A request unanswered for this long counts while it waits.
const OVERDUE: Duration = Duration::from_millis(500);
/// What a failed request is taken to feel like: the producer's default `request.timeout.ms`.
const FAILURE: Duration = Duration::from_secs(30);
/// Most shorter fetches fall into the probe's pauses, or are lost in a busy broker's noise.
const LONG_FETCH: Duration = Duration::from_millis(20);
pub const MEMORY: Duration = Duration::from_secs(20);
/// A delay that uses a share x of the room under the objective counts as x to this power of a
/// miss. Real misses are too rare to count in time; near misses are not.
const NEAR_MISS_POWER: i32 = 14;

/// What counts as slow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Yardstick {
    /// The latency with no background traffic, which counts for nothing.
    pub floor: Duration,
    pub limit: Duration,
}

#[derive(Clone, Debug)]
pub struct Felt {
    depth: usize,
    /// The latest service times, short of one pipeline.
    pipeline: VecDeque<Duration>,
    /// When the last answer came.
    answered: Option<Moment>,
    /// How much of the unanswered request's wait has been counted.
    counted: Duration,
    spans: VecDeque<Span>,
    quickest: Option<Duration>,
}

/// A stretch of time in which arriving records felt latencies spread evenly over a range.
/// Each tick does sums on thousands of these, so they are in plain seconds.
#[derive(Clone, Copy, Debug)]
struct Span {
    at: Moment,
    length: f32,
    least: f32,
    most: f32,
    /// The quicker of the last two service times.
    lasting: f32,
}

impl Felt {
    pub fn of(lane: Lane) -> Self {
        let depth = if lane.follower.is_some() { DEPTH } else { DEPTH_ALONE };
        let (pipeline, answered, counted, spans, quickest) = Default::default();
        Self { depth, pipeline, answered, counted, spans, quickest }
    }

    pub fn record(&mut self, timing: Timing) {
        let at = timing.sent + timing.took;
        let uncounted = timing.took.saturating_sub(self.counted);
        match timing.outcome {
            Outcome::Pending if timing.took < OVERDUE => {}
            Outcome::Pending => {
                self.push(at, uncounted, timing.took);
                self.counted = timing.took;
            }
            Outcome::Failed => {
                let length = self.answered.map_or(timing.took, |answered| at.since(answered));
                self.push(at, length.saturating_sub(self.counted).min(MEMORY), FAILURE);
                self.pipeline.clear();
                (self.answered, self.counted) = (Some(at), Duration::ZERO);
            }
            Outcome::Acknowledged => {
                self.quickest = self.quickest.into_iter().chain([timing.took]).min();
                self.bridge(timing.sent);
                self.serve(at, uncounted);
                (self.answered, self.counted) = (Some(at), Duration::ZERO);
            }
        }
    }

    pub fn forget_old(&mut self, now: Moment) {
        while self.spans.front().is_some_and(|span| now.since(span.at) > MEMORY) {
            self.spans.pop_front();
        }
    }

    /// How much of the remembered time has been measured.
    pub fn covered(&self) -> Duration {
        Duration::from_secs_f32(self.spans.iter().map(|span| span.length).sum())
    }

    /// What would be felt if every request were as quick as the quickest so far.
    pub fn at_best(&self) -> Option<Duration> {
        self.quickest.map(|quickest| self.steadily(quickest))
    }

    pub fn last_heard(&self) -> Option<Moment> {
        self.spans.back().map(|span| span.at).max(self.answered)
    }

    /// The share of requests over the limit, with near misses counted in part.
    pub fn slow_share(&self, now: Moment, over: Duration, yardstick: Yardstick) -> Option<f64> {
        let (floor, limit) = (yardstick.floor.as_secs_f64(), yardstick.limit.as_secs_f64());
        let used = |latency: f32| (f64::from(latency) - floor).max(0.0) / (limit - floor);
        let (mut slow, mut all) = (0.0, 0.0);
        for span in self.last(now, over) {
            slow += f64::from(span.length) * mean_miss(used(span.least), used(span.most));
            all += f64::from(span.length);
        }
        (all > 0.0).then(|| slow / all)
    }

    pub fn quantile(&self, now: Moment, over: Duration, quantile: f32) -> Option<Duration> {
        let spans = self.last(now, over).map(|span| (span.least.midpoint(span.most), span.length));
        let spans = spans.sorted_unstable_by_key(|(latency, _)| latency.to_bits());
        let mut left = spans.as_slice().iter().map(|(_, length)| length).sum::<f32>() * quantile;
        let reached = spans.take_while_inclusive(|(_, length)| {
            left -= length;
            left > 0.0
        });
        reached.last().map(|(latency, _)| Duration::from_secs_f32(latency))
    }

    /// What would be felt if the slowest service that has lasted went on. One slow request is a
    /// pause or a lone fetch. Two in a row show what a run of fetches is like, before any is long.
    pub fn at_worst(&self, now: Moment, over: Duration) -> Option<Duration> {
        let lasting = self.last(now, over).map(|span| span.lasting).reduce(f32::max)?;
        Some(self.steadily(Duration::from_secs_f32(lasting)))
    }

    /// The share of the time that went to requests which a long fetch held up.
    pub fn held_up(&self, now: Moment, over: Duration) -> Option<f64> {
        let slow = (self.quickest? * 2 + LONG_FETCH).as_secs_f32();
        // A range is as wide as the service time of its span, and a pause has none.
        let held = self.last(now, over).filter(|span| span.most - span.least > slow);
        let all: f32 = self.last(now, over).map(|span| span.length).sum();
        (all > 0.0).then(|| f64::from(held.map(|span| span.length).sum::<f32>() / all))
    }

    fn last(&self, now: Moment, over: Duration) -> impl Iterator<Item = &Span> {
        self.spans.iter().rev().take_while(move |span| now.since(span.at) < over)
    }

    /// Fills the pause before a request with service as quick as the last.
    fn bridge(&mut self, sent: Moment) {
        let Some((answered, &quick)) = self.answered.zip(self.pipeline.back()) else { return };
        let pause = sent.since(answered);
        if pause <= BACK_TO_BACK {
            return;
        }
        let mut rest = pause.min(MEMORY);
        if self.pipeline.iter().any(|&service| service > quick * 2) {
            (1..self.depth).for_each(|_| self.serve(sent, quick));
            rest = rest.saturating_sub(quick * (self.depth as u32 - 1));
        }
        self.pipeline = vec![quick; self.depth - 1].into();
        let felt = self.steadily(quick);
        self.push_range(sent, rest, felt..=felt, quick);
    }

    fn steadily(&self, service: Duration) -> Duration {
        service * self.depth as u32 - service / 2
    }

    fn serve(&mut self, at: Moment, service: Duration) {
        let lasting = self.pipeline.back().map_or(Duration::ZERO, |&before| before.min(service));
        self.pipeline.push_back(service);
        if self.pipeline.len() == self.depth {
            let most: Duration = self.pipeline.iter().sum();
            let length = self.pipeline.pop_front().unwrap_or_default();
            self.push_range(at, length, most - length..=most, lasting);
        }
    }

    fn push(&mut self, at: Moment, length: Duration, latency: Duration) {
        self.push_range(at, length, latency..=latency, Duration::ZERO);
    }

    fn push_range(
        &mut self,
        at: Moment,
        length: Duration,
        felt: RangeInclusive<Duration>,
        lasting: Duration,
    ) {
        let [length, least, most, lasting] =
            [length, *felt.start(), *felt.end(), lasting].map(|it| it.as_secs_f32());
        self.spans.push_back(Span { at, length, least, most, lasting });
    }
}

/// The mean of `min(1, x ^ NEAR_MISS_POWER)` between two values of x.
fn mean_miss(least: f64, most: f64) -> f64 {
    if most - least < 1e-6 {
        return most.min(1.0).powi(NEAR_MISS_POWER);
    }
    let power = NEAR_MISS_POWER + 1;
    let integral = |x: f64| x.min(1.0).powi(power) / f64::from(power) + (x - 1.0).max(0.0);
    (integral(most) - integral(least)) / (most - least)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::BrokerId;

    const LANE: Lane = Lane { leader: BrokerId(1), follower: Some(BrokerId(2)) };
    const YARDSTICK: Yardstick = Yardstick { floor: Duration::ZERO, limit: ms(100) };

    const fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// Ten seconds of 1 ms requests every 50 ms, with one run of slower ones in the middle.
    fn with_run(run: &[u64]) -> (Felt, Moment) {
        let (mut felt, mut now) = (Felt::of(LANE), Moment::default());
        let quick = std::iter::repeat_n((1, 49), 100);
        for (took, pause) in quick.clone().chain(run.iter().map(|&took| (took, 0))).chain(quick) {
            felt.record(Timing { sent: now, took: ms(took), outcome: Outcome::Acknowledged });
            now = now + ms(took + pause);
        }
        (felt, now)
    }

    fn slow_seconds(run: &[u64]) -> f64 {
        let (felt, now) = with_run(run);
        felt.slow_share(now, MEMORY, YARDSTICK).unwrap() * now.0.as_secs_f64()
    }

    #[test]
    fn a_run_of_requests_that_each_meet_the_objective_misses_it_for_a_busy_producer() {
        assert!((0.85..1.05).contains(&slow_seconds(&[25; 40])), "{}", slow_seconds(&[25; 40]));
        let (felt, now) = with_run(&[25; 40]);
        let felt_ms = |share| felt.quantile(now, MEMORY, share).map(|it| it.as_secs_f32() * 1e3);
        assert_eq!(felt_ms(0.99).map(f32::floor), Some(137.0));
        assert_eq!(felt_ms(0.5).map(f32::floor), Some(5.0));
    }

    #[test]
    fn one_such_request_alone_counts_for_next_to_nothing() {
        assert!(slow_seconds(&[25]) < 0.001);
    }

    #[test]
    fn two_slow_requests_in_a_row_foretell_a_long_run_and_one_does_not() {
        let at_worst = |run: &[u64]| {
            let (felt, now) = with_run(run);
            felt.at_worst(now, MEMORY).unwrap().as_millis()
        };
        assert_eq!([at_worst(&[25, 25]), at_worst(&[25; 40]), at_worst(&[400])], [137, 137, 5]);
    }

    #[test]
    fn only_long_fetches_count_as_holding_requests_up() {
        let held_up = |run: &[u64]| {
            let (felt, now) = with_run(run);
            (felt.held_up(now, MEMORY).unwrap() * 100.0).round()
        };
        assert_eq!([held_up(&[100; 50]), held_up(&[10; 500])], [33.0, 0.0]);
    }

    #[test]
    fn a_stall_counts_once_however_often_it_is_reported() {
        let (mut felt, sent) = with_run(&[]);
        for (took, outcome) in
            [(900, Outcome::Pending), (1500, Outcome::Pending), (2000, Outcome::Failed)]
        {
            felt.record(Timing { sent, took: ms(took), outcome });
            let now = sent + ms(took);
            let slow = felt.slow_share(now, MEMORY, YARDSTICK).unwrap() * now.0.as_secs_f64();
            assert!((slow - ms(took).as_secs_f64()).abs() < 0.1, "{slow} s after {took} ms");
        }
    }
}
