//! The flags that commands share. They stay text here: `config` reads every source alike.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use clap::Args;
use serde::Serialize;
use tracing::Level;

use super::logging;
use crate::config::{self, Config};

/// How to reach a cluster and flyball's state in it.
#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Connection")]
#[serde(rename_all = "kebab-case")]
pub struct ClusterFlags {
    /// Brokers of the cluster, with commas between them
    #[arg(long, alias = "bootstrap-servers", value_name = "HOST:PORT")]
    bootstrap_server: Vec<String>,
    /// Java client properties for TLS and SASL, as Kafka's own tools take
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
    /// TOML settings. Flags override FLYBALL_ variables, which override this file
    #[arg(long, value_name = "FILE")]
    #[serde(skip)]
    config: Option<PathBuf>,
    /// The topic that holds the journal and operator commands [default: __flyball_state]
    #[arg(long, value_name = "TOPIC")]
    state_topic: Option<String>,
    /// text or json [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<String>,
}

/// How to protect live traffic, for any command that may govern.
#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Governing")]
#[serde(rename_all = "kebab-case")]
pub struct PacingFlags {
    /// What 99% of live produce requests should stay under, such as 100ms [default: derived from
    /// idle latency]
    #[arg(long, value_name = "DURATION")]
    latency: Option<String>,
    /// A cap on each broker's background traffic, such as 200MB/s
    #[arg(long, value_name = "RATE")]
    max_rate: Option<String>,
    /// Give a destination up to this many fetcher threads while it copies, and at most twice the
    /// num.replica.fetchers of its server.properties
    #[arg(long, value_name = "THREADS")]
    raise_fetchers_to: Option<String>,
    /// The most that a destination's raised fetcher threads may hold [default: 512MiB]
    #[arg(long, value_name = "SIZE")]
    fetcher_memory: Option<String>,
    /// Decide and report, but change nothing
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    dry_run: Option<bool>,
    /// Protect only the consumer groups that match (repeatable) [default: all]
    #[arg(long, value_name = "REGEX")]
    include_groups: Vec<String>,
    /// Ignore the lag of the consumer groups that match (repeatable)
    #[arg(long, value_name = "REGEX")]
    exclude_groups: Vec<String>,
    /// Where to serve the live page, metrics and health checks [default: 127.0.0.1:9469]
    #[arg(long, value_name = "IP:PORT")]
    listen: Option<String>,
    /// The topic that latency is measured on [default: __flyball_probe]
    #[arg(long, value_name = "TOPIC")]
    probe_topic: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    cluster: ClusterFlags,
}

/// Everything that a sidecar can be told.
#[derive(Debug, Args, Serialize)]
#[command(next_help_heading = "Governing")]
#[serde(rename_all = "kebab-case")]
pub struct SidecarFlags {
    /// Let only a few of other people's moves copy at a time. Needs a flyball to stay running
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    park: Option<bool>,
    /// Also pace replicas that catch up outside a move, while their partition is above its minimum
    /// ISR
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(value_name = "BOOL", hide_possible_values = true)]
    pace_refills: Option<bool>,
    /// Govern the flows of this MirrorMaker 2 properties file (repeatable)
    #[arg(long, value_name = "FILE")]
    mm2_config: Vec<PathBuf>,
    /// Govern the MirrorMaker 2 connectors of this Connect cluster (repeatable)
    #[arg(long, value_name = "URL")]
    connect_url: Vec<String>,
    /// How far a mirror may trail its source, such as 60s
    #[arg(long, value_name = "DURATION")]
    rpo: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pacing: PacingFlags,
}

/// The terms of a plan.
#[derive(Debug, Args, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PlanFlags {
    /// How long a new replica follows in sync before it may lead [default: 1m]
    #[arg(long, value_name = "DURATION")]
    soak: Option<String>,
    /// How long a broker may be down before the moves that need it are given up [default: 10m]
    #[arg(long, value_name = "DURATION")]
    give_up_after: Option<String>,
    /// Start no move that takes a disk past this [default: 85%]
    #[arg(long, value_name = "PERCENT")]
    max_disk_use: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pacing: PacingFlags,
}

impl PacingFlags {
    /// Reads the configuration, and starts logging as it says.
    pub fn load(&self) -> Result<Config, config::Error> {
        self.load_with(self)
    }

    /// Routine log lines would bury the progress bars.
    fn load_with(&self, flags: &impl Serialize) -> Result<Config, config::Error> {
        let level = if io::stdout().is_terminal() { Level::WARN } else { Level::INFO };
        load(self.cluster.config.as_deref(), flags, level)
    }
}

impl PlanFlags {
    /// Reads the configuration, and starts logging as it says.
    pub fn load(&self) -> Result<Config, config::Error> {
        self.pacing.load_with(self)
    }
}

impl ClusterFlags {
    /// Reads the configuration, and starts logging as it says.
    pub fn load(&self) -> Result<Config, config::Error> {
        load(self.config.as_deref(), self, Level::INFO)
    }
}

impl SidecarFlags {
    /// Reads the configuration, and starts logging as it says.
    pub fn load_any(&self) -> Result<Config, config::Error> {
        load(self.pacing.cluster.config.as_deref(), self, Level::INFO)
    }

    /// Reads the configuration again, and leaves logging as it is.
    pub fn reload(&self) -> Result<Config, config::Error> {
        Config::load(self.pacing.cluster.config.as_deref(), self)
    }

    /// As [`Self::load_any`], but it must name something to govern.
    pub fn load(&self) -> Result<Config, config::Error> {
        let config = self.load_any()?;
        match config.endpoint() {
            Err(config::Error::NoCluster) if config.has_mirrors() => Ok(config),
            Err(config::Error::NoCluster) => Err(config::Error::NothingToGovern),
            outcome => outcome.map(|_| config),
        }
    }
}

fn load(
    file: Option<&Path>,
    flags: &impl Serialize,
    level: Level,
) -> Result<Config, config::Error> {
    Config::load(file, flags).inspect(|config| logging::start(config.log_format, level))
}
