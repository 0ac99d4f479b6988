//! Following a copy from the outside.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::json;

use crate::BrokerId;
use crate::cluster::Cluster;
use crate::referee::Job;
use crate::time::{Interval, from_micros, wait_until, wait_until_within};

/// Samples one topic on one destination every 100 ms, until dropped.
pub struct Recorder {
    job: Job,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Sample {
    #[serde(deserialize_with = "from_micros")]
    pub at: SystemTime,
    /// What the destination holds of the topic.
    pub bytes: u64,
    /// How many of the topic's partitions are being reassigned.
    pub moving: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Recording(Vec<Sample>);

impl Cluster {
    /// Call this before the move is submitted.
    pub fn record(&self, topic: &str, destination: BrokerId) -> Recorder {
        Recorder {
            job: Job::start(
                &self.referee,
                "record",
                json!({ "topic": topic, "broker": destination }),
            ),
        }
    }
}

impl Recorder {
    /// Everything so far.
    pub fn recording(&self) -> Recording {
        self.job.ask("samples", json!({}))
    }

    #[track_caller]
    pub fn wait_for_start(&self) {
        wait_until("the move starts", || self.recording().0.iter().any(|sample| sample.moving > 0));
    }

    /// Waits until a move has been seen and none is left. For a plan that goes in steps, wait for
    /// its end first.
    #[track_caller]
    pub fn finish(self, limit: Duration) -> Recording {
        self.wait_for_start();
        wait_until_within(limit, "the move ends", || {
            self.job.ask::<Sample>("latestSample", json!({})).moving == 0
        });
        self.recording()
    }
}

impl Recording {
    pub fn samples(&self) -> &[Sample] {
        &self.0
    }

    /// From the last sample before anything moved to the first after the last move, or the latest.
    pub fn interval(&self) -> Interval {
        let first = self.0.iter().position(|sample| sample.moving > 0).expect("no move was seen");
        let last = self.0.iter().rposition(|sample| sample.moving > 0).unwrap();
        self.0[first.saturating_sub(1)].at..self.0[(last + 1).min(self.0.len() - 1)].at
    }

    pub fn duration(&self) -> Duration {
        let Interval { start, end } = self.interval();
        end.duration_since(start).unwrap()
    }

    /// Bytes a second from start to finish.
    pub fn rate(&self) -> f64 {
        self.rate_during(self.interval())
    }

    /// Bytes a second between the last samples at or before each end of `interval`.
    pub fn rate_during(&self, interval: Interval) -> f64 {
        let sample_at =
            |time| self.0[self.0.partition_point(|sample| sample.at <= time).saturating_sub(1)];
        let (first, last) = (sample_at(interval.start), sample_at(interval.end));
        assert!(first.at < last.at, "the interval holds no sample");
        (last.bytes as f64 - first.bytes as f64)
            / last.at.duration_since(first.at).unwrap().as_secs_f64()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_spans_its_pauses_but_not_the_idle_time_around_it() {
        let samples = [(0, 0), (0, 0), (100, 1), (200, 0), (300, 1), (400, 0), (400, 0)];
        let samples: Vec<_> =
            (0..).zip(samples).map(|(s, (bytes, moving))| (s * 1_000_000, bytes, moving)).collect();
        let recording: Recording = serde_json::from_value(json!(samples)).unwrap();
        assert_eq!(recording.duration(), Duration::from_secs(4));
        assert_eq!(recording.rate(), 100.0);
    }
}
