//! When partitions came onto the throttle lists, which tells whose entries they are.

mod unseen;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::transfer::Move;
use crate::{
    model::{BrokerId, Layout, Partition, ReplicaList, Settings, Topic, Topology},
    units::Moment,
};

/// The longest that a tool takes from listing a partition to submitting its move.
pub const SUBMITTING: Duration = Duration::from_secs(30);
/// Long enough for the journal to claim the throttles of a move that is over.
const CLAIMING: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    seen: Option<(Arc<Settings>, Arc<Topology>)>,
    /// The time of the call before this one.
    watched: Moment,
    /// `None` for the partitions that were listed from the start.
    listed: BTreeMap<Partition, Option<Moment>>,
    /// When each partition was last a governed move, and on which brokers.
    governed: BTreeMap<Partition, (Moment, Vec<BrokerId>)>,
    /// The moves that were over before they were seen: since when, and their brokers.
    unseen: BTreeMap<Partition, (Moment, Vec<BrokerId>)>,
    /// When each topic last had a move to clean up after.
    cleaned: BTreeMap<Topic, Moment>,
}

impl Arrivals {
    /// When a partition's entries appeared, if that was lately.
    pub fn listed_at(&self, now: Moment, partition: &Partition) -> Option<Moment> {
        self.listed.get(partition).copied()?.filter(|&at| now.since(at) <= SUBMITTING)
    }

    pub fn was_listed_from_the_start(&self, partition: &Partition) -> bool {
        self.listed.get(partition) == Some(&None)
    }

    /// When a tool lately listed one of a broker's replicas, for a move that it has yet to submit.
    pub fn announced(&self, now: Moment, broker: BrokerId) -> Option<Moment> {
        let (throttles, _) = self.seen.as_ref()?;
        let here = entries(throttles).filter(|(_, on)| *on == broker).map(|(it, _)| it);
        let waiting = here.filter(|partition| !self.governed.contains_key(partition));
        waiting.filter_map(|partition| self.listed_at(now, &partition)).min()
    }

    /// Returns the moves that are over, but whose throttles have yet to be claimed.
    pub fn watch(&mut self, now: Moment, layout: &Layout, moves: &[Move]) -> Vec<Move> {
        let before = self.seen.replace((layout.throttles.clone(), layout.topology.clone()));
        if before.as_ref().is_none_or(|(lists, _)| !Arc::ptr_eq(lists, &layout.throttles)) {
            self.read_lists(before.is_some().then_some(now), &layout.throttles);
        }
        if let Some((_, topology)) = before {
            self.find_unseen(now, &topology, &layout.topology, moves);
            self.note_clean_ups(now);
            if !Arc::ptr_eq(&topology, &layout.topology) {
                self.find_overtaken(now, &topology, &layout.topology, moves);
            }
        }
        if self.unseen.values().any(|(at, _)| *at == now) {
            self.add_listed_brokers(&layout.throttles);
        }
        self.watched = now;
        let governed =
            |moving: &Move| (moving.partition.clone(), (now, moving.brokers().collect()));
        self.governed.extend(moves.iter().map(governed));
        self.governed.retain(|partition, (at, _)| {
            now.since(*at) <= CLAIMING || self.listed.contains_key(partition)
        });
        self.unseen.retain(|partition, (at, brokers)| {
            let running = self.governed.get(partition).filter(|(seen, _)| *seen == now);
            let is_covered =
                running.is_some_and(|(_, on)| brokers.iter().all(|it| on.contains(it)));
            now.since(*at) <= CLAIMING && !is_covered
        });
        let over = |(partition, (_, brokers)): (&Partition, &(_, Vec<_>))| {
            Move::over(partition.clone(), brokers.clone())
        };
        self.unseen.iter().map(over).collect()
    }

    /// Whether its entries are a governed move's, which are being deleted if that is over.
    pub fn has_just_moved(&self, partition: &Partition) -> bool {
        self.governed.get(partition).is_some_and(|(at, _)| self.watched.since(*at) <= CLAIMING)
    }

    /// Whether it was a governed move at the call before this one.
    fn was_moving(&self, partition: &Partition) -> bool {
        self.governed.get(partition).is_some_and(|(at, _)| *at >= self.watched)
    }

    /// A tool can list a partition again so soon after its move that no reading shows it unlisted.
    /// So one whose move is over counts as newly listed whenever another of its topic does.
    fn read_lists(&mut self, now: Option<Moment>, lists: &Settings) {
        let known = std::mem::take(&mut self.listed);
        let partitions = BTreeSet::from_iter(entries(lists).map(|(partition, _)| partition));
        let added = partitions.iter().filter(|it| !known.contains_key(it) && !self.was_moving(it));
        let rewritten = BTreeSet::from_iter(added.map(|partition| &partition.topic));
        let is_over = |it: &Partition| self.governed.contains_key(it) && !self.was_moving(it);
        let since = |partition: &Partition| match known.get(partition) {
            Some(_) if is_over(partition) && rewritten.contains(&partition.topic) => now,
            known => known.copied().unwrap_or(now),
        };
        self.listed =
            partitions.iter().map(|partition| (partition.clone(), since(partition))).collect();
    }
}

fn entries(settings: &Settings) -> impl Iterator<Item = (Partition, BrokerId)> {
    let entries = settings.lists.iter().filter_map(|((topic, _), list)| match list {
        Some(ReplicaList::Entries(entries)) => Some((topic, entries)),
        _ => None,
    });
    entries.flat_map(|(topic, entries)| {
        entries.iter().map(|&(index, broker)| (Partition::new(topic.clone(), index), broker))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Placement, Side};

    /// One topic whose partitions each have one replica, and its leader list.
    fn layout(homes: [i32; 3], list: &str) -> Layout {
        let placements = homes.map(BrokerId).map(|home| Placement {
            leader: Some(home),
            replicas: vec![home],
            in_sync: vec![home],
        });
        let topics = [("t".into(), placements.into())].into();
        let lists = [(("t".into(), Side::Leader), list.parse().ok())].into();
        Layout {
            topology: Arc::new(Topology { topics, ..Topology::default() }),
            throttles: Arc::new(Settings { lists, ..Settings::default() }),
            ..Layout::default()
        }
    }

    /// The partitions found to be over at each second, given the layout and the moving partitions.
    fn over(seconds: &[([i32; 3], &str, &[i32])]) -> Vec<Vec<i32>> {
        let mut arrivals = Arrivals::default();
        let found = (0..).zip(seconds).map(|(second, &(homes, list, moving))| {
            let on_both =
                |&index| Move::over(Partition::new("t", index), [1, 2].map(BrokerId).into());
            let moves = moving.iter().map(on_both);
            let now = Moment(Duration::from_secs(second));
            let over = arrivals.watch(now, &layout(homes, list), &Vec::from_iter(moves));
            over.iter().map(|moved| moved.partition.index).collect()
        });
        found.collect()
    }

    #[test]
    fn a_move_too_quick_to_see_is_claimed_with_the_rest_of_its_plan_and_then_let_go() {
        let done = ([2, 1, 1], "0:1,1:1,2:1", &[][..]);
        let found = over(&[([1, 1, 1], "2:1", &[]), done, done, done, done]);
        assert_eq!(found, [vec![], vec![0, 1], vec![0, 1], vec![0, 1], vec![]]);
    }

    #[test]
    fn a_partition_that_is_already_in_place_goes_with_the_move_it_was_listed_with() {
        assert_eq!(over(&[([1; 3], "", &[]), ([1; 3], "0:1,1:1", &[0])])[1], [1]);
    }

    #[test]
    fn a_partition_that_is_listed_again_before_it_was_seen_unlisted_goes_with_the_new_move() {
        let found = over(&[
            ([1; 3], "", &[]),
            ([1; 3], "1:1", &[1]),
            ([1; 3], "1:1", &[]),
            ([1; 3], "0:1,1:1", &[0]),
        ]);
        assert_eq!(found[3], [1]);
    }

    #[test]
    fn a_move_whose_entries_fell_to_a_clean_up_is_known_by_its_replicas() {
        let found = over(&[
            ([1; 3], "", &[]),
            ([1; 3], "0:1", &[0]),
            ([2, 1, 1], "0:1", &[]),
            ([2, 3, 1], "", &[]),
        ]);
        assert_eq!(found[3], [1]);
    }

    #[test]
    fn entries_that_came_apart_from_any_move_are_left_alone() {
        let found = over(&[
            ([1, 1, 1], "", &[]),
            ([1, 1, 1], "1:1", &[0]),
            ([1, 1, 1], "0:1,1:1,2:1", &[0]),
            ([2, 1, 1], "0:1,1:1,2:1", &[]),
        ]);
        assert_eq!(found.concat(), [0; 0]);
    }
}
