//! Reaches a cluster and opens its state topic, trying for as long as it takes.

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use tokio::{
    sync::{Notify, OnceCell, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    access::{self, Role},
    config::Config,
    kafka::{Client, Endpoint, Security},
    sense::mirror::Census,
    state::Store,
};

const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Link {
    pub endpoint: Endpoint,
    /// Whether a scope's state is kept in this cluster.
    pub keeps_state: bool,
    /// The error is the last attempt's, if one has ended.
    reached: watch::Receiver<Result<Reached, Option<String>>>,
    security: watch::Sender<Security>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Reached {
    pub client: Client,
    pub census: Census,
    pub store: Option<Store>,
}

impl Link {
    pub fn open(
        endpoint: Endpoint,
        keeps_state: bool,
        config: Arc<Config>,
        wake: Arc<Notify>,
    ) -> Self {
        let (publish, reached) = watch::channel(Err(None));
        let (to, security) = endpoint.clone().relayed();
        let task = tokio::spawn(async move {
            let audited = OnceCell::new();
            while publish.borrow().is_err() {
                let attempt = reach(&to, keeps_state, &config, &audited).await;
                let explain = |cause| Some(format!("no connection to {to} ({cause}): retrying"));
                publish.send_modify(|reached| *reached = attempt.map_err(explain));
                wake.notify_one();
                sleep(RETRY).await;
            }
        });
        Self { endpoint, keeps_state, reached, security, _task: AbortOnDropHandle::new(task) }
    }

    /// New connections get the credentials of `heir`, also those of clients handed out before.
    pub fn renew(&mut self, heir: &Endpoint) {
        tracing::info!("new connections to {heir} use its changed credentials");
        self.security.send_replace(heir.security.clone());
        self.endpoint = heir.clone();
    }

    pub fn reached(&self) -> Option<Reached> {
        self.reached.borrow().clone().ok()
    }

    pub fn trouble(&self) -> Option<String> {
        self.reached.borrow().clone().err().flatten()
    }
}

async fn reach(
    endpoint: &Endpoint,
    keeps_state: bool,
    config: &Config,
    audited: &OnceCell<()>,
) -> Result<Reached, String> {
    let client = Client::connect(endpoint.clone()).await.map_err(|error| error.to_string())?;
    audited.get_or_init(|| audit(&client, endpoint, keeps_state, config)).await;
    let open = || Store::open(client.clone(), config.state_topic.clone(), !config.dry_run);
    let store = OptionFuture::from(keeps_state.then(open)).await;
    let store = store.transpose().map_err(|error| error.to_string())?;
    Ok(Reached { census: Census::start(client.clone()), client, store })
}

async fn audit(client: &Client, endpoint: &Endpoint, keeps_state: bool, config: &Config) {
    // A silent broker must not hold up the start. Its first call names it too.
    for outdated in client.with_timeout(RETRY).outdated_brokers().await.found {
        tracing::warn!("in cluster {}, {outdated}", client.cluster_id());
    }
    if config.dry_run {
        return;
    }
    let governs_moves = config.endpoint().is_ok_and(|governed| governed == *endpoint);
    let role = Role { governs_moves, keeps_state, ..Role::default() };
    access::warn_of_missing(client, config, &role).await;
}
