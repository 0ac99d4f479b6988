//! Connect's REST API.

use std::collections::BTreeMap;

use itertools::Itertools;
use reqwest::{Method, RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};

use super::tasks::TaskConfig;
use crate::{
    config::Properties,
    model::{Partition, TaskState},
    web::{self, Agent, HttpError},
};

#[derive(Clone, Debug)]
pub struct Connect {
    pub(super) agent: Agent,
    url: Url,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Connector {
    pub info: Info,
    pub status: Status,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Info {
    config: BTreeMap<String, Option<String>>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct Status {
    pub tasks: Vec<TaskStatus>,
}

#[derive(Clone, PartialEq, Deserialize)]
pub struct TaskStatus {
    pub id: usize,
    pub state: TaskState,
}

impl Info {
    pub fn config(&self) -> Properties {
        self.config.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect()
    }
}

impl Connect {
    pub fn new(url: Url, agent: Agent) -> Self {
        Self { agent, url }
    }

    pub fn address(&self) -> String {
        web::origin(&self.url)
    }

    /// With its path, as one proxy can serve several.
    pub fn location(&self) -> String {
        self.address() + self.url.path()
    }

    pub(super) async fn connectors(&self) -> Result<BTreeMap<String, Connector>, HttpError> {
        let mut url = self.path(&[]);
        url.set_query(Some("expand=info&expand=status"));
        json(self.agent.request(Method::GET, url)?).await
    }

    /// Each task's partitions, by task number.
    pub(super) async fn assignments(&self, name: &str) -> Result<Vec<Vec<Partition>>, HttpError> {
        #[derive(Deserialize)]
        struct Task {
            id: Id,
            config: TaskConfig,
        }
        #[derive(Deserialize)]
        struct Id {
            task: usize,
        }
        let tasks: Vec<Task> =
            json(self.agent.request(Method::GET, self.path(&[name, "tasks"]))?).await?;
        let in_order = tasks.iter().sorted_by_key(|task| task.id.task);
        Ok(in_order.map(|task| task.config.partitions()).collect())
    }

    /// A request about `/connectors/NAME/config`.
    pub fn config_request(&self, method: Method, name: &str) -> Result<RequestBuilder, HttpError> {
        self.agent.request(method, self.path(&[name, "config"]))
    }

    fn path(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        let mut path = url.path_segments_mut().expect("an HTTP URL has a path");
        path.pop_if_empty().push("connectors").extend(segments);
        drop(path);
        url
    }
}

pub async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, HttpError> {
    serde_json::from_slice(&web::body(request).await?).map_err(|_| HttpError::Senseless("Connect"))
}
