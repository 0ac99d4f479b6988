//! From a flow's rate to its load on each broker, and its claim on each task's quotas.

use std::{collections::BTreeMap, time::Duration};

use super::{
    bucket::{BucketId, Passed},
    claim::{Claim, Need, Role},
    entity,
    pacer::{Mode, Pacer},
    spread::Charge,
};
use crate::{
    model::{ClientId, FetchOnly, Node, QuotaEntity, QuotaKind, Shore},
    sorted::sum_by_key,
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
        self.gauge.routes.last().map_or(0, |(route, _)| route.task + 1)
    }

    /// Flows share all their tasks' quotas of a kind, or none.
    pub fn first_buckets(&self) -> impl Iterator<Item = BucketId> {
        self.kinds().iter().map(|&kind| self.bucket(kind, 0))
    }

    pub(super) fn passed(&self, step: Duration) -> BTreeMap<BucketId, Passed> {
        let at = self.gauge.last.as_ref().map_or(self.now, |last| last.at);
        let mut passed = BTreeMap::new();
        for &kind in self.kinds() {
            for (&task, charges) in self.spread.tasks(kind) {
                let empty = Passed { at, step, bytes: Vec::new() };
                let bytes = &mut passed.entry(self.bucket(kind, task)).or_insert(empty).bytes;
                bytes.extend(charges.iter().map(|(broker, charge)| (*broker, charge.just_passed)));
                sum_by_key(bytes);
            }
        }
        passed
    }

    /// The bytes that cross each broker for each byte mirrored, at about this rate.
    pub fn shares_by_node(&self, rate: Rate) -> impl Iterator<Item = (&Node, f64)> {
        let (rate, nodes) = (rate.max(self.flow().policy.min_rate), self.spread.nodes.iter());
        let shares =
            nodes.map(move |(node, part, _)| (node, self.spread.passing(*part, rate) / rate));
        shares.filter(|&(_, share)| share > 0.0)
    }

    /// Tasks that share a client id give several claims on one quota.
    pub fn claims(&self) -> Vec<(BucketId, Claim)> {
        let mut claims = Vec::new();
        let (mode, need, peak) = (self.mode(), self.need(), self.records.weekly_peak());
        for &kind in self.kinds().iter().filter(|_| self.is_ready()) {
            for (&task, charges) in self.spread.tasks(kind) {
                let needs =
                    charges.iter().map(|(broker, charge)| (*broker, need(charge))).collect();
                claims.push((
                    self.bucket(kind, task),
                    Claim { needs, ..self.claim(kind, task, mode) },
                ));
            }
            claims.extend(self.cover_new_tasks(kind, peak * self.spread.busiest(kind)));
        }
        claims
    }

    fn need(&self) -> impl Fn(&Charge) -> Need {
        let (asked, floor, baseline) = (self.asked(), self.floor(), self.baseline());
        let safe = self.grant.rate.min(self.proven).max(floor);
        move |&Charge { part, partitions, lagging, backlog, .. }| {
            let [wanted, floor, safe] =
                [asked, floor, safe].map(|it| self.spread.passing(part, it));
            let baseline = baseline * part.of_baseline;
            Need { wanted, baseline, floor, safe, partitions, lagging, backlog }
        }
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
        Claim { entity, role, size, mode, needs: Vec::new() }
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
