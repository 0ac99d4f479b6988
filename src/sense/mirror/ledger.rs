//! Sums partitions into a flow's progress.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    ops::Range,
    time::Duration,
};

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use super::track::{Mark, Peek, Track};
use crate::{
    config::{Definition, connector::HEARTBEATS},
    kafka::Configs,
    model::{BrokerId, FlowProgress, Heartbeat, Lag, Partition, Route, Strand, Topic},
    units::{Bytes, Moment, Rate, Reading},
};

/// How often a topic's clock skew is measured again.
const SKEW_LASTS: Duration = Duration::from_secs(60);
/// No rescue is planned over less than this.
const LEAST_NOTICE: Duration = Duration::from_secs(10);
/// Each of a partition's transactional producers can leave one.
const MARKERS_IN_A_ROW: i64 = 8;

/// What a source topic's configuration says of how long its records last, and how large they are.
#[derive(Clone, Copy, Debug, Default)]
pub struct TopicLimits {
    time: Option<Duration>,
    size: Option<Bytes>,
    deletes: bool,
    largest_batch: Bytes,
}

/// A look into the source that would be useful.
pub struct Errand {
    pub partition: Partition,
    pub leader: BrokerId,
    pub offset: i64,
    /// Whether it is for a record that has just arrived, to learn its producer's clock.
    pub for_skew: bool,
}

#[derive(Default)]
pub struct Ledger {
    pub limits: BTreeMap<Topic, TopicLimits>,
    tracks: BTreeMap<Partition, (Route, Track)>,
    totals: BTreeMap<Route, Strand>,
    skews: BTreeMap<Topic, Reading<SignedDuration>>,
    lost: u64,
    /// When the last two heartbeats reached the target.
    beats: [Option<Moment>; 2],
}

impl TopicLimits {
    pub const KEYS: [&str; 4] =
        ["cleanup.policy", "retention.ms", "retention.bytes", "max.message.bytes"];

    pub fn new(configs: &Configs) -> Self {
        // Kafka's -1, for "no limit", is not an unsigned number.
        let number = |key: &str| configs.get(key)?.parse::<u64>().ok();
        let deletes = configs.get("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
        Self {
            time: number("retention.ms").filter(|_| deletes).map(Duration::from_millis),
            size: number("retention.bytes").filter(|_| deletes).map(Bytes),
            deletes,
            largest_batch: Bytes(number("max.message.bytes").unwrap_or_default()),
        }
    }

    /// How long the oldest waiting record has left, and whether over half of its time is gone.
    fn time_left(&self, lag: Lag, skew: SignedDuration) -> Option<(Duration, bool)> {
        // A broker ages records by their timestamps.
        let age = lag.age + Duration::try_from(-skew).unwrap_or_default();
        let by_time = self.time.map(|time| (time.saturating_sub(age), age > time / 2));
        let by_size = self.size.and_then(|size| {
            let left = size.saturating_sub(lag.bytes);
            Some((left.time_at(lag.bytes / lag.age)?, left < lag.bytes))
        });
        let soonest = by_time.into_iter().chain(by_size).reduce(|a, b| (a.0.min(b.0), a.1 || b.1));
        soonest.filter(|_| lag.age > Lag::IN_STEP)
    }
}

impl Ledger {
    /// `partitions` counts those of all flows.
    pub fn record(
        &mut self,
        marks: Vec<(Partition, Route, Mark)>,
        definition: &Definition,
        partitions: usize,
    ) {
        let (mut tracks, totals) =
            (std::mem::take(&mut self.tracks), std::mem::take(&mut self.totals));
        let advanced = marks.into_iter().map(|(partition, route, mark)| {
            let mut track = tracks.remove(&partition).map_or_else(|| Track::new(mark), |it| it.1);
            let step = track.advance(mark, definition.sync_spacing);
            track.arrivals.keep_small(mark.at, partitions);
            let carried = totals.get(&route).copied().unwrap_or_default();
            let total = self.totals.entry(route.clone()).or_insert(carried);
            total.arrived += step.arrived;
            total.mirrored += step.mirrored;
            total.written += step.written;
            if self.limits.get(&partition.topic).is_some_and(|limits| limits.deletes) {
                self.lost += step.lost;
            }
            if partition.topic.as_str() == HEARTBEATS && step.written > Bytes::ZERO {
                self.beats = [self.beats[1], Some(mark.at)];
            }
            (partition, (route, track))
        });
        self.tracks = advanced.collect();
        self.skews.retain(|topic, _| self.limits.contains_key(topic));
    }

    fn skew(&self, topic: &Topic) -> SignedDuration {
        self.skews.get(topic).map(|skew| skew.value).unwrap_or_default()
    }

    /// The most useful first. An age from an earlier look can only be too high, so looking again
    /// at the partitions that seem oldest is enough to find the flow's age.
    pub fn errands(&self, wall: Timestamp) -> impl Iterator<Item = Errand> {
        let tracks = || self.tracks.iter().map(|(partition, (_, track))| (partition, track));
        let errand = |partition: &Partition, track: &Track, offset, for_skew| Errand {
            partition: partition.clone(),
            leader: track.mark.source.leader,
            offset,
            for_skew,
        };
        let skews = tracks().filter(|(partition, track)| {
            let known = self.skews.get(&partition.topic);
            !track.newest.is_empty()
                && known.is_none_or(|it| track.mark.at.since(it.at) > SKEW_LASTS)
        });
        // The very last offset may be a marker.
        let skews = skews.dedup_by(|one, next| one.0.topic == next.0.topic).map(
            move |(partition, track)| {
                errand(partition, track, track.newest.start.max(track.newest.end - 2), true)
            },
        );
        let places =
            tracks().filter_map(|(partition, track)| Some((partition, track, track.wants_peek()?)));
        let places = places.sorted_by_cached_key(|(partition, track, _)| {
            (track.was_peeked(), Reverse(track.lag(wall, self.skew(&partition.topic)).age))
        });
        places
            .map(move |(partition, track, offset)| errand(partition, track, offset, false))
            .interleave(skews)
    }

    /// For each leader, where its partitions stand that may have only markers left.
    pub fn tails(&self) -> HashMap<BrokerId, BTreeMap<Partition, i64>> {
        let tails = self.tracks.iter().filter_map(|(partition, (route, track))| {
            let is_short = |offset: &i64| track.mark.source.end - offset <= MARKERS_IN_A_ROW;
            Some((route.from, (partition.clone(), track.wants_peek().filter(is_short)?)))
        });
        tails.into_grouping_map().collect()
    }

    pub fn note_empty(&mut self, partition: &Partition, empty: Range<i64>) {
        if let Some((_, track)) = self.tracks.get_mut(partition) {
            track.note(Peek { empty, timestamp: None });
        }
    }

    pub fn note(&mut self, errand: &Errand, peek: Peek, wall: Timestamp) {
        let Some((_, track)) = self.tracks.get_mut(&errand.partition) else { return };
        if !errand.for_skew {
            track.note(peek);
        } else if let Some(timestamp) = peek.timestamp {
            let skew = Reading { at: track.mark.at, value: timestamp.duration_since(wall) };
            self.skews.insert(errand.partition.topic.clone(), skew);
        }
    }

    pub fn progress(&self, wall: Timestamp, definition: &Definition) -> FlowProgress {
        let critical = &definition.settings.critical_topics;
        let beats = self.beats[0].zip(self.beats[1]);
        let mut progress = FlowProgress {
            strands: self.totals.clone(),
            lost: self.lost,
            heartbeat: beats.map(|(before, last)| Heartbeat { last, interval: last.since(before) }),
            clock_skew: self.skews.values().map(|skew| skew.value).max_by_key(|skew| skew.abs()),
            largest_batch: self
                .limits
                .values()
                .map(|it| it.largest_batch)
                .max()
                .unwrap_or_default(),
            critical: (!critical.is_empty()).then(Lag::default),
            ..FlowProgress::default()
        };
        for (Partition { topic, .. }, (route, track)) in &self.tracks {
            let lag = track.lag(wall, self.skew(topic));
            progress.topics.entry(topic.clone()).or_default().include(lag);
            progress.strands.entry(route.clone()).or_default().hold(lag);
            let left = self.limits.get(topic).and_then(|it| it.time_left(lag, self.skew(topic)));
            progress.rescue +=
                left.map_or(Rate::ZERO, |(left, _)| lag.bytes / left.max(LEAST_NOTICE));
            let near = left.and_then(|(left, is_near)| is_near.then_some(left));
            progress.retention_left = progress.retention_left.into_iter().chain(near).min();
        }
        for (topic, &lag) in &progress.topics {
            progress.lag.include(lag);
            if let Some(sum) =
                progress.critical.as_mut().filter(|_| critical.matches(topic.as_str()))
            {
                sum.include(lag);
            }
        }
        progress
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time_left(configs: &[(&str, &str)], age: u64, skew: i64) -> Option<(u64, bool)> {
        let configs = configs.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        let lag = Lag { bytes: Bytes::mb(age), age: Duration::from_secs(age), ..Lag::default() };
        let left = TopicLimits::new(&configs).time_left(lag, SignedDuration::from_secs(skew));
        left.map(|(left, is_near)| (left.as_secs(), is_near))
    }

    #[test]
    fn retention_is_near_once_half_of_either_limit_is_used() {
        let by_time = [
            ("cleanup.policy", "compact,delete"),
            ("retention.ms", "100000"),
            ("retention.bytes", "-1"),
        ];
        assert_eq!(time_left(&by_time, 40, 0), Some((60, false)));
        assert_eq!(time_left(&by_time, 40, -20), Some((40, true)));
        let by_size =
            [("cleanup.policy", "delete"), ("retention.ms", "-1"), ("retention.bytes", "50000000")];
        assert_eq!(time_left(&by_size, 40, 0), Some((10, true)));
        assert_eq!(time_left(&[("cleanup.policy", "compact"), ("retention.ms", "1")], 40, 0), None);
    }
}
