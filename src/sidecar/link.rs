//! Reaches a cluster and opens its state topic, trying for as long as it takes.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    config::Config,
    kafka::{Client, Endpoint},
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
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, Debug)]
pub struct Reached {
    pub client: Client,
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
        let to = endpoint.clone();
        let task = tokio::spawn(async move {
            while publish.borrow().is_err() {
                let attempt = reach(&to, keeps_state, &config).await;
                let explain = |cause| Some(format!("no connection to {to} ({cause}): retrying"));
                publish.send_modify(|reached| *reached = attempt.map_err(explain));
                wake.notify_one();
                sleep(RETRY).await;
            }
        });
        Self { endpoint, keeps_state, reached, _task: AbortOnDropHandle::new(task) }
    }

    pub fn reached(&self) -> Option<Reached> {
        self.reached.borrow().clone().ok()
    }

    pub fn trouble(&self) -> Option<String> {
        self.reached.borrow().clone().err().flatten()
    }
}

async fn reach(endpoint: &Endpoint, keeps_state: bool, config: &Config) -> Result<Reached, String> {
    let client = Client::connect(endpoint.clone()).await.map_err(|error| error.to_string())?;
    if !keeps_state {
        return Ok(Reached { client, store: None });
    }
    let store = Store::open(client.clone(), config.state_topic.clone(), !config.dry_run).await;
    Ok(Reached { client, store: Some(store.map_err(|error| error.to_string())?) })
}
