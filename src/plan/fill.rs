//! Makes the plan that brings brokers up to their share.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    Disks, Draft, Finding, Move, OwnTopics, Problem, check::Checker, rack_count, replaced, weight,
    weights,
};
use crate::model::{BrokerId, ClusterObservation};

/// Moves replicas onto `brokers`, and nowhere else, until they hold the cluster's mean. The fullest
/// other broker gives its largest replica that fits, unless its partition would lose a rack.
pub fn fill(
    brokers: &BTreeSet<BrokerId>,
    cluster: &ClusterObservation,
    own: &OwnTopics,
    max_disk_use: u8,
) -> Draft {
    let layout = &cluster.layout.value;
    let mut findings = Checker::new(cluster).absent(brokers).map(Finding::from).collect_vec();
    if layout.topology.brokers.keys().all(|broker| brokers.contains(broker)) {
        findings.push(Problem::NoDonor.into());
    }
    if !findings.is_empty() {
        return Draft { findings, ..Draft::default() };
    }

    let movable = layout.topology.partitions().filter(|(partition, placement)| {
        placement.in_sync.len() == placement.replicas.len()
            && !layout.reassignments.contains_key(partition)
            && !own.contains(&partition.topic)
    });
    let mut steps = movable
        .map(|(partition, at)| Move::new(partition, at, at.replicas.clone(), cluster))
        .sorted_by_key(|step| step.size)
        .collect_vec();
    // What each broker could give, with its largest replica last.
    let mut offers = BTreeMap::<BrokerId, Vec<usize>>::new();
    for (index, step) in steps.iter().enumerate() {
        for &donor in step.from.iter().filter(|broker| !brokers.contains(broker)) {
            offers.entry(donor).or_default().push(index);
        }
    }

    let mut scales = Scales::new(cluster, max_disk_use);
    while let Some((&donor, offered)) = offers
        .iter_mut()
        .filter(|(_, offered)| !offered.is_empty())
        .max_by_key(|(donor, _)| scales.weights.get(donor).copied())
    {
        let Some(step) = offered.pop().map(|index| &mut steps[index]) else { continue };
        let takers = brokers.iter().copied().filter(|&taker| scales.improves(step, donor, taker));
        if let Some(taker) = takers.min_by_key(|taker| scales.weights[taker]) {
            scales.transfer(step, donor, taker);
        }
    }
    steps.retain(|step| step.from != step.to);
    Draft { moves: steps, ..Draft::default() }
}

/// What each broker holds, as replicas change hands.
struct Scales<'a> {
    cluster: &'a ClusterObservation,
    disks: Disks<'a>,
    weights: BTreeMap<BrokerId, u64>,
    mean_weight: u64,
    counts: BTreeMap<BrokerId, usize>,
    mean_count: usize,
}

impl<'a> Scales<'a> {
    fn new(cluster: &'a ClusterObservation, max_disk_use: u8) -> Self {
        let weights = weights(cluster);
        let partitions = cluster.layout.value.topology.partitions();
        let counts = partitions.flat_map(|(_, at)| at.replicas.iter().copied()).counts();
        Self {
            cluster,
            disks: Disks::new(cluster, max_disk_use),
            mean_weight: weights.values().sum::<u64>() / weights.len() as u64,
            mean_count: counts.values().sum::<usize>() / weights.len(),
            counts: counts.into_iter().collect(),
            weights,
        }
    }

    fn improves(&self, step: &Move, donor: BrokerId, taker: BrokerId) -> bool {
        let weight = weight(step.size);
        let lacking = self.mean_weight.saturating_sub(self.weights[&taker]);
        // Or a gap that no large replica fits would attract every empty partition in the cluster.
        let worthwhile = weight * 100 >= lacking
            || self.counts.get(&taker).is_none_or(|&count| count < self.mean_count);
        worthwhile
            && weight < lacking * 2
            // A replica nearly as large as the gap would only turn the gap around.
            && self.weights.get(&donor) >= Some(&(self.weights[&taker] + weight * 3 / 2))
            && !step.to.contains(&taker)
            && self.disks.fits(taker, None, step.size)
            && rack_count(&replaced(&step.to, donor, taker), self.cluster)
                >= rack_count(&step.to, self.cluster)
    }

    fn transfer(&mut self, step: &mut Move, donor: BrokerId, taker: BrokerId) {
        step.to = replaced(&step.to, donor, taker);
        self.weights.entry(donor).and_modify(|total| *total -= weight(step.size));
        self.weights.entry(taker).and_modify(|total| *total += weight(step.size));
        *self.counts.entry(taker).or_default() += 1;
        self.disks.add(taker, None, step.size);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixture::{Cluster, ids, own};

    fn filled(cluster: &Cluster, broker: i32) -> Vec<Move> {
        fill(&[BrokerId(broker)].into(), &cluster.observe(), &own(), 85).moves
    }

    #[test]
    fn a_new_broker_takes_its_share_evenly_and_a_second_fill_moves_nothing() {
        let mut cluster =
            Cluster::new(4).with("t", 100, &[&[1, 2, 3][..]; 8]).with("probe", 0, &[&[1, 2, 3]]);
        let moves = filled(&cluster, 4);
        assert_eq!(
            moves.iter().flat_map(Move::leaving).sorted().collect_vec(),
            ids([1, 1, 2, 2, 3, 3])
        );
        moves.into_iter().for_each(|step| cluster.place(&step.partition, step.to));
        assert_eq!(filled(&cluster, 4), []);
    }

    #[test]
    fn no_partition_loses_a_rack() {
        let cluster = Cluster::new(3).racks(["x", "y", "x"]).with("t", 100, &[&[1, 2][..]; 6]);
        let moves = filled(&cluster, 3);
        assert_eq!(moves.iter().map(|step| &step.to).collect_vec(), [&ids([3, 2]); 3]);
    }

    #[test]
    fn empty_partitions_are_shared_by_number() {
        let cluster = Cluster::new(2).with("big", 900, &[&[1]]).with("empty", 0, &[&[1][..]; 19]);
        assert!((9..=10).contains(&filled(&cluster, 2).len()));
    }
}
