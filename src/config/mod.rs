//! The operator's settings: flags over `FLYBALL_` variables over a TOML file.

pub mod connector;
pub mod connector_file;
mod copying;
mod feeds;
pub mod file;
mod flows;
mod guards;
mod login;
mod measure;
pub mod mm2;
mod patterns;
pub mod properties;
pub mod schema;
mod sources;
mod time_window;
pub mod typed;
mod webhook;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

pub use connector::{Definition, Error as DefinitionError, Runtime};
pub use copying::RackBudget;
pub use feeds::{Feed, Source, UrlTemplate};
use figment::Figment;
pub use flows::{FlowSettings, LinkCapacity};
pub use guards::GuardSettings;
use itertools::Itertools;
pub use login::Login;
pub use measure::{Measure, Preset, Take};
pub use patterns::Patterns;
pub use properties::Properties;
use schema::{Text, Texts};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use time_window::TimeWindow;
pub use webhook::webhook_url;

use crate::{
    kafka::{Address, Endpoint, EndpointError},
    model::Topic,
    plan::{OwnTopics, journal::Terms},
    units::{Bytes, Rate},
};

const BOOTSTRAP_SERVERS: &str = "bootstrap.servers";

/// flyball's settings. docs/configuration.md has their defaults and ranges.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    /// Brokers of the cluster whose moves are governed, as HOST:PORT.
    #[serde(deserialize_with = "typed::list")]
    #[schemars(with = "Texts")]
    pub bootstrap_server: Vec<Address>,
    /// Java client properties for that cluster.
    pub command_config: Option<PathBuf>,
    /// What 99% of live produce requests should stay under, such as 100ms.
    #[serde(deserialize_with = "typed::latency")]
    #[schemars(with = "String")]
    pub latency: Option<Duration>,
    /// A cap on each broker's background traffic, such as 200MB/s.
    #[serde(deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    pub max_rate: Option<Rate>,
    #[serde(rename = "rack-budget")]
    pub rack_budgets: Vec<RackBudget>,
    /// The most fetcher threads that a destination is given while it copies.
    #[serde(deserialize_with = "copying::threads")]
    #[schemars(with = "Text")]
    pub raise_fetchers_to: Option<u32>,
    /// The most that those threads may hold, such as 512MiB.
    #[serde(deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    pub fetcher_memory: Option<Bytes>,
    /// Let only a few of other people's moves copy at a time.
    pub park: bool,
    /// Also pace replicas that catch up outside a move.
    pub pace_refills: bool,
    /// Decide and report, but change nothing.
    pub dry_run: bool,
    /// MirrorMaker 2 properties files whose flows are governed.
    #[serde(deserialize_with = "typed::list")]
    #[schemars(with = "Texts")]
    pub mm2_config: Vec<PathBuf>,
    /// Connect clusters whose MirrorMaker 2 connectors are governed.
    #[serde(deserialize_with = "flows::urls")]
    #[schemars(with = "Texts")]
    pub connect_url: Vec<reqwest::Url>,
    pub connect: Login,
    pub flows: BTreeMap<String, FlowSettings>,
    pub links: BTreeMap<String, LinkCapacity>,
    /// How far a mirror may trail its source, such as 60s.
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "String")]
    pub rpo: Option<Duration>,
    pub feeds: BTreeMap<String, Feed>,
    pub guards: BTreeMap<String, GuardSettings>,
    /// Without the probe, flyball runs on guards alone.
    pub probe: bool,
    /// Consumer groups whose growing lag slows a copy.
    #[schemars(with = "Texts")]
    pub include_groups: Patterns,
    /// Consumer groups whose lag is ignored.
    #[schemars(with = "Texts")]
    pub exclude_groups: Patterns,
    /// Where to serve, as IP:PORT. Unless it is given, a free port may replace the default.
    #[serde(deserialize_with = "typed::address")]
    #[schemars(with = "String")]
    pub listen: Option<SocketAddr>,
    pub log_format: LogFormat,
    /// Where to post news of plans and RPOs. May be a reference, such as `${env:NAME}`.
    #[serde(deserialize_with = "login::secret")]
    #[schemars(with = "String")]
    pub webhook_url: Option<secrecy::SecretString>,
    /// The topic for the journal and operator commands.
    #[serde(deserialize_with = "typed::topic")]
    #[schemars(with = "Text")]
    pub state_topic: Topic,
    /// The topic that latency is measured on.
    #[serde(deserialize_with = "typed::topic")]
    #[schemars(with = "Text")]
    pub probe_topic: Topic,
    /// How long a plan's new replica follows in sync before it may lead.
    #[serde(deserialize_with = "typed::soak")]
    #[schemars(with = "String")]
    pub soak: Duration,
    /// How long a broker may be down before a plan gives up the moves that need it.
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "String")]
    pub give_up_after: Duration,
    /// No move of a plan takes a disk past this, such as 85%.
    #[serde(deserialize_with = "typed::percent")]
    #[schemars(with = "String")]
    pub max_disk_use: u8,
    #[serde(rename = "time-window")]
    pub time_windows: Vec<TimeWindow>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, derive_more::Display,
)]
#[serde(try_from = "String")]
#[schemars(!try_from, rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    #[display("text")]
    Text,
    #[display("json")]
    Json,
}

impl TryFrom<String> for LogFormat {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_named = |format: &Self| format.to_string().eq_ignore_ascii_case(name.trim());
        let format = [Self::Text, Self::Json].into_iter().find(is_named);
        format.ok_or_else(|| format!("{name:?} is not allowed: expected `text` or `json`"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {problem}")]
    Setting { place: String, problem: String },
    #[error(
        "{path}, line {line}, is not valid TOML: {problem}. Write key = \"value\", with the quotes"
    )]
    Toml { path: PathBuf, line: usize, problem: String },
    #[error("state-topic and probe-topic are both {0}: they must differ")]
    SameTopic(Topic),
    #[error("the time-window {0} changes nothing: give it latency, max-rate or hold-new-moves")]
    IdleWindow(String),
    #[error("no cluster was given: pass --bootstrap-server HOST:PORT")]
    NoCluster,
    #[error("nothing to govern: pass --bootstrap-server HOST:PORT, --mm2-config or --connect-url")]
    NothingToGovern,
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error(transparent)]
    File(#[from] file::FileError),
    #[error(transparent)]
    Properties(#[from] properties::Error),
}

impl Default for Config {
    fn default() -> Self {
        let Terms { soak, give_up_after, max_disk_use, .. } = Terms::default();
        Self {
            bootstrap_server: Vec::new(),
            command_config: None,
            latency: None,
            max_rate: None,
            rack_budgets: Vec::new(),
            raise_fetchers_to: None,
            fetcher_memory: None,
            park: false,
            pace_refills: false,
            dry_run: false,
            mm2_config: Vec::new(),
            connect_url: Vec::new(),
            connect: Login::default(),
            flows: BTreeMap::new(),
            links: BTreeMap::new(),
            rpo: None,
            feeds: BTreeMap::new(),
            guards: BTreeMap::new(),
            probe: true,
            include_groups: Patterns::default(),
            exclude_groups: Patterns::default(),
            listen: None,
            log_format: LogFormat::default(),
            webhook_url: None,
            state_topic: "__flyball_state".into(),
            probe_topic: "__flyball_probe".into(),
            soak,
            give_up_after,
            max_disk_use,
            time_windows: Vec::new(),
        }
    }
}

impl Config {
    /// `flags` serializes under the file's keys, with `None` or `[]` for a flag not given.
    pub fn load(file: Option<&Path>, flags: &impl Serialize) -> Result<Self, Error> {
        let sources = sources::gather(file, flags)?;
        let mut config: Self = sources.extract_lossy()?;
        anchor(&sources, "command-config", &mut config.command_config);
        anchor(&sources, "mm2-config", &mut config.mm2_config);
        anchor(&sources, "connect", config.connect.paths());
        anchor(&sources, "flows", config.flows.values_mut().flat_map(FlowSettings::paths));
        anchor(&sources, "feeds", config.feeds.values_mut().flat_map(|feed| feed.login.paths()));
        config.check_flows()?;
        config.check_rack_budgets()?;
        config.check_guards()?;
        if config.state_topic == config.probe_topic {
            return Err(Error::SameTopic(config.state_topic));
        }
        match config.time_windows.iter().find(|window| !window.has_effect()) {
            Some(window) => Err(Error::IdleWindow(window.to_string())),
            None => Ok(config),
        }
    }

    /// The client properties of the cluster whose moves are governed, read afresh, with
    /// `bootstrap.servers` among them. `None` when no such cluster is named.
    pub fn cluster(&self) -> Result<Option<Properties>, Error> {
        let from_file = self.command_config.as_deref().map(properties::load).transpose()?;
        let mut client = from_file.unwrap_or_default();
        if !self.bootstrap_server.is_empty() {
            client.insert(BOOTSTRAP_SERVERS.into(), self.bootstrap_server.iter().join(","));
        }
        Ok(client.contains_key(BOOTSTRAP_SERVERS).then_some(client))
    }

    /// For the commands that cannot do without that cluster.
    pub fn required_cluster(&self) -> Result<Properties, Error> {
        self.cluster()?.ok_or(Error::NoCluster)
    }

    /// That cluster's address and security, with its key and trust stores read.
    pub fn endpoint(&self) -> Result<Endpoint, Error> {
        let endpoint = Endpoint::from_properties(&self.required_cluster()?, None)?;
        Ok(endpoint.following(self.command_config.as_deref()))
    }

    pub fn own_topics(&self) -> OwnTopics {
        OwnTopics { state: self.state_topic.clone(), probe: self.probe_topic.clone() }
    }

    pub fn has_mirrors(&self) -> bool {
        !self.mm2_config.is_empty() || !self.connect_url.is_empty()
    }

    /// Whether this consumer group's lag may brake a copy.
    pub fn watches_group(&self, group: &str) -> bool {
        (self.include_groups.is_empty() || self.include_groups.matches(group))
            && !self.exclude_groups.matches(group)
    }
}

/// A relative path in the file starts from the file's directory, wherever flyball is run.
fn anchor<'a>(sources: &Figment, key: &str, paths: impl IntoIterator<Item = &'a mut PathBuf>) {
    let directory = || sources.find_metadata(key)?.source.as_ref()?.file_path()?.parent();
    if let Some(directory) = directory() {
        paths.into_iter().for_each(|path| *path = directory.join(&path));
    }
}
