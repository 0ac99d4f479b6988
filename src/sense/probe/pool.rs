//! Places the probe topic's partitions on the paths to be probed. Pure.
//!
//! A partition has a leader and one follower. Its number fixes its fetcher thread, so a path needs
//! a partition with the right number as well as the right brokers.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::paths::Path;
use crate::model::{BrokerId, Lane, Layout, Partition, Placement, Topic};

/// Up to this size the topic grows, as a reassignment would get in the way of other tools. Beyond
/// it, partitions that are not needed are moved.
const ROOMY: usize = 64;
pub const MOST_PARTITIONS: usize = 512;

pub struct Pool<'a> {
    pub topic: &'a Topic,
    pub layout: &'a Layout,
}

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// The replicas of partitions to append.
    pub add: Vec<Vec<BrokerId>>,
    pub reassign: BTreeMap<Partition, Vec<BrokerId>>,
    pub elect: Vec<Partition>,
}

impl Pool<'_> {
    pub fn placements(&self) -> &[Placement] {
        self.layout.topology.topics.get(self.topic).map_or(&[], |placements| placements)
    }

    /// The partitions that a probe could use now, with the path of each and its leader alone.
    pub fn ready(&self) -> impl Iterator<Item = (Path, Partition)> {
        let healthy = |placement: &Placement| {
            placement.leader == placement.replicas.first().copied()
                && placement.in_sync.len() == placement.replicas.len()
        };
        self.slots().filter(move |(_, placement)| healthy(placement)).flat_map(
            |(slot, placement)| {
                self.paths(&slot, &placement.replicas)
                    .into_iter()
                    .map(move |path| (path, slot.clone()))
            },
        )
    }

    /// `hosts` are the brokers that may hold probe partitions. Those on others are moved off.
    pub fn arrange(&self, wanted: &[Path], hosts: &BTreeSet<BrokerId>) -> Changes {
        let mut changes = Changes::default();
        let live = hosts.iter().copied().filter(|id| self.layout.topology.brokers.contains_key(id));
        let live = live.collect_vec();
        let width = hosts.len().min(2);
        if live.len() < width.max(1) {
            return changes;
        }
        let replicas =
            |lane: Lane| lane.brokers().chain(live.clone()).unique().take(width).collect_vec();
        let mut missing = wanted
            .iter()
            .copied()
            .filter(|path| path.lane.brokers().all(|b| live.contains(&b)))
            .collect_vec();
        let (mut stray, mut spare) = (Vec::new(), Vec::new());
        for (slot, placement) in self.slots() {
            let Placement { leader: Some(leader), replicas: holders, in_sync } = placement else {
                continue;
            };
            if let Some(moving) = self.layout.reassignments.get(&slot) {
                self.cover(&mut missing, &slot, &moving.target().collect_vec());
            } else if holders.len() != width || !holders.iter().all(|id| hosts.contains(id)) {
                stray.push(slot);
            } else if !self.cover(&mut missing, &slot, holders) {
                spare.push(slot);
            } else if *leader != holders[0] && in_sync.contains(&holders[0]) {
                changes.elect.push(slot);
            }
        }
        let anywhere = live[..width].to_vec();
        let mut place = |slot: &Partition| {
            let serves = |path: &&Path| self.paths(slot, &replicas(path.lane)).contains(path);
            let chosen = missing.iter().find(serves).map(|path| replicas(path.lane));
            chosen.inspect(|chosen| _ = self.cover(&mut missing, slot, chosen)).ok_or(missing.len())
        };
        for slot in stray {
            changes.reassign.insert(slot.clone(), place(&slot).unwrap_or(anywhere.clone()));
        }
        let size = self.placements().len();
        for slot in spare.into_iter().filter(|_| size >= ROOMY) {
            changes.reassign.extend(place(&slot).ok().map(|replicas| (slot, replicas)));
        }
        // Kafka appends only partitions that are as wide as the first.
        if self.placements().first().is_none_or(|first| first.replicas.len() == width) {
            for index in size..MOST_PARTITIONS {
                match place(&Partition::new(self.topic.clone(), index as i32)) {
                    Ok(replicas) => changes.add.push(replicas),
                    Err(0) if index > 0 => break,
                    Err(_) => changes.add.push(anywhere.clone()),
                }
            }
        }
        changes
    }

    /// Strikes off the paths that a partition serves, and says whether there were any.
    fn cover(&self, missing: &mut Vec<Path>, slot: &Partition, replicas: &[BrokerId]) -> bool {
        let (before, served) = (missing.len(), self.paths(slot, replicas));
        missing.retain(|path| !served.contains(path));
        missing.len() < before
    }

    /// With `acks=1`, a partition also stands for live ones that have no follower.
    fn paths(&self, slot: &Partition, replicas: &[BrokerId]) -> Vec<Path> {
        let Some((&leader, followers)) = replicas.split_first() else { return Vec::new() };
        let alone = Path { lane: Lane { leader, follower: None }, thread: 0 };
        let paired = followers.iter().exactly_one().ok().map(|&follower| Path {
            lane: Lane { leader, follower: Some(follower) },
            thread: slot.fetcher_thread(self.layout.fetcher_threads(follower)),
        });
        paired.into_iter().chain([alone]).collect()
    }

    fn slots(&self) -> impl Iterator<Item = (Partition, &Placement)> {
        (0..).map(|index| Partition::new(self.topic.clone(), index)).zip(self.placements())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::model::Topology;

    fn path(leader: i32, follower: i32, thread: u32) -> Path {
        Path { lane: Lane { leader: BrokerId(leader), follower: Some(BrokerId(follower)) }, thread }
    }

    fn brokers(ids: impl IntoIterator<Item = i32>) -> BTreeSet<BrokerId> {
        ids.into_iter().map(BrokerId).collect()
    }

    /// Arranges the pool as Kafka would carry that out, with four fetcher threads everywhere.
    fn arranged(
        layout: &mut Layout,
        wanted: &[Path],
        hosts: &BTreeSet<BrokerId>,
    ) -> BTreeSet<Path> {
        let topic = Topic::from("probe");
        let topology = Arc::make_mut(&mut layout.topology);
        topology.brokers = hosts.iter().map(|&id| (id, Default::default())).collect();
        layout.fetcher_threads = Arc::new(hosts.iter().map(|&id| (id, 4)).collect());
        let pool = Pool { topic: &topic, layout };
        let Changes { add, reassign, .. } = pool.arrange(wanted, hosts);
        let kept =
            pool.slots().map(|(slot, now)| reassign.get(&slot).unwrap_or(&now.replicas).clone());
        let placements = kept.chain(add).map(|replicas| Placement {
            leader: Some(replicas[0]),
            in_sync: replicas.clone(),
            replicas,
        });
        let topics = [(topic.clone(), placements.collect())].into();
        layout.topology = Arc::new(Topology { topics, ..(*layout.topology).clone() });
        let pool = Pool { topic: &topic, layout };
        assert!(pool.placements().len() <= MOST_PARTITIONS);
        assert!(pool.placements().iter().flat_map(|p| &p.replicas).all(|id| hosts.contains(id)));
        pool.ready().map(|(path, _)| path).collect()
    }

    #[test]
    fn any_few_paths_are_covered_and_the_pool_stays_small() {
        let (mut layout, hosts) = (Layout::default(), brokers(0..40));
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut any = |_| path(random.i32(0..20), random.i32(20..40), random.u32(0..4));
            let wanted =
                (0..10).map(&mut any).unique_by(|p| (p.lane.leader, p.lane.follower)).collect_vec();
            let ready = arranged(&mut layout, &wanted, &hosts);
            assert!(wanted.iter().all(|path| ready.contains(path)));
            let pool = Pool { topic: &"probe".into(), layout: &layout };
            assert_eq!(pool.arrange(&wanted, &hosts), Changes::default());
            assert!(pool.placements().len() <= 2 * ROOMY);
        }
    }

    #[test]
    fn too_many_paths_fill_the_pool_with_the_most_needed() {
        let pairs = (0..20).cartesian_product(20..40).cartesian_product(0..4);
        let wanted =
            pairs.map(|((leader, follower), thread)| path(leader, follower, thread)).collect_vec();
        let ready = arranged(&mut Layout::default(), &wanted, &brokers(0..40));
        assert!(wanted[..MOST_PARTITIONS].iter().all(|path| ready.contains(path)));
    }

    #[test]
    fn the_pool_follows_brokers_as_they_come_and_go() {
        let mut layout = Layout::default();
        arranged(&mut layout, &[], &brokers([1]));
        assert!(
            arranged(&mut layout, &[path(1, 2, 3)], &brokers([1, 2])).iter().all(|p| p
                .lane
                .leader
                .0
                == 1)
        );
        assert!(arranged(&mut layout, &[path(1, 2, 3)], &brokers([1, 2])).contains(&path(1, 2, 3)));
        assert!(arranged(&mut layout, &[path(3, 1, 0)], &brokers([1, 3])).contains(&path(3, 1, 0)));
    }
}
