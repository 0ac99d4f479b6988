//! The read-only HTTP endpoints.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::{RawQuery, State},
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    },
    response::{Html, IntoResponse},
    routing::get,
};
use tokio::{net::TcpListener, sync::watch};

use super::{
    Latest, Status, html,
    live::{Backdrop, Live, Options},
    metrics,
};
use crate::clock;

pub const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9469);

/// No tick waits for a broker, so this long without one means that the process is stuck.
const TICK_OVERDUE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}. Choose another address with --listen")]
pub struct ListenError {
    address: SocketAddr,
    cause: io::Error,
}

/// With no address asked for, a second instance on the same host takes any free port.
pub async fn bind(asked: Option<SocketAddr>) -> Result<(TcpListener, SocketAddr), ListenError> {
    let address = asked.unwrap_or(DEFAULT_ADDRESS);
    let listener = match TcpListener::bind(address).await {
        Err(error) if asked.is_none() && error.kind() == io::ErrorKind::AddrInUse => {
            tracing::warn!("{address} is taken, so another port is used: set one with --listen");
            TcpListener::bind((address.ip(), 0)).await
        }
        outcome => outcome,
    };
    listener
        .and_then(|listener| listener.local_addr().map(|bound| (listener, bound)))
        .map_err(|cause| ListenError { address, cause })
}

type Sources = (Latest, watch::Receiver<Backdrop>);
type Refusal = (StatusCode, String);

pub fn routes(latest: Latest, backdrop: watch::Receiver<Backdrop>) -> Router {
    Router::new()
        .route("/", get(page))
        .route("/live", get(page_data))
        .with_state((latest.clone(), backdrop))
        .route("/metrics", get(scrape))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .with_state(latest)
}

async fn page(sources: State<Sources>, query: RawQuery) -> Result<impl IntoResponse, Refusal> {
    let (live, options) = live(&sources, query)?;
    let headers = [
        (CONTENT_SECURITY_POLICY, format!("{}; frame-ancestors 'none'", *html::POLICY)),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        (CACHE_CONTROL, "no-store".into()),
    ];
    Ok((headers, Html(html::page(&live, &options))))
}

async fn page_data(sources: State<Sources>, query: RawQuery) -> Result<Json<Live>, Refusal> {
    Ok(Json(live(&sources, query)?.0))
}

fn live(
    (latest, backdrop): &Sources,
    RawQuery(query): RawQuery,
) -> Result<(Live, Options), Refusal> {
    let options = serde_urlencoded::from_str(&query.unwrap_or_default())
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    Ok((Live::new(latest.borrow().value.clone(), &backdrop.borrow(), &options), options))
}

async fn scrape(State(latest): State<Latest>) -> impl IntoResponse {
    let page = metrics::render(&latest.borrow().value);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn health(State(latest): State<Latest>) -> (StatusCode, &'static str) {
    match latest.borrow().fresh(clock::now(), TICK_OVERDUE) {
        Some(_) => (StatusCode::OK, "ok\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, "the control loop has stopped ticking\n"),
    }
}

async fn readiness(State(latest): State<Latest>) -> (StatusCode, String) {
    let latest = latest.borrow();
    let instance = &latest.value.instance;
    if instance.ready {
        return (StatusCode::OK, "ok\n".into());
    }
    let causes: String = instance.alerts.iter().map(|alert| format!("{alert}\n")).collect();
    (StatusCode::SERVICE_UNAVAILABLE, format!("not every cluster has been reached\n{causes}"))
}

async fn status(State(latest): State<Latest>) -> Json<Arc<Status>> {
    Json(latest.borrow().value.clone())
}
