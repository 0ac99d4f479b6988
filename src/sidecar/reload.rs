//! Takes up a changed configuration between two ticks.
//!
//! Elections, journals, measurements and all that the controller has learnt stay as they are. So
//! nothing moves that the change does not ask for.

use std::sync::Arc;

use super::{SetupError, Sidecar, read_files};
use crate::config::{self, Config};

/// The settings that connections, the journal and running totals are built on, with their keys.
pub(super) struct Footing(Vec<(&'static str, String)>);

impl Footing {
    pub fn of(config: &Config) -> Result<Self, config::Error> {
        let client = config.cluster()?.unwrap_or_default();
        let property = |key| client.get(key).cloned().unwrap_or_default();
        Ok(Self(vec![
            ("bootstrap-server", property("bootstrap.servers")),
            ("command-config", format!("{:?}", config.command_config)),
            ("security.protocol", property("security.protocol")),
            ("state-topic", config.state_topic.to_string()),
            ("probe", config.probe.to_string()),
            ("probe-topic", config.probe_topic.to_string()),
            ("pace-refills", config.pace_refills.to_string()),
            ("dry-run", config.dry_run.to_string()),
            ("listen", format!("{:?}", config.listen)),
            ("log-format", config.log_format.to_string()),
        ]))
    }

    fn bears(&self, config: &Config) -> Result<(), SetupError> {
        match self.0.iter().zip(Self::of(config)?.0).find(|(was, now)| *was != now) {
            Some((_, (key, _))) => Err(SetupError::NeedsRestart(key)),
            None => Ok(()),
        }
    }
}

impl Sidecar {
    /// A refusal is an alert until the next reload that succeeds.
    pub(super) fn reload(&mut self, read: Result<Config, config::Error>) {
        let outcome = read.map_err(SetupError::from).and_then(|config| self.take_up(config));
        self.refusal = outcome.err().map(|cause| format!("the reload was refused: {cause}"));
        match self.refusal {
            Some(_) => tracing::warn!("keeping the configuration as it was"),
            None => tracing::info!("reloaded the configuration"),
        }
    }

    /// All that can fail comes before the first change.
    fn take_up(&mut self, config: Config) -> Result<(), SetupError> {
        self.footing.bears(&config)?;
        let (_, discovery) = read_files(&config, self.mandate)?;

        self.config = Arc::new(config);
        self.discover(discovery);
        self.duties.reconfigure(self.config.clone());
        self.leftovers.reconfigure(self.config.clone());
        self.senses.reconfigure(self.config.clone());
        Ok(())
    }
}
