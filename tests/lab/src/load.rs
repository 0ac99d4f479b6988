//! Live traffic from Kafka's Java clients.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::cluster::Cluster;
use crate::configs::object;
use crate::latencies::Latencies;
use crate::referee::Job;
use crate::time::{Interval, to_micros};

/// A producer to start.
pub struct LoadSpec {
    topic: String,
    per_second: f64,
    record_bytes: usize,
    linger: Duration,
    timestamp_offset_ms: i64,
}

impl LoadSpec {
    /// Records of 2 kB, at random moments and to random partitions of `topic`.
    pub fn new(topic: &str, per_second: f64) -> Self {
        let (topic, linger) = (topic.to_owned(), Duration::ZERO);
        Self { topic, per_second, record_bytes: 2_000, linger, timestamp_offset_ms: 0 }
    }

    /// At least 8, which number the record.
    pub fn record_bytes(mut self, bytes: usize) -> Self {
        self.record_bytes = bytes;
        self
    }

    pub fn linger(mut self, linger: Duration) -> Self {
        self.linger = linger;
        self
    }

    /// Stamps records as a producer with a wrong clock would. Negative is in the past.
    pub fn timestamp_offset_ms(mut self, offset: i64) -> Self {
        self.timestamp_offset_ms = offset;
        self
    }
}

/// An open-loop producer with `acks=all`. It runs until dropped.
pub struct Load {
    job: Job,
}

/// A consumer that is the only member of its group. Dropping it leaves the group abandoned, with
/// its commits.
pub struct Group {
    job: Job,
}

impl Cluster {
    pub fn produce(&self, spec: LoadSpec) -> Load {
        let arguments = json!({
            "topic": spec.topic,
            "perSecond": spec.per_second,
            "recordBytes": spec.record_bytes,
            "lingerMs": spec.linger.as_millis(),
            "timestampOffsetMs": spec.timestamp_offset_ms,
        });
        Load { job: Job::start(&self.referee, "produce", arguments) }
    }

    /// Reads `topic` from the start. [`Self::group_lag`] tells how far behind the group is.
    pub fn consume(&self, group: &str, topic: &str, commit_interval: Duration) -> Group {
        self.consume_with(
            group,
            topic,
            &[("auto.commit.interval.ms", &commit_interval.as_millis().to_string())],
        )
    }

    /// The same with any consumer settings.
    pub fn consume_with(&self, group: &str, topic: &str, settings: &[(&str, &str)]) -> Group {
        let arguments = json!({ "group": group, "topic": topic, "settings": object(settings) });
        Group { job: Job::start(&self.referee, "consume", arguments) }
    }
}

impl Load {
    /// Zero stops the records, and keeps what was measured.
    pub fn set_rate(&self, per_second: f64) {
        self.job.ask("setRate", json!({ "perSecond": per_second }))
    }

    /// The records that were due in `interval`. Waits up to 5 s for their answers.
    pub fn latencies(&self, interval: Interval) -> Latencies {
        self.job.ask(
            "requests",
            json!({ "from": to_micros(interval.start), "to": to_micros(interval.end) }),
        )
    }

    pub fn latencies_since(&self, start: SystemTime) -> Latencies {
        self.latencies(start..SystemTime::now())
    }

    /// How many records have been acknowledged.
    pub fn acknowledged(&self) -> u32 {
        self.acknowledged_bits().iter().map(|word| word.count_ones()).sum()
    }

    fn acknowledged_bits(&self) -> Vec<i64> {
        self.job.ask("acknowledged", json!({}))
    }
}

impl Group {
    /// A paused consumer stays in its group, and falls behind.
    pub fn set_paused(&self, paused: bool) {
        self.job.ask("setPaused", json!({ "paused": paused }))
    }

    /// How many of the acknowledged records of `load`, which may be on another cluster, this group
    /// has not read.
    pub fn missing(&self, load: &Load) -> u32 {
        let acknowledged = load.acknowledged_bits();
        let mut read: Vec<i64> = self.job.ask("read", json!({ "load": load.job.id }));
        read.resize(acknowledged.len(), 0);
        acknowledged
            .iter()
            .zip(read)
            .map(|(acknowledged, read)| (acknowledged & !read).count_ones())
            .sum()
    }
}
