//! One instance's account of one tick. Logs, metrics and `flyball status` are all drawn from it.

use std::collections::BTreeMap;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::FlowStatus;
use super::PlanStatus;
use crate::{
    model::{
        BrokerId, ClusterId, Decision, FlowId, GuardId, GuardReport, Headroom, Node, Override,
        Pacing, PidTerms, Scope, Throughput,
    },
    units::{Bytes, Rate},
};

/// Its JSON is public, and is read by other versions: add fields, and never change one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub at: Timestamp,
    pub instance: Instance,
    pub brokers: Vec<BrokerStatus>,
    /// The brokers that take part in a move.
    pub moves: BTreeMap<BrokerId, MoveStatus>,
    pub plan: Option<PlanStatus>,
    pub flows: BTreeMap<FlowId, FlowStatus>,
    /// What moves have copied in this instance's sight, since the start.
    pub copied: Bytes,
    /// The troubles that the webhook has been told of lately.
    pub announced: Vec<String>,
    /// The p99 of the time that the last half minute's ticks took.
    pub tick_seconds: f64,
    /// What moves have copied with no throttle on them, since the start.
    pub unthrottled: Bytes,
    /// Whether someone else keeps changing a setting that this instance holds.
    pub contested: bool,
    pub reload_refused: bool,
}

/// What the sidecar knows of itself, beyond its decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instance {
    pub name: String,
    /// `HOST:PORT` of its page.
    pub address: Option<String>,
    /// Whether every cluster answers.
    pub ready: bool,
    pub duties: Vec<Duty>,
    pub overrides: Vec<Override>,
    /// Problems that need a person. Each is logged once, so its text must not vary by the tick.
    pub alerts: Vec<String>,
    /// The throttles, lists and quotas written since the start.
    pub config_writes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Duty {
    /// Where the scope's state is kept.
    pub cluster: ClusterId,
    pub scope: Scope,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    #[display("active")]
    Active,
    #[display("standby")]
    Standby,
    /// In a dry run, or after `flyball release`.
    #[display("watching")]
    Watching,
}

/// A broker's [`Headroom`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BrokerStatus {
    pub cluster: ClusterId,
    pub broker: BrokerId,
    pub latency_seconds: Option<f64>,
    pub objective_seconds: f64,
    pub objective_derived: bool,
    pub burn: f64,
    pub allowance: Rate,
    pub proven: Rate,
    pub delivered: Rate,
    pub ingest: Rate,
    pub terms: PidTerms,
    pub reason: Why,
    #[serde(default)]
    pub guards: BTreeMap<GuardId, GuardReport>,
}

/// A broker's [`Pacing`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveStatus {
    pub copying: usize,
    pub parked: usize,
    pub window: usize,
    pub allowed: Rate,
    pub delivered: Rate,
    #[serde(default)]
    pub inbound: Throughput,
    pub floor: Rate,
    pub remaining: Bytes,
    pub reason: Why,
}

/// A reason, as a word from a fixed set and as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Why {
    pub kind: String,
    pub text: String,
}

impl Status {
    pub fn new(at: Timestamp, instance: Instance, decision: &Decision) -> Self {
        Self {
            at,
            instance,
            brokers: decision.headroom.iter().map(BrokerStatus::new).collect(),
            moves: decision.pacing.iter().map(|(&id, pacing)| (id, pacing.into())).collect(),
            plan: decision.plan.as_ref().map(|progress| PlanStatus::new(progress, at)),
            flows: decision.flows.iter().map(|(id, flow)| (id.clone(), flow.into())).collect(),
            ..Self::default()
        }
    }

    /// Whether anything is being copied, so that the figures change by the second.
    pub fn is_busy(&self) -> bool {
        self.plan.is_some()
            || !self.moves.is_empty()
            || self.flows.values().any(FlowStatus::is_busy)
    }

    /// This broker's part in the moves. Brokers of other clusters may have the same id.
    pub fn moves_of(&self, broker: &BrokerStatus) -> Option<&MoveStatus> {
        self.moves.get(&broker.broker).filter(|_| self.moves_cluster() == Some(&broker.cluster))
    }

    pub fn moves_cluster(&self) -> Option<&ClusterId> {
        let duty = self.instance.duties.iter().find(|duty| duty.scope == Scope::Moves)?;
        Some(&duty.cluster)
    }

    /// The duties in this cluster that are not another instance's for now.
    pub fn held_in(&self, cluster: &ClusterId) -> impl Iterator<Item = &Duty> {
        let duties = self.instance.duties.iter();
        duties.filter(move |duty| duty.cluster == *cluster && duty.role != Role::Standby)
    }

    /// What sets this broker's pace.
    pub fn reason_of<'a>(&'a self, broker: &'a BrokerStatus) -> &'a Why {
        self.moves_of(broker).map_or(&broker.reason, |moves| &moves.reason)
    }
}

impl BrokerStatus {
    fn new((node, headroom): (&Node, &Headroom)) -> Self {
        let PidTerms { p, i, d } = headroom.terms;
        Self {
            cluster: node.cluster.clone(),
            broker: node.broker,
            latency_seconds: headroom.latency.map(|latency| latency.as_secs_f64()),
            objective_seconds: headroom.objective.latency.as_secs_f64(),
            objective_derived: headroom.objective.derived,
            burn: finite(headroom.burn),
            allowance: headroom.allowance,
            proven: headroom.proven,
            delivered: headroom.delivered,
            ingest: headroom.ingest,
            terms: PidTerms { p: finite(p), i: finite(i), d: finite(d) },
            reason: Why::of(&headroom.reason),
            guards: headroom.guards.clone(),
        }
    }
}

impl From<&Pacing> for MoveStatus {
    fn from(pacing: &Pacing) -> Self {
        let &Pacing { copying, parked, window, allowed, delivered, floor, remaining, .. } = pacing;
        let (inbound, reason) = (pacing.inbound, Why::of(&pacing.reason));
        Self { copying, parked, window, allowed, delivered, inbound, floor, remaining, reason }
    }
}

impl Why {
    pub fn new(kind: &str, text: impl ToString) -> Self {
        Self { kind: kind.into(), text: text.to_string() }
    }

    /// From an enum whose serialized form is its kind, or is tagged with it.
    pub fn of<R: Serialize + ToString>(reason: &R) -> Self {
        let json = serde_json::to_value(reason).unwrap_or_default();
        let kind = json.get("kind").unwrap_or(&json).as_str().unwrap_or_default();
        Self::new(kind, reason.to_string())
    }
}

/// JSON has no NaN or infinity, and one would leave the whole record unreadable.
fn finite(number: f64) -> f64 {
    if number.is_nan() { 0.0 } else { number.clamp(-1e300, 1e300) }
}
