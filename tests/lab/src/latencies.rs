//! Judging what a live producer felt.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer};

use crate::time::{Interval, from_micros};

/// One record of a load.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Request {
    /// When it should have been sent. Latency counts from here, so a stalled producer hides
    /// nothing.
    #[serde(deserialize_with = "from_micros")]
    pub due: SystemTime,
    /// [`Duration::MAX`] if it failed or is still unanswered.
    #[serde(deserialize_with = "latency")]
    pub latency: Duration,
    pub partition: i32,
}

fn latency<'de, D: Deserializer<'de>>(micros: D) -> Result<Duration, D::Error> {
    Ok(Option::deserialize(micros)?.map_or(Duration::MAX, Duration::from_micros))
}

/// Requests in the order they were due. A statistic of no requests panics, as it would prove
/// nothing.
#[derive(Clone, Debug, Deserialize)]
pub struct Latencies(Vec<Request>);

impl Latencies {
    pub fn requests(&self) -> &[Request] {
        &self.0
    }

    pub fn during(&self, interval: Interval) -> Self {
        self.filter(|request| interval.contains(&request.due))
    }

    pub fn filter(&self, keep: impl FnMut(&Request) -> bool) -> Self {
        Self(self.0.iter().copied().filter(keep).collect())
    }

    /// From 0 to 1.
    pub fn share_over(&self, limit: Duration) -> f64 {
        let sorted = self.sorted();
        sorted.iter().filter(|&&latency| latency > limit).count() as f64 / sorted.len() as f64
    }

    /// By nearest rank; `percentile(99.0)` is p99.
    pub fn percentile(&self, percent: f64) -> Duration {
        let sorted = self.sorted();
        let rank = (percent * sorted.len() as f64 / 100.0).ceil() as usize;
        sorted[rank.max(1) - 1]
    }

    pub fn max(&self) -> Duration {
        self.percentile(100.0)
    }

    fn sorted(&self) -> Vec<Duration> {
        assert!(!self.0.is_empty(), "no request was due in that interval");
        let mut latencies: Vec<_> = self.0.iter().map(|request| request.latency).collect();
        latencies.sort();
        latencies
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} requests", self.0.len())?;
        [50.0, 99.0, 100.0].into_iter().try_for_each(|percent| match self.percentile(percent) {
            Duration::MAX => write!(f, ", p{percent} unanswered"),
            latency => write!(f, ", p{percent} {} ms", latency.as_millis()),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[test]
    fn an_unanswered_request_is_slower_than_any_limit() {
        let latencies: Latencies =
            serde_json::from_str("[[0,3000,0], [1,1000,0], [2,2000,1], [3,null,1]]").unwrap();
        assert_eq!(latencies.share_over(Duration::from_millis(2)), 0.5);
        assert_eq!(latencies.share_over(Duration::from_secs(3600)), 0.25);
        assert_eq!(latencies.to_string(), "4 requests, p50 2 ms, p99 unanswered, p100 unanswered");
        let answered = latencies.during(UNIX_EPOCH..UNIX_EPOCH + Duration::from_micros(3));
        assert_eq!(answered.max(), Duration::from_millis(3));
    }
}
