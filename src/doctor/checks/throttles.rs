//! Replication throttles that have outlived their move, or that no copy can finish under.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, chain};

use super::some_of;
use crate::{
    doctor::{
        facts::Site,
        finding::{Finding, Severity::*},
        tool::Entity,
    },
    model::{BrokerId, Gate, Limit, Partition, ReplicaList, Scope, Side, Topic},
    units::Rate,
};

/// Under this, not even a partition without writes gets anywhere.
const STANDSTILL: Rate = Rate::new(1000.0);

pub fn check(site: &Site) -> Vec<Finding> {
    chain!(unattended(site), forgotten_rates(site), forgotten_lists(site), under_ingest(site))
        .collect()
}

fn unattended(site: &Site) -> Option<Finding> {
    let held = &site.journal.unattended;
    let evidence = format!("no flyball is running, and its journal holds {}", some_of(held));
    let fix = format!("start flyball, or: {}", site.tool.flyball("release"));
    (!held.is_empty()).then(|| site.finding(Warning, "unattended-settings", evidence, fix))
}

/// The rate in force at a gate, and the broker that it is set on unless it is the default.
fn rate(site: &Site, broker: BrokerId, gate: Gate) -> Option<(Rate, Option<BrokerId>)> {
    let rate = Rate::new(site.broker_value(broker, &gate.to_string())?);
    let own = site.layout().throttles.limits.get(&Limit::Throttle(broker, gate))?;
    (rate < Rate::MAX).then_some((rate, own.map(|_| broker)))
}

fn forgotten_rates(site: &Site) -> impl Iterator<Item = Finding> {
    let moves = site.layout().reassignments.values();
    let moving: BTreeSet<_> = moves.flat_map(|moving| &moving.replicas).collect();
    let shuffles = |broker| {
        let survey = site.seen.surveys.get(&broker);
        survey.is_none_or(|it| it.value.replicas.values().any(|replica| replica.future.is_some()))
    };
    let (mut forgotten, mut in_use) = (BTreeMap::new(), BTreeSet::new());
    for (&broker, gate) in site.brokers.keys().cartesian_product(Gate::ALL) {
        let Some((rate, set_on)) = rate(site, broker, gate) else { continue };
        forgotten.insert((set_on, gate), rate);
        if moving.contains(&broker)
            || (gate == Gate::LogDir && shuffles(broker))
            || site.journal.limits.contains(&Limit::Throttle(broker, gate))
        {
            in_use.insert((set_on, gate));
        }
    }
    forgotten.retain(|key, _| !in_use.contains(key));
    forgotten.into_iter().map(|((set_on, gate), rate)| {
        let (place, entity) = match set_on {
            Some(broker) => (format!("on broker {broker}"), Entity::Broker(broker)),
            None => ("as the cluster's default".into(), Entity::BrokerDefaults),
        };
        let evidence = format!("{gate} is {rate} {place}, and no move needs it");
        site.finding(Warning, "forgotten-rate", evidence, site.tool.delete(entity, gate))
    })
}

fn lists(site: &Site) -> impl Iterator<Item = (&Topic, Side, &ReplicaList)> {
    let lists = site.layout().throttles.lists.iter();
    lists.filter_map(|((topic, side), list)| Some((topic, *side, list.as_ref()?)))
}

fn forgotten_lists(site: &Site) -> impl Iterator<Item = Finding> {
    let moves = &site.layout().reassignments;
    let others = lists(site).filter(|(topic, ..)| !site.journal.lists.contains(*topic));
    others.filter_map(|(topic, side, list)| {
        let is_moving = |index| moves.contains_key(&Partition::new(topic.clone(), index));
        let (needed, stale) = match list {
            ReplicaList::All if moves.keys().any(|it| it.topic == *topic) => return None,
            ReplicaList::All => (BTreeSet::new(), "*".to_owned()),
            ReplicaList::Entries(entries) => {
                let (needed, stale): (_, BTreeSet<_>) =
                    entries.iter().partition(|it| is_moving(it.0));
                stale.first()?;
                (needed, some_of(stale.iter().map(|(index, broker)| format!("{index}:{broker}"))))
            }
        };
        let fix = match needed.is_empty() {
            true => site.tool.delete(Entity::Topic(topic), side),
            false => {
                let list = format!("[{}]", ReplicaList::Entries(needed));
                site.tool.set(Entity::Topic(topic), side, list)
            }
        };
        let evidence = format!(
            "{side} of topic {topic} has {stale} with no move in flight: a replica that falls \
             behind is throttled as it recovers"
        );
        Some(site.finding(Warning, "forgotten-list", evidence, fix))
    })
}

/// A leader's gate counts a listed partition's writes once for each follower.
fn listed_ingest(site: &Site) -> BTreeMap<(BrokerId, Gate), Rate> {
    let mut gates = BTreeMap::<_, Rate>::new();
    for (topic, side, list) in lists(site) {
        let placements = site.topology().topics.get(topic).into_iter().flat_map(|all| all.iter());
        for (index, placement) in (0..).zip(placements) {
            let Some(leader) = placement.leader else { continue };
            let ingest = site.seen.ingest(&Partition::new(topic.clone(), index));
            let followers = placement.replicas.iter().copied().filter(|&it| it != leader);
            let counting = followers.map(|it| if side == Side::Leader { leader } else { it });
            for broker in counting.filter(|&broker| list.covers(index, broker)) {
                *gates.entry((broker, side.gate())).or_default() += ingest;
            }
        }
    }
    gates
}

fn under_ingest(site: &Site) -> impl Iterator<Item = Finding> {
    let governed = site.journal.governed.contains(&Scope::Moves);
    listed_ingest(site).into_iter().filter_map(move |((broker, gate), ingest)| {
        let limit = Limit::Throttle(broker, gate);
        let (rate, _) = rate(site, broker, gate)?;
        if rate > ingest.max(STANDSTILL) || (governed && site.journal.limits.contains(&limit)) {
            return None;
        }
        let evidence = format!(
            "{limit} is {rate}, and the listed partitions' writes alone take {ingest}: a replica \
             that is behind never catches up"
        );
        let enough = (ingest * 2.0).max(Rate::mb_per_second(10.0)).bytes_per_second() as u64;
        let fix = site.tool.set(Entity::Broker(broker), gate, enough);
        Some(site.finding(Serious, "rate-under-ingest", evidence, fix))
    })
}
