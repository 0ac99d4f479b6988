//! What a `MirrorSourceConnector`'s configuration means, in either mode.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use super::{Config, FlowSettings, Patterns, Properties, properties};
use crate::{
    kafka::{Endpoint, EndpointError, jaas},
    model::{ClientId, FetchOnly, Flow, FlowId, Identity, RequestSize, Topic},
    units::Bytes,
};

/// What dedicated mode calls each flow's connector.
pub(super) const DEDICATED: &str = "MirrorSourceConnector";
pub const HEARTBEATS: &str = "heartbeats";
/// Kafka 4's. What earlier versions also listed, their replication policy leaves out anyway.
pub const DEFAULT_EXCLUDE: &str = r"mm2.*\.internal, .*\.replica, __.*";
/// The starts of the only settings that a client takes from its cluster's (`CLIENT_CONFIG_DEF`).
pub(super) const CLIENT: [&str; 4] = ["bootstrap.servers", "security.protocol", "ssl.", "sasl."];

/// Not `Debug`, as it holds credentials.
#[derive(Clone)]
pub struct Definition {
    pub flow: Flow,
    pub settings: FlowSettings,
    pub runtime: Runtime,
    /// Its clusters' aliases, as `A->B`.
    pub pair: String,
    pub connector: Properties,
    /// The settings of its data producer, as far as they can be seen.
    pub producer: Properties,
    pub source: Endpoint,
    pub target: Endpoint,
    pub syncs: Topic,
    pub syncs_at_target: bool,
    /// Set when others may write to the target topics, or markers do: the most records that are
    /// mirrored without a new offset sync.
    pub sync_spacing: Option<i64>,
    pub read_committed: bool,
    pub starts_at_end: bool,
    prefix: String,
    keeps_names: bool,
    /// What starts the name of a topic that came from the target.
    returning: String,
    /// `None` for Java patterns that Rust cannot read.
    filter: Option<(Patterns, Patterns)>,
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

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} has no `clusters`: it is not a MirrorMaker 2 file (for Connect, use --connect-url)"
    )]
    NoClusters(PathBuf),
    #[error("{0} is a Kubernetes resource: give its Connect cluster's address as --connect-url")]
    Manifest(PathBuf),
    #[error("{0} enables no flow: expected a line such as `A->B.enabled = true`, with no quotes")]
    NoFlows(PathBuf),
    #[error("flow {flow}: {key} is {value:?}, and not a whole number")]
    Number { flow: FlowId, key: &'static str, value: String },
    #[error("flow {flow}: cannot use its {side} cluster: {cause}")]
    Cluster { flow: FlowId, side: &'static str, cause: EndpointError },
    #[error("flow {0}: its lag cannot be measured while emit.offset-syncs.enabled is false")]
    NoSyncs(FlowId),
    #[error(
        "flow {flow}: only the worker can resolve its {side}'s {key}: set {side}-command-config"
    )]
    Unresolved { flow: FlowId, side: &'static str, key: String },
    #[error(transparent)]
    Properties(#[from] properties::Error),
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
        let text = |key: &str, default| connector.get(key).map_or(default, |value| value.trim());
        let is = |key: &str, value: &str| text(key, "").eq_ignore_ascii_case(value);
        if is("emit.offset-syncs.enabled", "false") {
            return Err(Error::NoSyncs(id));
        }
        let (from, to) =
            (text("source.cluster.alias", "source"), text("target.cluster.alias", "target"));
        let pair = format!("{from}->{to}");
        let settings = config.flows.get(id.as_str()).or(config.flows.get(&pair));
        let settings = settings.cloned().unwrap_or_default();

        let separator = text("replication.policy.separator", ".");
        let plain = is("replication.policy.internal.topic.separator.enabled", "false");
        let joint = if plain { "." } else { separator };
        let syncs_at_target = is("offset-syncs.topic.location", "target");
        let other_side = if syncs_at_target { from } else { to };
        let class = text("replication.policy.class", ".DefaultReplicationPolicy");
        let prefix = format!("{from}{separator}");
        let keeps_names = !class.ends_with(".DefaultReplicationPolicy") || prefix.is_empty();
        let transactional = is_transactional(worker);
        let spacing = number(&id, &connector, "offset.lag.max", 100u32)?;
        let patterns = |list: &str| Patterns::new(list.split(',').map(str::trim)).ok();
        let excluded = text("topics.exclude", text("topics.blacklist", DEFAULT_EXCLUDE));

        let mut consumer = starting_with(&under(&connector, "source.cluster."), &CLIENT);
        consumer.extend(layered(&connector, &["consumer.", "source.consumer."]));
        let producer = producer(&connector, worker);
        let size = |client, key, default| number(&id, client, key, default).map(Bytes);
        Ok(Self {
            source: endpoint(&id, "source", &connector, settings.source_command_config.as_deref())?,
            target: endpoint(&id, "target", &connector, settings.target_command_config.as_deref())?,
            syncs: format!("mm2-offset-syncs{joint}{other_side}{joint}internal").as_str().into(),
            syncs_at_target,
            sync_spacing: (keeps_names || transactional).then_some(i64::from(spacing) + 1),
            read_committed: consumer
                .get("isolation.level")
                .is_some_and(|it| it == "read_committed"),
            starts_at_end: consumer.get("auto.offset.reset").is_some_and(|it| it == "latest"),
            prefix,
            keeps_names,
            returning: format!("{to}{separator}"),
            filter: patterns(text("topics", ".*")).zip(patterns(excluded)),
            flow: Flow {
                governed_with: id.clone(),
                dedicated: runtime != Runtime::Connect,
                tasks_max: number(&id, &connector, "tasks.max", 1)?,
                consumer: consumer_identity(&consumer, &pair, text("name", ""), &settings),
                producer: producer_identity(&producer, runtime.name(&connector), &settings),
                fetch_only: fetch_only(&id, &connector, &producer, &runtime)?,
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
            pair,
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
            && (&self.syncs, self.syncs_at_target) == (&other.syncs, other.syncs_at_target)
            && (&self.prefix, self.keeps_names) == (&other.prefix, other.keeps_names)
    }

    /// Heartbeats get a prefix under every policy, or they would go round for ever.
    pub fn target_topic(&self, topic: &Topic) -> Topic {
        if self.keeps_names && !topic.as_str().ends_with(HEARTBEATS) {
            return topic.clone();
        }
        format!("{}{topic}", self.prefix).as_str().into()
    }

    /// A forecast, for the time before MM2 has assigned any partitions.
    pub fn would_mirror(&self, topic: &str) -> bool {
        let Some((include, exclude)) = &self.filter else { return false };
        let is_cycle = !self.keeps_names && topic.starts_with(&self.returning);
        let is_internal = topic.starts_with("__") || topic == self.syncs.as_str();
        (include.matches(topic) && !exclude.matches(topic) || topic == HEARTBEATS)
            && !(is_cycle || is_internal)
    }
}

/// The keys that start with `prefix`, without it.
pub(super) fn under(properties: &Properties, prefix: &str) -> Properties {
    let entry = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(prefix)?.into(), value.trim().into()))
    };
    properties.iter().filter_map(entry).collect()
}

pub(super) fn starting_with(properties: &Properties, prefixes: &[&str]) -> Properties {
    let wanted = properties.iter().filter(|(key, _)| prefixes.iter().any(|it| key.starts_with(it)));
    wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Later prefixes win.
fn layered(properties: &Properties, prefixes: &[&str]) -> Properties {
    prefixes.iter().flat_map(|prefix| under(properties, prefix)).collect()
}

fn number<N: FromStr>(
    id: &FlowId,
    from: &Properties,
    key: &'static str,
    default: N,
) -> Result<N, Error> {
    let refuse = |value: &String| Error::Number { flow: id.clone(), key, value: value.clone() };
    from.get(key).map_or(Ok(default), |value| value.trim().parse().map_err(|_| refuse(value)))
}

/// flyball connects as the connector's admin client does, unless it is given a file of its own.
fn endpoint(
    id: &FlowId,
    side: &'static str,
    connector: &Properties,
    own: Option<&Path>,
) -> Result<Endpoint, Error> {
    let theirs =
        layered(connector, &[&format!("{side}.cluster."), "admin.", &format!("{side}.admin.")]);
    let client = match own {
        Some(path) => {
            let servers = theirs.into_iter().filter(|(key, _)| key == "bootstrap.servers");
            servers.chain(properties::load(path)?).collect()
        }
        None => match theirs.iter().find(|(_, value)| value.contains("${")) {
            Some((key, _)) => {
                return Err(Error::Unresolved { flow: id.clone(), side, key: key.clone() });
            }
            None => theirs,
        },
    };
    let refuse = |cause| Error::Cluster { flow: id.clone(), side, cause };
    Ok(Endpoint::from_properties(&client, None).map_err(refuse)?.following(own))
}

fn is_transactional(worker: &Properties) -> bool {
    worker.get("exactly.once.source.support").is_some_and(|it| it == "enabled")
}

fn producer(connector: &Properties, worker: &Properties) -> Properties {
    let mut client = starting_with(&under(connector, "target.cluster."), &CLIENT);
    client.extend(under(worker, "producer."));
    client.extend(under(connector, "producer.override."));
    if is_transactional(worker) {
        client.insert("enable.idempotence".into(), "true".into());
    }
    client
}

fn producer_identity(client: &Properties, name: &str, settings: &FlowSettings) -> Identity {
    let per_task =
        ClientId::PerTask { before: format!("connector-producer-{name}-"), after: String::new() };
    let shared = client.get("client.id").or(settings.producer_client_id.as_ref());
    Identity {
        user: settings.target_user.clone().or_else(|| user(client)),
        client_id: shared.cloned().map_or(per_task, ClientId::Shared),
    }
}

fn consumer_identity(
    client: &Properties,
    pair: &str,
    name: &str,
    settings: &FlowSettings,
) -> Identity {
    let prefix = client.get("client.id").map(|id| format!("{id}|")).unwrap_or_default();
    let (before, after) = (format!("{prefix}{pair}|{name}-"), "|replication-consumer".into());
    Identity {
        user: settings.source_user.clone().or_else(|| user(client)),
        client_id: ClientId::PerTask { before, after },
    }
}

fn user(client: &Properties) -> Option<String> {
    match client.get("security.protocol").map(|protocol| protocol.to_uppercase()).as_deref() {
        None | Some("PLAINTEXT") => Some("ANONYMOUS".into()),
        Some("SSL") => None,
        Some(_) => jaas::options(client.get("sasl.jaas.config")?).ok()?.remove("username"),
    }
}

fn fetch_only(
    id: &FlowId,
    connector: &Properties,
    client: &Properties,
    runtime: &Runtime,
) -> Result<Option<FetchOnly>, Error> {
    let is = |key: &str, value: &str| {
        connector.get(key).is_some_and(|it| it.trim().eq_ignore_ascii_case(value))
    };
    let expires = number(id, client, "delivery.timeout.ms", i32::MAX)? < i32::MAX;
    // In dedicated mode an override applies to the heartbeat connector too.
    let heartbeats = *runtime != Runtime::Connect && !is("emit.heartbeats.enabled", "false");
    Ok(if expires && is("errors.tolerance", "all") {
        Some(FetchOnly::DropsRecords)
    } else {
        (heartbeats && client.contains_key("client.id"))
            .then_some(FetchOnly::SharesIdWithHeartbeats)
    })
}
