//! Reads one cluster as often as flyball's sensors do.

use std::{collections::BTreeMap, sync::Arc};

use flyball::{
    model::{
        BrokerId, ClusterObservation, Disk, FlowObservation, Gate, Limit, LogDir, Partition,
        Replica, Survey,
    },
    sense::{NotLive, meter::Meter},
    units::{Bytes, Moment, Reading},
};

use super::{PROBE_TOPIC, Reach, Timer, probes::Probes};
use crate::{Seconds, moment, plant::Cluster};

const LAYOUT: Seconds = 0.25;
const THROTTLES: Seconds = 1.0;
const WATCH: Seconds = 0.2;
const SURVEY: Seconds = 0.9;
const GROUPS: Seconds = 1.0;
const STEWARD: Seconds = 0.5;
const DISK: Bytes = Bytes::mb(100_000_000);

#[derive(Default)]
pub struct Sensors {
    seen: ClusterObservation,
    meters: BTreeMap<BrokerId, (Meter, Timer)>,
    pub probes: Probes,
    layout: Timer,
    throttles: Timer,
    logs: Timer,
    groups: Timer,
    steward: Timer,
}

/// The layout and the sizes, as a command reads them before it submits a plan.
pub fn glance(cluster: &Cluster) -> ClusterObservation {
    let (mut sensors, at) = (Sensors::default(), Moment::default());
    sensors.read_layout(cluster, at);
    let survey = |broker| (broker, Reading { at, value: survey(cluster, broker, |_| true).into() });
    let surveys = cluster.live_brokers().into_iter().map(survey).collect();
    ClusterObservation { surveys, ..sensors.seen }
}

fn survey(cluster: &Cluster, broker: BrokerId, wanted: impl Fn(&Partition) -> bool) -> Survey {
    let replicas = (cluster.sizes(broker))
        .filter(|(partition, _)| wanted(partition))
        .map(|(partition, size)| (partition.clone(), Replica { size, ..Replica::default() }));
    let usable = DISK.saturating_sub(cluster.sizes(broker).map(|(_, size)| size).sum());
    let dirs = vec![LogDir { path: "/data".into(), disk: Some(Disk { total: DISK, usable }) }];
    Survey { dirs, replicas: replicas.collect(), ..Survey::default() }
}

impl Sensors {
    /// Returns whether something changed that should not wait for the next tick.
    pub fn poll(
        &mut self,
        cluster: &mut Cluster,
        reach: Reach,
        flow: Option<&FlowObservation>,
    ) -> bool {
        if reach != Reach::Everything {
            self.probes.silence(cluster);
        }
        if reach == Reach::Nothing {
            return false;
        }
        let (now, at) = (cluster.now(), moment(cluster.now()));
        let not_live = || NotLive {
            own: [PROBE_TOPIC.into()].into(),
            mirror_targets: flow.map(|flow| (*flow.target_topics).clone()).unwrap_or_default(),
        };
        let rearranged = self.layout.is_due(now, LAYOUT) && self.read_layout(cluster, at);
        if self.logs.is_due(now, WATCH) || rearranged {
            let not_live = not_live();
            for broker in cluster.live_brokers() {
                self.read_logs(cluster, broker, at, &not_live);
            }
        }
        if self.groups.is_due(now, GROUPS) {
            let lags = cluster.groups().into_iter();
            self.seen.groups =
                lags.map(|(id, lag)| (id, Reading { at, value: lag.into() })).collect();
        }
        if reach == Reach::Everything && (self.steward.is_due(now, STEWARD) || rearranged) {
            let mirroring = flow.is_some_and(FlowObservation::is_busy);
            self.probes.arrange(cluster, at, &self.seen, &not_live(), mirroring);
        }
        rearranged
    }

    pub fn observe(&mut self, cluster: &mut Cluster) -> Option<ClusterObservation> {
        let reached = !self.seen.layout.value.topology.brokers.is_empty();
        let probes = self.probes.take_timings(cluster);
        reached.then(|| ClusterObservation { probes, ..self.seen.clone() })
    }

    fn read_layout(&mut self, cluster: &Cluster, at: Moment) -> bool {
        self.seen.layout.at = at;
        let layout = &mut self.seen.layout.value;
        let (topology, moves) = (cluster.topology(), cluster.reassignments());
        let new_moves = moves != *layout.reassignments;
        let rearranged = new_moves
            || moves.keys().any(|it| topology.placement(it) != layout.topology.placement(it));
        layout.reassignments = moves.into();
        let changed = topology != *layout.topology;
        if changed {
            let threads = topology.brokers.keys().map(|&id| (id, cluster.fetcher_threads(id)));
            Arc::make_mut(&mut layout.fetcher_threads).extend(threads);
            layout.topology = topology.into();
        }
        if self.throttles.is_due(cluster.now(), THROTTLES) || new_moves || changed {
            let (throttles, configs) = (Arc::make_mut(&mut layout.throttles), cluster.configs());
            for (broker, gate) in itertools::iproduct!(cluster.live_brokers(), Gate::ALL) {
                let limit = Limit::Throttle(broker, gate);
                throttles.limits.insert(limit.clone(), configs.limits.get(&limit).copied());
            }
            let lists = configs.lists.iter();
            throttles.lists = lists.map(|(key, list)| (key.clone(), Some(list.clone()))).collect();
        }
        rearranged
    }

    fn read_logs(&mut self, cluster: &Cluster, broker: BrokerId, at: Moment, not_live: &NotLive) {
        let layout = &self.seen.layout.value;
        let new = || (Meter::new(broker), Timer::default());
        let (meter, survey_due) = self.meters.entry(broker).or_insert_with(new);
        let (watched, whole) = (meter.watched(layout), survey_due.is_due(cluster.now(), SURVEY));
        if !whole && watched.is_empty() {
            return;
        }
        let sizes = survey(cluster, broker, |partition| whole || watched.contains(partition));
        let progress = meter.progress(&sizes, layout);
        if !progress.sizes.is_empty() || self.seen.progress.contains_key(&broker) {
            self.seen.progress.insert(broker, Reading { at, value: progress.into() });
        }
        if whole && let Some(value) = meter.survey(at, sizes, layout, not_live) {
            self.seen.surveys.insert(broker, Reading { at, value });
        }
    }
}
