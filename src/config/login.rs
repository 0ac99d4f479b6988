//! How to log in to an HTTP server.

use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Error, schema::Text, typed};

/// The certificates and the key are PEM.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Login {
    pub user: Option<String>,
    /// May be a reference, such as `${env:NAME}`.
    #[serde(deserialize_with = "secret")]
    #[schemars(with = "Text")]
    pub password: Option<SecretString>,
    /// Holds a bearer token.
    pub token_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Login {
    pub(super) fn check(&self, place: String) -> Result<(), Error> {
        let problem = if self.cert_file.is_some() != self.key_file.is_some() {
            "cert-file and key-file go together"
        } else if self.password.is_some() && self.user.is_none() {
            "a password needs a user"
        } else if self.token_file.is_some() && self.user.is_some() {
            "give either user or token-file"
        } else {
            return Ok(());
        };
        Err(Error::Setting { place, problem: problem.into() })
    }

    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.token_file, &mut self.ca_file, &mut self.cert_file, &mut self.key_file]
            .into_iter()
            .flatten()
    }
}

pub(super) fn secret<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<SecretString>, D::Error> {
    let text = typed::text(input).map_err(|_| D::Error::custom("expected text in quotes"))?;
    Ok(Some(text.into()))
}
