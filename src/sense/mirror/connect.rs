//! Connect's REST API.

use std::{collections::BTreeMap, error::Error, iter::successors, path::Path, time::Duration};

use itertools::Itertools;
use reqwest::{Certificate, Identity, Method, RequestBuilder, StatusCode, Url, redirect::Policy};
use secrecy::ExposeSecret;
use serde::{Deserialize, de::DeserializeOwned};

use super::tasks::TaskConfig;
use crate::{
    config::{
        ConnectSettings, Properties,
        file::{self, FileError, SIZE_LIMIT},
    },
    model::{Partition, TaskState},
    units::Bytes,
};

const TIMEOUT: Duration = Duration::from_secs(5);
const REPLY_LIMIT: Bytes = Bytes::mib(32);

/// Messages have neither a URL's password nor a reply's body, which can quote credentials.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("{}", successors(Some(.0 as &dyn Error), |&error| error.source()).last().unwrap_or(.0))]
    Transport(#[from] reqwest::Error),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its reply is over the limit of {REPLY_LIMIT}")]
    TooLarge,
    #[error("its reply is not what Connect sends")]
    Senseless,
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Clone, Debug)]
pub struct Connect {
    pub(super) http: reqwest::Client,
    url: Url,
    settings: ConnectSettings,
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
    pub fn new(url: Url, settings: &ConnectSettings) -> Result<Self, HttpError> {
        Ok(Self { http: http_client(settings)?, url, settings: settings.clone() })
    }

    pub fn address(&self) -> String {
        address(&self.url)
    }

    pub(super) async fn connectors(&self) -> Result<BTreeMap<String, Connector>, HttpError> {
        let mut url = self.path(&[]);
        url.set_query(Some("expand=info&expand=status"));
        json(self.request(Method::GET, url)).await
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
        let tasks: Vec<Task> = json(self.request(Method::GET, self.path(&[name, "tasks"]))).await?;
        let in_order = tasks.iter().sorted_by_key(|task| task.id.task);
        Ok(in_order.map(|task| task.config.partitions()).collect())
    }

    /// A request about `/connectors/NAME/config`.
    pub fn config_request(&self, method: Method, name: &str) -> RequestBuilder {
        self.request(method, self.path(&[name, "config"]))
    }

    fn path(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        let mut path = url.path_segments_mut().expect("an HTTP URL has a path");
        path.pop_if_empty().push("connectors").extend(segments);
        drop(path);
        url
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let request = self.http.request(method, url);
        let password = self.settings.password.as_ref().map(ExposeSecret::expose_secret);
        match &self.settings.user {
            Some(user) => request.basic_auth(user, password),
            None => request,
        }
    }
}

pub(super) fn http_client(settings: &ConnectSettings) -> Result<reqwest::Client, HttpError> {
    let read = |path: &Path| file::read(path, SIZE_LIMIT);
    let mut client =
        reqwest::Client::builder().timeout(TIMEOUT).redirect(Policy::none()).no_proxy();
    if let Some(path) = &settings.ca_file {
        client = client.tls_certs_merge(Certificate::from_pem_bundle(&read(path)?)?);
    }
    if let Some((cert, key)) = settings.cert_file.as_ref().zip(settings.key_file.as_ref()) {
        client = client.identity(Identity::from_pkcs8_pem(&read(cert)?, &read(key)?)?);
    }
    Ok(client.build()?)
}

/// Without any user or password.
pub(super) fn address(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub(super) async fn body(request: RequestBuilder) -> Result<Vec<u8>, HttpError> {
    let mut reply = request.send().await.map_err(reqwest::Error::without_url)?;
    if !reply.status().is_success() {
        return Err(HttpError::Status(reply.status()));
    }
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        if Bytes(body.len() as u64) > REPLY_LIMIT {
            return Err(HttpError::TooLarge);
        }
    }
    Ok(body)
}

pub async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, HttpError> {
    serde_json::from_slice(&body(request).await?).map_err(|_| HttpError::Senseless)
}
