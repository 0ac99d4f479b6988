//! Tells people and monitoring what was decided, and why.

#[cfg(test)]
pub(crate) mod example;
mod flows;
mod guards;
mod metrics;
mod narrator;
mod overview;
mod plan;
mod publisher;
mod server;
mod status;
mod table;
mod text;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use flows::{FlowStatus, LagStatus, WorkerStatus};
use narrator::Narrator;
pub use overview::Overview;
pub use plan::{PlanStatus, show_time};
pub use publisher::publish;
pub use server::{DEFAULT_ADDRESS, ListenError};
pub use status::*;
pub use table::Table;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    clock,
    units::{Reading, show_duration},
};

/// The status of the last tick.
pub type Latest = watch::Receiver<Reading<Arc<Status>>>;

/// Logs and serves each tick's status, until it is dropped.
pub struct Reporter {
    narrator: Narrator,
    latest: watch::Sender<Reading<Arc<Status>>>,
    address: SocketAddr,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Reporter {
    pub async fn start(listen: Option<SocketAddr>) -> Result<Self, ListenError> {
        let (listener, address) = server::bind(listen).await?;
        tracing::info!("serving http://{address}/metrics");
        let (latest, served) = watch::channel(clock::stamp(Arc::default()));
        let server = tokio::spawn(axum::serve(listener, server::routes(served)).into_future());
        let _server = AbortOnDropHandle::new(server);
        Ok(Self { narrator: Narrator::default(), latest, address, _server })
    }

    /// To be called at every tick, also while no cluster answers: `/healthz` depends on it.
    pub fn report(&mut self, status: Status) {
        let reading = clock::stamp(Arc::new(status));
        self.narrator.tell(&reading.value, reading.at);
        self.latest.send_replace(reading);
    }

    pub fn latest(&self) -> Latest {
        self.latest.subscribe()
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

/// Other people's text, unable to forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn show_seconds(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or("-".into(), show_duration)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Reason;

    async fn get(reporter: &Reporter, path: &str) -> (u16, String) {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{}{path}", reporter.address());
        let response = client.get(url).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    #[tokio::test]
    async fn the_endpoints_follow_the_last_status() {
        let mut reporter = Reporter::start("127.0.0.1:0".parse().ok()).await.unwrap();
        assert_eq!(get(&reporter, "/healthz").await.0, 200);
        assert_eq!(get(&reporter, "/readyz").await.0, 503);

        let mut status = example::status(Reason::Steering);
        reporter.report(status.clone());
        assert_eq!(get(&reporter, "/readyz").await.0, 200);
        assert!(get(&reporter, "/metrics").await.1.contains("flyball_move_"));
        let served = get(&reporter, "/status").await.1;
        assert_eq!(serde_json::from_str::<Status>(&served).unwrap(), status);

        status.moves.clear();
        status.instance.ready = false;
        reporter.report(status);
        assert!(!get(&reporter, "/metrics").await.1.contains("flyball_move_"));
        let (code, body) = get(&reporter, "/readyz").await;
        assert!(code == 503 && body.contains("broker 3 does not answer"), "{code} {body}");
    }

    #[tokio::test]
    async fn only_the_default_address_gives_way_when_taken() {
        let first = Reporter::start(None).await.unwrap();
        let second = Reporter::start(None).await.unwrap();
        assert!(second.address().ip().is_loopback() && second.address() != first.address());
        let refusal = Reporter::start(Some(first.address())).await.err().unwrap().to_string();
        assert!(refusal.contains(&first.address().to_string()), "{refusal}");
    }
}
