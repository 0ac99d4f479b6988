//! What a `MirrorSourceConnector`'s configuration means, in either mode.

pub(super) mod clients;
mod error;
pub(super) mod keys;
mod naming;

use self::keys::{is, number, text};
pub use self::{
    error::Error,
    naming::{DEFAULT_EXCLUDE, HEARTBEATS, Naming},
};
use super::{Config, FlowSettings, Properties};
use crate::{
    kafka::Endpoint,
    model::{Flow, FlowId, RequestSize, Topic},
    units::Bytes,
};

/// What dedicated mode calls each flow's connector.
pub(super) const DEDICATED: &str = "MirrorSourceConnector";

/// Not `Debug`, as it holds credentials.
#[derive(Clone)]
pub struct Definition {
    pub flow: Flow,
    pub settings: FlowSettings,
    pub runtime: Runtime,
    pub naming: Naming,
    pub connector: Properties,
    /// The settings of its data producer, as far as they can be seen.
    pub producer: Properties,
    pub source: Endpoint,
    pub target: Endpoint,
    /// Set when others may write to the target topics, or markers do: the most records that are
    /// mirrored without a new offset sync.
    pub sync_spacing: Option<i64>,
    pub read_committed: bool,
    pub starts_at_end: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Runtime {
    /// There is no REST API, so tasks are read from these topics of the target.
    Dedicated {
        configs: Topic,
        statuses: Topic,
    },
    Connect,
}

impl Runtime {
    /// What the worker calls a connector. In dedicated mode `name` shows only in consumers' ids.
    fn name<'a>(&self, connector: &'a Properties) -> &'a str {
        match self {
            Self::Dedicated { .. } => DEDICATED,
            Self::Connect => connector.get("name").map_or("", String::as_str),
        }
    }
}

impl Definition {
    /// `worker` has what is known of the worker's own configuration.
    pub fn new(
        id: FlowId,
        connector: Properties,
        worker: &Properties,
        runtime: Runtime,
        config: &Config,
    ) -> Result<Self, Error> {
        if is(&connector, "emit.offset-syncs.enabled", "false") {
            return Err(Error::NoSyncs(id));
        }
        let naming = Naming::of(&connector);
        let settings = config.flows.get(id.as_str()).or(config.flows.get(&naming.pair));
        let settings = settings.cloned().unwrap_or_default();
        let spacing = number(&id, &connector, "offset.lag.max", 100u32)?;
        let has_other_writers = naming.keeps_names || clients::is_transactional(worker);
        let (consumer, producer) =
            (clients::consumer(&connector), clients::producer(&connector, worker));
        let size = |client, key, default| number(&id, client, key, default).map(Bytes);
        let endpoint = |side, own| clients::endpoint(&id, side, &connector, own);
        Ok(Self {
            source: endpoint("source", settings.source_command_config.as_deref())?,
            target: endpoint("target", settings.target_command_config.as_deref())?,
            sync_spacing: has_other_writers.then_some(i64::from(spacing) + 1),
            read_committed: consumer
                .get("isolation.level")
                .is_some_and(|it| it == "read_committed"),
            starts_at_end: consumer.get("auto.offset.reset").is_some_and(|it| it == "latest"),
            flow: Flow {
                governed_with: id.clone(),
                dedicated: runtime != Runtime::Connect,
                tasks_max: number(&id, &connector, "tasks.max", 1)?,
                consumer: clients::consumer_identity(
                    &consumer,
                    &naming.pair,
                    text(&connector, "name", ""),
                    &settings,
                ),
                producer: clients::producer_identity(
                    &producer,
                    runtime.name(&connector),
                    &settings,
                ),
                fetch_only: clients::fetch_only(&id, &connector, &producer, &runtime)?,
                produce_size: RequestSize {
                    of_partition: size(&producer, "batch.size", 16 << 10)?,
                    in_all: size(&producer, "max.request.size", 1 << 20)?,
                },
                fetch_size: RequestSize {
                    of_partition: size(&consumer, "max.partition.fetch.bytes", 1 << 20)?,
                    in_all: size(&consumer, "fetch.max.bytes", 50 << 20)?,
                },
                policy: config.flow_policy(&settings),
                id,
            },
            settings,
            runtime,
            naming,
            connector,
            producer,
        })
    }

    pub fn connector_name(&self) -> &str {
        self.runtime.name(&self.connector)
    }

    /// Whether its lag is read from the same topics of the same clusters.
    pub fn is_measured_like(&self, other: &Self) -> bool {
        (&self.source, &self.target, &self.runtime)
            == (&other.source, &other.target, &other.runtime)
            && self.naming.agrees_with(&other.naming)
    }
}
