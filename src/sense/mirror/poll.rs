//! Asks both clusters where a flow's partitions stand.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use itertools::Itertools;
use jiff::Timestamp;
use tokio::try_join;

use super::{
    Found,
    census::{Answer, Census, Ends},
    follow::Syncs,
    ledger::{Errand, Ledger, TopicLimits},
    tasks::Task,
    track::{Log, Mark, Peek},
};
use crate::{
    clock,
    config::Definition,
    kafka::{Position, Result},
    model::{FlowProgress, Partition, Route, Shore, Topic, Topology},
    units::{Bytes, Moment, Reading},
};

/// How long placements, quotas and topic configs are trusted while nothing seems amiss.
const CHART_LASTS: Duration = Duration::from_secs(5);
/// Looking into the source reads whole batches, so a poll does little of it.
const MOST_ERRANDS: usize = 8;
const PEEK_BUDGET: Bytes = Bytes(256_000);
const MOST_EMPTY_BATCHES: usize = 8;

pub struct Poller {
    source: Side,
    target: Side,
    ledger: Ledger,
    /// When the chart below was drawn, and for which tasks.
    charted: Option<Reading<Arc<Vec<Task>>>>,
    /// Each source partition's task, and its partition in the target.
    lanes: BTreeMap<Partition, (u32, Partition)>,
    target_topics: Arc<BTreeSet<Topic>>,
    recompressed: bool,
    /// Bytes peeked at beyond the budget.
    debt: Bytes,
    has_polled: bool,
}

struct Side {
    census: Census,
    topology: Topology,
    shore: Shore,
}

impl Poller {
    pub fn new(source: Census, target: Census) -> Self {
        let side = |census| Side { census, topology: Topology::default(), shore: Shore::default() };
        Self {
            source: side(source),
            target: side(target),
            ledger: Ledger::default(),
            charted: None,
            lanes: BTreeMap::new(),
            target_topics: Arc::default(),
            recompressed: false,
            debt: Bytes::ZERO,
            has_polled: false,
        }
    }

    pub fn target_topics(&self) -> Arc<BTreeSet<Topic>> {
        self.target_topics.clone()
    }

    /// `syncs` must have been read first, so that the target's ends are not behind them.
    /// The first poll gives nothing: it takes two to learn how far timestamps are off.
    pub async fn poll(
        &mut self,
        found: &Found,
        syncs: &Syncs,
        all_partitions: usize,
    ) -> Result<Option<Reading<Arc<FlowProgress>>>> {
        let definition = &*found.definition;
        // Taken, so that after any failure the next poll draws it afresh.
        let charted = self.charted.take().filter(|charted| {
            charted.fresh(clock::now(), CHART_LASTS) == Some(&found.tasks)
                && !self.misses_target(syncs)
        });
        let charted = match charted {
            Some(charted) => charted,
            None => self.chart(found).await.map(|()| clock::stamp(found.tasks.clone()))?,
        };
        let (at, wall) = (clock::now(), Timestamp::now());
        let marks = self.marks(definition, syncs, at).await?;
        self.ledger.record(marks, definition, all_partitions);
        self.pass_markers().await;
        self.run_errands(wall).await;
        self.charted = Some(charted);
        let progress = FlowProgress {
            writes_hidden: self.recompressed || self.misses_target(syncs),
            source: self.source.shore.clone(),
            target: self.target.shore.clone(),
            ..self.ledger.progress(wall, definition)
        };
        let reading = Reading { at, value: Arc::new(progress) };
        Ok(std::mem::replace(&mut self.has_polled, true).then_some(reading))
    }

    /// Whether records have been mirrored to somewhere that is not on the chart.
    fn misses_target(&self, syncs: &Syncs) -> bool {
        let is_missing = |remote| self.target.topology.placement(remote).is_none();
        self.lanes
            .iter()
            .any(|(local, (_, remote))| syncs.contains_key(local) && is_missing(remote))
    }

    async fn chart(&mut self, found: &Found) -> Result<()> {
        let assigned = self.assignments(found).await?;
        let local =
            assigned.iter().map(|(_, partition)| partition.topic.clone()).unique().collect_vec();
        let names: BTreeMap<_, _> =
            local.iter().map(|it| (it, found.definition.naming.target_topic(it))).collect();
        let remote = names.values().cloned().collect_vec();
        try_join!(self.source.chart(&local), self.target.chart(&remote))?;
        let (source_topics, target_topics) = (self.source.topics(), self.target.topics());
        let (limits, codecs) = tokio::join!(
            self.source.census.client.topic_configs(&source_topics, &TopicLimits::KEYS),
            self.target.census.client.topic_configs(&target_topics, &["compression.type"]),
        );
        let limits = limits.complete()?.into_iter();
        self.ledger.limits =
            limits.map(|(topic, configs)| (topic, TopicLimits::new(&configs))).collect();
        let codecs = codecs.complete()?.into_values().flat_map(BTreeMap::into_values);
        self.recompressed = codecs.into_iter().any(|codec| codec != "producer");
        let existing =
            assigned.into_iter().filter(|(_, it)| self.source.topology.placement(it).is_some());
        self.lanes = existing
            .map(|(task, local)| {
                let remote = Partition::new(names[&local.topic].clone(), local.index);
                (local, (task, remote))
            })
            .collect();
        self.target_topics = Arc::new(remote.into_iter().collect());
        Ok(())
    }

    /// Before MM2 first runs, partitions are dealt out as it will deal them, so that its tasks
    /// start under a quota.
    async fn assignments(&self, found: &Found) -> Result<Vec<(u32, Partition)>> {
        if found.tasks.is_empty() {
            let topology = self.source.census.client.topology().await?;
            let all = topology.partitions().map(|(partition, _)| partition);
            let mirrored = all.filter(|it| found.definition.naming.would_mirror(it.topic.as_str()));
            return Ok((0..found.definition.flow.tasks_max.max(1)).cycle().zip(mirrored).collect());
        }
        let numbered = (0..).zip(found.tasks.iter());
        Ok(numbered
            .flat_map(|(n, task)| task.partitions.iter().map(move |it| (n, it.clone())))
            .collect())
    }

    async fn marks(
        &mut self,
        definition: &Definition,
        syncs: &Syncs,
        at: Moment,
    ) -> Result<Vec<(Partition, Route, Mark)>> {
        let local = self.lanes.keys().cloned().collect_vec();
        let remote = self.lanes.values().map(|(_, remote)| remote.clone());
        let remote = remote.filter(|it| self.target.topology.placement(it).is_some()).collect_vec();
        let end =
            if definition.read_committed { Position::LatestCommitted } else { Position::Latest };
        let (sources, targets) = try_join!(
            self.source.logs(local, Ends { start: true, end }),
            self.target.logs(remote, Ends { start: false, end: Position::Latest }),
        )?;
        let marks = self.lanes.iter().map(|(local, (task, remote))| {
            let (source, target) = (sources[local], targets.get(remote).copied());
            let placement = self.target.topology.placement(remote).into_iter();
            let to = placement.flat_map(|it| it.leader.into_iter().chain(it.in_sync_followers()));
            let route = Route { task: *task, from: source.leader, to: to.collect() };
            let first = if definition.starts_at_end { source.end } else { source.start };
            (
                local.clone(),
                route,
                Mark { at, first, source, target, sync: syncs.get(local).copied() },
            )
        });
        Ok(marks.collect())
    }

    /// Thousands of partitions can fall idle behind a marker at once, so one request asks for all.
    async fn pass_markers(&mut self) {
        let asked = self.ledger.tails().into_iter();
        let asked =
            asked.map(|(leader, tails)| self.source.census.client.markers_at(leader, tails));
        for (partition, markers) in join_all(asked.collect_vec()).await.into_iter().flatten() {
            self.ledger.note_empty(&partition, markers);
        }
    }

    /// One that fails is asked for again at the next poll.
    async fn run_errands(&mut self, wall: Timestamp) {
        self.debt = self.debt.saturating_sub(PEEK_BUDGET);
        if self.debt > Bytes::ZERO {
            return;
        }
        let errands = self.ledger.errands(wall).take(MOST_ERRANDS).collect_vec();
        let peeks =
            join_all(errands.iter().map(|errand| self.source.peek(errand)).collect_vec()).await;
        for (errand, outcome) in errands.iter().zip(peeks) {
            if let Ok((peek, read)) = outcome {
                self.debt += read;
                self.ledger.note(errand, peek, wall);
            }
        }
    }
}

impl Side {
    async fn chart(&mut self, topics: &[Topic]) -> Result<()> {
        let (topology, quotas) =
            try_join!(self.census.client.topology_of(topics), self.census.client.quotas())?;
        (self.topology, self.shore.quotas) = (topology, quotas);
        Ok(())
    }

    fn topics(&self) -> Vec<Topic> {
        self.topology.topics.keys().cloned().collect()
    }

    async fn logs(
        &mut self,
        partitions: Vec<Partition>,
        ends: Ends,
    ) -> Result<BTreeMap<Partition, Log>> {
        let Answer { logs, round_trip } =
            self.census.read(self.topology.clone(), partitions, ends).await?;
        self.shore.round_trip = round_trip;
        Ok(logs)
    }

    /// Also returns about how much it read.
    async fn peek(&self, errand: &Errand) -> Result<(Peek, Bytes)> {
        let mut empty = errand.offset..errand.offset;
        for _ in 0..MOST_EMPTY_BATCHES {
            let (records, next) =
                self.census.client.records_at(errand.leader, &errand.partition, empty.end).await?;
            if let Some(first) = records.first() {
                let read =
                    records.iter().flat_map(|record| &record.value).map(|it| it.len() as u64);
                let peek = Peek { empty: empty.start..first.offset, timestamp: first.timestamp };
                return Ok((peek, Bytes(read.sum())));
            }
            if std::mem::replace(&mut empty.end, next) == next {
                break;
            }
        }
        Ok((Peek { empty, timestamp: None }, Bytes::ZERO))
    }
}
