//! Tells people and monitoring what was decided, and why.

mod chronicle;
mod clerk;
mod digest;
#[cfg(test)]
pub(crate) mod example;
mod flows;
mod glance;
mod guards;
mod history;
mod html;
mod live;
mod metrics;
mod narrator;
mod overview;
mod plan;
mod publisher;
mod server;
mod status;
mod table;
mod text;
mod tone;
mod webhook;

use std::{net::SocketAddr, sync::Arc, time::Duration};

pub use chronicle::{Account, Chronicle};
pub use clerk::Clerk;
pub use flows::{FlowStatus, LagStatus, WorkerStatus};
pub use html::{chart, report as html};
use jiff::Timestamp;
use live::Backdrop;
pub use live::Views;
use narrator::Narrator;
pub use overview::Overview;
pub use plan::{PlanStatus, ending, show_time};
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
    backdrop: watch::Sender<Backdrop>,
    address: SocketAddr,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Reporter {
    pub async fn start(listen: Option<SocketAddr>) -> Result<Self, ListenError> {
        let (listener, address) = server::bind(listen).await?;
        tracing::info!("serving http://{address}/");
        let (latest, served) = watch::channel(clock::stamp(Arc::default()));
        let backdrop = watch::Sender::default();
        let routes = server::routes(served, backdrop.subscribe());
        let server = tokio::spawn(axum::serve(listener, routes).into_future());
        let _server = AbortOnDropHandle::new(server);
        Ok(Self { narrator: Narrator::default(), latest, backdrop, address, _server })
    }

    /// To be called at every tick, also while no cluster answers: `/healthz` depends on it.
    pub fn report(&mut self, status: Status, views: Views) {
        self.backdrop.send_modify(|backdrop| {
            backdrop.history.record(&status);
            backdrop.views = views;
        });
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

    /// The same as `HOST:PORT`, for other machines to find it by.
    pub fn public_address(&self) -> String {
        let host = self.address.ip().is_unspecified().then(whoami::hostname).and_then(Result::ok);
        host.map_or(self.address.to_string(), |host| format!("{host}:{}", self.address.port()))
    }
}

/// Other people's text, unable to forge a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn show_seconds(seconds: f64) -> String {
    Duration::try_from_secs_f64(seconds).map_or("-".into(), show_duration)
}

/// Such as "1 broker" or "2 brokers".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Zero if `from` is later, as another machine's clock can make it.
fn elapsed(from: Timestamp, until: Timestamp) -> Duration {
    until.duration_since(from).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Reason, state::View};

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
        reporter.report(status.clone(), Views::new());
        assert_eq!(get(&reporter, "/readyz").await.0, 200);
        assert!(get(&reporter, "/metrics").await.1.contains("flyball_move_"));
        let served = get(&reporter, "/status").await.1;
        assert_eq!(serde_json::from_str::<Status>(&served).unwrap(), status);

        status.moves.clear();
        status.instance.ready = false;
        reporter.report(status, Views::new());
        assert!(!get(&reporter, "/metrics").await.1.contains("flyball_move_"));
        let (code, body) = get(&reporter, "/readyz").await;
        assert!(code == 503 && body.contains("broker 3 does not answer"), "{code} {body}");
    }

    #[tokio::test]
    async fn a_standby_points_to_the_active_instance() {
        let mut reporter = Reporter::start("127.0.0.1:0".parse().ok()).await.unwrap();
        let (active, mut view) = (example::status(Reason::Steering), View::default());
        view.apply(&publisher::record(&active, &"east".into()).unwrap());
        let mut standby = Status::default();
        standby.instance.duties =
            vec![Duty { role: Role::Standby, ..active.instance.duties[0].clone() }];
        reporter.report(standby, [("east".into(), view)].into());

        let page = get(&reporter, "/").await.1;
        assert!(
            page.contains(r#"The active one is one"#)
                && page.contains(r#"href="http://desk:9469/""#)
        );
        assert!(!page.contains("Is live traffic safe?"));
        let (code, body) = get(&reporter, "/live?span=week").await;
        assert!(code == 400 && body.contains("`24h`"), "{code} {body}");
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
