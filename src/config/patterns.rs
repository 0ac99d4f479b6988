//! Regular expressions that choose names.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use super::typed;

/// Each must match a whole name, as in Kafka's own include and exclude lists.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<(String, Regex)>);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|(_, regex)| regex.is_match(name))
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let compile = |text: String| match Regex::new(&format!("^(?:{text})$")) {
            Ok(regex) => Ok((text, regex)),
            Err(_) => Err(Error::custom(format!(
                "{text:?} is not a regular expression, such as \"billing-.*\""
            ))),
        };
        typed::texts(input)?.into_iter().map(compile).collect::<Result<_, _>>().map(Self)
    }
}

impl fmt::Display for Patterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(text, _)| text)).finish()
    }
}
