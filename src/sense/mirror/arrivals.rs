//! When a partition's offsets arrived, by flyball's own clock.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::units::{Moment, Reading};

/// Enough to keep the gaps under 5% of their age for a day.
const MOST_POINTS: usize = 256;

/// The end offset over time, back to the oldest record that is not yet mirrored.
#[derive(Debug, Default)]
pub struct Arrivals(VecDeque<Reading<i64>>);

impl Arrivals {
    pub fn record(&mut self, end: Reading<i64>) {
        if self.0.back().is_some_and(|last| last.value > end.value) {
            // The topic was truncated, or made anew.
            self.0.clear();
        }
        if self.0.iter().rev().nth(1).is_some_and(|before| before.value == end.value) {
            self.0.pop_back();
        }
        self.0.push_back(end);
        if self.0.len() > MOST_POINTS {
            self.thin(end.at);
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
        while self.0.get(1).is_some_and(|next| next.value <= offset) {
            self.0.pop_front();
        }
    }

    /// An offset from before the first point arrived no later than that point, which is the error.
    pub fn of(&self, offset: i64) -> Result<Moment, Moment> {
        let after = self.0.partition_point(|point| point.value <= offset);
        let Some(before) = after.checked_sub(1).map(|index| self.0[index]) else {
            return Err(self.0.front().map_or(Moment::default(), |first| first.at));
        };
        let Some(after) = self.0.get(after) else { return Ok(before.at) };
        let part = (offset - before.value) as f64 + 0.5;
        Ok(before.at
            + after.at.since(before.at).mul_f64(part / (after.value - before.value) as f64))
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
        (0..=3600)
            .for_each(|at| arrivals.record(Reading { at: second(at), value: 50 + at / 3600 }));
        assert_eq!(arrivals.of(50), Ok(second(3599) + Duration::from_millis(500)));
        assert_eq!(arrivals.of(49), Err(second(0)));
    }

    #[test]
    fn hours_of_uneven_arrivals_keep_their_age_within_five_percent() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut arrivals = Arrivals::default();
        let mut ends = vec![0];
        for at in 0..10_000 {
            arrivals.record(Reading { at: second(at), value: ends[at as usize] });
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
