//! Gives other people's moves a window, by holding all but a few behind a shut leader gate.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;

use super::{
    Room,
    traffic::other_entries,
    transfer::{Move, Stage},
};
use crate::{
    model::{BrokerId, ClusterObservation, Gate, Partition},
    units::Bytes,
};

/// The next copy is released this long before a running one ends, so that no gap opens.
const OVERLAP: Duration = Duration::from_millis(300);
/// A copy with less than this left fills only that share of a place in the window.
const WHOLE_PLACE: Bytes = Bytes::mib(4);

#[derive(Clone, Debug, Default)]
pub struct Parking {
    released: BTreeSet<Partition>,
}

impl Parking {
    /// Marks the moves that have to wait.
    pub fn park(
        &mut self,
        cluster: &ClusterObservation,
        moves: &mut [Move],
        room: impl Fn(BrokerId) -> Room,
    ) {
        let moving = moves.iter().map(|moving| &moving.partition).collect();
        let entries = other_entries(cluster, &moving).into_iter();
        // A shut gate would also hold these brokers' other listed replicas.
        let barred: BTreeSet<_> =
            entries.filter(|entry| entry.gate == Gate::Leader).map(|entry| entry.broker).collect();
        let may_wait = |moving: &Move| {
            let source = moving.source.filter(|source| moving.originals.contains(source));
            let refills = cluster.layout.value.refills.contains(&moving.partition);
            !moving.own
                && !refills
                && moving.whole
                && source.is_some_and(|source| !barred.contains(&source))
        };
        let was_released = std::mem::take(&mut self.released);
        let mut filled = BTreeMap::<BrokerId, f64>::new();
        let submitted = moves.iter_mut().filter(|moving| moving.stage == Stage::Copying);
        // Shared threads go first: after a fast copy on a thread of its own, they would get its echo.
        for moving in submitted.sorted_by_key(|moving| {
            (may_wait(moving), !was_released.contains(&moving.partition), !moving.shares_thread)
        }) {
            let place = place(moving, &room);
            // One that was released early stays so, even if the one before it then slows down.
            let overlaps = was_released.contains(&moving.partition);
            let fits = |broker| {
                let filled = filled.get(&broker).copied().unwrap_or(0.0);
                filled + place <= (room(broker).window + usize::from(overlaps)) as f64
            };
            if may_wait(moving) && !moving.ends().all(fits) {
                moving.stage = Stage::Parked;
            } else {
                moving.ends().for_each(|broker| *filled.entry(broker).or_default() += place);
                self.released.insert(moving.partition.clone());
            }
        }
    }
}

/// How much of a place in the window a copy fills.
fn place(moving: &Move, room: impl Fn(BrokerId) -> Room) -> f64 {
    let places = moving.destinations.iter().map(|(&to, &left)| {
        let Some(left) = left else { return 1.0 };
        let Room { window, delivered, .. } = room(to);
        let ending = left > WHOLE_PLACE && left <= delivered / window as f64 * OVERLAP;
        if ending { 0.0 } else { (left.0 as f64 / WHOLE_PLACE.0 as f64).min(1.0) }
    });
    places.fold(0.0, f64::max)
}
