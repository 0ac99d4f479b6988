//! Chooses a SASL mechanism, and carries its messages.

use std::{fmt, time::Duration};

use bytes::Bytes;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};
use secrecy::{ExposeSecret, SecretString};

#[cfg(feature = "kerberos")]
use super::kerberos::Kerberos;
use super::{
    jaas,
    oauth::OAuth,
    options::{JAAS, Options},
    scram::Scram,
};
use crate::kafka::{Code, EndpointError, Error, Result, socket::Socket, wire::text};

const MECHANISM: &str = "sasl.mechanism";
const MECHANISMS: &str = "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER, AWS_MSK_IAM or GSSAPI";
pub const CLIENT_HANDLER: &str = "sasl.client.callback.handler.class";
pub const LOGIN_HANDLER: &str = "sasl.login.callback.handler.class";

pub enum Sasl {
    Plain(Login),
    Scram(Scram),
    OAuth(OAuth),
    #[cfg(feature = "kerberos")]
    Kerberos(Kerberos),
}

pub struct Login {
    pub user: String,
    pub password: SecretString,
}

impl Sasl {
    pub(super) fn new(client: Options) -> Result<Self, EndpointError> {
        let jaas = client.get(JAAS).map(jaas::options).transpose();
        let pasted = client.get(JAAS).is_some_and(|text| text.contains('\u{a0}'));
        let hint = if pasted { ": it has a no-break space, so retype its spaces" } else { "" };
        let jaas = jaas.map_err(|cause| client.refuse(JAAS, format_args!("{cause}{hint}")))?;
        let jaas = jaas.unwrap_or_default();
        let jaas = Options::of_jaas(&jaas);
        match &*client.get(MECHANISM).unwrap_or("GSSAPI").to_uppercase() {
            "PLAIN" => Login::new(client, jaas).map(Self::Plain),
            "SCRAM-SHA-256" => Ok(Self::Scram(Scram::sha256(Login::new(client, jaas)?, jaas))),
            "SCRAM-SHA-512" => Ok(Self::Scram(Scram::sha512(Login::new(client, jaas)?, jaas))),
            "OAUTHBEARER" => Ok(Self::OAuth(OAuth::new(client, jaas)?)),
            "AWS_MSK_IAM" => Ok(Self::OAuth(OAuth::msk(jaas)?)),
            "GSSAPI" if jaas.get("username").is_some() => Err(client.refuse(
                MECHANISM,
                "is GSSAPI unless set, but a user name needs PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
            )),
            #[cfg(feature = "kerberos")]
            "GSSAPI" => Kerberos::new(client, jaas).map(Self::Kerberos),
            #[cfg(not(feature = "kerberos"))]
            "GSSAPI" => Err(client.refuse(
                MECHANISM,
                "GSSAPI (the default) is left out of this build: build with `--features kerberos`",
            )),
            _ => Err(client.not_one_of(MECHANISM, MECHANISMS)),
        }
    }

    /// Gives the session's lifetime, if the broker limits it.
    pub async fn authenticate(&self, socket: &mut Socket) -> Result<Option<Duration>> {
        let mut exchange = Exchange { socket, lifetime: None };
        exchange.begin(self.mechanism()).await?;
        match self {
            Self::Plain(Login { user, password }) => {
                exchange.send(format!("\0{user}\0{}", password.expose_secret())).await?;
            }
            Self::Scram(scram) => scram.authenticate(&mut exchange).await?,
            Self::OAuth(oauth) => oauth.authenticate(&mut exchange).await?,
            #[cfg(feature = "kerberos")]
            Self::Kerberos(kerberos) => kerberos.authenticate(&mut exchange).await?,
        }
        Ok(exchange.lifetime)
    }

    fn mechanism(&self) -> &'static str {
        match self {
            Self::Plain(_) => "PLAIN",
            Self::Scram(scram) => scram.mechanism,
            Self::OAuth(_) => "OAUTHBEARER",
            #[cfg(feature = "kerberos")]
            Self::Kerberos(_) => "GSSAPI",
        }
    }
}

impl fmt::Display for Sasl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SASL {} ", self.mechanism())?;
        match self {
            Self::Plain(login) | Self::Scram(Scram { login, .. }) => write!(f, "as {}", login.user),
            Self::OAuth(oauth) => write!(f, "with {oauth}"),
            #[cfg(feature = "kerberos")]
            Self::Kerberos(kerberos) => write!(f, "{kerberos}"),
        }
    }
}

impl Login {
    fn new(client: Options, jaas: Options) -> Result<Self, EndpointError> {
        client.class(CLIENT_HANDLER, &["SaslClientCallbackHandler"])?;
        client.class(LOGIN_HANDLER, &[])?;
        client.require(JAAS)?;
        Ok(Self {
            user: jaas.require("username")?.into(),
            password: jaas.require("password")?.into(),
        })
    }
}

/// One authentication on one socket.
pub struct Exchange<'a> {
    socket: &'a mut Socket,
    lifetime: Option<Duration>,
}

impl Exchange<'_> {
    pub fn host(&self) -> &str {
        &self.socket.address().host
    }

    /// Sends the client's next message, and gives the broker's.
    pub async fn send(&mut self, message: impl Into<Bytes>) -> Result<Bytes> {
        let request = SaslAuthenticateRequest::default().with_auth_bytes(message.into());
        let reply = self.socket.send(&request).await?;
        if let Some(code) = Code::try_from_code(reply.error_code) {
            let message = reply.error_message.unwrap_or_else(|| text(code));
            return Err(self.failure(format_args!("{:.500}", message.as_str())));
        }
        let millis = u64::try_from(reply.session_lifetime_ms).ok().filter(|&millis| millis > 0);
        self.lifetime = millis.map(Duration::from_millis);
        Ok(reply.auth_bytes)
    }

    pub fn failure(&self, cause: impl fmt::Display) -> Error {
        Error::Authentication { address: self.socket.address().clone(), cause: cause.to_string() }
    }

    async fn begin(&mut self, mechanism: &str) -> Result<()> {
        let request = SaslHandshakeRequest::default().with_mechanism(text(mechanism));
        let reply = self.socket.send(&request).await?;
        match Code::try_from_code(reply.error_code) {
            None => Ok(()),
            Some(Code::UnsupportedSaslMechanism) => {
                let offered = Vec::from_iter(reply.mechanisms.iter().map(|name| name.as_str()));
                Err(self.failure(format!("it offers {:.200}, not {mechanism}", offered.join(", "))))
            }
            Some(Code::IllegalSaslState) => {
                Err(self.failure("the listener has no SASL: check security.protocol and the port"))
            }
            Some(code) => Err(self.failure(code)),
        }
    }
}
