//! Says what holds a flow back.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use itertools::Itertools;

use super::{
    bucket::{Bucket, BucketId},
    pacer::{Mode, Pacer, STALLED_AFTER},
};
use crate::{
    control::budget::Resource,
    model::{Concern, Diagnosis, FlowReport, Lag, Limit, TaskState, Topic},
    units::Rate,
};

const WORST_TOPICS: usize = 10;
/// A loss is told for long enough to be seen after a night.
const LOSS_TOLD: Duration = Duration::from_hours(24);
/// Heartbeats have stopped once three are missing, and for at least this long.
const HEARTBEATS_STOPPED: Duration = Duration::from_secs(15);
/// A quota that held a flow back this lately may still be why it is slow.
const PRESSED_LATELY: Duration = Duration::from_secs(10);
/// From a window's emptying to the reading that shows the client going on.
const RESUMING: Duration = Duration::from_secs(3);
/// A cluster is the slow one when it answers this much later, and three times later, than the other.
const SLOW_ANSWER: Duration = Duration::from_millis(10);
/// Records that wait this long in the producer show that it is the slow leg.
const SLOW_PRODUCER: Duration = Duration::from_secs(1);

pub type Buckets = BTreeMap<BucketId, Bucket>;

impl Pacer {
    pub fn report(&self, buckets: &Buckets, sharer: Option<&Self>) -> FlowReport {
        let policy = &self.flow().policy;
        let progress = self.gauge.progress();
        let fresh = progress.filter(|_| !self.is_blind());
        let own = self.own(buckets);
        let ignored = own.iter().find(|(_, bucket)| bucket.is_ignored(self.now));
        let mut concerns = self.alarms();
        concerns.extend(ignored.map(|(limit, _)| Concern::QuotaIgnored(limit.clone())));
        concerns.extend(self.notes(sharer));
        let quota = |(limit, bucket): &(Limit, &Bucket)| Some((limit.clone(), bucket.value()?));
        FlowReport {
            scope: self.flow().scope(),
            diagnosis: self.diagnosis(buckets),
            concerns,
            priority: policy.priority,
            rpo: policy.rpo,
            lag: fresh.map(|progress| progress.lag),
            critical_lag: fresh.and_then(|progress| progress.critical),
            worst_topics: fresh.map(|progress| worst(&progress.topics)).unwrap_or_default(),
            eta: self.eta(),
            tasks: self.seen.tasks.len(),
            ingest: self.gauge.ingest,
            delivered: self.gauge.delivered,
            allowed: if self.mode() == Mode::Resting { self.baseline() } else { self.grant.rate },
            floor: self.floor(),
            terms: self.terms,
            expansion: self.gauge.expansion(),
            quotas: own.iter().filter_map(quota).collect(),
            quota_confirmed: self.quota_confirmed && ignored.is_none(),
            boosted_until: self.records.boosted_until(self.wall),
            retention_left: progress.and_then(|progress| progress.retention_left),
            lost_records: progress.map_or(0, |progress| progress.lost),
            heartbeat_age: self.heartbeat_age(),
            clock_skew: progress.and_then(|progress| progress.clock_skew),
            worker: self.seen.worker.clone().and_then(Result::ok),
        }
    }

    fn own<'a>(&self, buckets: &'a Buckets) -> Vec<(Limit, &'a Bucket)> {
        let clients = self.kinds().iter().cartesian_product(0..self.task_count());
        let found = clients.filter_map(|(&kind, task)| {
            let bucket = buckets.get(&self.bucket(kind, task))?;
            Some((Limit::Quota(self.entity(kind, task).entity, kind), bucket))
        });
        found.dedup_by(|one, next| one.0 == next.0).collect()
    }

    /// Whether something else than a quota holds it back. To fall short of the grant does not
    /// show that: so does a flow whose quota is still on its way up.
    pub fn is_slower_than_quota(&self, buckets: &Buckets) -> bool {
        let is_pressed = |task| self.was_pressed(buckets, task, PRESSED_LATELY);
        self.is_unbound() && !(0..self.task_count()).any(is_pressed)
    }

    /// A task that has burst through its window is silent until that empties, and has not stalled.
    fn has_stalled_task(&self, buckets: &Buckets) -> bool {
        let mut still = self.gauge.moved.iter().filter(|it| self.now.since(*it.1) >= STALLED_AFTER);
        self.is_stalled() && still.any(|(&task, _)| !self.was_pressed(buckets, task, RESUMING))
    }

    fn was_pressed(&self, buckets: &Buckets, task: u32, within: Duration) -> bool {
        let pressed_at = |&kind| buckets.get(&self.bucket(kind, task))?.pressed_at;
        self.kinds().iter().filter_map(pressed_at).any(|at| self.now.since(at) <= within)
    }

    pub fn eta(&self) -> Option<Duration> {
        let drain = self.gauge.delivered.saturating_sub(self.gauge.ingest);
        let moving = self.behind_since.is_some() && !self.is_blind() && !self.is_stalled();
        self.gauge.lag().bytes.time_at(drain).filter(|_| moving && drain > Rate::new(1000.0))
    }

    fn heartbeat_age(&self) -> Option<Duration> {
        let last = self.gauge.last.as_ref()?;
        Some(last.at.since(last.value.heartbeat?.last))
    }

    /// In a slow drain heartbeats wait their turn, but then other records show that it lives.
    fn heartbeats_stopped(&self) -> bool {
        let Some(beat) = self.gauge.progress().and_then(|it| it.heartbeat) else { return false };
        let patience = HEARTBEATS_STOPPED.max(beat.interval * 3);
        self.now.since(self.gauge.active_at) > patience && self.heartbeat_age() > Some(patience)
    }

    fn failed_task(&self) -> Option<u32> {
        (0..).zip(&self.seen.tasks).find(|(_, state)| **state == TaskState::Failed).map(|it| it.0)
    }

    fn is_running(&self) -> bool {
        self.seen.tasks.contains(&TaskState::Running)
    }

    fn diagnosis(&self, buckets: &Buckets) -> Diagnosis {
        let loses_ground = self.grant.rate < self.gauge.ingest && self.mode() != Mode::Boosted;
        if self.failed_task().is_some() {
            Diagnosis::TaskFailed
        } else if self.is_blind() {
            Diagnosis::Unknown
        } else if self.has_stalled_task(buckets) || self.heartbeats_stopped() {
            Diagnosis::Stalled
        } else if self.behind_since.is_none() {
            Diagnosis::CaughtUp
        } else if !self.is_running() {
            Diagnosis::Stalled
        } else if self.mode() == Mode::Loose && self.is_slower_than_quota(buckets) {
            self.slow_part()
        } else if matches!(self.grant.limited_by, Some(Resource::Link(_))) {
            Diagnosis::LinkBudget
        } else if self.yielding || loses_ground && self.grant.limited_by.is_some() {
            Diagnosis::HeldBack
        } else if loses_ground {
            Diagnosis::Capped
        } else {
            Diagnosis::CatchingUp
        }
    }

    /// For a flow that does not use its quota.
    fn slow_part(&self) -> Diagnosis {
        let (source, target) = self.gauge.round_trips;
        let is_slower = |one: Duration, other: Duration| one > (other * 3).max(other + SLOW_ANSWER);
        let worker = self.seen.worker.as_ref().and_then(|metrics| metrics.as_ref().ok());
        let in_producer =
            worker.and_then(|it| Some(it.replication_latency?.saturating_sub(it.record_age?)));
        let lagging: u32 = self.gauge.traffic().map(|traffic| traffic.strand.lagging).sum();
        match in_producer {
            Some(wait) if wait > SLOW_PRODUCER => Diagnosis::ProduceLegSlow,
            None if is_slower(target, source) => Diagnosis::ProduceLegSlow,
            _ if is_slower(source, target) => Diagnosis::ConsumeLegSlow,
            _ if lagging > self.task_count() => Diagnosis::TooFewTasks,
            Some(_) => Diagnosis::ConsumeLegSlow,
            // With one request in flight, the producer is the narrower leg by default.
            None => Diagnosis::ProduceLegSlow,
        }
    }

    /// What is wrong now, worst first.
    fn alarms(&self) -> Vec<Concern> {
        let policy = &self.flow().policy;
        let progress = self.gauge.progress();
        let late = self.time_left().is_some_and(|left| self.eta().is_none_or(|eta| eta > left));
        let critical = progress.and_then(|progress| progress.critical).unwrap_or_default();
        let held_together = critical.age > policy.rpo && critical.bytes < self.gauge.lag().bytes;
        let missing = self.seen.worker.clone().and_then(Result::err);
        [
            self.gauge
                .lost_at
                .filter(|&at| self.now.since(at) < LOSS_TOLD)
                .map(|_| Concern::RecordsLost),
            progress.and_then(|progress| progress.retention_left).map(|_| Concern::RetentionNear),
            (self.gauge.lag().age > policy.rpo).then_some(Concern::RpoMissed),
            policy.catch_up_within.filter(|_| late).map(Concern::DeadlineAtRisk),
            self.failed_task().map(Concern::TaskFailed),
            (progress.is_some() && !self.is_running()).then_some(Concern::NotRunning),
            self.heartbeats_stopped().then_some(Concern::HeartbeatsStopped),
            self.seen.trouble.clone().map(Concern::Unreadable),
            self.records.fault.as_ref().map(|fault| Concern::Unreadable(fault.to_string())),
            missing.map(Concern::MetricsMissing),
            held_together.then_some(Concern::CriticalTopicsLag),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// How it is governed, where that is not the usual way.
    fn notes(&self, sharer: Option<&Self>) -> impl Iterator<Item = Concern> {
        let flow = self.flow();
        let shadows = self.kinds().iter().filter_map(|&kind| self.entity(kind, 0).shadow).dedup();
        let shared = sharer.map(|other| {
            let prefix = if flow.dedicated { format!("{}.", flow.id) } else { String::new() };
            let by = format!("{prefix}producer.override.client.id={}", flow.id);
            Concern::SharedQuota { with: other.flow().id.clone(), by }
        });
        let raised =
            self.records.raised.map(|it| Concern::TasksRaised { from: it.from, to: it.to });
        let fetch_only = self.fetch_only().map(Concern::FetchOnly);
        shadows.map(Concern::Shadowed).chain(shared).chain(fetch_only).chain(raised)
    }
}

fn worst(topics: &BTreeMap<Topic, Lag>) -> Vec<(Topic, Lag)> {
    let worst =
        topics.iter().k_smallest_by_key(WORST_TOPICS, |(_, lag)| Reverse((lag.age, lag.bytes)));
    worst.map(|(topic, &lag)| (topic.clone(), lag)).collect()
}
