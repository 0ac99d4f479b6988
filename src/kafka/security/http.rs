//! Requests to the services that issue credentials.

use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{ClientBuilder, Request, RequestBuilder};

use super::token::TokenError;
use crate::{
    config::file::SIZE_LIMIT,
    web::{self, HttpError},
};

/// Shorter than the wait for a broker, so that a slow issuer is not mistaken for one.
const TIMEOUT: Duration = Duration::from_secs(4);

pub fn client() -> ClientBuilder {
    web::builder().timeout(TIMEOUT)
}

pub async fn send(
    client: reqwest::Client,
    request: Request,
) -> Result<http::Response<Bytes>, TokenError> {
    let origin = web::origin(request.url());
    let reply = web::reply(RequestBuilder::from_parts(client, request), SIZE_LIMIT).await;
    let (status, body) = reply.map_err(|error| TokenError(format!("{origin}: {error}")))?;
    let mut response = http::Response::new(body.into());
    *response.status_mut() = status;
    Ok(response)
}

/// Leaves out the URL, which may carry a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    HttpError::from(error).to_string()
}

/// Escapes all but the characters that RFC 3986 leaves unreserved.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
