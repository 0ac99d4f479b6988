//! Which consumer groups are losing ground right now.
//!
//! Lag by committed offsets is a sawtooth, whose height says more about the commit interval than
//! about the consumer. Only its troughs count: the lag at each commit. A commit falls somewhere
//! between two readings, so a trough is known only within bounds, and a partition is behind when
//! the least that this trough can be is above the most that an earlier one was. A consumer that
//! stops altogether leaves no troughs, and is behind once its commit is overdue.
//!
//! Each partition is followed alone, since a group's members commit at different times.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use crate::{
    model::{BrokerId, GroupId, GroupLag, Offsets, Partition},
    sorted::take,
    units::{Moment, Reading},
};

/// Growth by this many records or fewer is noise, such as transaction markers.
const NOISE: u64 = 10;
/// How long the brake gets to cure a partition, on top of three of its commit intervals.
const PATIENCE: Duration = Duration::from_secs(30);
/// A longer gap between commits is a quiet topic, not a commit interval.
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);
/// A partition that has held its ground for this long starts with a clean record.
const FORGIVEN_AFTER: Duration = Duration::from_secs(300);
/// An older reading says nothing about now.
const FRESH: Duration = Duration::from_secs(25);

/// Follows the groups of one cluster.
#[derive(Debug, Default)]
pub struct LagWatch {
    /// In order.
    groups: Vec<(GroupId, Group)>,
}

impl LagWatch {
    /// The groups worth braking for, each with the leaders of the partitions it is losing.
    ///
    /// Lag that grows while nothing is `copying` is not the copy's doing, and is left out.
    pub fn update(
        &mut self,
        now: Moment,
        groups: &BTreeMap<GroupId, Reading<Arc<GroupLag>>>,
        copying: bool,
    ) -> BTreeMap<GroupId, BTreeSet<BrokerId>> {
        let room = Vec::with_capacity(groups.len());
        let mut known = std::mem::replace(&mut self.groups, room).into_iter().peekable();
        let mut behind = BTreeMap::new();
        for (id, reading) in groups {
            let mut group = take(&mut known, id).unwrap_or_default();
            if group.read_at != Some(reading.at) {
                group.observe(reading, copying);
            }
            if !group.losing_on.is_empty() && reading.fresh(now, FRESH).is_some() {
                behind.insert(id.clone(), group.losing_on.clone());
            }
            self.groups.push((id.clone(), group));
        }
        behind
    }
}

#[derive(Debug, Default)]
struct Group {
    read_at: Option<Moment>,
    /// In order. A map would take twice the memory, and there may be thousands of groups.
    tracks: Vec<(Partition, Track)>,
    losing_on: BTreeSet<BrokerId>,
}

impl Group {
    fn observe(&mut self, reading: &Reading<Arc<GroupLag>>, copying: bool) {
        let elapsed = reading.at.since(self.read_at.replace(reading.at).unwrap_or(reading.at));
        let mut known = std::mem::take(&mut self.tracks).into_iter().peekable();
        self.losing_on.clear();
        let tracks = reading.value.partitions.iter().map(|(partition, &offsets)| {
            let mut track = take(&mut known, partition).unwrap_or_else(|| Track::new(offsets));
            track.observe(reading.at, offsets);
            if track.deserves_brake(elapsed, copying) {
                self.losing_on.insert(offsets.leader);
            }
            (partition.clone(), track)
        });
        self.tracks = tracks.collect();
    }
}

/// One group's progress through one partition.
#[derive(Debug)]
struct Track {
    last: Offsets,
    /// The log's end two readings ago. What lies before it had waited a whole reading by the time
    /// of any commit seen now, however bursty the producer.
    settled_end: u64,
    /// The lag to compare with: the lowest since it last grew.
    mark: u64,
    committed_at: Option<Moment>,
    interval: Option<Duration>,
    /// When records were first seen to arrive after the last commit.
    waiting_since: Option<Moment>,
    losing: bool,
    spell: Option<Spell>,
}

/// A run of lost ground that has not been won back.
#[derive(Debug)]
struct Spell {
    /// A lag under this shows that the consumer is gaining again.
    reached: u64,
    last_lost: Moment,
    braked: Duration,
}

impl Track {
    fn new(offsets: Offsets) -> Self {
        Self {
            last: offsets,
            settled_end: offsets.end,
            mark: lag(offsets),
            committed_at: None,
            interval: None,
            waiting_since: None,
            losing: false,
            spell: None,
        }
    }

    fn observe(&mut self, at: Moment, offsets: Offsets) {
        if offsets.committed < self.last.committed || offsets.end < self.last.end {
            // Someone rewound the group or recreated the topic.
            *self = Self::new(offsets);
            return;
        }
        let verdict = if offsets.committed > self.last.committed {
            Some(self.on_commit(at, offsets))
        } else {
            self.on_silence(at, offsets)
        };
        if let Some(losing) = verdict {
            self.judge(at, offsets, losing);
        }
        self.settled_end = self.last.end;
        self.last = offsets;
    }

    /// Whether this trough shows lost ground.
    fn on_commit(&mut self, at: Moment, offsets: Offsets) -> bool {
        // A consumer that works in long batches trails by one batch, and batches vary.
        let batch = (offsets.committed - self.last.committed).min(self.mark);
        let least_lag = self.least_lag(offsets);
        let losing = least_lag > self.mark + batch / 2 + NOISE
            || self.losing && least_lag > 0 && lag(offsets) > self.mark;
        if losing || self.losing || lag(offsets) < self.mark {
            self.mark = lag(offsets);
        }
        self.interval = self.committed_at.replace(at).map(|previous| at.since(previous));
        self.waiting_since = None;
        losing
    }

    /// Whether lag is growing for want of a commit. `None` until one is overdue.
    fn on_silence(&mut self, at: Moment, offsets: Offsets) -> Option<bool> {
        let arrived = offsets.end > self.last.end;
        if arrived || self.losing {
            self.waiting_since.get_or_insert(at);
        }
        let due = self.interval?.mul_f64(1.25) + Duration::from_secs(1);
        (at.since(self.waiting_since?) > due).then(|| arrived && lag(offsets) > self.mark + NOISE)
    }

    fn judge(&mut self, at: Moment, offsets: Offsets, losing: bool) {
        self.losing = losing;
        if losing {
            let braked = self.spell.as_ref().map_or(Duration::ZERO, |spell| spell.braked);
            self.spell = Some(Spell { reached: self.least_lag(offsets), last_lost: at, braked });
        } else {
            self.spell.take_if(|spell| {
                lag(offsets) < spell.reached || at.since(spell.last_lost) > FORGIVEN_AFTER
            });
        }
    }

    /// The least that the lag can have been at any time since the last reading.
    fn least_lag(&self, offsets: Offsets) -> u64 {
        self.settled_end.saturating_sub(offsets.committed)
    }

    /// Counts `elapsed` against the patience that this spell is given.
    fn deserves_brake(&mut self, elapsed: Duration, copying: bool) -> bool {
        let Some(spell) = self.spell.as_mut().filter(|_| self.losing) else {
            return false;
        };
        spell.braked = if copying { spell.braked.saturating_add(elapsed) } else { Duration::MAX };
        spell.braked <= PATIENCE + 3 * self.interval.unwrap_or_default().min(LONGEST_INTERVAL)
    }
}

fn lag(offsets: Offsets) -> u64 {
    offsets.end.saturating_sub(offsets.committed)
}

#[cfg(test)]
mod tests;
