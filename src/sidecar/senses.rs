//! Keeps sensors running for the scopes that this instance decides for, and no others.

use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::duties::Duties;
use crate::{
    access, clock,
    config::{Config, Definition},
    model::{ClusterId, Decision, FlowId, FlowObservation, Observation, Scope},
    sense::{
        ClusterSensor, Focus,
        mirror::{Flows, watch_flow},
        probe::Probing,
    },
};

pub struct Senses {
    config: Arc<Config>,
    probing: Probing,
    wake: Arc<Notify>,
    clusters: BTreeMap<ClusterId, ClusterSensor>,
    flows: BTreeMap<FlowId, FlowSensor>,
}

struct FlowSensor {
    definition: Arc<Definition>,
    latest: watch::Receiver<Option<FlowObservation>>,
    _task: AbortOnDropHandle<()>,
}

impl Senses {
    pub fn new(config: Arc<Config>, probing: Probing, wake: Arc<Notify>) -> Self {
        Self { config, probing, wake, clusters: BTreeMap::new(), flows: BTreeMap::new() }
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.clusters.values_mut().for_each(|sensor| sensor.reconfigure(&config));
        self.config = config;
    }

    pub fn follow_flows(&mut self, duties: &mut Duties, discovered: &watch::Receiver<Flows>) {
        let mut earlier = std::mem::take(&mut self.flows);
        for (id, found) in discovered.borrow().found.clone() {
            let definition = found.definition.clone();
            let source = duties.link(&definition.source, false).reached();
            let target = duties.link(&definition.target, true).reached();
            let Some((source, target)) = source.zip(target) else { continue };
            if !duties.posts.get(&found.definition.flow.scope()).is_some_and(|post| post.decides())
            {
                continue;
            }
            let kept = earlier.remove(&id).filter(|it| it.definition.is_measured_like(&definition));
            let sensor = kept.unwrap_or_else(|| {
                let (publish, latest) = watch::channel(None);
                let audit = access::warn_of_unreadable(source.client, definition.clone());
                let clusters = (source.census, target.census);
                let watch = watch_flow(found, discovered.clone(), clusters, publish);
                let task = tokio::spawn(async { _ = tokio::join!(audit, watch) });
                FlowSensor { definition, latest, _task: AbortOnDropHandle::new(task) }
            });
            self.flows.insert(id, sensor);
        }
    }

    /// The `last` decision says what to look at closely.
    pub fn observe(&mut self, duties: &Duties, last: &Decision) -> Observation {
        let post = duties.posts.get(&Scope::Moves).filter(|post| post.decides());
        let latest = |(id, sensor): (&FlowId, &FlowSensor)| {
            Some((id.clone(), sensor.latest.borrow().clone()?))
        };
        let flows: BTreeMap<_, _> = self.flows.iter().filter_map(latest).collect();

        let mut foci = BTreeMap::<ClusterId, Focus>::new();
        if let Some(post) = post {
            foci.entry(post.home.clone()).or_default().awaited = last.awaited.clone();
        }
        for flow in flows.values() {
            foci.entry(flow.source.clone()).or_default().mirroring |= flow.is_busy();
            let target = foci.entry(flow.target.clone()).or_default();
            target.mirroring |= flow.is_busy();
            target.mirror_targets.extend(flow.target_topics.iter().cloned());
        }
        for (id, company) in &last.company {
            let Some(focus) = foci.get_mut(id) else { continue };
            focus.mirroring |= company.busy;
            focus.mirror_targets.extend(company.mirror_targets.iter().cloned());
        }
        self.clusters.retain(|id, _| foci.contains_key(id));
        let clients = duties.clients();
        let clusters = foci.into_iter().filter_map(|(id, focus)| {
            let start = || {
                ClusterSensor::start(&clients[&id], &self.config, self.probing, self.wake.clone())
            };
            let seen = self.clusters.entry(id.clone()).or_insert_with(start).observe(focus)?;
            Some((id, seen))
        });
        let mut clusters: BTreeMap<_, _> = clusters.collect();

        if let Some((office, home)) =
            post.and_then(|post| post.office.as_ref().zip(clusters.get_mut(&post.home)))
        {
            (home.accepted, home.refusals) = office.take_answers().into_iter().partition_result();
        }
        let moves = post.map(|post| post.home.clone());
        Observation { now: clock::now(), wall: Timestamp::now(), clusters, moves, flows }
    }

    pub fn all_answering(&self) -> bool {
        self.clusters.values().all(ClusterSensor::is_answering)
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.clusters.values().flat_map(ClusterSensor::troubles)
    }
}
