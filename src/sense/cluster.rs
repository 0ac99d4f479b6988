//! All the sensors of one cluster.

use std::sync::Arc;

use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};

use super::{
    board::{Board, Focus, NotLive, Sensor},
    groups::{self, GroupSensor},
    guards::GuardSensor,
    layout, logs,
    probe::{self, Probing},
};
use crate::{
    clock,
    config::Config,
    kafka::Client,
    model::{ClusterObservation, Outcome, Timing},
};

/// Reads a cluster in the background, until it is dropped.
#[derive(Debug)]
pub struct ClusterSensor {
    client: Client,
    config: watch::Sender<Arc<Config>>,
    board: Board,
    groups: GroupSensor,
    guards: GuardSensor,
    _tasks: JoinSet<()>,
}

impl ClusterSensor {
    /// `wake` is told when moves begin, end or change.
    pub fn start(
        client: &Client,
        config: &Arc<Config>,
        probing: Probing,
        wake: Arc<Notify>,
    ) -> Self {
        let probe_topic = &config.probe_topic;
        let board = Board::new([config.state_topic.clone(), probe_topic.clone()].into(), wake);
        let mut tasks = JoinSet::new();
        tasks.spawn(layout::follow(client.clone(), board.clone(), config.pace_refills));
        tasks.spawn(logs::follow(client.clone(), board.clone()));
        if config.probe {
            tasks.spawn(probe::run(client.clone(), board.clone(), probe_topic.clone(), probing));
        }
        let guards = start_guards(client, config);
        let (config, latest) = watch::channel(config.clone());
        let wanted = move |group: &str| latest.borrow().watches_group(group);
        let groups = GroupSensor::start(client.clone(), wanted);
        Self { client: client.clone(), config, board, groups, guards, _tasks: tasks }
    }

    /// Takes up other guards and consumer groups, with no gap in the readings.
    pub fn reconfigure(&mut self, config: &Arc<Config>) {
        self.guards = start_guards(&self.client, config).after(&self.guards);
        self.config.send_replace(config.clone());
    }

    /// Everything known now, with the probe timings since the last call.
    pub fn observe(&self, focus: Focus) -> Option<ClusterObservation> {
        let mut posts = self.board.posts();
        (posts.mirroring, posts.awaited) = (focus.mirroring, focus.awaited);
        if posts.not_live.mirror_targets != focus.mirror_targets {
            let own = posts.not_live.own.clone();
            posts.not_live =
                Arc::new(NotLive { own, mirror_targets: focus.mirror_targets.clone() });
        }
        let mut probes = std::mem::take(&mut posts.observation.probes);
        for (&lane, &sent) in &posts.in_flight {
            let waiting =
                Timing { sent, took: clock::now().since(sent), outcome: Outcome::Pending };
            probes.entry(lane).or_default().push(waiting);
        }
        let layout = &posts.observation.layout.value;
        self.groups.focus(groups::Focus {
            copying: focus.mirroring || !layout.reassignments.is_empty(),
            topology: layout.topology.clone(),
            ignored: focus.mirror_targets,
        });
        let (groups, guards) = (self.groups.latest(), self.guards.latest());
        posts.reached.then(|| ClusterObservation {
            probes,
            groups,
            guards,
            ..posts.observation.clone()
        })
    }

    pub fn is_answering(&self) -> bool {
        let posts = self.board.posts();
        posts.reached && !posts.troubles.contains_key(&Sensor::Layout)
    }

    pub fn troubles(&self) -> Vec<String> {
        self.board.posts().troubles.values().cloned().chain(self.guards.troubles()).collect()
    }
}

fn start_guards(client: &Client, config: &Config) -> GuardSensor {
    let asked = client.clone();
    GuardSensor::start(config, client.cluster_id(), move || asked.hosts())
}
