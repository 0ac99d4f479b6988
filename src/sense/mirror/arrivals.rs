//! When a partition's offsets arrived, by flyball's own clock, and how large they were.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::units::{Bytes, Moment};

/// The most points for one partition, which keep the gaps under 5% of their age for a day.
const MOST_POINTS: usize = 256;
/// Many partitions have fewer each, so that a long outage takes at most 32 MB in all.
const ALL_POINTS: usize = 1 << 20;
const LEAST_POINTS: usize = 16;

/// The end of a log over time, back to the oldest record that is not yet mirrored.
#[derive(Debug, Default)]
pub struct Arrivals(VecDeque<Point>);

#[derive(Clone, Copy, Debug)]
struct Point {
    at: Moment,
    end: i64,
    /// A running total.
    bytes: Bytes,
}

impl Arrivals {
    /// `grown` is what was appended since the last call.
    pub fn record(&mut self, at: Moment, end: i64, grown: Bytes) {
        let bytes = self.0.back().map_or(Bytes::ZERO, |last| last.bytes + grown);
        if self.0.back().is_some_and(|last| last.end > end) {
            // The topic was truncated, or made anew.
            self.0.clear();
        }
        if self.0.iter().rev().nth(1).is_some_and(|before| before.end == end) {
            self.0.pop_back();
        }
        self.0.push_back(Point { at, end, bytes });
    }

    /// Keeps it to its share of memory, as one of so many `partitions`.
    pub fn keep_small(&mut self, now: Moment, partitions: usize) {
        if self.0.len()
            >= (ALL_POINTS / partitions.next_power_of_two()).clamp(LEAST_POINTS, MOST_POINTS)
        {
            self.thin(now);
        }
    }

    /// Drops the point whose loss is the smallest part of its age.
    fn thin(&mut self, now: Moment) {
        let loss = self.0.iter().tuple_windows().map(|(before, point, after)| {
            after.at.since(before.at).div_duration_f64(now.since(point.at))
        });
        if let Some(index) = loss.position_min_by(f64::total_cmp) {
            self.0.remove(index + 1);
        }
    }

    pub fn forget_before(&mut self, offset: i64) {
        while self.0.get(1).is_some_and(|next| next.end <= offset) {
            self.0.pop_front();
        }
    }

    /// An offset from before the first point arrived no later than that point, which is the error.
    pub fn of(&self, offset: i64) -> Result<Moment, Moment> {
        match self.around(offset) {
            (Some(before), Some(after)) => {
                let part = ((offset - before.end) as f64 + 0.5) / (after.end - before.end) as f64;
                Ok(before.at + after.at.since(before.at).mul_f64(part))
            }
            (Some(last), None) => Ok(last.at),
            (None, first) => Err(first.map_or(Moment::default(), |first| first.at)),
        }
    }

    /// The size of the offsets from `from` to `to`. Those before the first point count `each`.
    pub fn bytes(&self, from: i64, to: i64, each: f64) -> Bytes {
        let total_at = |offset: i64| match self.around(offset) {
            (Some(before), Some(after)) => {
                let part = (offset - before.end) as f64 / (after.end - before.end) as f64;
                before.bytes.0 as f64 + after.bytes.saturating_sub(before.bytes).0 as f64 * part
            }
            (Some(last), None) => last.bytes.0 as f64,
            (None, Some(first)) => first.bytes.0 as f64 - (first.end - offset) as f64 * each,
            (None, None) => 0.0,
        };
        Bytes((total_at(to) - total_at(from)) as u64)
    }

    /// The last point without the offset, and the first with it.
    fn around(&self, offset: i64) -> (Option<&Point>, Option<&Point>) {
        let after = self.0.partition_point(|point| point.end <= offset);
        (after.checked_sub(1).map(|before| &self.0[before]), self.0.get(after))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn second(count: i64) -> Moment {
        Moment(Duration::from_secs(count as u64))
    }

    #[test]
    fn a_record_after_an_idle_hour_is_new() {
        let mut arrivals = Arrivals::default();
        (0..=3600).for_each(|at| arrivals.record(second(at), 50 + at / 3600, Bytes::ZERO));
        assert_eq!(arrivals.of(50), Ok(second(3599) + Duration::from_millis(500)));
        assert_eq!(arrivals.of(49), Err(second(0)));
    }

    #[test]
    fn records_keep_the_size_that_they_arrived_with() {
        let mut arrivals = Arrivals::default();
        for (at, end, grown) in [(0, 10, 0), (1, 20, 100), (2, 30, 5000)] {
            arrivals.record(second(at), end, Bytes(grown));
        }
        assert_eq!(arrivals.bytes(8, 25, 7.0), Bytes(2 * 7 + 100 + 2500));
    }

    #[test]
    fn hours_of_uneven_arrivals_keep_their_age_within_five_percent() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut arrivals = Arrivals::default();
        let mut ends = vec![0];
        for at in 0..10_000 {
            arrivals.record(second(at), ends[at as usize], Bytes::ZERO);
            arrivals.keep_small(second(at), 1);
            ends.push(ends[at as usize] + if at / 100 % 2 == 0 { 1 } else { random.i64(1..1000) });
        }
        assert!(arrivals.0.len() <= MOST_POINTS);
        for (at, &end) in ends[..9_999].iter().enumerate() {
            let age = second(9_999).since(arrivals.of(end).unwrap()).as_secs_f64();
            let truth = (9_999 - at) as f64;
            assert!((age - truth).abs() <= (truth * 0.05).max(2.0), "{age} for {truth}");
        }
    }
}
