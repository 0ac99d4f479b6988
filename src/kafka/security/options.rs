//! Looks up settings, and words the complaints about them.

use std::fmt::Display;

use secrecy::SecretString;

use crate::{config::properties::Properties, kafka::EndpointError};

pub const JAAS: &str = "sasl.jaas.config";

/// A client's properties, or the options inside its JAAS entry.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    values: &'a Properties,
    in_jaas: bool,
}

impl<'a> Options<'a> {
    pub fn of_client(values: &'a Properties) -> Self {
        Self { values, in_jaas: false }
    }

    pub fn of_jaas(values: &'a Properties) -> Self {
        Self { values, in_jaas: true }
    }

    /// An empty value counts as none.
    pub fn get(self, key: &str) -> Option<&'a str> {
        self.raw(key).filter(|value| !value.is_empty())
    }

    pub fn raw(self, key: &str) -> Option<&'a str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn require(self, key: &str) -> Result<&'a str, EndpointError> {
        self.get(key).ok_or_else(|| self.refuse(key, "is required"))
    }

    pub fn secret(self, key: &str) -> Option<SecretString> {
        self.get(key).map(SecretString::from)
    }

    pub fn is_true(self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The values whose keys start with `prefix`, by the rest of the key.
    pub fn with_prefix(self, prefix: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
        let values = self.values.iter();
        values.filter_map(move |(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
    }

    /// A Java class's name without its package, if it is one that flyball can stand in for.
    pub fn class(self, key: &str, known: &[&str]) -> Result<Option<&'a str>, EndpointError> {
        match self.get(key).and_then(|class| class.rsplit('.').next()) {
            Some(name) if !known.contains(&name) => {
                Err(self.refuse(key, format_args!("flyball cannot run the Java class {name}")))
            }
            name => Ok(name),
        }
    }

    /// Quotes only the first word, as a stray backslash joins the next line on, secrets and all.
    pub fn not_one_of(self, key: &str, allowed: &str) -> EndpointError {
        let value = self.get(key).unwrap_or_default();
        let word = value.split([' ', '=', ':']).next().unwrap_or_default();
        let rest = if word == value { "" } else { "…" };
        self.refuse(key, format_args!("`{word}{rest}` is not supported: use {allowed}"))
    }

    pub fn refuse(self, key: &str, problem: impl Display) -> EndpointError {
        let key = if self.in_jaas { format!("{key} in {JAAS}") } else { key.into() };
        EndpointError::Property { key, problem: problem.to_string() }
    }
}
