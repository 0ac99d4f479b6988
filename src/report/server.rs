//! The read-only HTTP endpoints.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use tokio::net::TcpListener;

use super::{Latest, Status, metrics};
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

pub fn routes(latest: Latest) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .with_state(latest)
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
