//! Keeps the list of flows, from `mm2.properties` files and from Connect.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::{sync::watch, time::sleep};

use super::{
    PERIOD,
    connect::{Connect, Connector},
    tasks::Task,
};
use crate::{
    clock,
    config::{
        Config, Definition, DefinitionError, Properties, Runtime, connector_file::is_of, mm2,
    },
    model::{ClientId, FetchOnly, FlowId, Scope, TaskState},
    units::Moment,
    web::{self, HttpError},
};

/// How often to read again what changes without a sign: files, and the partitions of tasks.
const REREAD: Duration = Duration::from_secs(10);
/// A worker that is starting lists no connectors at first, so one is deleted only after this long.
const ABSENCE: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct Flows {
    pub found: BTreeMap<FlowId, Found>,
    /// What could not be read. Flows that were found before stay as they were.
    pub troubles: Vec<String>,
    /// The mirror connectors of each Connect that has answered for long enough to be believed.
    pub listed: BTreeMap<String, BTreeSet<FlowId>>,
}

#[derive(Clone)]
pub struct Found {
    pub definition: Arc<Definition>,
    /// `None` in dedicated mode.
    pub connect: Option<Connect>,
    pub(super) http: reqwest::Client,
    pub(super) tasks: Arc<Vec<Task>>,
    pub(super) trouble: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Definition(#[from] DefinitionError),
    #[error("cannot use the [connect] settings: {0}")]
    Http(#[from] HttpError),
}

pub struct Discovery {
    config: Config,
    http: reqwest::Client,
    from_files: Vec<Found>,
    files_read: Moment,
    file_trouble: Option<String>,
    workers: Vec<Worker>,
}

/// One `--connect-url`.
struct Worker {
    connect: Connect,
    known: BTreeMap<String, Known>,
    read: Moment,
    /// When it last gave no answer, or else when it was first asked.
    silent: Moment,
    trouble: Option<String>,
}

/// A mirror connector as it was last listed, and what that meant.
struct Known {
    connector: Connector,
    listed: Moment,
    meaning: Result<Found, String>,
}

impl Discovery {
    /// Reads the files, and touches no network.
    pub fn new(config: &Config) -> Result<Self, DiscoveryError> {
        let worker = |url: &reqwest::Url| {
            let connect = Connect::new(url.clone(), &config.connect)?;
            Ok::<_, HttpError>(Worker {
                connect,
                known: BTreeMap::new(),
                read: clock::now(),
                silent: clock::now(),
                trouble: None,
            })
        };
        let mut discovery = Self {
            config: config.clone(),
            http: web::client(&config.connect)?,
            from_files: Vec::new(),
            files_read: clock::now(),
            file_trouble: None,
            workers: config.connect_url.iter().map(worker).try_collect()?,
        };
        discovery.read_files()?;
        Ok(discovery)
    }

    /// Publishes the flows for as long as anyone listens.
    pub fn spawn(mut self) -> watch::Receiver<Flows> {
        let (sender, receiver) = watch::channel(self.flows());
        tokio::spawn(async move {
            while sender.send(self.refresh().await).is_ok() {
                sleep(PERIOD).await;
            }
        });
        receiver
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
        let found = |definition| Found::new(definition, None, &self.http);
        self.from_files = files.flatten_ok().map_ok(found).try_collect()?;
        Ok(())
    }

    pub fn flows(&self) -> Flows {
        let mut flows = Flows::default();
        flows.troubles.extend(self.file_trouble.clone());
        self.from_files.iter().for_each(|found| flows.add(found.clone()));
        // Several URLs may lead to one Connect cluster, so those that answer go first.
        for worker in self.workers.iter().sorted_by_key(|worker| worker.trouble.is_some()) {
            flows.troubles.extend(worker.trouble.clone());
            if clock::now().since(worker.silent) >= ABSENCE {
                let names = worker.known.keys().map(|name| name.as_str().into());
                flows.listed.insert(worker.connect.location(), names.collect());
            }
            for known in worker.known.values() {
                match known.meaning.clone() {
                    Ok(found) => flows.add(Found { trouble: worker.trouble.clone(), ..found }),
                    Err(trouble) => flows.troubles.push(trouble),
                }
            }
        }
        if self.workers.iter().all(|worker| !worker.known.is_empty()) {
            let unused = self.config.flows.keys().filter(|name| !flows.has(name)).collect_vec();
            flows
                .troubles
                .extend(unused.iter().map(|name| format!("[flows.{name:?}] matches no flow")));
        }
        flows.unite();
        flows
    }
}

impl Flows {
    /// The flows that are governed in a scope.
    pub fn under(&self, scope: &Scope) -> impl Iterator<Item = &FlowId> {
        let flows = self.found.values().map(|found| &found.definition.flow);
        flows.filter(|flow| flow.scope() == *scope).map(|flow| &flow.id)
    }

    pub fn governs(&self, scope: &Scope) -> bool {
        self.under(scope).next().is_some()
    }

    fn has(&self, name: &str) -> bool {
        self.found.contains_key(name) || self.found.values().any(|it| it.definition.pair == name)
    }

    fn add(&mut self, found: Found) {
        let id = &found.definition.flow.id;
        let first = &self.found.entry(id.clone()).or_insert_with(|| found.clone()).definition;
        if (&first.source, &first.target) != (&found.definition.source, &found.definition.target) {
            self.troubles.push(format!("two flows are called {id}: only the first is governed"));
        }
    }

    /// Flows whose producers a target cannot tell apart must have one owner.
    fn unite(&mut self) {
        let mut firsts = Vec::<Arc<Definition>>::new();
        for Found { definition, .. } in self.found.values_mut() {
            let first = firsts.iter().find(|first| {
                first.target.bootstrap == definition.target.bootstrap
                    && first.flow.producer.client_id == definition.flow.producer.client_id
            });
            match first {
                Some(first) => Arc::make_mut(definition).flow.governed_with = first.flow.id.clone(),
                None => firsts.push(definition.clone()),
            }
        }
    }
}

impl Found {
    fn new(definition: Definition, connect: Option<Connect>, http: &reqwest::Client) -> Self {
        let (definition, http) = (Arc::new(definition), http.clone());
        Self { definition, connect, http, tasks: Arc::default(), trouble: None }
    }

    /// With no producer quota, if it would throttle one of these heartbeat connectors too.
    fn sparing(mut self, beating: &[Properties]) -> Self {
        let Definition { flow, settings, .. } = Arc::make_mut(&mut self.definition);
        let overrides = beating.iter().map(|config| config.get("producer.override.client.id"));
        let mut ids = overrides.filter_map(|id| id.or(settings.producer_client_id.as_ref()));
        if ids.any(|id| flow.producer.client_id == ClientId::Shared(id.trim().into())) {
            flow.fetch_only.get_or_insert(FetchOnly::SharesIdWithHeartbeats);
        }
        self
    }
}

impl Worker {
    async fn refresh(&mut self, config: &Config) {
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
            if !due && self.known.get(&name).is_some_and(|known| known.connector == connector) {
                continue;
            }
            let state = |task| connector.status.tasks.iter().find(|status| status.id == task);
            let assignments = self.connect.assignments(&name).await?.into_iter().enumerate();
            let tasks = assignments.map(|(task, partitions)| Task {
                state: state(task).map_or(TaskState::Unassigned, |status| status.state),
                partitions,
            });
            let tasks = Arc::new(tasks.collect());
            let found = self.define(&name, &connector, config);
            let meaning = found.map(|found| Found { tasks, ..found }.sparing(&beating));
            self.known.insert(name, Known { connector, listed: clock::now(), meaning });
        }
        if due {
            self.read = clock::now();
        }
        Ok(())
    }

    fn define(&self, name: &str, connector: &Connector, config: &Config) -> Result<Found, String> {
        // References stay unresolved: whoever can edit a connector must not read flyball's files.
        let connector = connector.info.config();
        Definition::new(name.into(), connector, &Properties::new(), Runtime::Connect, config)
            .map(|definition| {
                Found::new(definition, Some(self.connect.clone()), &self.connect.http)
            })
            .map_err(|error| error.to_string())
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
    use crate::{config::Login, model::Partition};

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
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        let (user, password) = (Some("ada".into()), Some(password.into()));
        let connect = Login { user, password, ..Login::default() };
        let config =
            Config { connect_url: vec![url.parse().unwrap()], connect, ..Config::default() };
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
