//! The quotas on MirrorMaker 2's clients.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use crate::{
    control::mirrors::entity,
    doctor::{
        facts::{Facts, Mirror, Site, key::TOPIC_MESSAGE_BYTES},
        finding::{Finding, Severity::*},
        tool::Entity,
    },
    model::{ClientId, EntityName, Flow, Limit, Partition, QuotaEntity, QuotaKind},
    state::claims::is_signed,
    units::Rate,
};

/// A broker refuses a fetch that is larger than this many seconds of the quota.
const WINDOW_SECONDS: u64 = 11;

/// A flow's consumers at its source, or its producers at its target.
struct Leg<'a> {
    facts: &'a Facts,
    mirror: &'a Mirror,
    flow: &'a Flow,
    site: &'a Site,
    kind: QuotaKind,
    mirrored: Vec<(Partition, Rate)>,
}

pub fn check(facts: &Facts) -> Vec<Finding> {
    let legs = legs(facts).collect_vec();
    let misdirected = facts.sites.values().flat_map(|site| misdirected(site, &legs));
    legs.iter().flat_map(Leg::check).chain(misdirected).collect()
}

/// Only the broker knows the user of a client certificate.
pub fn unknown_users(facts: &Facts) -> impl Iterator<Item = String> {
    legs(facts).filter_map(|Leg { flow, site, kind, .. }| {
        let of_user = |(it, _): &(QuotaEntity, _)| matches!(it.user, Some(EntityName::Named(_)));
        let key = if kind == QuotaKind::Fetch { "source-user" } else { "target-user" };
        (flow.identity(kind).user.is_none() && site.quotas.keys().any(of_user))
            .then(|| format!("users' quotas on flow {}: name its user with {key}", flow.id))
    })
}

fn legs(facts: &Facts) -> impl Iterator<Item = Leg<'_>> {
    facts.mirrors.iter().flat_map(move |mirror| {
        [(QuotaKind::Fetch, &mirror.source), (QuotaKind::Produce, &mirror.target)].map(
            |(kind, at)| {
                let (flow, mirrored) = (&mirror.definition.flow, facts.mirrored(mirror));
                Leg { facts, mirror, flow, site: &facts.sites[at], kind, mirrored }
            },
        )
    })
}

impl Leg<'_> {
    fn check(&self) -> Vec<Finding> {
        let in_force =
            self.client_ids().filter_map(|id| self.in_force(&id)).unique_by(QuotaEntity::to_string);
        let of_quotas = in_force.flat_map(|entity| {
            let quota = self.site.quotas[&(entity.clone(), self.kind)];
            let target = &self.facts.sites[&self.mirror.target];
            let steered = is_signed(quota) && target.journal.governed.contains(&self.flow.scope());
            let found = chain!(
                self.headroom(&entity, quota),
                self.stall(&entity, quota),
                self.shared(&entity)
            );
            found.filter(move |_| !steered)
        });
        of_quotas.chain(self.client_ids().flat_map(|id| self.shadowed(&id))).collect()
    }

    fn tasks(&self) -> u32 {
        self.flow.tasks_max.min(self.mirrored.len() as u32).max(1)
    }

    fn client_ids(&self) -> impl Iterator<Item = String> {
        (0..self.tasks()).map(|task| self.flow.identity(self.kind).client_id.of_task(task)).dedup()
    }

    fn in_force(&self, client_id: &str) -> Option<QuotaEntity> {
        let has_quota = |it: &QuotaEntity| self.site.quotas.contains_key(&(it.clone(), self.kind));
        entity::in_force(self.flow.identity(self.kind).user.as_deref(), client_id, has_quota)
    }

    fn is_shared(&self, entity: &QuotaEntity) -> bool {
        entity.client_id.is_none()
            || matches!(self.flow.identity(self.kind).client_id, ClientId::Shared(_))
    }

    fn describe(&self, entity: &QuotaEntity) -> Limit {
        Limit::Quota(entity.clone(), self.kind)
    }

    fn set(&self, entity: &QuotaEntity, rate: Rate) -> String {
        self.site.tool.set(Entity::Quota(entity), self.kind, rate.bytes_per_second().ceil())
    }

    /// The least that the busiest of `buckets` carries on the busiest broker.
    fn need(&self, buckets: u32) -> Rate {
        let mut brokers = BTreeMap::<_, (Rate, Rate)>::new();
        for (partition, ingest) in &self.mirrored {
            let topic = match self.kind {
                QuotaKind::Fetch => partition.topic.clone(),
                QuotaKind::Produce => self.mirror.definition.naming.target_topic(&partition.topic),
            };
            let placement = self.site.topology().placement(&Partition::new(topic, partition.index));
            let (sum, most) = brokers.entry(placement.and_then(|it| it.leader)).or_default();
            (*sum, *most) = (*sum + *ingest, *ingest.max(most));
        }
        let needs = brokers.into_iter().map(|(leader, (sum, most))| {
            // The partitions that the target has yet to create may go to any of its brokers.
            let spread = if leader.is_some() { 1 } else { self.site.topology().brokers.len() };
            most.max(sum / (f64::from(buckets) * spread as f64))
        });
        needs.max().unwrap_or_default()
    }

    fn headroom(&self, entity: &QuotaEntity, quota: u64) -> Option<Finding> {
        let need = self.need(if self.is_shared(entity) { 1 } else { self.tasks() });
        let (quota, margin) = (Rate::new(quota as f64), self.flow.policy.margin);
        let (severity, harm) = match quota {
            _ if quota <= need => (Serious, "it falls ever further behind"),
            _ if quota < need * margin => (Warning, "it has little to catch up with"),
            _ => return None,
        };
        let evidence = format!(
            "{} is {quota}, and flow {} needs {need} of it on one broker: {harm}",
            self.describe(entity),
            self.flow.id
        );
        Some(self.site.finding(
            severity,
            "quota-no-headroom",
            evidence,
            self.set(entity, need * (margin * 2.0)),
        ))
    }

    fn stall(&self, entity: &QuotaEntity, quota: u64) -> Option<Finding> {
        let topics = self.mirrored.iter().map(|(partition, _)| &partition.topic).dedup();
        let sizes = topics
            .filter_map(|it| Some((self.site.topic_value::<u64>(it, TOPIC_MESSAGE_BYTES)?, it)));
        let (size, topic) = sizes.max().filter(|_| self.kind == QuotaKind::Fetch)?;
        let evidence = format!(
            "{} is {}, and topic {topic} admits batches of {size} bytes: one such would stall flow \
             {} for ever",
            self.describe(entity),
            Rate::new(quota as f64),
            self.flow.id
        );
        let fix = self.set(entity, Rate::new(size as f64 / 5.0));
        (size / WINDOW_SECONDS > quota)
            .then(|| self.site.finding(Warning, "quota-under-batch", evidence, fix))
    }

    fn shared(&self, entity: &QuotaEntity) -> Option<Finding> {
        let (by, fix) = if entity.client_id.is_none() {
            let each = QuotaEntity { client_id: Some(EntityName::Default), ..entity.clone() };
            let quota = Rate::new(self.site.quotas[&(entity.clone(), self.kind)] as f64);
            let fix = format!("give each client its own: {}", self.set(&each, quota));
            ("all its tasks, its heartbeats and its offset commits", fix)
        } else if self.is_shared(entity) && self.tasks() > 1 {
            (
                "all its tasks",
                "remove the producer's client.id, so that each task has its own".into(),
            )
        } else {
            return None;
        };
        let evidence =
            format!("in flow {}, {} is shared by {by}", self.flow.id, self.describe(entity));
        Some(self.site.finding(Warning, "quota-shared", evidence, fix))
    }

    /// Quotas that name this very client, and lose to one that does not.
    fn shadowed(&self, client_id: &str) -> Option<Finding> {
        let winner = self.in_force(client_id).filter(|it| named_client(it).is_none())?;
        let client_id = Some(EntityName::Named(client_id.into()));
        let (loser, &quota) = [Some(EntityName::Default), None].into_iter().find_map(|user| {
            let entity = QuotaEntity { user, client_id: client_id.clone() };
            self.site.quotas.get(&(entity.clone(), self.kind)).map(|quota| (entity, quota))
        })?;
        let evidence = format!(
            "{} has no effect, as the quota of {winner} comes first",
            self.describe(&loser)
        );
        let fix = self.set(&QuotaEntity { client_id, ..winner }, Rate::new(quota as f64));
        Some(self.site.finding(Warning, "quota-shadowed", evidence, fix))
    }

    /// Whether someone who gave a quota to `id` may have meant this leg.
    fn resembles(&self, id: &str) -> bool {
        let ids = [&self.flow.producer, &self.flow.consumer].map(|identity| &identity.client_id);
        let is_start = |of: &&ClientId| {
            of.of_task(0).strip_prefix(id).is_some_and(|rest| rest.starts_with(['|', '-']))
        };
        let lower = id.to_lowercase();
        let says = |words: [&str; 2]| words.iter().any(|word| lower.contains(word));
        (ids.iter().any(|of| of.includes(id) || is_start(of))
            || id == self.mirror.definition.connector_name()
            || says(["mirror", "mm2"]))
            && !says(["heartbeat", "checkpoint"])
    }
}

fn named_client(entity: &QuotaEntity) -> Option<&str> {
    match &entity.client_id {
        Some(EntityName::Named(id)) => Some(id),
        _ => None,
    }
}

fn misdirected(site: &Site, legs: &[Leg]) -> Vec<Finding> {
    let finding = |((entity, kind), &quota): (&(QuotaEntity, QuotaKind), _)| {
        let id = named_client(entity)?;
        let is_here = |leg: &&Leg| leg.site.id == site.id && leg.kind == *kind;
        if legs.iter().filter(is_here).any(|leg| leg.flow.identity(*kind).client_id.includes(id)) {
            return None;
        }
        let alike = legs.iter().filter(|leg| leg.kind == *kind && leg.resembles(id));
        let leg = alike.min_by_key(|leg| !is_here(leg))?;
        let right = leg.client_ids().next()?;
        let evidence = format!(
            "{} applies to no client of flow {}, whose first is {right} in cluster {}",
            leg.describe(entity),
            leg.flow.id,
            leg.site.id
        );
        let right = QuotaEntity { client_id: Some(EntityName::Named(right)), ..entity.clone() };
        let fix = format!("for each task: {}", leg.set(&right, Rate::new(quota as f64)));
        Some(site.finding(Warning, "quota-wrong-client", evidence, fix))
    };
    site.quotas.iter().filter_map(finding).collect()
}
