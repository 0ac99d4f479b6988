//! How far one partition has been mirrored.

use std::{ops::Range, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{arrivals::Arrivals, follow::OffsetSync};
use crate::{
    model::{BrokerId, Lag},
    units::{Bytes, Moment},
};

/// The part of a smoothed figure that each reading replaces.
const SMOOTHING: f64 = 0.2;
/// A tail of no more offsets than this is soon suspected of being only transaction markers.
const SHORT_TAIL: i64 = 100;
const SUSPECT_AFTER: Duration = Duration::from_secs(5);

/// One reading of a partition on both clusters.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub at: Moment,
    /// Where MM2 begins a partition that is new to it.
    pub first: i64,
    pub source: Log,
    pub target: Option<Log>,
    pub sync: Option<OffsetSync>,
}

#[derive(Clone, Copy, Debug)]
pub struct Log {
    pub leader: BrokerId,
    pub start: i64,
    pub end: i64,
    pub size: Bytes,
}

/// What was found in the source from some offset on.
#[derive(Clone, Debug, Default)]
pub struct Peek {
    /// Offsets that hold nothing to mirror: markers, aborted records and compacted ones.
    pub empty: Range<i64>,
    /// Of the record just after those, if there is one.
    pub timestamp: Option<Timestamp>,
}

/// What happened between two readings.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub arrived: Bytes,
    pub mirrored: Bytes,
    pub written: Bytes,
    pub lost: u64,
}

#[derive(Debug)]
pub struct Track {
    pub mark: Mark,
    /// The next source offset to be mirrored.
    position: i64,
    /// When `position` or the source's end last moved.
    changed_at: Moment,
    pub arrivals: Arrivals,
    peek: Option<Peek>,
    /// Bytes for each offset that was there at first.
    old_density: f64,
    source_density: Density,
    target_density: Density,
    growth: f64,
    /// The last offsets that were seen to arrive.
    pub newest: Range<i64>,
}

/// Bytes for each offset, as fading sums.
#[derive(Debug, Default)]
struct Density {
    bytes: f64,
    offsets: f64,
}

impl Mark {
    fn position(&self, sync_spacing: Option<i64>) -> i64 {
        let Some(sync) = self.sync else {
            // MM2 has yet to mirror a record of it, or the syncs were deleted while it was idle.
            let copied = self.target.map_or(0, |target| target.end);
            return self.first.saturating_add(copied).min(self.source.end);
        };
        let since = self.target.map_or(0, |target| target.end - sync.downstream - 1);
        (sync.upstream + 1 + since.clamp(0, sync_spacing.unwrap_or(i64::MAX))).min(self.source.end)
    }
}

impl Track {
    pub fn new(mark: Mark) -> Self {
        Self {
            mark,
            position: -1,
            changed_at: mark.at,
            arrivals: Arrivals::default(),
            peek: None,
            old_density: mark.source.size.0 as f64
                / (mark.source.end - mark.source.start).max(1) as f64,
            source_density: Density::default(),
            target_density: Density::default(),
            growth: 0.0,
            newest: 0..0,
        }
    }

    pub fn advance(&mut self, mark: Mark, sync_spacing: Option<i64>) -> Step {
        let last = std::mem::replace(&mut self.mark, mark);
        let before = (self.position >= 0).then_some(self.position);
        let reached = self.past_empty(mark.position(sync_spacing));
        self.position = reached.max(mark.source.start);
        if before != Some(self.position) || last.source.end != mark.source.end {
            self.changed_at = mark.at;
        }
        let arrived = self.source_density.growth(last.source, mark.source);
        self.arrivals.record(mark.at, mark.source.end, arrived);
        self.newest = last.source.end..mark.source.end;

        let empty = |log: Log| Log { end: 0, size: Bytes::ZERO, ..log };
        let written = mark
            .target
            .map(|now| self.target_density.growth(last.target.unwrap_or(empty(now)), now));
        let from = before.unwrap_or(reached);
        let lost = mark.source.start - reached.max(from);
        let step = Step {
            arrived,
            mirrored: self.bytes_in(from.max(mark.source.start)..reached),
            written: written.unwrap_or_default(),
            // One missing offset may have been a transaction's marker.
            lost: if lost > 1 { lost.unsigned_abs() } else { 0 },
        };
        self.arrivals.forget_before(self.position);
        let span = mark.at.since(last.at).as_secs_f64();
        if span > 0.0 {
            let growth = (step.arrived.0 as f64 - step.mirrored.0 as f64) / span;
            self.growth += (growth - self.growth) * SMOOTHING;
        }
        step
    }

    fn past_empty(&self, position: i64) -> i64 {
        let empty = self.peek.as_ref().map(|peek| &peek.empty).filter(|it| it.contains(&position));
        empty.map_or(position, |empty| empty.end.min(self.mark.source.end))
    }

    /// For offsets from before flyball watched, the log's own mean is too low when part of it is
    /// in tiered storage.
    fn bytes_in(&self, offsets: Range<i64>) -> Bytes {
        self.arrivals.bytes(
            offsets.start,
            offsets.end,
            self.old_density.max(self.source_density.each()),
        )
    }

    /// Where to look in the source, if that would tell something.
    pub fn wants_peek(&self) -> Option<i64> {
        let waiting = self.mark.source.end - self.position;
        let known = self
            .peek
            .as_ref()
            .is_some_and(|it| it.empty.end == self.position && it.timestamp.is_some());
        let still = self.mark.at.since(self.changed_at);
        let suspect = still > if waiting <= SHORT_TAIL { Duration::ZERO } else { SUSPECT_AFTER };
        (waiting > 0 && !known && (suspect || self.predates_history())).then_some(self.position)
    }

    pub fn predates_history(&self) -> bool {
        self.arrivals.of(self.position).is_err()
    }

    pub fn was_peeked(&self) -> bool {
        self.peek.is_some()
    }

    pub fn note(&mut self, mut peek: Peek) {
        if let Some(last) = self.peek.take().filter(|last| last.empty.end == peek.empty.start) {
            peek.empty.start = last.empty.start;
        }
        self.peek = Some(peek);
        self.position = self.past_empty(self.position);
    }

    /// `skew` is how far this topic's timestamps are ahead of `wall`.
    pub fn lag(&self, wall: Timestamp, skew: SignedDuration) -> Lag {
        let records = (self.mark.source.end - self.position).max(0).unsigned_abs();
        let age = match self.arrivals.of(self.position) {
            _ if records == 0 => Duration::ZERO,
            Ok(arrived) => self.mark.at.since(arrived),
            Err(no_later) => {
                let stamped = self.peek.as_ref().and_then(|peek| peek.timestamp);
                let by_stamp =
                    stamped.and_then(|at| (wall.duration_since(at) + skew).try_into().ok());
                self.mark.at.since(no_later).max(by_stamp.unwrap_or_default())
            }
        };
        let bytes = self.bytes_in(self.position..self.mark.source.end);
        Lag { records, bytes, age, growth: self.growth }
    }
}

impl Density {
    /// What was appended to a log. Its size tells, unless it lost a segment or changed leader.
    fn growth(&mut self, before: Log, now: Log) -> Bytes {
        let offsets = (now.end - before.end).max(0) as f64;
        if now.leader != before.leader || now.size < before.size {
            return Bytes((offsets * self.each()) as u64);
        }
        let bytes = now.size.saturating_sub(before.size);
        if offsets > 0.0 || bytes > Bytes::ZERO {
            self.bytes = self.bytes * (1.0 - SMOOTHING) + bytes.0 as f64;
            self.offsets = self.offsets * (1.0 - SMOOTHING) + offsets;
        }
        bytes
    }

    fn each(&self) -> f64 {
        self.bytes / self.offsets.max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A reading at `second` of logs with 100-byte records, after a sync of offset 10 to 0.
    fn mark(second: u64, source: Range<i64>, target_end: i64) -> Mark {
        let log = |Range { start, end }| Log {
            leader: BrokerId(1),
            start,
            end,
            size: Bytes((end - start) as u64 * 100),
        };
        Mark {
            at: Moment(Duration::from_secs(second)),
            first: source.start,
            source: log(source),
            target: Some(log(0..target_end)),
            sync: Some(OffsetSync { upstream: 10, downstream: 0 }),
        }
    }

    fn track(marks: &[Mark]) -> (Track, Vec<Step>) {
        let mut track = Track::new(marks[0]);
        let steps = marks.iter().map(|&mark| track.advance(mark, None)).collect();
        (track, steps)
    }

    fn lag(track: &Track) -> Lag {
        track.lag(Timestamp::UNIX_EPOCH, SignedDuration::ZERO)
    }

    #[test]
    fn the_target_extends_the_last_sync() {
        let (track, steps) =
            track(&[mark(0, 0..20, 10), mark(10, 0..120, 10), mark(11, 0..120, 60)]);
        let Lag { records, bytes, age, .. } = lag(&track);
        assert_eq!((records, bytes, age.as_secs_f64().round()), (50, Bytes(5000), 6.0));
        assert_eq!((steps[2].mirrored, steps[2].written), (Bytes(5000), Bytes(5000)));
    }

    #[test]
    fn a_tail_of_markers_is_no_lag() {
        let (mut track, _) = track(&[mark(0, 0..20, 10), mark(1, 0..21, 10), mark(2, 0..21, 10)]);
        assert_eq!(track.wants_peek(), Some(20));
        track.note(Peek { empty: 20..21, timestamp: None });
        track.advance(mark(60, 0..21, 10), None);
        assert_eq!(
            (lag(&track).records, lag(&track).age, track.wants_peek()),
            (0, Duration::ZERO, None)
        );
    }

    #[test]
    fn an_old_backlog_is_aged_by_its_timestamps_less_their_skew() {
        let (mut track, _) = track(&[mark(0, 0..500, 10)]);
        let (wall, skew) = (Timestamp::from_second(9000).unwrap(), SignedDuration::from_hours(-1));
        track.note(Peek { empty: 20..20, timestamp: Some(wall + skew - Duration::from_secs(90)) });
        assert_eq!(track.lag(wall, skew).age, Duration::from_secs(90));
    }

    #[test]
    fn records_that_retention_removed_are_lost_once_and_not_mirrored() {
        let (_, steps) =
            track(&[mark(0, 0..500, 10), mark(1, 300..500, 10), mark(2, 300..500, 10)]);
        assert_eq!(Vec::from_iter(steps.iter().map(|step| step.lost)), [0, 280, 0]);
        assert!(steps.iter().all(|step| step.mirrored == Bytes::ZERO));
    }
}
