//! One run of flyball's process. Only its I/O is replaced: the meters, the probe's steward, the
//! controller and `reconcile` are the real ones.

mod actuator;
mod probes;
mod sensors;

use std::collections::BTreeMap;

use flyball::{
    control::{Controller, Mandate},
    model::{ClusterId, Decision, FlowObservation, FlowPolicy, Observation, Order, Policy, Scope},
    plan::OwnTopics,
    state::View,
};
use jiff::{SignedDuration, Timestamp};

use self::{actuator::Actuator, sensors::Sensors};
pub use self::{actuator::Effect, sensors::glance};
use crate::{Seconds, flows::FlowSensor, moment, plant::Plant};

pub const PROBE_TOPIC: &str = "__flyball_probe";
const FLOW_PERIOD: Seconds = 1.0;

pub struct Sidecar {
    controller: Controller,
    sensors: BTreeMap<ClusterId, Sensors>,
    flow_sensor: Option<FlowSensor>,
    flow_due: Timer,
    flow: Option<FlowObservation>,
    actuators: BTreeMap<Scope, Actuator>,
    /// The orders carried out since the last tick.
    accepted: Vec<Order>,
    next_tick: Seconds,
    /// Set once it has been asked to stop.
    stopping: bool,
    /// How far its wall clock is off.
    pub clock_error: SignedDuration,
    pub decision: Decision,
}

/// How much of the clusters flyball can reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Everything,
    /// As when the right to write to the probe topic is revoked.
    AllButProbe,
    Nothing,
}

/// Comes due at once, and then after each pause.
#[derive(Default)]
struct Timer(Seconds);

impl Timer {
    fn is_due(&mut self, now: Seconds, pause: Seconds) -> bool {
        let due = now >= self.0;
        if due {
            self.0 = now + pause;
        }
        due
    }
}

impl Sidecar {
    pub fn start(now: Seconds) -> Self {
        let own = OwnTopics { state: "__flyball_state".into(), probe: PROBE_TOPIC.into() };
        Self {
            controller: Controller::new(own, Mandate::Everything),
            sensors: BTreeMap::new(),
            flow_sensor: None,
            flow_due: Timer::default(),
            flow: None,
            actuators: BTreeMap::new(),
            accepted: Vec::new(),
            next_tick: now,
            stopping: false,
            clock_error: SignedDuration::ZERO,
            decision: Decision::default(),
        }
    }

    pub fn sense(&mut self, plant: &mut Plant, reach: Reach) {
        if let Some((source, mirror)) = plant.upstream.as_ref().filter(|_| reach != Reach::Nothing)
            && self.flow_due.is_due(source.now(), FLOW_PERIOD)
        {
            let new = || FlowSensor::new(mirror, FlowPolicy::default());
            self.flow =
                Some(self.flow_sensor.get_or_insert_with(new).read(mirror, source, &plant.home));
        }
        for cluster in plant.clusters() {
            let sensors = self.sensors.entry(cluster.id.clone()).or_default();
            if sensors.poll(cluster, reach, self.flow.as_ref()) {
                self.next_tick = cluster.now();
            }
        }
    }

    /// Returns whether a tick was due.
    pub fn decide(&mut self, plant: &mut Plant, journal: &View, policy: &Policy) -> bool {
        let (now, home) = (plant.home.now(), plant.home.id.clone());
        if now < self.next_tick || self.stopping {
            return false;
        }
        let clusters = plant.clusters().filter_map(|cluster| {
            let mut seen = self.sensors.get_mut(&cluster.id)?.observe(cluster)?;
            if cluster.id == home {
                seen.accepted = std::mem::take(&mut self.accepted);
            }
            Some((cluster.id.clone(), seen))
        });
        let observation = Observation {
            now: moment(now),
            wall: Timestamp::UNIX_EPOCH + moment(now).0 + self.clock_error,
            clusters: clusters.collect(),
            moves: Some(home.clone()),
            flows: self.flow.iter().map(|it| (it.flow.id.clone(), it.clone())).collect(),
        };
        self.decision =
            self.controller.tick(&observation, &[(home, journal.clone())].into(), policy);
        self.next_tick = now + self.decision.next_in.as_secs_f64();
        for (scope, desired) in &self.decision.desired {
            let records = self.decision.journal.remove(scope).unwrap_or_default();
            self.actuators.entry(scope.clone()).or_default().instruct(desired.clone(), records);
        }
        true
    }

    /// What it does to the world now, in order.
    pub fn act(&mut self, plant: &mut Plant, journal: &View) -> Vec<Effect> {
        let actuators = self.actuators.iter_mut();
        let effects = actuators.flat_map(|(scope, actuator)| actuator.step(scope, plant, journal));
        let effects = Vec::from_iter(effects);
        self.accepted.extend(effects.iter().filter_map(|effect| match effect {
            Effect::Order(order) => Some(order.clone()),
            _ => None,
        }));
        effects
    }

    /// Begins a clean stop.
    pub fn stop(&mut self, plant: &Plant) {
        self.stopping = true;
        let running = plant.home.reassignments();
        self.actuators.values_mut().for_each(|actuator| actuator.wind_down(&running));
    }

    pub fn has_stopped(&self) -> bool {
        self.stopping && self.actuators.values().all(|actuator| actuator.settled)
    }

    pub fn exit(mut self, plant: &mut Plant) {
        for cluster in plant.clusters() {
            self.sensors.entry(cluster.id.clone()).or_default().probes.silence(cluster);
        }
    }
}
