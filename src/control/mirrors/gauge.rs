//! Turns a flow's running totals into smoothed rates.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    model::{FlowProgress, Lag, Route, Shore, Strand},
    units::{Bytes, Moment, Rate, Reading},
};

/// Short enough that a floor follows a tripled ingest in about ten seconds.
const INGEST_SPAN: Duration = Duration::from_secs(5);
pub const DELIVERY_SPAN: Duration = Duration::from_secs(3);
const REACH_SPAN: Duration = Duration::from_secs(10);
/// The compression ratio is taken over about this much data.
const EXPANSION_SPAN: Bytes = Bytes::mb(20);

#[derive(Debug, Default)]
pub struct Gauge {
    pub last: Option<Reading<Arc<FlowProgress>>>,
    /// Empty until there have been two readings.
    pub routes: BTreeMap<Route, Traffic>,
    /// Sums over the routes.
    pub ingest: Rate,
    pub delivered: Rate,
    pub partitions: u32,
    /// The most delivered lately. It fades slowly, as MM2 delivers in lumps.
    pub reach: Rate,
    /// Of the source and of the target, smoothed.
    pub round_trips: (Duration, Duration),
    /// When anything was last mirrored.
    pub active_at: Moment,
    /// When retention was last seen to overtake it.
    pub lost_at: Option<Moment>,
    /// When each task last mirrored something, or had nothing to mirror.
    pub moved: BTreeMap<u32, Moment>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub strand: Strand,
    pub ingest: Rate,
    pub delivered: Rate,
    /// What was mirrored and written between the last two readings.
    pub just_mirrored: Bytes,
    pub just_written: Bytes,
    /// Fading sums of the same.
    mirrored: f64,
    written: f64,
}

/// How much of a smoothed value is replaced after `step`.
pub fn weight(step: Duration, span: Duration) -> f64 {
    1.0 - (-step.div_duration_f64(span)).exp()
}

pub fn blend(old: Rate, new: Rate, weight: f64) -> Rate {
    old * (1.0 - weight) + new * weight
}

impl Gauge {
    /// Returns the time since the reading before, if this one is new and not the first.
    pub fn read(&mut self, reading: &Reading<Arc<FlowProgress>>) -> Option<Duration> {
        if self.last.as_ref().is_some_and(|last| last.at >= reading.at) {
            return None;
        }
        if reading.value.lost > self.progress().map_or(0, |last| last.lost) {
            self.lost_at = Some(reading.at);
        }
        let last = self.last.replace(reading.clone())?;
        let step = reading.at.since(last.at);
        let known = std::mem::take(&mut self.routes);
        for (route, &strand) in &reading.value.strands {
            let before = last.value.strands.get(route).copied().unwrap_or_default();
            self.routes
                .insert(route.clone(), Traffic::after(known.get(route), before, strand, step));
        }
        self.ingest = self.routes.values().map(|traffic| traffic.ingest).sum();
        self.delivered = self.routes.values().map(|traffic| traffic.delivered).sum();
        self.partitions = self.routes.values().map(|traffic| traffic.strand.partitions).sum();
        self.reach =
            blend(self.reach, self.delivered, weight(step, REACH_SPAN)).max(self.delivered);
        let new = weight(step, INGEST_SPAN);
        let smooth =
            |old: Duration, shore: &Shore| old.mul_f64(1.0 - new) + shore.round_trip.mul_f64(new);
        self.round_trips = (
            smooth(self.round_trips.0, &reading.value.source),
            smooth(self.round_trips.1, &reading.value.target),
        );
        self.note_movement(reading.at);
        Some(step)
    }

    fn note_movement(&mut self, at: Moment) {
        if self.routes.values().any(|traffic| traffic.just_mirrored > Bytes::ZERO) {
            self.active_at = at;
        }
        let mut waiting = BTreeMap::new();
        for (route, traffic) in &self.routes {
            let (lagging, mirrored) = waiting.entry(route.task).or_insert((0, Bytes::ZERO));
            *lagging += traffic.strand.lagging;
            *mirrored += traffic.just_mirrored;
        }
        self.moved = (waiting.into_iter())
            .map(|(task, (lagging, mirrored))| {
                let stuck = lagging > 0 && mirrored == Bytes::ZERO;
                (task, self.moved.get(&task).copied().filter(|_| stuck).unwrap_or(at))
            })
            .collect();
    }

    pub fn progress(&self) -> Option<&FlowProgress> {
        self.last.as_ref().map(|last| &*last.value)
    }

    pub fn lag(&self) -> Lag {
        self.progress().map(|progress| progress.lag).unwrap_or_default()
    }

    pub fn expansion(&self) -> f64 {
        let sum = |part: fn(&Traffic) -> f64| self.routes.values().map(part).sum();
        ratio(sum(|traffic| traffic.written), sum(|traffic| traffic.mirrored))
    }

    /// The longest that a task has had records waiting and mirrored none.
    pub fn standstill(&self) -> Duration {
        let oldest = self.moved.values().min();
        oldest.zip(self.last.as_ref()).map_or(Duration::ZERO, |(&moved, last)| last.at.since(moved))
    }
}

impl Traffic {
    fn after(known: Option<&Self>, before: Strand, strand: Strand, step: Duration) -> Self {
        let just_mirrored = strand.mirrored.saturating_sub(before.mirrored);
        let just_written = strand.written.saturating_sub(before.written);
        let old = known.copied().unwrap_or_default();
        let weight = |span| if known.is_some() { weight(step, span) } else { 1.0 };
        let arrived = strand.arrived.saturating_sub(before.arrived);
        let kept = (-(just_mirrored.0 as f64) / EXPANSION_SPAN.0 as f64).exp().max(0.8);
        Self {
            strand,
            ingest: blend(old.ingest, arrived / step, weight(INGEST_SPAN)),
            delivered: blend(old.delivered, just_mirrored / step, weight(DELIVERY_SPAN)),
            just_mirrored,
            just_written,
            mirrored: old.mirrored * kept + just_mirrored.0 as f64,
            written: old.written * kept + just_written.0 as f64,
        }
    }

    /// Bytes written for each byte read. MM2 decompresses, and by default does not compress.
    pub fn expansion(&self) -> f64 {
        ratio(self.written, self.mirrored)
    }
}

/// One, until enough has passed to tell.
fn ratio(written: f64, mirrored: f64) -> f64 {
    const PRIOR: f64 = 16_384.0;
    (written + PRIOR) / (mirrored + PRIOR)
}
