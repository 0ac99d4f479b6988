//! The `[guards]` section.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::{
    Config, Error, Measure, Patterns, Preset, Source, Take,
    schema::{Text, Texts},
    typed,
};
use crate::{
    model::{BrokerId, Guard},
    units::{Threshold, Unit},
    web,
};

/// The limit of a preset that reads how busy something is.
const BUSY: Threshold = Threshold { value: 0.8, unit: Unit::Ratio };

/// A limit on a Prometheus metric.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct GuardSettings {
    pub guard: Arc<Guard>,
    pub feed: String,
    pub measure: Measure,
    /// Only the series whose labels match these count.
    pub labels: BTreeMap<String, Patterns>,
    /// The label that tells which broker a series speaks for.
    pub broker_label: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    feed: String,
    preset: Option<Preset>,
    query: Option<String>,
    metric: Option<String>,
    #[serde(default, deserialize_with = "typed::parsed")]
    #[schemars(with = "String")]
    take: Option<Take>,
    #[serde(default)]
    #[schemars(with = "BTreeMap<String, Texts>")]
    labels: BTreeMap<String, Patterns>,
    #[serde(default, deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    limit: Option<Threshold>,
    #[serde(default, deserialize_with = "brokers")]
    #[schemars(with = "Texts")]
    brokers: Vec<BrokerId>,
    broker_label: Option<String>,
    #[serde(default, deserialize_with = "lag")]
    #[schemars(with = "String")]
    lag: Option<Duration>,
}

impl TryFrom<Written> for GuardSettings {
    type Error = String;

    fn try_from(mut written: Written) -> Result<Self, String> {
        let measure = written.measure()?;
        let limit = written.limit()?;
        let (lag, memory) = measure.lag_and_memory();
        let (lag, memory) = match written.lag {
            Some(stated) => (stated, stated + (memory - lag)),
            None => (lag, memory),
        };
        if written.preset == Some(Preset::ProduceTime) {
            written.labels.insert("request".into(), Patterns::new(["Produce"])?);
        }
        let linear = written.preset.is_some_and(|preset| preset.unit() != Unit::Seconds);
        let Written { feed, labels, brokers, broker_label, .. } = written;
        let guard = Guard { limit, brokers: brokers.into_iter().collect(), lag, memory, linear };
        Ok(Self { guard: guard.into(), feed, measure, labels, broker_label })
    }
}

impl Written {
    fn measure(&self) -> Result<Measure, String> {
        let names = self.metric.iter().chain(self.labels.keys()).chain(&self.broker_label);
        if let Some(name) = names.into_iter().find(|name| !is_prometheus_name(name)) {
            return Err(format!(
                "{name:?} is not the bare name of a metric or a label: \
                 choose series with labels = {{ name = \"value\" }}, or use query"
            ));
        }
        match (self.preset, self.query.clone(), self.metric.clone(), self.take) {
            (Some(preset), None, None, None) => Ok(Measure::Preset(preset)),
            (_, Some(query), ..) if query.trim().is_empty() => Err("its query is empty".into()),
            (None, Some(query), None, None) => Ok(Measure::Query(query)),
            (None, None, Some(name), take) => {
                Ok(Measure::Metric(name, take.unwrap_or(Take::Value)))
            }
            (_, _, None, Some(_)) => Err("take goes only with metric".into()),
            _ => Err("give one of preset, query and metric".into()),
        }
    }

    fn limit(&self) -> Result<Threshold, String> {
        let unit = self.preset.map(Preset::unit);
        match (self.limit, unit) {
            (None, Some(Unit::Ratio)) => Ok(BUSY),
            (Some(limit), Some(Unit::Ratio)) if limit.unit == Unit::Ratio && limit.value > 1.0 => {
                Err(format!("a limit of {limit} can never be reached"))
            }
            (Some(limit), _) if unit.is_none_or(|unit| unit == limit.unit) => Ok(limit),
            _ => Err(format!(
                "it needs a limit such as {:?}",
                unit.unwrap_or(Unit::Seconds).example()
            )),
        }
    }
}

impl Config {
    pub(super) fn check_guards(&self) -> Result<(), Error> {
        let refuse = |place: String, problem: String| Err(Error::Setting { place, problem });
        for (name, settings) in &self.guards {
            let place = format!("guards.{name:?}");
            let Some(feed) = self.feeds.get(&settings.feed) else {
                let (feed, known) = (&settings.feed, self.feeds.keys());
                return refuse(place, format!("{feed:?} is not in [feeds], which has {known:?}"));
            };
            if let (Source::Scrape(_), Measure::Query(_)) = (&feed.source, &settings.measure) {
                return refuse(place, "a query needs a feed with prometheus: use metric".into());
            }
        }
        for (name, feed) in &self.feeds {
            feed.login.check(format!("feeds.{name:?}.login"))?;
            if self.guards.values().all(|settings| settings.feed != *name) {
                return refuse(format!("feeds.{name:?}"), "no guard reads it".into());
            }
        }
        let mut objectives = self.time_windows.iter().map(|it| it.latency).chain([self.latency]);
        match self.probe {
            false if self.guards.is_empty() => {
                refuse("probe".into(), "without it, flyball needs at least one guard".into())
            }
            false if objectives.any(|latency| latency.is_some()) => {
                refuse("latency".into(), "nothing measures it while probe = false".into())
            }
            _ => Ok(()),
        }
    }

    /// Reads the files and variables that the feeds' logins name. Contacts nothing.
    pub fn try_feed_logins(&self) -> Result<(), Error> {
        self.feeds.iter().try_for_each(|(name, feed)| {
            web::try_login(&feed.login).map_err(|error| Error::Setting {
                place: format!("feeds.{name:?}.login"),
                problem: error.to_string(),
            })
        })
    }
}

fn is_prometheus_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == ':';
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(allowed)
}

fn brokers<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<BrokerId>, D::Error> {
    let id = |text: String| {
        let id = text.parse().ok().filter(|&BrokerId(id)| id >= 0);
        id.ok_or_else(|| serde::de::Error::custom(format!("{text:?} is not a broker's id")))
    };
    typed::list(input)?.into_iter().map(id).collect()
}

fn lag<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    typed::duration_in(input, Duration::ZERO..=Duration::from_secs(15 * 60))
}
