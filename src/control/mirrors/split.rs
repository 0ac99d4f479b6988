//! Splits a flow's rate among its tasks and brokers.

use std::{collections::BTreeMap, time::Duration};

use itertools::{Itertools, izip};

use super::{
    bucket::{BucketId, Passed},
    claim::{Claim, Need, Role},
    entity,
    gauge::Traffic,
    pacer::{Mode, Pacer},
};
use crate::{
    model::{BrokerId, ClientId, FetchOnly, Node, QuotaEntity, QuotaKind, Route, Shore},
    units::{Bytes, Rate},
};

/// Tasks that do not exist yet get a quota too, up to this many or twice those that do.
const TASKS_COVERED: u32 = 8;

impl Pacer {
    pub fn fetch_only(&self) -> Option<FetchOnly> {
        let hidden = self.gauge.progress().is_some_and(|progress| progress.writes_hidden);
        self.flow().fetch_only.or(hidden.then_some(FetchOnly::WritesHidden))
    }

    /// The quota that paces it, then any that only backs that one up.
    pub fn kinds(&self) -> &'static [QuotaKind] {
        match self.fetch_only() {
            Some(_) => &[QuotaKind::Fetch],
            None => &[QuotaKind::Produce, QuotaKind::Fetch],
        }
    }

    pub fn bucket(&self, kind: QuotaKind, task: u32) -> BucketId {
        let client_id = self.flow().identity(kind).client_id.of_task(task);
        BucketId { cluster: self.seen.cluster(kind).clone(), kind, client_id }
    }

    pub fn shore(&self, kind: QuotaKind) -> Option<&Shore> {
        self.gauge.progress().map(|progress| match kind {
            QuotaKind::Produce => &progress.target,
            QuotaKind::Fetch => &progress.source,
        })
    }

    pub fn task_count(&self) -> u32 {
        self.gauge.routes.keys().next_back().map_or(0, |route| route.task + 1)
    }

    pub fn shares_quota_with(&self, other: &Self) -> bool {
        let same = |kind: &QuotaKind| {
            other.kinds().contains(kind) && self.bucket(*kind, 0) == other.bucket(*kind, 0)
        };
        self.flow().id != other.flow().id && self.kinds().iter().any(same)
    }

    pub(super) fn passed(&self, step: Duration) -> BTreeMap<BucketId, Passed> {
        let at = self.gauge.last.as_ref().map_or(self.now, |last| last.at);
        let mut passed = BTreeMap::new();
        for &kind in self.kinds() {
            for (task, routes) in &self.gauge.routes.iter().chunk_by(|(route, _)| route.task) {
                let bucket = passed.entry(self.bucket(kind, task));
                let bucket = bucket.or_insert(Passed { at, step, bytes: BTreeMap::new() });
                for (route, traffic) in routes {
                    *bucket.bytes.entry(broker(route, kind)).or_default() += match kind {
                        QuotaKind::Produce => traffic.just_written,
                        QuotaKind::Fetch => traffic.just_mirrored,
                    };
                }
            }
        }
        passed
    }

    pub fn delivered_by_node(&self) -> BTreeMap<Node, Rate> {
        self.by_node(self.gauge.routes.values().map(|traffic| traffic.delivered))
    }

    /// The bytes that cross each broker for each byte mirrored, at about this rate.
    pub fn shares_by_node(&self, rate: Rate) -> BTreeMap<Node, f64> {
        let rate = rate.max(self.flow().policy.min_rate);
        let loads = self.by_node(self.split(rate).into_iter()).into_iter();
        loads.map(|(node, load)| (node, load / rate)).filter(|(_, share)| *share > 0.0).collect()
    }

    fn by_node(&self, rates: impl Iterator<Item = Rate>) -> BTreeMap<Node, Rate> {
        let [mut sent, mut received] = [(); 2].map(|()| BTreeMap::<BrokerId, Rate>::new());
        for ((route, traffic), rate) in self.gauge.routes.iter().zip(rates) {
            *sent.entry(route.from).or_default() += rate;
            let written = rate * traffic.expansion();
            route.to.iter().for_each(|&broker| *received.entry(broker).or_default() += written);
        }
        let mut loads = BTreeMap::<Node, Rate>::new();
        for (cluster, side) in [(&self.seen.source, sent), (&self.seen.target, received)] {
            for (broker, load) in side {
                *loads.entry(Node { cluster: cluster.clone(), broker }).or_default() += load;
            }
        }
        loads
    }

    /// A rate for each route, in order. Each gets its ingest first. The rest goes to tasks by
    /// backlog, so that they finish together, and within a task evenly to its lagging partitions,
    /// as its consumer takes them in turn.
    fn split(&self, rate: Rate) -> Vec<Rate> {
        let mut tasks = BTreeMap::<u32, (Bytes, u32)>::new();
        for (route, traffic) in &self.gauge.routes {
            let (backlog, lagging) = tasks.entry(route.task).or_default();
            *backlog +=
                if traffic.strand.lagging > 0 { traffic.strand.backlog } else { Bytes::ZERO };
            *lagging += traffic.strand.lagging;
        }
        let backlog: Bytes = tasks.values().map(|&(backlog, _)| backlog).sum();
        let (ingest, partitions) = (self.gauge.ingest, self.gauge.partitions);
        let kept_up = rate.min(ingest * 1.05);
        let of_route = |(route, traffic): (&Route, &Traffic)| {
            let (task_backlog, task_lagging) = tasks[&route.task];
            let share = if backlog > Bytes::ZERO {
                let of_task = f64::from(traffic.strand.lagging) / f64::from(task_lagging.max(1));
                task_backlog.0 as f64 / backlog.0 as f64 * of_task
            } else {
                f64::from(traffic.strand.partitions) / f64::from(partitions)
            };
            kept_up * (traffic.ingest / ingest) + rate.saturating_sub(kept_up) * share
        };
        self.gauge.routes.iter().map(of_route).collect()
    }

    /// A route's part of the baseline allows for busy partitions, and for idle ones that may wake.
    fn resting_share(&self, traffic: &Traffic) -> f64 {
        let even = f64::from(traffic.strand.partitions) / f64::from(self.gauge.partitions);
        even.max(traffic.ingest / self.gauge.ingest.max(self.flow().policy.min_rate))
    }

    pub fn claims(&self) -> BTreeMap<BucketId, Claim> {
        let mut claims = BTreeMap::new();
        if !self.is_ready() {
            return claims;
        }
        let (mode, needs, peak) = (self.mode(), self.needs(), self.records.weekly_peak());
        for &kind in self.kinds() {
            let mut peaks = BTreeMap::<Option<BrokerId>, Rate>::new();
            let routes = self.gauge.routes.iter().zip(&needs);
            for (task, routes) in &routes.chunk_by(|((route, _), _)| route.task) {
                let claim = claims.entry(self.bucket(kind, task));
                let claim = claim.or_insert_with(|| self.claim(kind, task, mode));
                for ((route, traffic), need) in routes {
                    let scale = if kind == QuotaKind::Produce { traffic.expansion() } else { 1.0 };
                    *claim.needs.entry(broker(route, kind)).or_default() += need.scaled(scale);
                    *peaks.entry(broker(route, kind)).or_default() +=
                        peak * self.resting_share(traffic) * scale;
                }
            }
            claims
                .extend(self.cover_new_tasks(kind, peaks.into_values().max().unwrap_or_default()));
        }
        claims
    }

    /// For each route, in order.
    fn needs(&self) -> Vec<Need> {
        let (floor, baseline) = (self.floor(), self.baseline());
        let safe = self.grant.rate.min(self.proven).max(floor);
        let routes = self.gauge.routes.values();
        izip!(routes, self.split(self.asked()), self.split(floor), self.split(safe))
            .map(|(traffic, asked, floor, safe)| Need {
                wanted: asked,
                baseline: baseline * self.resting_share(traffic),
                floor,
                safe,
                lagging: traffic.strand.lagging,
                backlog: traffic.strand.backlog,
            })
            .collect()
    }

    /// A client id has no limit until it has a quota. Task `n` carries at most about one part
    /// in `n + 1`, as there must be that many tasks for it to exist.
    fn cover_new_tasks(&self, kind: QuotaKind, peak: Rate) -> Vec<(BucketId, Claim)> {
        let running = self.task_count();
        let covered = match self.flow().identity(kind).client_id {
            ClientId::Shared(_) => 0,
            ClientId::PerTask { .. } => TASKS_COVERED.max(running * 2).max(self.flow().tasks_max),
        };
        let mode = if self.mode() == Mode::Boosted { Mode::Boosted } else { Mode::Resting };
        let cover = |task: u32| {
            let mut need = Need { baseline: peak / f64::from(task + 1), ..Need::default() };
            // With a backlog, a new task would send a window's worth of its quota at once.
            if self.has_backlog() {
                need.baseline =
                    need.baseline * (self.floor() / self.records.weekly_peak()).min(1.0);
                need.lagging = self.gauge.partitions.div_ceil(task + 1);
                need.backlog = self.gauge.lag().bytes;
            }
            let needs = [(None, need)].into();
            (self.bucket(kind, task), Claim { needs, ..self.claim(kind, task, mode) })
        };
        // There are never more tasks than partitions, but a new topic brings both at once.
        let possible = self.gauge.partitions.max(self.flow().tasks_max.min(TASKS_COVERED));
        (running..covered.min(possible)).map(cover).collect()
    }

    fn claim(&self, kind: QuotaKind, task: u32, mode: Mode) -> Claim {
        let role = match kind {
            QuotaKind::Produce => Role::Produce,
            QuotaKind::Fetch => Role::Fetch {
                backs_up: self.fetch_only().is_none(),
                largest_batch: self.gauge.progress().map_or(Bytes::ZERO, |it| it.largest_batch),
            },
        };
        let (entity, size) = (self.entity(kind, task).entity, self.flow().request_size(kind));
        Claim { entity, role, size, mode, needs: BTreeMap::new() }
    }

    pub fn entity(&self, kind: QuotaKind, task: u32) -> entity::Choice {
        let identity = self.flow().identity(kind);
        let has_quota = |entity: &QuotaEntity| {
            let quotas = self.shore(kind).map(|shore| &shore.quotas);
            quotas.is_some_and(|quotas| quotas.contains_key(&(entity.clone(), kind)))
        };
        entity::choose(identity.user.as_deref(), &identity.client_id.of_task(task), has_quota)
    }
}

/// The broker that charges a route's bytes to a quota.
fn broker(route: &Route, kind: QuotaKind) -> Option<BrokerId> {
    match kind {
        QuotaKind::Produce => route.to.first().copied(),
        QuotaKind::Fetch => Some(route.from),
    }
}
