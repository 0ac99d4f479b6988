//! Decides, round by round, what to probe and what the probe topic needs for it. Pure.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    Assignment,
    pace::Ration,
    paths::{self, LivePaths},
    pool::{Changes, MOST_PARTITIONS, Pool},
};
use crate::{
    model::{BrokerId, ClusterObservation, Lane, Topic, Topology},
    sense::NotLive,
    units::Moment,
};

/// A broker is probed closely for this long after a copy, which bridges the gaps between batches.
const LINGER: Duration = Duration::from_secs(15);
/// A broker that is down keeps its probe partitions for this long, which outlasts a restart.
const GRACE: Duration = Duration::from_secs(60);
/// Finding the live paths walks every replica, so a large cluster has it done less often.
const WALK_PER_REPLICA: Duration = Duration::from_micros(20);

#[derive(Debug)]
pub struct Steward {
    topic: Topic,
    live: LivePaths,
    /// The brokers that hold users' partitions.
    used: BTreeSet<BrokerId>,
    next_walk: Moment,
    busy: BTreeMap<BrokerId, Moment>,
    seen: BTreeMap<BrokerId, Moment>,
}

impl Steward {
    pub fn new(topic: Topic) -> Self {
        let (live, used, next_walk, busy, seen) = Default::default();
        Self { topic, live, used, next_walk, busy, seen }
    }

    pub fn plan(
        &mut self,
        now: Moment,
        cluster: &ClusterObservation,
        not_live: &NotLive,
        mirroring: bool,
    ) -> (BTreeMap<Lane, Assignment>, Changes) {
        let layout = &cluster.layout.value;
        if now >= self.next_walk {
            let replicas: usize = cluster.surveys.values().map(|s| s.value.replicas.len()).sum();
            self.next_walk = now + WALK_PER_REPLICA * replicas as u32;
            (self.live, self.used) = (LivePaths::of(cluster), used(&layout.topology, not_live));
        }
        let brokers = || layout.topology.brokers.keys().copied();
        let busy = paths::copying(cluster, &self.topic).chain(brokers().filter(|_| mirroring));
        let busy = recently(&mut self.busy, busy, now, LINGER);
        let choice = self.live.choose(layout, &self.topic, &busy);

        let pool = Pool { topic: &self.topic, layout };
        let (mut lanes, spacing) =
            (BTreeMap::new(), Ration::spacing(choice.lanes.len().min(MOST_PARTITIONS)));
        for (path, slot) in BTreeMap::from_iter(pool.ready()) {
            if let Some(&pause) = choice.lanes.get(&path.lane).filter(|_| self.live.contains(path))
            {
                // Half of the ration is kept for following up slow requests.
                let pause = pause.max(spacing * 2);
                let unassigned = Assignment { partitions: Vec::new(), pause, spacing };
                lanes.entry(path.lane).or_insert(unassigned).partitions.push(slot);
            }
        }
        // A probe partition must not be what keeps an emptied broker from being retired.
        let mut hosts = recently(&mut self.seen, brokers(), now, GRACE);
        hosts.retain(|broker| self.used.is_empty() || self.used.contains(broker));
        let surveyed = !cluster.surveys.is_empty();
        (lanes, if surveyed { pool.arrange(&choice.paths, &hosts) } else { Changes::default() })
    }
}

fn used(topology: &Topology, not_live: &NotLive) -> BTreeSet<BrokerId> {
    let topics = topology.topics.iter().filter(|(topic, _)| !not_live.is_internal(topic));
    topics
        .flat_map(|(_, placements)| placements.iter())
        .flat_map(|p| &p.replicas)
        .copied()
        .collect()
}

/// Notes the brokers of now, and returns all that were noted within `span`.
fn recently(
    noted: &mut BTreeMap<BrokerId, Moment>,
    brokers: impl Iterator<Item = BrokerId>,
    now: Moment,
    span: Duration,
) -> BTreeSet<BrokerId> {
    noted.extend(brokers.map(|broker| (broker, now)));
    noted.retain(|_, at| now.since(*at) < span);
    noted.keys().copied().collect()
}
