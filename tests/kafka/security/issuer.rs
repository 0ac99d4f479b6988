//! An identity provider on loopback. Its tokens are unsigned, which Kafka accepts by default.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use base64::prelude::*;
use jiff::Timestamp;
use serde_json::json;
use tokio::net::TcpListener;

const LIFE_SECONDS: i64 = 6;

pub struct Issuer {
    pub url: String,
    issued: Arc<AtomicUsize>,
}

impl Issuer {
    /// Serves the client `app`, for the scope `kafka`.
    pub async fn start(secret: &str) -> Self {
        let login = format!("Basic {}", BASE64_STANDARD.encode(format!("app:{secret}")));
        let issued = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&issued);
        let grant = async move |headers: HeaderMap, form: String| {
            if headers["authorization"] != login
                || form != "grant_type=client_credentials&scope=kafka"
            {
                return (StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" })));
            }
            count.fetch_add(1, Relaxed);
            let body = json!({ "access_token": token(LIFE_SECONDS), "expires_in": LIFE_SECONDS });
            (StatusCode::OK, Json(body))
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        tokio::spawn(
            axum::serve(listener, Router::new().route("/token", post(grant))).into_future(),
        );
        Self { url, issued }
    }

    pub fn issued(&self) -> usize {
        self.issued.load(Relaxed)
    }
}

pub fn token(life_seconds: i64) -> String {
    let claims = json!({ "sub": "app", "exp": Timestamp::now().as_second() + 1 + life_seconds });
    let parts = [json!({ "alg": "none" }), claims];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}
