//! Turns a flow's running totals into smoothed rates.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{
    model::{FlowProgress, Lag, Route, Shore, Strand},
    sorted::take,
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
    /// In order. Empty until there have been two readings.
    pub routes: Vec<(Route, Traffic)>,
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
        let weights = [INGEST_SPAN, DELIVERY_SPAN].map(|span| weight(step, span));
        let mut known = std::mem::take(&mut self.routes).into_iter().peekable();
        let mut before = last.value.strands.iter().peekable();
        let routes = reading.value.strands.iter().map(|(route, &strand)| {
            let (known, before) = (take(&mut known, route), take(&mut before, route));
            let before = before.copied().unwrap_or_default();
            (route.clone(), Traffic::after(known, before, strand, step, weights))
        });
        self.routes = routes.collect();
        self.ingest = self.traffic().map(|traffic| traffic.ingest).sum();
        self.delivered = self.traffic().map(|traffic| traffic.delivered).sum();
        self.partitions = self.traffic().map(|traffic| traffic.strand.partitions).sum();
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
        if self.traffic().any(|traffic| traffic.just_mirrored > Bytes::ZERO) {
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

    pub fn traffic(&self) -> impl Iterator<Item = &Traffic> {
        self.routes.iter().map(|(_, traffic)| traffic)
    }

    pub fn progress(&self) -> Option<&FlowProgress> {
        self.last.as_ref().map(|last| &*last.value)
    }

    pub fn lag(&self) -> Lag {
        self.progress().map(|progress| progress.lag).unwrap_or_default()
    }

    pub fn expansion(&self) -> f64 {
        let sum = |part: fn(&Traffic) -> f64| self.traffic().map(part).sum();
        ratio(sum(|traffic| traffic.written), sum(|traffic| traffic.mirrored))
    }

    /// The longest that a task has had records waiting and mirrored none.
    pub fn standstill(&self) -> Duration {
        let oldest = self.moved.values().min();
        oldest.zip(self.last.as_ref()).map_or(Duration::ZERO, |(&moved, last)| last.at.since(moved))
    }
}

impl Traffic {
    fn after(
        known: Option<Self>,
        before: Strand,
        strand: Strand,
        step: Duration,
        weights: [f64; 2],
    ) -> Self {
        let just_mirrored = strand.mirrored.saturating_sub(before.mirrored);
        let just_written = strand.written.saturating_sub(before.written);
        let old = known.unwrap_or_default();
        let [of_ingest, of_delivery] = known.map_or([1.0; 2], |_| weights);
        let arrived = strand.arrived.saturating_sub(before.arrived);
        let kept = (-(just_mirrored.0 as f64) / EXPANSION_SPAN.0 as f64).exp().max(0.8);
        Self {
            strand,
            ingest: blend(old.ingest, arrived / step, of_ingest),
            delivered: blend(old.delivered, just_mirrored / step, of_delivery),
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
