//! Settings that are typed as text, for `#[serde(deserialize_with)]`.

use std::{fmt::Display, net::SocketAddr, ops::RangeInclusive, str::FromStr, time::Duration};

use figment::value::Value;
use reqwest::Url;
use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    model::Topic,
    units::{parse_duration, show_duration},
};

/// Anything that has a `FromStr`, such as a `Rate`.
pub fn parsed<'de, D, T>(input: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    text(input)?.parse().map(Some).map_err(Error::custom)
}

pub fn duration<'de, D: Deserializer<'de>, T: From<Duration>>(input: D) -> Result<T, D::Error> {
    period(&text(input)?).map(T::from).map_err(Error::custom)
}

/// From a second to a month. Also serves as a clap value parser.
pub fn period(text: &str) -> Result<Duration, String> {
    within(text, Duration::from_secs(1)..=Duration::from_hours(31 * 24))
}

pub fn latency<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    duration_in(input, Duration::from_millis(1)..=Duration::from_secs(30))
}

pub fn soak<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    duration_in(input, Duration::ZERO..=Duration::from_hours(24))
}

/// With its sign, so that `0.85` is not misread.
pub fn percent<'de, D: Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
    let text = text(input)?;
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse().ok());
    let allowed = number.filter(|number| (1..=100).contains(number));
    allowed.ok_or_else(|| Error::custom(format!("{text:?} is not a share from 1% to 100%")))
}

pub fn duration_in<'de, D: Deserializer<'de>, T: From<Duration>>(
    input: D,
    range: RangeInclusive<Duration>,
) -> Result<T, D::Error> {
    within(&text(input)?, range).map(T::from).map_err(Error::custom)
}

fn within(text: &str, range: RangeInclusive<Duration>) -> Result<Duration, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if range.contains(&span) {
        return Ok(span);
    }
    let (least, most) = (show_duration(*range.start()), show_duration(*range.end()));
    Err(format!("{text:?} is out of range: {least} to {most} is allowed"))
}

/// An array, or text with commas between the items.
pub fn list<'de, D, T>(input: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: Display>,
{
    let texts = texts(input)?;
    let items = texts.iter().flat_map(|text| text.split(',')).map(str::trim);
    items.filter(|item| !item.is_empty()).map(|item| item.parse().map_err(Error::custom)).collect()
}

pub fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = text(input)?;
    let address = text.replace("localhost:", "127.0.0.1:").parse().map_err(|_| {
        Error::custom(format!("{text:?} is not IP:PORT, such as 127.0.0.1:9469 or 0.0.0.0:9469"))
    })?;
    Ok(Some(address))
}

pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

pub fn topic<'de, D: Deserializer<'de>>(input: D) -> Result<Topic, D::Error> {
    let name = text(input)?;
    let legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    if (1..=249).contains(&name.len()) && name.chars().all(legal) && name != "." && name != ".." {
        return Ok(name.as_str().into());
    }
    Err(Error::custom(format!(
        "{name:?} is not a topic name: up to 249 letters, digits, '.', '_' and '-' are allowed"
    )))
}

/// One value, or an array of them.
pub fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    match <Value as Deserialize>::deserialize(input)? {
        Value::Array(_, items) => items.into_iter().map(text_of).collect(),
        single => Ok(vec![text_of(single)?]),
    }
}

/// Numbers count as text, so that `latency = 100` is told which unit it lacks.
pub fn text<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    text_of(<Value as Deserialize>::deserialize(input)?)
}

fn text_of<E: Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(_, text) => Ok(text.trim().into()),
        Value::Num(..) => serde_json::to_string(&value).map_err(E::custom),
        other => Err(E::custom(format!("expected text in quotes, found {}", other.to_actual()))),
    }
}
