//! Gets tokens from an identity provider by the client credentials grant.

use std::{fmt, time::Duration};

use reqwest::{Certificate, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{
    http::{self, escape, root_cause},
    options::Options,
    stores::{Store, StoreError},
    token::{Token, TokenError},
};
use crate::{kafka::EndpointError, web};

/// For a provider that does not say how long its tokens last.
const ASSUMED_LIFE: Duration = Duration::from_secs(60);

pub struct Oidc {
    url: Url,
    client_id: String,
    client_secret: SecretString,
    form: Vec<(&'static str, String)>,
    escape_credentials: bool,
    trust: Option<Store>,
}

impl Oidc {
    pub fn new(url: Url, client: Options, jaas: Options) -> Result<Self, EndpointError> {
        // A setting may be a property (Kafka 4.1 on), or a JAAS option of Kafka's or Strimzi's.
        let setting = |property: &str, kafka, strimzi| {
            let property = client.get(&format!("sasl.oauthbearer.{property}"));
            property.or(jaas.get(strimzi)).map_or_else(|| jaas.require(kafka), Ok)
        };
        let client_id = setting("client.credentials.client.id", "clientId", "oauth.client.id")?;
        let client_secret =
            setting("client.credentials.client.secret", "clientSecret", "oauth.client.secret")?;
        let form = [
            ("grant_type", Some("client_credentials")),
            ("scope", setting("scope", "scope", "oauth.scope").ok()),
            ("audience", jaas.get("oauth.audience")),
        ];
        let form = form.into_iter().filter_map(|(name, value)| Some((name, value?.into())));
        let trust = Store::trust(jaas, "ssl.truststore")?;
        let oidc = Self {
            url,
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            form: form.collect(),
            escape_credentials: client.is_true("sasl.oauthbearer.header.urlencode"),
            trust: trust.or(Store::trust(jaas, "oauth.ssl.truststore")?),
        };
        oidc.authorities()?;
        Ok(oidc)
    }

    pub async fn issue(&self) -> Result<Token, TokenError> {
        let unusable = |error| TokenError(root_cause(error));
        let client = match self.authorities().map_err(|error| TokenError(error.to_string()))? {
            Some(authorities) => http::client().tls_certs_only(authorities),
            None => http::client(),
        };
        let client = client.build().map_err(unusable)?;
        let [id, secret] = [&*self.client_id, self.client_secret.expose_secret()]
            .map(|text| if self.escape_credentials { escape(text) } else { text.into() });
        let request = client.post(self.url.clone()).basic_auth(id, Some(secret)).form(&self.form);
        let reply = http::send(client, request.build().map_err(unusable)?).await?;

        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        let Some(token) = body["access_token"].as_str().filter(|_| reply.status().is_success())
        else {
            // Only the code: a provider's description may quote what it was sent.
            let code = body["error"].as_str().unwrap_or("no access_token");
            return Err(TokenError(format!(
                "{} answers {} ({code:.40})",
                self.origin(),
                reply.status()
            )));
        };
        let life = body["expires_in"].as_u64().map_or(ASSUMED_LIFE, Duration::from_secs);
        Ok(Token { value: token.into(), life })
    }

    /// Read anew for each token, so that the store can be replaced.
    fn authorities(&self) -> Result<Option<Vec<Certificate>>, EndpointError> {
        let Some(store) = &self.trust else { return Ok(None) };
        let trusted = store.parse(&store.bytes()?)?.trusted;
        let converted = trusted.iter().map(|it| Certificate::from_der(&it.to_der().ok()?).ok());
        converted.collect::<Option<_>>().map(Some).ok_or_else(|| store.refuse(StoreError::Damaged))
    }

    fn origin(&self) -> String {
        web::origin(&self.url)
    }
}

impl fmt::Display for Oidc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tokens for {} from {}", self.client_id, self.origin())
    }
}
