//! What Kafka's `kafka-reassign-partitions` does to a cluster.

use std::collections::{BTreeMap, BTreeSet};

use flyball::{
    model::{BrokerId, Gate, Limit, Partition, ReplicaList, Side, Topic, Write},
    units::Rate,
};

use crate::plant::Cluster;

pub type Plan = BTreeMap<Partition, Vec<BrokerId>>;

/// `--execute --additional`, with or without `--throttle`.
pub fn execute(cluster: &mut Cluster, plan: &Plan, throttle: Option<Rate>) {
    if let Some(rate) = throttle {
        set_throttle(cluster, plan, rate);
    }
    for (partition, target) in plan {
        cluster.reassign(partition, target);
    }
}

/// `--verify`: clears throttles once nothing in the cluster is moving.
pub fn verify(cluster: &mut Cluster, plan: &Plan) {
    if !cluster.is_moving() {
        clear_throttle(cluster, plan);
    }
}

/// `--cancel`: clears throttles even while other moves go on.
pub fn cancel(cluster: &mut Cluster, plan: &Plan) {
    plan.keys().for_each(|partition| cluster.cancel(partition));
    clear_throttle(cluster, plan);
}

/// Covers the plan and every running move, overwriting what was there.
pub fn set_throttle(cluster: &mut Cluster, plan: &Plan, rate: Rate) {
    let mut lists = BTreeMap::<(Topic, Side), BTreeSet<(i32, BrokerId)>>::new();
    let running = cluster.reassignments();
    let targets = running.iter().map(|(partition, moving)| (partition, moving.target().collect()));
    for (partition, target) in targets.chain(plan.iter().map(|(key, to)| (key, to.clone()))) {
        let originals = match running.get(partition) {
            Some(moving) => moving.originals().collect(),
            None => cluster.placement(partition).replicas,
        };
        let adding = target.into_iter().filter(|broker| !originals.contains(broker)).collect();
        for (side, brokers) in [(Side::Follower, adding), (Side::Leader, originals)] {
            let list = lists.entry((partition.topic.clone(), side)).or_default();
            list.extend(brokers.into_iter().map(|broker| (partition.index, broker)));
        }
    }
    let involved: BTreeSet<_> = lists.values().flatten().map(|&(_, broker)| broker).collect();
    for ((topic, side), entries) in lists {
        cluster.write(&Write::List(topic, side, Some(ReplicaList::Entries(entries))));
    }
    for (broker, side) in itertools::iproduct!(involved, Side::ALL) {
        let limit = Limit::Throttle(broker, side.gate());
        cluster.write(&Write::Limit(limit, Some(rate.bytes_per_second() as u64)));
    }
}

/// Deletes every broker's rates, and the lists of the plan's topics.
pub fn clear_throttle(cluster: &mut Cluster, plan: &Plan) {
    for (broker, gate) in itertools::iproduct!(cluster.live_brokers(), Gate::ALL) {
        cluster.write(&Write::Limit(Limit::Throttle(broker, gate), None));
    }
    for (partition, side) in itertools::iproduct!(plan.keys(), Side::ALL) {
        cluster.write(&Write::List(partition.topic.clone(), side, None));
    }
}
