//! Turns one broker's successive log sizes into growth, liveness and bytes copied. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::NotLive;
use crate::{
    model::{BrokerId, Layout, Partition, Progress, Replica, Survey},
    sorted::take,
    units::{Bytes, Moment, Rate, Reading},
};

/// A partition stays live for this long after a write.
const LIVE_FOR: Duration = Duration::from_secs(300);
/// The time constant of the growth estimate.
const SMOOTHING: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Meter {
    broker: BrokerId,
    last: Option<Reading<Arc<Survey>>>,
    surveys: usize,
    progress: Progress,
    /// The source of each replica that was being added at the last reading.
    sources: BTreeMap<Partition, BrokerId>,
    futures: BTreeMap<Partition, Bytes>,
}

impl Meter {
    pub fn new(broker: BrokerId) -> Self {
        let (progress, sources, futures) = Default::default();
        Self { broker, last: None, surveys: 0, progress, sources, futures }
    }

    /// Takes a reading of every replica. Growth takes two, so the first gives nothing.
    pub fn survey(
        &mut self,
        now: Moment,
        read: Survey,
        layout: &Layout,
        not_live: &NotLive,
    ) -> Option<Arc<Survey>> {
        let elapsed = self.last.as_ref().map_or(Duration::ZERO, |last| now.since(last.at));
        let weight = match self.surveys {
            1 => 1.0,
            _ => 1.0 - (-elapsed.div_duration_f64(SMOOTHING)).exp(),
        };
        let mut known = self.last.iter().flat_map(|last| &last.value.replicas).peekable();
        let (mut replicas, mut unplaced) =
            (Vec::with_capacity(read.replicas.len()), BTreeSet::new());
        for (mut partition, mut replica) in read.replicas {
            if let Some((topic, placements)) =
                layout.topology.topics.get_key_value(&partition.topic)
            {
                // Surveys are most of flyball's memory, so they share the layout's names.
                partition.topic = topic.clone();
                let placement = placements.get(partition.index as usize);
                replica.in_sync = placement.is_some_and(|at| at.in_sync.contains(&self.broker));
            } else {
                unplaced.insert(partition.topic.clone());
            }
            if let Some(before) = take(&mut known, &partition) {
                follow(&mut replica, before, elapsed, weight);
                replica.live &= !not_live.contains(&partition.topic);
            }
            replicas.push((partition, replica));
        }
        let mut survey = Survey { replicas: replicas.into_iter().collect(), unplaced, ..read };
        survey.trace_live_paths(self.broker, layout);
        let live = survey.replicas.values().filter(|replica| replica.live);
        survey.ingest = live.map(|replica| replica.growth).sum();
        let survey = Arc::new(survey);
        self.last = Some(Reading { at: now, value: survey.clone() });
        self.surveys += 1;
        (self.surveys > 1).then_some(survey)
    }

    /// The replicas to read often: both ends of each copy, up to one reading after its end.
    pub fn watched(&self, layout: &Layout) -> BTreeSet<Partition> {
        let ending = self.sources.keys().chain(self.futures.keys());
        self.copying(layout).chain(ending).cloned().collect()
    }

    /// Takes a reading of at least the watched replicas, before any [`Meter::survey`] of the same.
    pub fn progress(&mut self, read: &Survey, layout: &Layout) -> Progress {
        // What was copied before the first reading was not copied in flyball's time.
        let first = self.last.is_none();
        let leader = |partition: &Partition| layout.topology.leader(partition);
        let adding: BTreeMap<_, _> = (layout.reassignments.iter())
            .filter(|(_, moving)| moving.adding.contains(&self.broker))
            .filter_map(|(partition, _)| Some((partition.clone(), leader(partition)?)))
            .collect();
        self.sources.extend(adding.clone());
        for (partition, &source) in self.sources.iter().filter(|_| !first) {
            let Some(replica) = read.replicas.get(partition) else { continue };
            let before = self.progress.sizes.get(partition).copied().unwrap_or_default();
            let fetched = replica.size.saturating_sub(before);
            *self.progress.received.entry(source).or_default() += fetched;
            if adding.contains_key(partition) && !layout.is_throttled(partition, self.broker) {
                self.progress.unthrottled += fetched;
            }
        }
        self.sources = adding;

        let futures = (read.replicas.iter())
            .filter_map(|(partition, replica)| Some((partition.clone(), replica.future?)));
        let before = std::mem::replace(&mut self.futures, futures.collect());
        for (partition, size) in self.futures.iter().filter(|_| !first) {
            let before = before.get(partition).copied().unwrap_or_default();
            self.progress.shuffled += size.saturating_sub(before);
        }

        let sizes = (self.copying(layout).chain(self.futures.keys()))
            .filter_map(|partition| Some((partition.clone(), read.replicas.get(partition)?.size)));
        self.progress.sizes = sizes.collect();
        self.progress.clone()
    }

    fn copying<'a>(&self, layout: &'a Layout) -> impl Iterator<Item = &'a Partition> + use<'a> {
        let broker = self.broker;
        let leads = move |partition: &Partition| layout.topology.leader(partition) == Some(broker);
        (layout.reassignments.iter())
            .filter(move |(_, moving)| moving.replicas.contains(&broker))
            .filter(move |(partition, moving)| moving.adding.contains(&broker) || leads(partition))
            .map(|(partition, _)| partition)
    }
}

/// Works out a replica's growth since `before`, of which a new reading counts for `weight`.
fn follow(replica: &mut Replica, before: &Replica, elapsed: Duration, weight: f64) {
    replica.written_for_seconds = before.written_for_seconds - elapsed.as_secs_f32();
    // A replica that is catching up grows too, but not by live writes.
    if !before.in_sync {
        return;
    }
    // Retention and compaction hide what was written meanwhile.
    let grown = (replica.size >= before.size).then(|| replica.size.saturating_sub(before.size));
    let rate = grown.map_or(before.growth, |grown| grown / elapsed);
    let growth = before.growth * (1.0 - weight) + rate * weight;
    replica.growth = if growth < Rate::new(1.0) { Rate::ZERO } else { growth };
    if replica.size > before.size {
        replica.written_for_seconds = LIVE_FOR.as_secs_f32();
    }
    replica.live = replica.written_for_seconds > 0.0;
}
