//! Regular expressions that choose names.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use super::typed;

/// Each must match a whole name, as in Kafka's own include and exclude lists.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<(String, Regex)>);

impl Patterns {
    /// Fails with the first text that is not a regular expression.
    pub fn new(texts: impl IntoIterator<Item = impl Into<String>>) -> Result<Self, String> {
        let compile = |text: String| match Regex::new(&format!("^(?:{text})$")) {
            Ok(regex) => Ok((text, regex)),
            Err(_) => Err(text),
        };
        texts.into_iter().map(Into::into).map(compile).collect::<Result<_, _>>().map(Self)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(text, _)| text.as_str())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(_, regex)| regex.is_match(name))
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::new(typed::texts(input)?).map_err(|text| {
            Error::custom(format!("{text:?} is not a regular expression, such as \"billing-.*\""))
        })
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(text, _)| text)).finish()
    }
}
