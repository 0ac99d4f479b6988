//! Makes the plan that empties brokers.

use std::{cmp::Reverse, collections::BTreeSet};

use itertools::Itertools;

use super::{
    Disks, Draft, Finding, Move, OwnTopics, Problem,
    check::{Checker, lost_racks},
    rack_count, replaced, weight, weights,
};
use crate::model::{BrokerId, ClusterObservation, Partition};

/// Moves the replicas on `brokers`, and no others, so the fewest bytes are copied. Largest first,
/// each goes to the emptiest broker among those that keep its partition in the most racks.
///
/// It covers the partitions that are `wanted` and that nobody is moving.
pub fn drain(
    brokers: &BTreeSet<BrokerId>,
    wanted: impl Fn(&Partition) -> bool,
    cluster: &ClusterObservation,
    own: &OwnTopics,
    max_disk_use: u8,
) -> Draft {
    let layout = &cluster.layout.value;
    let mut draft = Draft::default();
    let checker = Checker::new(cluster);
    let unknown = checker.absent(brokers).filter(|p| matches!(p, Problem::UnknownBroker { .. }));
    draft.findings.extend(unknown.map(Finding::from));

    let mut disks = Disks::new(cluster, max_disk_use);
    let mut weights = weights(cluster);
    weights.retain(|broker, _| !brokers.contains(broker));
    let affected = layout.topology.partitions().filter(|(partition, placement)| {
        placement.replicas.iter().any(|broker| brokers.contains(broker))
            && !layout.reassignments.contains_key(partition)
            && wanted(partition)
    });
    let steps = affected.map(|(partition, placement)| {
        let mut step = Move::new(partition, placement, placement.replicas.clone(), cluster);
        let dead =
            |id: &BrokerId| brokers.contains(id) && !layout.topology.brokers.contains_key(id);
        step.abandoned = step.from.iter().copied().filter(dead).collect();
        step
    });

    for mut step in steps.sorted_by_key(|step| Reverse(step.size)) {
        let mut stranded = None;
        for old in step.from.iter().copied().filter(|broker| brokers.contains(broker)) {
            let racks_with = |new| {
                let mut staying = replaced(&step.to, old, new);
                staying.retain(|broker| !brokers.contains(broker));
                rack_count(&staying, cluster)
            };
            let best = weights
                .iter_mut()
                .filter(|(new, _)| !step.to.contains(new) && disks.fits(**new, None, step.size))
                .min_by_key(|(new, total)| (Reverse(racks_with(**new)), **total));
            if let Some((&new, total)) = best {
                *total += weight(step.size);
                disks.add(new, None, step.size);
                step.to = replaced(&step.to, old, new);
            } else if own.contains(&step.partition.topic)
                && (step.to.len() - 1) * 2 >= step.from.len()
            {
                // flyball sized its topics for the larger cluster. They must not block its shrinking.
                step.to.retain(|&broker| broker != old);
            } else {
                stranded = Some(Problem::NoTarget(old));
            }
        }
        let finding = stranded.clone().or_else(|| lost_racks(&step, cluster));
        draft.findings.extend(finding.map(|problem| Finding::about(&step.partition, problem)));
        draft.moves.extend(stranded.is_none().then_some(step));
    }
    draft
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        plan::{
            Traffic,
            fixture::{Cluster, ids, own},
        },
        units::Bytes,
    };

    fn drained<const N: usize>(cluster: &Cluster, brokers: [i32; N]) -> Draft {
        drain(&ids(brokers).into_iter().collect(), |_| true, &cluster.observe(), &own(), 85)
    }

    #[test]
    fn only_the_drained_replicas_move_and_they_even_out_the_rest() {
        let cluster = Cluster::new(3).with("old", 200, &[&[2]]).with("big", 300, &[&[1]]).with(
            "small",
            100,
            &[&[1], &[1], &[1]],
        );
        let traffic = Traffic::of(&drained(&cluster, [1]).moves);
        let received = ids([1, 2, 3]).iter().map(|id| traffic[id].receives).collect_vec();
        assert_eq!(received, [0, 200, 400].map(Bytes::mb));
    }

    #[test]
    fn rack_spread_comes_before_evenness() {
        let cluster = Cluster::new(4)
            .racks(["x", "y", "y", "x"])
            .with("ballast", 900, &[&[4]])
            .with("t", 10, &[&[1, 2]]);
        let draft = drained(&cluster, [1]);
        assert_eq!((&draft.moves[0].to, &draft.findings[..]), (&ids([4, 2]), &[][..]));
    }

    #[test]
    fn a_dead_broker_can_be_drained_and_an_unknown_one_cannot() {
        let mut cluster = Cluster::new(3).with("t", 10, &[&[1, 2]]);
        cluster.stop(1);
        assert_eq!(drained(&cluster, [1]).moves[0].interim(), ids([2, 3]));
        assert!(drained(&cluster, [7]).has_faults());
    }

    #[test]
    fn only_flyballs_own_topics_lose_a_replica_when_no_broker_is_left() {
        let cluster = Cluster::new(3).with("t", 1, &[&[1, 2, 3]]).with("state", 0, &[&[1, 2, 3]]);
        let draft = drained(&cluster, [2]);
        let stranded = Finding::about(&Partition::new("t", 0), Problem::NoTarget(BrokerId(2)));
        assert_eq!(draft.findings, [stranded]);
        assert_eq!(draft.moves.iter().map(|step| &step.to).collect_vec(), [&ids([1, 3])]);
    }
}
