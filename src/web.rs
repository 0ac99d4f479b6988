//! HTTP requests. Errors hold neither a URL nor a reply's body, as both can have credentials.

use std::{error::Error, iter::successors, path::Path, time::Duration};

use reqwest::{
    Certificate, ClientBuilder, Identity, RequestBuilder, StatusCode, Url, redirect::Policy,
};
use secrecy::ExposeSecret;

use crate::{
    config::{
        Login,
        file::{self, FileError, SIZE_LIMIT},
        properties,
    },
    units::Bytes,
};

pub const TIMEOUT: Duration = Duration::from_secs(5);
pub const REPLY_LIMIT: Bytes = Bytes::mib(32);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Transport(String),
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("its reply is over the limit of {0}")]
    TooLarge(Bytes),
    #[error("its reply is not what {0} sends")]
    Senseless(&'static str),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Password(#[from] properties::Error),
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = successors(Some(&error as &dyn Error), |&error| error.source());
        Self::Transport(causes.last().unwrap_or(&error).to_string())
    }
}

/// Credentials go only where the settings say: through no proxy, and after no redirect.
pub fn builder() -> ClientBuilder {
    reqwest::Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT)
}

/// With the login's certificates, as their files are now.
pub fn client(login: &Login) -> Result<reqwest::Client, HttpError> {
    let read = |path: &Path| file::read(path, SIZE_LIMIT);
    let mut client = builder();
    if let Some(path) = &login.ca_file {
        client = client.tls_certs_merge(Certificate::from_pem_bundle(&read(path)?)?);
    }
    if let Some((cert, key)) = login.cert_file.as_ref().zip(login.key_file.as_ref()) {
        client = client.identity(Identity::from_pkcs8_pem(&read(cert)?, &read(key)?)?);
    }
    Ok(client.build()?)
}

/// Reads the token or the password anew, so that either can be replaced.
pub fn authorize(request: RequestBuilder, login: &Login) -> Result<RequestBuilder, HttpError> {
    if let Some(path) = &login.token_file {
        return Ok(request.bearer_auth(file::read_text(path, SIZE_LIMIT)?.trim()));
    }
    let Some(user) = &login.user else { return Ok(request) };
    let password = login.password.as_ref().map(ExposeSecret::expose_secret);
    let password = password.map(|text| properties::resolve_alone("password", text)).transpose()?;
    Ok(request.basic_auth(user, password))
}

/// Fails if a file or a variable that the login names cannot be used.
pub fn try_login(login: &Login) -> Result<(), HttpError> {
    let never_sent = client(login)?.get("http://localhost");
    authorize(never_sent, login).map(drop)
}

/// Without any user, password, path or query.
pub fn origin(url: &Url) -> String {
    url.origin().ascii_serialization()
}

pub async fn reply(
    request: RequestBuilder,
    limit: Bytes,
) -> Result<(StatusCode, Vec<u8>), HttpError> {
    let mut reply = request.send().await?;
    let mut body = Vec::new();
    while let Some(chunk) = reply.chunk().await? {
        body.extend(chunk);
        if Bytes(body.len() as u64) > limit {
            return Err(HttpError::TooLarge(limit));
        }
    }
    Ok((reply.status(), body))
}

/// Of a successful reply.
pub async fn body(request: RequestBuilder) -> Result<Vec<u8>, HttpError> {
    let (status, body) = reply(request, REPLY_LIMIT).await?;
    if status.is_success() { Ok(body) } else { Err(HttpError::Status(status)) }
}
