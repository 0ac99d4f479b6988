//! Where leaders and replicas lie, and what that leaves of `min.insync.replicas`.

use std::collections::BTreeMap;

use itertools::{Itertools, chain};

use super::some_of;
use crate::{
    doctor::{
        facts::{Site, key::MIN_IN_SYNC},
        finding::{Finding, Severity::*},
        tool::Entity,
    },
    model::{BrokerId, Partition, Placement, Topic},
};

/// Leaders are skewed at this multiple of a fair share, and this many over it.
const SKEWED: (f64, f64) = (1.4, 10.0);

type Partitions<'a> = [(Partition, &'a Placement)];

pub fn check(site: &Site) -> Vec<Finding> {
    let partitions = site.partitions().collect_vec();
    let topics = partitions.chunk_by(|one, next| one.0.topic == next.0.topic);
    let of_topics = topics.flat_map(|of_topic| {
        let topic = &of_topic[0].0.topic;
        let minimum = site.topic_value(topic, MIN_IN_SYNC);
        chain!(
            spread(site, topic, of_topic),
            minimum.and_then(|it| in_sync(site, topic, of_topic, it))
        )
    });
    chain!(skew(site), rackless(site), of_topics).collect()
}

fn skew(site: &Site) -> Vec<Finding> {
    let brokers = &site.topology().brokers;
    let mut groups = BTreeMap::<String, Vec<BrokerId>>::new();
    for (&id, broker) in brokers {
        groups.insert(format!("broker {id}"), vec![id]);
        broker
            .rack
            .iter()
            .for_each(|rack| groups.entry(format!("rack {rack}")).or_default().push(id));
    }
    let leaders = site.leaders();
    let preferred =
        site.user_partitions().filter_map(|(_, it)| it.replicas.first().copied()).counts();
    let all = leaders.values().sum::<usize>();
    let idlest = brokers.keys().min_by_key(|id| preferred.get(id));
    let finding = |(name, members): (String, Vec<BrokerId>)| {
        let fair = (all * members.len()) as f64 / brokers.len() as f64;
        let is_skewed = |led: usize| led as f64 > (fair * SKEWED.0).max(fair + SKEWED.1);
        let [led, meant] =
            [&leaders, &preferred].map(|of| members.iter().filter_map(|id| of.get(id)).sum());
        let fix = match is_skewed(meant) {
            false => site.tool.elect_preferred_leaders(),
            true => format!(
                "put other brokers first in some replica lists, or: {}",
                site.tool.flyball(format_args!("move --fill {}", idlest?))
            ),
        };
        let evidence =
            format!("{name} leads {led} of {all} partitions, and its share is {fair:.0}");
        is_skewed(led).then(|| site.finding(Warning, "leader-skew", evidence, fix))
    };
    groups.into_iter().filter_map(finding).collect()
}

fn rackless(site: &Site) -> Option<Finding> {
    let topology = site.topology();
    let without = topology.brokers.keys().filter(|&&id| topology.rack(id).is_none()).collect_vec();
    (!without.is_empty() && !topology.racks().is_empty()).then(|| {
        let evidence = format!("broker {} has no rack, while others have", some_of(without));
        site.finding(
            Warning,
            "rack-missing",
            evidence,
            "set broker.rack in server.properties, and restart",
        )
    })
}

/// A partition with a replica of unknown rack is not judged.
fn spread(site: &Site, topic: &Topic, partitions: &Partitions) -> Option<Finding> {
    let topology = site.topology();
    let available = topology.racks().len();
    let bunched = partitions.iter().filter_map(|(partition, placement)| {
        let racks: Vec<_> =
            placement.replicas.iter().map(|&id| topology.rack(id)).collect::<Option<_>>()?;
        let is_bunched = racks.iter().unique().count() < racks.len().min(available);
        is_bunched.then(|| format!("{} ({})", partition.index, racks.join(", ")))
    });
    let bunched = Some(some_of(bunched)).filter(|bunched| !bunched.is_empty())?;
    let evidence = format!("topic {topic} uses fewer racks than it could, in partition {bunched}");
    let fix = format!(
        "make PLAN with kafka-reassign-partitions.sh --generate, which heeds racks, then: {}",
        site.tool.flyball("move PLAN")
    );
    Some(site.finding(Warning, "rack-spread", evidence, fix))
}

fn in_sync(site: &Site, topic: &Topic, partitions: &Partitions, minimum: usize) -> Option<Finding> {
    let replicas = partitions.iter().map(|(_, placement)| placement.replicas.len()).min()?;
    let setting = format!("topic {topic} has {replicas} replicas and {MIN_IN_SYNC}={minimum}");
    let set = |value: usize| site.tool.set(Entity::Topic(topic), MIN_IN_SYNC, value);
    let short =
        partitions.iter().filter(|(_, it)| it.in_sync.len() < minimum.min(it.replicas.len()));
    let short = some_of(short.map(|(partition, _)| partition.index));
    let (severity, check, harm, fix) = if !short.is_empty() {
        let harm = format!("partition {short} has fewer in sync, and refuses acks=all writes");
        (Serious, "under-min-insync", harm, "bring back the brokers that are down or behind".into())
    } else if minimum > replicas {
        let harm = "older brokers refuse acks=all writes, and newer ones lower the minimum unasked";
        (Warning, "min-insync-over-replicas", harm.into(), set((replicas - 1).max(1)))
    } else if minimum == replicas && replicas > 1 {
        let harm = "acks=all writes stop whenever one of their brokers restarts";
        (
            Warning,
            "min-insync-no-spare",
            harm.into(),
            format!("add a replica, or: {}", set(replicas - 1)),
        )
    } else if depends_on_one_rack(site, partitions, minimum) {
        let harm = "acks=all writes stop if the rack with most of them is lost";
        (
            Warning,
            "min-insync-one-rack",
            harm.into(),
            "use a third rack, or as many replicas in each".into(),
        )
    } else if minimum == 1
        && replicas > 2
        && site.topology().racks().len() > 1
        && !topic.as_str().starts_with("__")
    {
        let harm = "a write may be acknowledged from one rack alone. It is no quicker for that, as \
                    acks=all waits for every in-sync replica";
        (Note, "min-insync-of-one", harm.into(), set(2))
    } else {
        return None;
    };
    Some(site.finding(severity, check, format!("{setting}: {harm}"), fix))
}

fn depends_on_one_rack(site: &Site, partitions: &Partitions, minimum: usize) -> bool {
    partitions.iter().any(|(_, placement)| {
        let racks = placement.replicas.iter().filter_map(|&id| site.topology().rack(id)).counts();
        let largest = racks.values().max().filter(|_| racks.len() > 1);
        largest.is_some_and(|largest| placement.replicas.len() - largest < minimum)
    })
}
