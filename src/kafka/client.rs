//! Finds a cluster's brokers, and routes requests to them.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use itertools::Itertools;
use kafka_protocol::{
    messages::{ApiKey, MetadataRequest, MetadataResponse, metadata_request::MetadataRequestTopic},
    protocol::Request,
};
use tokio::time::{Instant, timeout};

use super::{
    Address, Endpoint, Error, Result,
    pool::Pool,
    quotas::LastQuotas,
    versions::{key, only_reads},
    wire::{CLUSTER, millis, topic_name},
};
use crate::model::{BrokerId, ClusterId, Topic};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a broker has to answer before another is asked too. It doubles each time.
const PATIENCE: Duration = Duration::from_millis(400);
/// How often a missing or failing broker may cause a fresh look at the addresses.
const REFRESH_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Route {
    /// Whichever broker answers.
    Any,
    Controller,
    Broker(BrokerId),
}

/// A handle on one cluster. Clones share their sockets. Any call may be dropped half-way.
#[derive(Clone)]
pub struct Client {
    cluster_id: ClusterId,
    directory: Arc<Directory>,
    timeout: Duration,
    pub(super) last_quotas: Arc<LastQuotas>,
}

struct Directory {
    endpoint: Endpoint,
    bootstrap: Vec<Arc<Pool>>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    brokers: BTreeMap<BrokerId, Arc<Pool>>,
    /// The last to answer a request that any broker could.
    favourite: Option<Arc<Pool>>,
    refreshed: Option<Instant>,
}

impl Client {
    /// Tries each bootstrap address once.
    pub async fn connect(endpoint: Endpoint) -> Result<Self> {
        let pool = |address: &Address| Pool::new(address.clone(), endpoint.security.clone());
        let bootstrap = endpoint.bootstrap.iter().map(pool).collect();
        let directory = Arc::new(Directory { endpoint, bootstrap, known: Mutex::default() });
        let (_, reply) = directory.race(&metadata_request(Some(&[])), DEFAULT_TIMEOUT).await?;
        let cluster_id = cluster_id(&reply)?;
        directory.learn(&reply);
        Ok(Self { cluster_id, directory, timeout: DEFAULT_TIMEOUT, last_quotas: Arc::default() })
    }

    pub fn cluster_id(&self) -> &ClusterId {
        &self.cluster_id
    }

    /// The same client, with another limit on the wait for each request.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// How long a broker may work on a request, so that its verdict still arrives in time.
    pub(super) fn broker_timeout_ms(&self) -> i32 {
        millis(self.timeout.mul_f64(0.8))
    }

    /// The live brokers, as of the last metadata.
    pub fn brokers(&self) -> Vec<BrokerId> {
        self.directory.known().brokers.keys().copied().collect()
    }

    /// The host that each of them advertises.
    pub fn hosts(&self) -> BTreeMap<BrokerId, String> {
        let known = self.directory.known();
        known.brokers.iter().map(|(&id, pool)| (id, pool.address.host.clone())).collect()
    }

    /// A request that changes something is sent once at most. The reply's codes are not checked.
    pub async fn send<R: Request>(&self, route: Route, request: &R) -> Result<R::Response> {
        let anywhere = route == Route::Any || self.directory.forwards_to_controller();
        let pool = match route {
            Route::Broker(broker) => self.pool(broker).await?,
            _ if anywhere && only_reads(key::<R>()) => {
                return Ok(self.directory.race(request, self.timeout).await?.1);
            }
            // A write cannot be raced, so a cheap read finds a broker that is answering now.
            _ if anywhere => self.metadata(Some(&[])).await?.0,
            _ => self.pool(BrokerId(self.metadata(Some(&[])).await?.1.controller_id.0)).await?,
        };
        pool.send(request, self.timeout).await
    }

    /// The reply and who gave it. Every reply refreshes the brokers' addresses.
    pub(super) async fn metadata(
        &self,
        topics: Option<&[Topic]>,
    ) -> Result<(Arc<Pool>, MetadataResponse)> {
        let (pool, reply) = self.directory.race(&metadata_request(topics), self.timeout).await?;
        let checked = cluster_id(&reply).and_then(|found| match found == self.cluster_id {
            true => Ok(()),
            false => Err(Error::OtherCluster { expected: self.cluster_id.clone(), found }),
        });
        checked.inspect_err(|_| self.directory.known().favourite = None)?;
        self.directory.learn(&reply);
        Ok((pool, reply))
    }

    pub(super) async fn pool(&self, broker: BrokerId) -> Result<Arc<Pool>> {
        if self.directory.should_refresh_for(broker) {
            self.metadata(Some(&[])).await?;
        }
        self.directory.known().brokers.get(&broker).cloned().ok_or(Error::NoBroker(broker))
    }
}

impl Directory {
    /// Asks one broker after another, without giving up on the slow ones. The first answer wins.
    async fn race<R: Request>(
        &self,
        request: &R,
        limit: Duration,
    ) -> Result<(Arc<Pool>, R::Response)> {
        let ask = |pool: Arc<Pool>| async move {
            let reply = pool.send(request, limit).await?;
            Ok::<_, Error>((pool, reply))
        };
        let deadline = Instant::now() + limit;
        let mut candidates = self.candidates().into_iter();
        let mut asked = FuturesUnordered::new();
        let mut patience = PATIENCE;
        let mut failure = None::<Error>;
        loop {
            if Instant::now() < deadline {
                asked.extend(candidates.next().map(ask));
            }
            match timeout(patience, asked.next()).await {
                Ok(Some(Ok((pool, reply)))) => {
                    self.known().favourite = Some(Arc::clone(&pool));
                    return Ok((pool, reply));
                }
                Ok(Some(Err(error))) if failure.is_none() || error.needs_operator() => {
                    failure = Some(error);
                }
                Ok(Some(Err(_))) => {}
                Ok(None) => return Err(failure.expect("an endpoint has at least one address")),
                Err(_) => patience *= 2,
            }
        }
    }

    /// Bootstrap addresses come early, as they still work when every broker has moved.
    fn candidates(&self) -> Vec<Arc<Pool>> {
        let known = self.known();
        let others = known.brokers.values().interleave(&self.bootstrap);
        let others = others.sorted_by_key(|pool| pool.is_failing());
        known.favourite.iter().chain(others).unique_by(|pool| &pool.address).cloned().collect()
    }

    fn learn(&self, reply: &MetadataResponse) {
        let mut known = self.known();
        let brokers = reply.brokers.iter().filter_map(|broker| {
            let id = BrokerId(broker.node_id.0);
            let port = broker.port.try_into().ok()?;
            let address = Address { host: broker.host.to_string(), port };
            let mut existing = known.brokers.get(&id).into_iter().chain(&self.bootstrap);
            let pool = existing.find(|pool| pool.address == address).cloned();
            Some((id, pool.unwrap_or_else(|| Pool::new(address, self.endpoint.security.clone()))))
        });
        known.brokers = brokers.collect();
        known.refreshed = Some(Instant::now());
    }

    fn should_refresh_for(&self, broker: BrokerId) -> bool {
        let mut known = self.known();
        let due = known.brokers.get(&broker).is_none_or(|pool| pool.is_failing())
            && known.refreshed.is_none_or(|at| at.elapsed() > REFRESH_INTERVAL);
        if due {
            known.refreshed = Some(Instant::now());
        }
        due
    }

    fn forwards_to_controller(&self) -> bool {
        self.known().favourite.as_ref().is_some_and(|pool| pool.forwards_to_controller())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().expect("nothing panics under this lock")
    }
}

pub(super) fn metadata_request(topics: Option<&[Topic]>) -> MetadataRequest {
    let entry = |topic| MetadataRequestTopic::default().with_name(Some(topic_name(topic)));
    MetadataRequest::default()
        .with_topics(topics.map(|topics| topics.iter().map(entry).collect()))
        .with_allow_auto_topic_creation(false)
}

fn cluster_id(reply: &MetadataResponse) -> Result<ClusterId> {
    Error::check(ApiKey::Metadata, reply.error_code, None, CLUSTER)?;
    let id = reply.cluster_id.as_deref().filter(|_| !reply.brokers.is_empty());
    id.map(ClusterId::from)
        .ok_or_else(|| Error::unanswered(ApiKey::Metadata, "the cluster's id or its brokers"))
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Client({} at {})", self.cluster_id, self.directory.endpoint)
    }
}
