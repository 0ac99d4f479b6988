//! Decides which moves should start first.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{Move, Traffic};
use crate::{model::ClusterObservation, units::Bytes};

/// The positions of `moves`, in the order that they should start in:
///
/// 1. The busiest broker's work, because the plan cannot end before that does.
/// 2. Copies that live partitions queue behind on a fetcher thread. They need an even rate, and
///    after a fast copy on a thread of its own they would get its echo.
/// 3. Sources in turn, each in proportion to its number of moves, largest partitions first.
pub fn order(moves: &[&Move], cluster: &ClusterObservation) -> Vec<usize> {
    let traffic = Traffic::of(moves.iter().copied());
    let turns = turns(moves);
    let mut positions: Vec<_> = (0..moves.len()).collect();
    positions.sort_by_cached_key(|&position| {
        let step = moves[position];
        let loads = step.adding().map(|broker| {
            let sent = step.source.map_or(Bytes::ZERO, |source| traffic[&source].sends);
            sent.max(traffic[&broker].receives)
        });
        (Reverse(loads.max()), !step.shares_thread(cluster), turns[position], Reverse(step.size))
    });
    positions
}

/// How far along its route each move comes, as a fraction of `u32::MAX`.
fn turns(moves: &[&Move]) -> Vec<u64> {
    let mut routes = BTreeMap::<_, Vec<usize>>::new();
    for (position, step) in moves.iter().enumerate() {
        routes.entry((step.source, step.adding().next())).or_default().push(position);
    }
    let mut turns = vec![0; moves.len()];
    for mut route in routes.into_values() {
        route.sort_by_key(|&position| Reverse(moves[position].size));
        let stride = u64::from(u32::MAX) / route.len() as u64;
        for (rank, position) in (0..).zip(route) {
            turns[position] = rank * stride + stride / 2;
        }
    }
    turns
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::plan::fixture::Cluster;

    fn ordered(cluster: &Cluster, moves: &[Move]) -> Vec<usize> {
        order(&moves.iter().collect_vec(), &cluster.observe())
    }

    #[test]
    fn the_busiest_broker_goes_first_and_its_sources_take_turns() {
        let cluster = Cluster::new(6).with("t", 10, &[&[5], &[1], &[1], &[2], &[2]]);
        let moves = [6, 4, 4, 4, 4].into_iter().zip(0..).map(|(to, i)| cluster.step("t", i, [to]));
        assert_eq!(ordered(&cluster, &moves.collect_vec()), [1, 3, 2, 4, 0]);
    }

    #[test]
    fn a_copy_that_live_writes_wait_behind_goes_before_one_that_would_echo_into_it() {
        let cluster =
            Cluster::new(3).with("t", 10, &[&[1], &[2]]).with("busy", 1, &[&[1, 3]]).live("busy");
        assert_eq!(
            ordered(&cluster, &[cluster.step("t", 1, [3]), cluster.step("t", 0, [3])]),
            [1, 0]
        );
    }
}
