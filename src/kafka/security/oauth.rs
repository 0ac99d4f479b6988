//! OAUTHBEARER (RFC 7628), and where its tokens come from.

use std::{fmt, path::PathBuf, time::Duration};

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use super::{
    msk::Msk,
    oidc::Oidc,
    options::Options,
    sasl::{CLIENT_HANDLER, Exchange, LOGIN_HANDLER},
    token::{Token, TokenCache, TokenError},
};
use crate::{
    config::file::{self, SIZE_LIMIT},
    kafka::{EndpointError, Error, Result},
};

const TOKEN_URL: &str = "sasl.oauthbearer.token.endpoint.url";
const MSK_HANDLER: &str = "IAMOAuthBearerLoginCallbackHandler";

pub struct OAuth {
    issuer: Issuer,
    /// Each as `name=value` and a separator.
    extensions: String,
    cache: TokenCache,
}

enum Issuer {
    Oidc(Box<Oidc>),
    /// Read at every login, as something else keeps it fresh.
    File(PathBuf),
    Fixed(SecretString),
    Msk(Box<Msk>),
}

impl OAuth {
    /// Understands Kafka's own settings, Strimzi's and Amazon's.
    pub fn new(client: Options, jaas: Options) -> Result<Self, EndpointError> {
        let known =
            ["OAuthBearerLoginCallbackHandler", "JaasClientOauthLoginCallbackHandler", MSK_HANDLER];
        let handlers = [
            client.class(LOGIN_HANDLER, &known)?,
            client.class(CLIENT_HANDLER, &["OAuthBearerSaslClientCallbackHandler", MSK_HANDLER])?,
        ];
        if handlers.contains(&Some(MSK_HANDLER)) {
            return Self::msk(jaas);
        }
        let retrievers =
            ["DefaultJwtRetriever", "ClientCredentialsJwtRetriever", "FileJwtRetriever"];
        client.class("sasl.oauthbearer.jwt.retriever.class", &retrievers)?;
        let extensions =
            jaas.with_prefix("extension_").chain(jaas.with_prefix("oauth.sasl.extension."));
        let extensions = extensions.map(|(name, value)| format!("{name}={value}\x01")).collect();
        Ok(Self { issuer: Issuer::new(client, jaas)?, extensions, cache: TokenCache::default() })
    }

    /// An MSK listener that takes `AWS_MSK_IAM` takes the same signature as a bearer token.
    pub fn msk(jaas: Options) -> Result<Self, EndpointError> {
        let issuer = Issuer::Msk(Msk::new(jaas)?.into());
        Ok(Self { issuer, extensions: String::new(), cache: TokenCache::default() })
    }

    pub async fn authenticate(&self, exchange: &mut Exchange<'_>) -> Result<()> {
        let token = self.cache.get(self.issuer.issue(exchange.host())).await;
        let token = token.map_err(|cause| exchange.failure(cause))?;
        let message =
            format!("n,,\x01auth=Bearer {}\x01{}\x01", token.expose_secret(), self.extensions);
        let refusal = match exchange.send(message).await {
            Ok(reply) if reply.is_empty() => return Ok(()),
            Ok(reply) => {
                let reason = String::from_utf8_lossy(&reply);
                exchange.failure(format_args!("it refuses the token: {reason:.500}"))
            }
            Err(error @ Error::Authentication { .. }) => error,
            Err(error) => return Err(error),
        };
        self.cache.doubt().await;
        Err(refusal)
    }
}

impl Issuer {
    fn new(client: Options, jaas: Options) -> Result<Self, EndpointError> {
        if let Some(path) = jaas.get("oauth.access.token.location") {
            return Ok(Self::File(path.into()));
        }
        if let Some(token) = jaas.secret("oauth.access.token") {
            return Ok(Self::Fixed(token));
        }
        let url =
            jaas.get("oauth.token.endpoint.uri").map_or_else(|| client.require(TOKEN_URL), Ok)?;
        let not_a_url = || client.refuse(TOKEN_URL, "is not an http, https or file URL");
        let url = Url::parse(url).map_err(|_| not_a_url())?;
        match url.scheme() {
            "file" => url.to_file_path().map(Self::File).map_err(|()| not_a_url()),
            "http" | "https" => Ok(Self::Oidc(Oidc::new(url, client, jaas)?.into())),
            _ => Err(not_a_url()),
        }
    }

    async fn issue(&self, broker_host: &str) -> Result<Token, TokenError> {
        let unkept = |value| Ok(Token { value, life: Duration::ZERO });
        match self {
            Self::Oidc(oidc) => oidc.issue().await,
            Self::File(path) => unkept(file::read_text(path, SIZE_LIMIT)?.trim().into()),
            Self::Fixed(token) => unkept(token.clone()),
            Self::Msk(msk) => msk.issue(broker_host).await,
        }
    }
}

impl fmt::Display for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.issuer {
            Issuer::Oidc(oidc) => oidc.fmt(f),
            Issuer::File(path) => write!(f, "the token in {}", path.display()),
            Issuer::Fixed(_) => write!(f, "a fixed token"),
            Issuer::Msk(_) => write!(f, "AWS IAM credentials"),
        }
    }
}
