//! TLS and SASL, as a Java client's properties describe them.
//!
//! Nothing in here derives `Debug` over a secret, and no error quotes a value that could be one.

mod aws;
mod digest;
mod http;
pub mod jaas;
mod jks;
#[cfg(feature = "kerberos")]
mod kerberos;
mod msk;
mod oauth;
mod oidc;
mod options;
mod renewal;
mod sasl;
mod scram;
mod stores;
#[cfg(test)]
mod tests;
mod tls;
mod token;

use std::{fmt, sync::Arc};

pub(super) use self::tls::Tls;
use self::{options::Options, renewal::Renewal, sasl::Sasl};
use super::EndpointError;
use crate::config::properties::Properties;

/// How to protect and authenticate a connection. Clones share their certificates and tokens.
#[derive(Clone)]
pub struct Security {
    pub(super) tls: Option<Arc<Tls>>,
    pub(super) sasl: Option<Arc<Sasl>>,
    /// Of the properties it came from, so that a change can be noticed without keeping them.
    fingerprint: [u8; 32],
    renewal: Renewal,
}

impl Security {
    /// Whether it has neither TLS nor a login.
    pub fn is_open(&self) -> bool {
        self.tls.is_none() && self.sasl.is_none()
    }

    /// Reads the key and trust stores too, but contacts nothing.
    pub(super) fn from_properties(properties: &Properties) -> Result<Self, EndpointError> {
        let options = Options::of_client(properties);
        let key = "security.protocol";
        let (tls, sasl) = match &*options.raw(key).unwrap_or("PLAINTEXT").to_uppercase() {
            "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => return Err(options.not_one_of(key, "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")),
        };
        Ok(Self {
            sasl: sasl.then(|| Sasl::new(options)).transpose()?.map(Arc::new),
            tls: tls.then(|| Tls::new(options)).transpose()?.map(Arc::new),
            fingerprint: fingerprint(options),
            renewal: Renewal::Never,
        })
    }

    pub(super) fn has_protocol_of(&self, other: &Self) -> bool {
        (self.tls.is_some(), self.sasl.is_some()) == (other.tls.is_some(), other.sasl.is_some())
    }
}

fn fingerprint(options: Options) -> [u8; 32] {
    let groups =
        ["security.", "ssl.", "sasl."].map(|group| Vec::from_iter(options.with_prefix(group)));
    openssl::sha::sha256(format!("{groups:?}").as_bytes())
}

impl PartialEq for Security {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }
}

impl fmt::Display for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.tls {
            Some(tls) => write!(f, "{tls}")?,
            None => write!(f, "not encrypted")?,
        }
        self.sasl.iter().try_for_each(|sasl| write!(f, "; {sasl}"))
    }
}

impl fmt::Debug for Security {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Security({self})")
    }
}
