//! MirrorMaker 2 flows: what they are, and what `sense` learns of them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{BrokerId, ClusterId, FlowId, QuotaEntity, QuotaKind, Scope, Topic};
use crate::units::{Bytes, Moment, Rate, Reading};

/// One `MirrorSourceConnector`, as its configuration and the operator describe it.
#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    /// `A->B` in dedicated mode, and the connector's name under Connect.
    pub id: FlowId,
    /// The first of the flows that share a client id with this one. They have one owner.
    pub governed_with: FlowId,
    pub dedicated: bool,
    pub tasks_max: u32,
    pub producer: Identity,
    pub consumer: Identity,
    /// Why its producers must have no quota, if they must not.
    pub fetch_only: Option<FetchOnly>,
    pub produce_size: RequestSize,
    pub fetch_size: RequestSize,
    pub policy: FlowPolicy,
}

/// The most that one request carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RequestSize {
    pub of_partition: Bytes,
    pub in_all: Bytes,
}

/// How a broker tells a task's producer or consumer from other clients.
#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    /// `None` when only the broker knows, as with a client certificate.
    pub user: Option<String>,
    pub client_id: ClientId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClientId {
    /// The task's number goes between the two.
    PerTask {
        before: String,
        after: String,
    },
    Shared(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FetchOnly {
    DropsRecords,
    SharesIdWithHeartbeats,
    WritesHidden,
}

/// What the operator asks of one flow.
#[derive(Clone, Debug, PartialEq)]
pub struct FlowPolicy {
    pub rpo: Duration,
    pub catch_up_within: Option<Duration>,
    pub priority: Priority,
    pub min_rate: Rate,
    pub max_rate: Rate,
    /// The resting quota, as a multiple of peak ingest.
    pub margin: f64,
    pub link: Option<Link>,
    /// How far `tasks.max` may be raised for a long catch-up.
    pub raise_tasks_to: Option<u32>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Priority {
    Critical,
    #[default]
    Normal,
    Bulk,
}

/// A budget that flows share, such as a WAN.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub name: String,
    pub capacity: Rate,
}

#[derive(Clone, Debug)]
pub struct FlowObservation {
    pub flow: Arc<Flow>,
    pub source: ClusterId,
    pub target: ClusterId,
    /// The topics that it writes. They are not live traffic.
    pub target_topics: Arc<BTreeSet<Topic>>,
    /// By task number, as last known.
    pub tasks: Vec<TaskState>,
    pub progress: Option<Reading<Arc<FlowProgress>>>,
    /// Why the last attempt to read the tasks or the progress failed.
    pub trouble: Option<String>,
    /// `None` when no worker's endpoint is configured. An error says what is missing.
    pub worker: Option<Result<WorkerMetrics, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum TaskState {
    Running,
    Paused,
    Failed,
    #[serde(other)]
    Unassigned,
}

#[derive(Clone, Debug, Default)]
pub struct FlowProgress {
    pub strands: BTreeMap<Route, Strand>,
    pub lag: Lag,
    /// By source topic.
    pub topics: BTreeMap<Topic, Lag>,
    /// The part of the lag in topics that the operator calls critical, if there are any.
    pub critical: Option<Lag>,
    /// Present once a partition has used half of its retention: the least time that any has left.
    pub retention_left: Option<Duration>,
    /// The drain, on top of ingest, that clears each backlog before its oldest record expires.
    pub rescue: Rate,
    /// A running total of the records that retention removed before they were mirrored.
    pub lost: u64,
    /// Present once two have been seen to reach the target.
    pub heartbeat: Option<Heartbeat>,
    /// How far record timestamps are ahead of this machine's clock, in the topic where most.
    pub clock_skew: Option<SignedDuration>,
    /// The largest batch that a source topic admits.
    pub largest_batch: Bytes,
    /// Whether the target's logs fail to show the bytes sent, as when it recompresses them.
    pub writes_hidden: bool,
    pub source: Shore,
    pub target: Shore,
}

#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub last: Moment,
    /// Since the one before.
    pub interval: Duration,
}

/// One of a flow's two clusters.
#[derive(Clone, Debug, Default)]
pub struct Shore {
    /// Every byte-rate quota that it has.
    pub quotas: Arc<BTreeMap<(QuotaEntity, QuotaKind), u64>>,
    /// How long it took to answer a small request.
    pub round_trip: Duration,
}

/// The way that some of a flow's partitions take.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    pub task: u32,
    pub from: BrokerId,
    /// The target's leader, then its followers. Empty until MM2 has created the topic.
    pub to: Arc<[BrokerId]>,
}

/// The partitions on one route. Bytes are as the source stores them, except `written`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Strand {
    pub partitions: u32,
    /// The partitions that are behind.
    pub lagging: u32,
    pub backlog: Bytes,
    /// Running totals, from when the route appeared.
    pub arrived: Bytes,
    pub mirrored: Bytes,
    pub written: Bytes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Lag {
    pub records: u64,
    pub bytes: Bytes,
    /// How long the oldest record that is not yet mirrored has waited.
    pub age: Duration,
    /// Bytes a second, negative while it drains.
    pub growth: f64,
}

/// What the workers say of one flow. A time is `None` when they have had no sample lately.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct WorkerMetrics {
    /// From a record's timestamp to its acknowledgement, and to its poll: the worst partition's.
    pub replication_latency: Option<Duration>,
    pub record_age: Option<Duration>,
    /// Uncompressed values only.
    pub byte_rate: Rate,
    pub record_rate: f64,
    pub produce_throttle: Option<Duration>,
    pub fetch_throttle: Option<Duration>,
}

impl Flow {
    pub fn scope(&self) -> Scope {
        Scope::Flow(self.governed_with.clone())
    }

    pub fn request_size(&self, kind: QuotaKind) -> RequestSize {
        match kind {
            QuotaKind::Produce => self.produce_size,
            QuotaKind::Fetch => self.fetch_size,
        }
    }

    pub fn identity(&self, kind: QuotaKind) -> &Identity {
        match kind {
            QuotaKind::Produce => &self.producer,
            QuotaKind::Fetch => &self.consumer,
        }
    }
}

#[cfg(test)]
impl Flow {
    pub fn example(id: &str) -> Self {
        let identity = |before: String, after: &str| Identity {
            user: None,
            client_id: ClientId::PerTask { before, after: after.into() },
        };
        Self {
            id: id.into(),
            governed_with: id.into(),
            dedicated: false,
            tasks_max: 1,
            producer: identity("producer-".into(), ""),
            consumer: identity(format!("{id}|"), "|consumer"),
            fetch_only: None,
            produce_size: RequestSize { of_partition: Bytes(16_384), in_all: Bytes::mib(1) },
            fetch_size: RequestSize { of_partition: Bytes::mib(1), in_all: Bytes::mib(50) },
            policy: FlowPolicy::default(),
        }
    }
}

impl ClientId {
    pub fn of_task(&self, task: u32) -> String {
        match self {
            Self::PerTask { before, after } => format!("{before}{task}{after}"),
            Self::Shared(id) => id.clone(),
        }
    }

    pub fn includes(&self, id: &str) -> bool {
        match self {
            Self::PerTask { before, after } => {
                let task = id.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
                task.is_some_and(|task| task.parse::<u32>().is_ok())
            }
            Self::Shared(shared) => shared == id,
        }
    }
}

impl Default for FlowPolicy {
    fn default() -> Self {
        Self {
            rpo: Duration::from_secs(60),
            catch_up_within: None,
            priority: Priority::Normal,
            min_rate: Rate::mb_per_second(0.1),
            max_rate: Rate::MAX,
            margin: 1.5,
            link: None,
            raise_tasks_to: None,
        }
    }
}

impl FlowObservation {
    pub fn cluster(&self, kind: QuotaKind) -> &ClusterId {
        match kind {
            QuotaKind::Produce => &self.target,
            QuotaKind::Fetch => &self.source,
        }
    }

    /// Whether it has a backlog to drain, and so needs live latency watched closely.
    pub fn is_busy(&self) -> bool {
        self.progress.as_ref().is_some_and(|read| read.value.lag.age > Lag::IN_STEP)
    }
}

impl Strand {
    /// Counts in one more partition.
    pub fn hold(&mut self, lag: Lag) {
        self.partitions += 1;
        self.lagging += u32::from(lag.age > Lag::IN_STEP);
        self.backlog += lag.bytes;
    }
}

impl Lag {
    /// Offsets are read once a second, so a flow that keeps up can seem this far behind.
    pub const IN_STEP: Duration = Duration::from_secs(2);

    pub fn include(&mut self, part: Self) {
        self.records += part.records;
        self.bytes += part.bytes;
        self.age = self.age.max(part.age);
        self.growth += part.growth;
    }
}
