//! What `control` says of each MirrorMaker 2 flow.

use std::time::Duration;

use derive_more::Display;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    FetchOnly, FlowId, Lag, Limit, PidTerms, Priority, QuotaEntity, Scope, Topic, WorkerMetrics,
};
use crate::units::{Rate, show_duration};

#[derive(Clone, Debug, PartialEq)]
pub struct FlowReport {
    pub scope: Scope,
    pub diagnosis: Diagnosis,
    pub concerns: Vec<Concern>,
    pub priority: Priority,
    pub rpo: Duration,
    /// `None` while it cannot be measured.
    pub lag: Option<Lag>,
    pub critical_lag: Option<Lag>,
    /// The source topics that are furthest behind, worst first.
    pub worst_topics: Vec<(Topic, Lag)>,
    pub eta: Option<Duration>,
    pub tasks: usize,
    pub ingest: Rate,
    pub delivered: Rate,
    /// Its grant while it is paced, and else its baseline.
    pub allowed: Rate,
    pub floor: Rate,
    pub terms: PidTerms,
    /// Bytes written to the target for each byte read from the source.
    pub expansion: f64,
    /// The quotas of its running tasks.
    pub quotas: Vec<(Limit, Rate)>,
    /// Whether a quota was seen to hold the flow to its grant.
    pub quota_confirmed: bool,
    pub boosted_until: Option<Timestamp>,
    pub retention_left: Option<Duration>,
    pub lost_records: u64,
    pub heartbeat_age: Option<Duration>,
    pub clock_skew: Option<SignedDuration>,
    pub worker: Option<WorkerMetrics>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Diagnosis {
    #[display("caught up")]
    CaughtUp,
    #[display("catching up")]
    CatchingUp,
    #[display("held back for live traffic")]
    HeldBack,
    #[display("limited by link budget")]
    LinkBudget,
    #[display("its max-rate is under its ingest")]
    Capped,
    #[display("consume leg slow")]
    ConsumeLegSlow,
    #[display("produce leg slow")]
    ProduceLegSlow,
    #[display("too few tasks")]
    TooFewTasks,
    #[display("stalled")]
    Stalled,
    #[display("task failed")]
    TaskFailed,
    #[display("lag unknown")]
    Unknown,
}

/// Something that the operator should know. It holds no figure that changes from tick to tick.
#[derive(Clone, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind", content = "of")]
pub enum Concern {
    #[display("source retention removed records before they were mirrored")]
    RecordsLost,
    #[display("source retention is near: the mirror now wins over live latency")]
    RetentionNear,
    #[display("the RPO is missed")]
    RpoMissed,
    #[display("at this rate it will not catch up within {}", show_duration(*_0))]
    DeadlineAtRisk(Duration),
    #[display("task {_0} has failed")]
    TaskFailed(u32),
    #[display("no task is running")]
    NotRunning,
    #[display("heartbeats have stopped: the worker is dead or cut off")]
    HeartbeatsStopped,
    #[display("{_0}")]
    Unreadable(String),
    #[display("worker metrics are missing: {_0}")]
    MetricsMissing(String),
    #[display(
        "the quota of {_0} shadows client-id quotas, so flyball sets its own for user and client id"
    )]
    Shadowed(QuotaEntity),
    #[display(
        "{_0} does not bite: it matches no client, or a user's quota shadows it \
         (set producer-client-id, source-user or target-user for this flow)"
    )]
    QuotaIgnored(Limit),
    #[display("it shares a quota with {with}, so they are governed as one: to part them, set {by}")]
    SharedQuota { with: FlowId, by: String },
    #[display("it has no producer quota, as {}", _0.why())]
    FetchOnly(FetchOnly),
    #[display("its critical topics share quotas with the rest: `flyball split` parts them")]
    CriticalTopicsLag,
    #[display("tasks.max is raised from {from} to {to} until it has caught up")]
    TasksRaised { from: u32, to: u32 },
}

impl FetchOnly {
    fn why(self) -> &'static str {
        match self {
            Self::DropsRecords => {
                "with a finite delivery.timeout.ms and errors.tolerance=all one could drop records"
            }
            Self::SharesIdWithHeartbeats => "its heartbeats are sent under the same client id",
            Self::WritesHidden => "a target topic has its own compression.type, or cannot be found",
        }
    }
}
