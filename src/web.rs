//! HTTP requests. Errors hold neither a URL nor a reply's body, as both can have credentials.

use std::{error::Error, iter::successors, path::PathBuf, sync::Arc, time::Duration};

use reqwest::{
    Certificate, Client, ClientBuilder, Identity, IntoUrl, Method, RequestBuilder, StatusCode, Url,
    redirect::Policy,
};
use secrecy::ExposeSecret;

use crate::{
    config::{
        Login,
        file::{self, FileError, SIZE_LIMIT},
        properties,
    },
    rotating::Rotating,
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
    #[error("its ca-file holds no PEM certificate")]
    NoAuthority,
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
    Client::builder().no_proxy().redirect(Policy::none()).timeout(TIMEOUT)
}

/// Makes requests with a login, whose certificates, token and password may be replaced meanwhile.
#[derive(Clone, Debug)]
pub struct Agent {
    login: Login,
    client: Arc<Rotating<Client>>,
}

impl Agent {
    pub fn new(login: &Login) -> Self {
        Self { login: login.clone(), client: Rotating::new(None).into() }
    }

    /// With the login's certificates as their files are now, but without its token or password.
    pub fn client(&self) -> Result<Client, HttpError> {
        self.client.latest("the certificates for HTTPS", Pem::read(&self.login), Pem::client)
    }

    pub fn request(&self, method: Method, url: impl IntoUrl) -> Result<RequestBuilder, HttpError> {
        let request = self.client()?.request(method, url);
        let Login { token_file, user, password, .. } = &self.login;
        if let Some(path) = token_file {
            return Ok(request.bearer_auth(file::read_text(path, SIZE_LIMIT)?.trim()));
        }
        let Some(user) = user else { return Ok(request) };
        let resolve = |text| properties::resolve_alone("password", text);
        let password = password.as_ref().map(ExposeSecret::expose_secret).map(resolve);
        Ok(request.basic_auth(user, password.transpose()?))
    }
}

/// The contents of a login's files.
#[derive(Hash)]
struct Pem {
    authorities: Option<Vec<u8>>,
    identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Pem {
    fn read(login: &Login) -> Result<Self, HttpError> {
        let read =
            |path: &Option<PathBuf>| path.as_ref().map(|it| file::read(it, SIZE_LIMIT)).transpose();
        let identity = read(&login.cert_file)?.zip(read(&login.key_file)?);
        Ok(Self { authorities: read(&login.ca_file)?, identity })
    }

    fn client(self) -> Result<Client, HttpError> {
        let mut client = builder();
        if let Some(pem) = self.authorities {
            let authorities = Certificate::from_pem_bundle(&pem)?;
            if authorities.is_empty() {
                return Err(HttpError::NoAuthority);
            }
            client = client.tls_certs_merge(authorities);
        }
        if let Some((certificate, key)) = self.identity {
            client = client.identity(Identity::from_pkcs8_pem(&certificate, &key)?);
        }
        Ok(client.build()?)
    }
}

/// Fails if a file or a variable that the login names cannot be used.
pub fn try_login(login: &Login) -> Result<(), HttpError> {
    let never_sent = Agent::new(login).request(Method::GET, "http://localhost");
    never_sent.map(drop)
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

/// Serves on a free loopback port, for as long as the test's runtime lasts.
#[cfg(test)]
pub async fn serve(routes: axum::Router) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url.parse().unwrap()
}
