//! Where a cluster is, and how to talk to it.

use std::{collections::BTreeMap, fmt, path::Path, str::FromStr};

use itertools::Itertools;
use tokio::sync::watch;

use super::Security;

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    pub bootstrap: Vec<Address>,
    pub security: Security,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EndpointError {
    #[error("no broker is named: give --bootstrap-server or bootstrap.servers as HOST:PORT")]
    NoServers,
    #[error("`{0}` is not a broker address: expected HOST:PORT")]
    Address(String),
    #[error("{key}: {problem}")]
    Property { key: String, problem: String },
}

impl Endpoint {
    /// `servers` is a comma-separated list of `HOST:PORT`.
    pub fn plaintext(servers: &str) -> Result<Self, EndpointError> {
        Self::from_properties(&BTreeMap::new(), Some(servers))
    }

    /// Reads a Java client's properties, and the stores they name. `servers` overrides their own.
    pub fn from_properties(
        properties: &BTreeMap<String, String>,
        servers: Option<&str>,
    ) -> Result<Self, EndpointError> {
        let servers = servers.or(properties.get("bootstrap.servers").map(String::as_str));
        let servers = servers.unwrap_or_default().split(',').map(str::trim);
        let bootstrap: Vec<_> = servers.filter(|s| !s.is_empty()).map(str::parse).try_collect()?;
        if bootstrap.is_empty() {
            return Err(EndpointError::NoServers);
        }
        Ok(Self { bootstrap, security: Security::from_properties(properties)? })
    }

    /// Has each new connection take its security from the file that the properties came from.
    pub fn following(self, file: Option<&Path>) -> Self {
        Self { security: file.into_iter().fold(self.security, Security::following), ..self }
    }

    /// Has each new connection take the security that was last sent.
    pub fn relayed(self) -> (Self, watch::Sender<Security>) {
        let (security, sender) = self.security.relayed();
        (Self { security, ..self }, sender)
    }

    /// Whether the two differ at most in their credentials.
    pub fn has_listener_of(&self, other: &Self) -> bool {
        self.bootstrap == other.bootstrap && self.security.has_protocol_of(&other.security)
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bootstrap.iter().format(",").fmt(f)
    }
}

impl FromStr for Address {
    type Err = EndpointError;

    /// Like Kafka, accepts a listener's name in front and brackets around an IPv6 address.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let bare = text.split_once("://").map_or(text, |(_listener, rest)| rest);
            let (host, port) = bare.rsplit_once(':')?;
            let host = host.trim_start_matches('[').trim_end_matches(']');
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-._%:".contains(c);
            let port = port.parse().ok().filter(|&port| port != 0)?;
            (!host.is_empty() && host.chars().all(allowed))
                .then(|| Self { host: host.into(), port })
        };
        parse().ok_or_else(|| EndpointError::Address(text.into()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_addresses_as_kafka_does() {
        let endpoint = Endpoint::plaintext(" a:1, SSL://b.c:2,[::1]:3,").unwrap();
        assert_eq!(endpoint.to_string(), "a:1,b.c:2,[::1]:3");
    }

    #[test]
    fn names_the_address_that_is_wrong() {
        for wrong in ["broker", ":9092", "b:0", "b:65536", "a:1 b:2"] {
            assert_eq!(
                Endpoint::plaintext(wrong).err(),
                Some(EndpointError::Address(wrong.into()))
            );
        }
        assert_eq!(Endpoint::plaintext(" , ").err(), Some(EndpointError::NoServers));
    }
}
