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
/// With many busy brokers each has fewer, down to one, so that they need about this many in all.
const ALL_WITNESSES: usize = 200;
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
pub struct LivePaths {
    all: BTreeSet<Path>,
    /// The few lanes that are to speak for each broker as a leader, and as a follower.
    led: BTreeMap<BrokerId, Vec<Lane>>,
    followed: BTreeMap<BrokerId, Vec<Lane>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    /// The paths that should have a probe partition, the most needed first.
    pub paths: Vec<Path>,
    /// The lanes to probe, and the pause after a quick request.
    pub lanes: BTreeMap<Lane, Duration>,
}

impl LivePaths {
    pub fn of(cluster: &ClusterObservation) -> Self {
        let all: BTreeSet<_> =
            cluster.live_paths().map(|(lane, thread)| Path { lane, thread }).collect();
        let lanes = || all.iter().map(|path| path.lane).dedup();
        let led = witnesses(lanes().map(|lane| (lane.leader, lane)));
        let followed = witnesses(lanes().filter_map(|lane| Some((lane.follower?, lane))));
        Self { all, led, followed }
    }

    pub fn contains(&self, path: Path) -> bool {
        self.all.contains(&path)
    }

    /// `busy` are the brokers that background traffic crosses, or lately did.
    pub fn choose(&self, layout: &Layout, probe: &Topic, busy: &BTreeSet<BrokerId>) -> Choice {
        let mut choice = Choice::default();
        for path in copies(layout, probe).filter(|&path| self.contains(path)) {
            choice.paths.push(path);
            choice.lanes.insert(path.lane, SHARED);
        }
        let witnesses = (ALL_WITNESSES / busy.len().max(1)).max(1);
        let quiet = layout.topology.brokers.keys().filter(|broker| !busy.contains(broker));
        for &broker in busy.iter().chain(quiet) {
            let lanes = [self.led.get(&broker), self.followed.get(&broker)].into_iter().flatten();
            let (sides, each, pause) =
                if busy.contains(&broker) { (2, witnesses, NEARBY) } else { (1, 1, IDLE) };
            for &lane in lanes.take(sides).flat_map(|lanes| lanes.iter().take(each)) {
                choice.paths.extend(self.all.range(Path { lane, thread: 0 }..).next());
                choice.lanes.entry(lane).or_insert(pause);
            }
        }
        if self.all.len() <= KEPT_READY {
            choice.paths.extend(&self.all);
        }
        let mut seen = BTreeSet::new();
        choice.paths.retain(|&path| seen.insert(path));
        choice
    }
}

/// Each broker's lanes to its nearest neighbours by number. One lane then serves both of its ends,
/// and no broker is everyone's choice.
fn witnesses(lanes: impl Iterator<Item = (BrokerId, Lane)>) -> BTreeMap<BrokerId, Vec<Lane>> {
    let distance =
        |lane: &Lane| lane.follower.map(|to| to.0.wrapping_sub(lane.leader.0).cast_unsigned());
    let nearest =
        |lanes: Vec<Lane>| lanes.into_iter().k_smallest_by_key(WITNESSES, distance).collect();
    lanes.into_group_map().into_iter().map(|(broker, lanes)| (broker, nearest(lanes))).collect()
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
        let leader = layout.topology.leader(partition);
        moving.adding.iter().filter_map(move |&follower| {
            let thread = partition.fetcher_thread(layout.fetcher_threads(follower));
            Some(Path { lane: Lane { leader: leader?, follower: Some(follower) }, thread })
        })
    })
}
