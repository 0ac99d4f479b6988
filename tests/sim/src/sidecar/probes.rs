//! Runs the lanes that the real steward asks for, and makes its changes to the probe topic.

use std::{collections::BTreeMap, time::Duration};

use flyball::{
    model::{ClusterObservation, Lane, Outcome, Timing},
    sense::{
        NotLive,
        probe::{Assignment, Changes, Steward},
    },
    units::{Bytes, Moment},
};
use itertools::Itertools;

use super::{PROBE_TOPIC, Timer};
use crate::{
    Seconds, moment,
    plant::{Cluster, Pace, ProducerId},
};

const SETTLING: Seconds = 3.0;
const RECORD: Bytes = Bytes(75);

pub struct Probes {
    steward: Steward,
    lanes: BTreeMap<Lane, Probe>,
    changes: Timer,
}

struct Probe {
    producer: ProducerId,
    assignment: Option<Assignment>,
    /// The first request to a partition does not count, as it waits for the follower to notice.
    warm: bool,
}

impl Default for Probes {
    fn default() -> Self {
        let steward = Steward::new(PROBE_TOPIC.into());
        Self { steward, lanes: BTreeMap::new(), changes: Timer::default() }
    }
}

impl Probes {
    pub fn arrange(
        &mut self,
        cluster: &mut Cluster,
        now: Moment,
        seen: &ClusterObservation,
        not_live: &NotLive,
        mirroring: bool,
    ) {
        let (mut assignments, changes) = self.steward.plan(now, seen, not_live, mirroring);
        for &lane in assignments.keys() {
            self.lanes.entry(lane).or_insert_with(|| {
                let producer = cluster.add_producer("flyball", &[], RECORD, Pace::Fed);
                Probe { producer, assignment: None, warm: false }
            });
        }
        for (lane, probe) in &mut self.lanes {
            probe.assign(cluster, *lane, assignments.remove(lane));
        }
        if changes != Changes::default() && self.changes.is_due(cluster.now(), SETTLING) {
            changes.reassign.iter().for_each(|(slot, replicas)| cluster.reassign(slot, replicas));
            changes.elect.iter().for_each(|slot| cluster.elect_preferred_leader(slot));
            cluster.add_partitions(PROBE_TOPIC, Bytes::ZERO, changes.add);
        }
    }

    pub fn silence(&mut self, cluster: &mut Cluster) {
        self.lanes.iter_mut().for_each(|(&lane, probe)| probe.assign(cluster, lane, None));
    }

    pub fn take_timings(&mut self, cluster: &mut Cluster) -> BTreeMap<Lane, Vec<Timing>> {
        let timings = self.lanes.iter_mut().map(|(&lane, probe)| (lane, probe.take(cluster)));
        timings.filter(|(_, timings)| !timings.is_empty()).collect()
    }
}

impl Probe {
    fn assign(&mut self, cluster: &mut Cluster, lane: Lane, assignment: Option<Assignment>) {
        if assignment == self.assignment {
            return;
        }
        let pace =
            assignment.as_ref().map_or(Pace::Fed, |Assignment { partitions, pause, .. }| {
                self.warm &=
                    self.assignment.as_ref().is_some_and(|was| was.partitions == *partitions);
                cluster.set_partitions(self.producer, partitions);
                Pace::Probe { pause: pause.as_secs_f64(), acks_all: lane.follower.is_some() }
            });
        cluster.set_pace(self.producer, pace);
        self.assignment = assignment;
    }

    fn take(&mut self, cluster: &mut Cluster) -> Vec<Timing> {
        let answers = cluster.take_answers(self.producer).into_iter();
        let waiting = cluster.unanswered(self.producer).map(|it| (it, Outcome::Pending));
        let records = answers.map(|it| (it, Outcome::Acknowledged)).chain(waiting);
        let mut timings = Vec::new();
        for (request, outcome) in records.dedup_by(|one, next| one.0.due == next.0.due) {
            let (sent, took) = (moment(request.due), Duration::from_secs_f64(request.took));
            timings.extend(self.warm.then_some(Timing { sent, took, outcome }));
            self.warm |= outcome == Outcome::Acknowledged;
        }
        timings
    }
}
