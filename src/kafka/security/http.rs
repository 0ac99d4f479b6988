//! Requests to the services that issue credentials.

use std::{error::Error, iter, time::Duration};

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{ClientBuilder, Request, redirect::Policy};

use super::token::TokenError;
use crate::units;

/// Shorter than the wait for a broker, so that a slow issuer is not mistaken for one.
const TIMEOUT: Duration = Duration::from_secs(4);
const SIZE_LIMIT: units::Bytes = units::Bytes::mb(1);

/// Credentials go only where the settings say: through no proxy, and after no redirect.
pub fn client() -> ClientBuilder {
    reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT)
}

pub async fn send(
    client: &reqwest::Client,
    request: Request,
) -> Result<http::Response<Bytes>, TokenError> {
    let origin = request.url().origin().ascii_serialization();
    let failed = |error: reqwest::Error| TokenError(format!("{origin}: {}", root_cause(error)));
    let mut reply = client.execute(request).await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await.map_err(failed)? {
        body.extend(chunk);
        if body.len() as u64 > SIZE_LIMIT.0 {
            return Err(TokenError(format!("{origin} sent more than {SIZE_LIMIT}")));
        }
    }
    let mut response = http::Response::new(body.into());
    *response.status_mut() = reply.status();
    Ok(response)
}

/// Leaves out the URL, which may carry a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = iter::successors(Some(&error as &dyn Error), |&error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// Escapes all but the characters that RFC 3986 leaves unreserved.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}
