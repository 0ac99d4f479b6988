//! Looks up settings as Kafka does.

use std::str::FromStr;

use super::Error;
use crate::{config::Properties, model::FlowId};

pub fn text<'a>(from: &'a Properties, key: &str, default: &'a str) -> &'a str {
    from.get(key).map_or(default, |value| value.trim())
}

pub fn is(from: &Properties, key: &str, value: &str) -> bool {
    text(from, key, "").eq_ignore_ascii_case(value)
}

/// The keys that start with `prefix`, without it.
pub fn under(properties: &Properties, prefix: &str) -> Properties {
    let entry = |(key, value): (&String, &String)| {
        Some((key.strip_prefix(prefix)?.into(), value.trim().into()))
    };
    properties.iter().filter_map(entry).collect()
}

pub fn starting_with(properties: &Properties, prefixes: &[&str]) -> Properties {
    let wanted = properties.iter().filter(|(key, _)| prefixes.iter().any(|it| key.starts_with(it)));
    wanted.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Later prefixes win.
pub fn layered(properties: &Properties, prefixes: &[&str]) -> Properties {
    prefixes.iter().flat_map(|prefix| under(properties, prefix)).collect()
}

pub fn number<N: FromStr>(
    id: &FlowId,
    from: &Properties,
    key: &'static str,
    default: N,
) -> Result<N, Error> {
    let refuse = |value: &String| Error::Number { flow: id.clone(), key, value: value.clone() };
    from.get(key).map_or(Ok(default), |value| value.trim().parse().map_err(|_| refuse(value)))
}
