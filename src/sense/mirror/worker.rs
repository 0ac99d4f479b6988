//! The mirror connectors behind one `--connect-url`.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;

use super::{Connect, Flows, Found, REREAD, connect::Connector, tasks::Task};
use crate::{
    clock,
    config::{Config, Definition, DefinitionError, Properties, Runtime, connector_file::is_of},
    model::TaskState,
    units::Moment,
    web::HttpError,
};

/// A worker that is starting lists no connectors at first, so one is deleted only after this long.
const ABSENCE: Duration = Duration::from_secs(15);

pub struct Worker {
    connect: Connect,
    known: BTreeMap<String, Known>,
    read: Moment,
    /// When it last gave no answer, or else when it was first asked.
    silent: Moment,
    trouble: Option<String>,
}

/// A mirror connector as it was last listed, and what that meant.
struct Known {
    /// `None` if it was found under an earlier configuration.
    connector: Option<Connector>,
    listed: Moment,
    found: Option<Found>,
    trouble: Option<String>,
}

impl Worker {
    pub fn new(connect: Connect) -> Self {
        let now = clock::now();
        Self { connect, known: BTreeMap::new(), read: now, silent: now, trouble: None }
    }

    pub fn location(&self) -> String {
        self.connect.location()
    }

    /// Keeps its connectors until Connect has answered. One whose location is no longer among the
    /// `named` may be here too.
    pub fn inherit(&mut self, earlier: &Flows, named: &[String]) {
        for (id, found) in &earlier.found {
            let home = found.connect.as_ref().map(Connect::location);
            if home.is_some_and(|home| home == self.location() || !named.contains(&home)) {
                let (listed, found) = (clock::now(), Some(found.clone()));
                let known = Known { connector: None, listed, found, trouble: None };
                self.known.insert(id.to_string(), known);
            }
        }
    }

    pub fn answers(&self) -> bool {
        self.trouble.is_none()
    }

    pub fn has_mirrors(&self) -> bool {
        !self.known.is_empty()
    }

    pub fn add_to(&self, flows: &mut Flows) {
        flows.troubles.extend(self.trouble.clone());
        if clock::now().since(self.silent) >= ABSENCE {
            let names = self.known.keys().map(|name| name.as_str().into());
            flows.listed.insert(self.location(), names.collect());
        }
        for known in self.known.values() {
            flows.troubles.extend(known.trouble.clone());
            if let Some(found) = known.found.clone() {
                flows.add(Found { trouble: self.trouble.clone(), ..found });
            }
        }
    }

    pub async fn refresh(&mut self, config: &Config) {
        let error = self.try_refresh(config).await.err();
        if error.is_some() {
            self.silent = clock::now();
        }
        let address = self.connect.address();
        self.trouble = error.map(|error| format!("cannot read Connect at {address}: {error}"));
    }

    async fn try_refresh(&mut self, config: &Config) -> Result<(), HttpError> {
        let mut connectors = self.connect.connectors().await?;
        let configs = connectors.values().map(|connector| connector.info.config());
        let beating = configs.filter(|config| is_of(config, "MirrorHeartbeat")).collect_vec();
        connectors.retain(|_, connector| is_of(&connector.info.config(), "MirrorSource"));
        self.known.retain(|name, known| {
            if connectors.contains_key(name) {
                known.listed = clock::now();
            }
            clock::now().since(known.listed.max(self.silent)) < ABSENCE
        });
        let due = clock::now().since(self.read) >= REREAD;
        for (name, connector) in connectors {
            let was = self.known.get(&name).and_then(|known| known.connector.as_ref());
            if !due && was == Some(&connector) {
                continue;
            }
            let tasks = Arc::new(self.tasks(&name, &connector).await?);
            let meaning = self.define(&name, &connector, config);
            let trouble = meaning.as_ref().err().map(DefinitionError::to_string);
            let found = match meaning {
                Ok(found) => Some(found.sparing(&beating)),
                // A key store and its password are seldom replaced at the same instant.
                Err(error) if error.is_of_access() => {
                    self.known.remove(&name).and_then(|it| it.found)
                }
                Err(_) => None,
            };
            let found = found.map(|found| Found { tasks, ..found });
            let (connector, listed) = (Some(connector), clock::now());
            self.known.insert(name, Known { connector, listed, found, trouble });
        }
        if due {
            self.read = clock::now();
        }
        Ok(())
    }

    async fn tasks(&self, name: &str, connector: &Connector) -> Result<Vec<Task>, HttpError> {
        let state = |task| connector.status.tasks.iter().find(|status| status.id == task);
        let assignments = self.connect.assignments(name).await?.into_iter().enumerate();
        let tasks = assignments.map(|(task, partitions)| Task {
            state: state(task).map_or(TaskState::Unassigned, |status| status.state),
            partitions,
        });
        Ok(tasks.collect())
    }

    fn define(
        &self,
        name: &str,
        connector: &Connector,
        config: &Config,
    ) -> Result<Found, DefinitionError> {
        // References stay unresolved: whoever can edit a connector must not read flyball's files.
        let connector = connector.info.config();
        let definition =
            Definition::new(name.into(), connector, &Properties::new(), Runtime::Connect, config)?;
        Ok(Found::new(definition, Some(self.connect.clone()), &self.connect.agent))
    }
}

#[cfg(test)]
mod tests {
    use axum::{Json, Router, routing::get};
    use serde_json::json;
    use tokio::sync::watch;

    use super::*;
    use crate::web::Agent;

    #[tokio::test]
    async fn a_flow_outlasts_credentials_that_cannot_be_used_but_not_a_loss_of_its_syncs() {
        let (change, changed) = watch::channel(("tasks.max", "1"));
        let list = async move || {
            let (key, value) = *changed.borrow();
            let config = json!({
                "connector.class": "MirrorSourceConnector",
                "source.cluster.bootstrap.servers": "127.0.0.1:1",
                "target.cluster.bootstrap.servers": "127.0.0.1:2",
                "target.cluster.security.protocol": "SSL",
                key: value,
            });
            Json(json!({ "dr": { "info": { "config": config }, "status": { "tasks": [] } } }))
        };
        let routes = Router::new().route("/connectors", get(list)).fallback(get("[]"));
        let (url, agent) = (crate::web::serve(routes).await, Agent::new(&Default::default()));
        let mut worker = Worker::new(Connect::new(url, agent));
        for (setting, found, troubles) in [
            (("tasks.max", "2"), 1, 0),
            (("target.cluster.ssl.truststore.location", "/absent"), 1, 1),
            (("emit.offset-syncs.enabled", "false"), 0, 1),
        ] {
            change.send_replace(setting);
            worker.refresh(&Config::default()).await;
            let mut flows = Flows::default();
            worker.add_to(&mut flows);
            assert_eq!((flows.found.len(), flows.troubles.len()), (found, troubles), "{setting:?}");
        }
    }
}
