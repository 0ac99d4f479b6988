//! Keeps the list of flows, from `mm2.properties` files and from Connect.

use futures_util::future::join_all;
use itertools::Itertools;
use reqwest::Url;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{Connect, Flows, Found, PERIOD, REREAD, worker::Worker};
use crate::{
    clock,
    config::{Config, DefinitionError, mm2},
    units::Moment,
    web::{Agent, HttpError},
};

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Definition(#[from] DefinitionError),
    #[error("cannot use the [connect] settings: {0}")]
    Http(#[from] HttpError),
}

pub struct Discovery {
    config: Config,
    agent: Agent,
    from_files: Vec<Found>,
    files_read: Moment,
    file_trouble: Option<String>,
    workers: Vec<Worker>,
}

impl Discovery {
    /// Reads the files, and touches no network.
    pub fn new(config: &Config) -> Result<Self, DiscoveryError> {
        let agent = Agent::new(&config.connect);
        agent.client()?;
        let worker = |url: &Url| Worker::new(Connect::new(url.clone(), agent.clone()));
        let mut discovery = Self {
            config: config.clone(),
            workers: config.connect_url.iter().map(worker).collect(),
            agent,
            from_files: Vec::new(),
            files_read: clock::now(),
            file_trouble: None,
        };
        discovery.read_files()?;
        Ok(discovery)
    }

    /// Keeps `flows` up to date, starting from what an earlier discovery left there.
    pub fn spawn(mut self, flows: watch::Sender<Flows>) -> AbortOnDropHandle<()> {
        let named = self.workers.iter().map(Worker::location).collect_vec();
        self.workers.iter_mut().for_each(|worker| worker.inherit(&flows.borrow(), &named));
        flows.send_replace(self.flows());
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                flows.send_replace(self.refresh().await);
                sleep(PERIOD).await;
            }
        }))
    }

    pub async fn refresh(&mut self) -> Flows {
        if clock::now().since(self.files_read) >= REREAD {
            self.files_read = clock::now();
            self.file_trouble = self.read_files().err().map(|error| error.to_string());
        }
        let config = &self.config;
        join_all(Vec::from_iter(self.workers.iter_mut().map(|worker| worker.refresh(config))))
            .await;
        self.flows()
    }

    fn read_files(&mut self) -> Result<(), DefinitionError> {
        let files = self.config.mm2_config.iter().map(|path| mm2::load(path, &self.config));
        let found = |definition| Found::new(definition, None, &self.agent);
        self.from_files = files.flatten_ok().map_ok(found).try_collect()?;
        Ok(())
    }

    pub fn flows(&self) -> Flows {
        let mut flows = Flows::default();
        flows.troubles.extend(self.file_trouble.clone());
        self.from_files.iter().for_each(|found| flows.add(found.clone()));
        // Several URLs may lead to one Connect cluster, so those that answer go first.
        for worker in self.workers.iter().sorted_by_key(|worker| !worker.answers()) {
            worker.add_to(&mut flows);
        }
        if self.workers.iter().all(Worker::has_mirrors) {
            let unused = self.config.flows.keys().filter(|name| !flows.has(name)).collect_vec();
            flows
                .troubles
                .extend(unused.iter().map(|name| format!("[flows.{name:?}] matches no flow")));
        }
        flows.unite();
        flows
    }
}

#[cfg(test)]
mod tests {
    use axum::{
        Json, Router,
        http::{HeaderMap, StatusCode},
        routing::get,
    };
    use serde_json::json;

    use super::*;
    use crate::{
        config::Login,
        model::{FlowId, Partition, TaskState},
        sense::mirror::tasks::Task,
    };

    /// A Connect that admits ada with the password "pw", and has three connectors.
    async fn discover(password: &str) -> Flows {
        let connector = |class: &str, source: &str| {
            let config = json!({
                "connector.class": class,
                "source.cluster.bootstrap.servers": source,
                "target.cluster.bootstrap.servers": "127.0.0.1:2",
            });
            json!({ "info": { "config": config }, "status": { "tasks": [{ "id": 0, "state": "FAILED" }] } })
        };
        let list = Json(json!({
            "a/b": connector("MirrorSourceConnector", "127.0.0.1:1"),
            "beats": connector("MirrorHeartbeatConnector", "127.0.0.1:1"),
            "prying": connector("MirrorSourceConnector", "${env:CARGO_PKG_NAME}:1"),
        }));
        let tasks =
            Json(json!([{ "id": { "task": 0 }, "config": { "task.assigned.partitions": "t-3" } }]));
        let guarded = async move |headers: HeaderMap| {
            let admitted = headers["authorization"] == "Basic YWRhOnB3";
            admitted.then_some(list).ok_or(StatusCode::UNAUTHORIZED)
        };
        let routes = Router::new()
            .route("/connectors", get(guarded))
            .route("/connectors/{name}/tasks", get(tasks));
        let url = crate::web::serve(routes).await;
        let (user, password) = (Some("ada".into()), Some(password.into()));
        let connect = Login { user, password, ..Login::default() };
        let config = Config { connect_url: vec![url], connect, ..Config::default() };
        Discovery::new(&config).unwrap().refresh().await
    }

    #[tokio::test]
    async fn source_connectors_are_found_and_their_references_are_not_followed() {
        let Flows { found, troubles, .. } = discover("pw").await;
        assert_eq!(found.keys().map(FlowId::as_str).collect_vec(), ["a/b"]);
        let task = Task { state: TaskState::Failed, partitions: vec![Partition::new("t", 3)] };
        assert_eq!(*found["a/b"].tasks, [task]);
        assert!(troubles[0].contains("set source-command-config"), "{troubles:?}");
    }

    #[tokio::test]
    async fn a_refused_login_is_told_without_the_password() {
        let trouble = discover("hunter2").await.troubles.concat();
        assert!(trouble.contains("401") && !trouble.contains("hunter2"), "{trouble}");
    }
}
