//! Prometheus's text format.

use std::collections::BTreeMap;

use prometheus_parse::{Scrape, Value};
use serde::Deserialize;

pub type Labels = BTreeMap<String, String>;

/// What tells one series from another, named as in Prometheus's JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct SeriesId {
    #[serde(rename = "__name__", default)]
    pub name: String,
    #[serde(flatten)]
    pub labels: Labels,
}

impl SeriesId {
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }
}

/// A page can have tens of thousands of lines, so only the `wanted` names are parsed. Each bucket
/// and quantile is a series of its own.
pub fn samples(page: &str, wanted: impl Fn(&str) -> bool) -> Vec<(SeriesId, f64)> {
    let is_wanted = |line: &&str| {
        !line.starts_with('#') && line.split(['{', ' ', '\t']).next().is_some_and(&wanted)
    };
    let lines = page.lines().map(str::trim_start).filter(is_wanted).map(|line| Ok(line.into()));
    let samples = Scrape::parse(lines).expect("only reading a line can fail").samples;
    let untyped = samples.into_iter().filter_map(|sample| {
        let Value::Untyped(value) = sample.value else { return None };
        let labels = sample.labels.iter().map(|(name, value)| (name.clone(), value.clone()));
        Some((SeriesId { name: sample.metric, labels: labels.collect() }, value))
    });
    untyped.collect()
}
