//! Chooses which paths of live traffic to probe, and how often. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use itertools::Itertools;

use crate::model::{BrokerId, ClusterObservation, Lane, Layout, Topic};

/// The pause after a quick request: on a lane that shares a fetcher thread with a copy, on the
/// other lanes of a busy broker, and on a broker that is only kept an eye on.
const SHARED: Duration = Duration::from_millis(50);
const NEARBY: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_secs(2);
/// The lanes that a busy broker leads, and those it follows, that are probed besides shared ones.
const WITNESSES: usize = 3;
/// A cluster with no more live paths than this has them all ready before a copy needs them.
const KEPT_READY: usize = 48;

/// A lane, and the follower's fetcher thread that serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Path {
    pub lane: Lane,
    pub thread: u32,
}

/// The paths that live writes take.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LivePaths(BTreeMap<Lane, BTreeSet<u32>>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// The paths that should have a probe partition, the most needed first.
    pub paths: Vec<Path>,
    /// The lanes to probe, and the pause after a quick request.
    pub lanes: BTreeMap<Lane, Duration>,
}

impl LivePaths {
    pub fn of(cluster: &ClusterObservation) -> Self {
        Self(cluster.live_paths().into_grouping_map().collect().into_iter().collect())
    }

    pub fn contains(&self, path: Path) -> bool {
        self.0.get(&path.lane).is_some_and(|threads| threads.contains(&path.thread))
    }

    /// `busy` are the brokers that background traffic crosses, or lately did.
    pub fn choose(&self, layout: &Layout, probe: &Topic, busy: &BTreeSet<BrokerId>) -> Choice {
        let mut choice = Choice::default();
        for path in copies(layout, probe).filter(|&path| self.contains(path)) {
            choice.paths.push(path);
            choice.lanes.insert(path.lane, SHARED);
        }
        let led = self.0.keys().copied().into_group_map_by(|lane| lane.leader);
        let followed = self.0.keys().copied().into_group_map_by(|lane| lane.follower);
        let quiet = layout.topology.brokers.keys().filter(|broker| !busy.contains(broker));
        for &broker in busy.iter().chain(quiet) {
            let lanes = [led.get(&broker), followed.get(&Some(broker))].into_iter().flatten();
            let (sides, each, pause) =
                if busy.contains(&broker) { (2, WITNESSES, NEARBY) } else { (1, 1, IDLE) };
            for &lane in lanes.take(sides).flat_map(|lanes| lanes.iter().take(each)) {
                choice.paths.extend(self.paths_of(lane).take(1));
                choice.lanes.entry(lane).or_insert(pause);
            }
        }
        if self.0.values().map(BTreeSet::len).sum::<usize>() <= KEPT_READY {
            choice.paths.extend(self.0.keys().flat_map(|&lane| self.paths_of(lane)));
        }
        let mut seen = BTreeSet::new();
        choice.paths.retain(|&path| seen.insert(path));
        choice
    }

    fn paths_of(&self, lane: Lane) -> impl Iterator<Item = Path> {
        self.0[&lane].iter().map(move |&thread| Path { lane, thread })
    }
}

/// The brokers at either end of a copy, between brokers or between log directories.
pub fn copying(cluster: &ClusterObservation, probe: &Topic) -> impl Iterator<Item = BrokerId> {
    let watched = cluster
        .progress
        .iter()
        .filter(|(_, read)| read.value.sizes.keys().any(|it| it.topic != *probe));
    let ends = copies(&cluster.layout.value, probe).flat_map(|path| path.lane.brokers());
    ends.chain(watched.map(|(&broker, _)| broker))
}

/// The probe's own moves copy next to nothing. To probe their paths would only move more of them.
fn copies(layout: &Layout, probe: &Topic) -> impl Iterator<Item = Path> {
    let moves = layout.reassignments.iter().filter(move |(partition, _)| partition.topic != *probe);
    moves.flat_map(move |(partition, moving)| {
        let leader = layout.topology.placement(partition).and_then(|placement| placement.leader);
        moving.adding.iter().filter_map(move |&follower| {
            let thread = partition.fetcher_thread(layout.fetcher_threads(follower));
            Some(Path { lane: Lane { leader: leader?, follower: Some(follower) }, thread })
        })
    })
}
