//! The `[flows]` and `[links]` sections.

use std::{path::PathBuf, time::Duration};

use reqwest::Url;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{
    Config, Error, Patterns,
    schema::{Text, Texts},
    typed,
};
use crate::{
    model::{FlowPolicy, Link, Priority},
    units::Rate,
};

/// What the operator says of one flow.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct FlowSettings {
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "String")]
    pub rpo: Option<Duration>,
    #[serde(deserialize_with = "typed::duration")]
    #[schemars(with = "String")]
    pub catch_up_within: Option<Duration>,
    pub priority: Priority,
    #[serde(deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    pub min_rate: Option<Rate>,
    #[serde(deserialize_with = "typed::parsed")]
    #[schemars(with = "Text")]
    pub max_rate: Option<Rate>,
    #[serde(deserialize_with = "margin")]
    #[schemars(with = "String")]
    pub margin: Option<f64>,
    pub link: Option<String>,
    pub raise_tasks_to: Option<u32>,
    #[schemars(with = "Texts")]
    pub critical_topics: Patterns,
    #[serde(deserialize_with = "urls")]
    #[schemars(with = "Texts")]
    pub metrics_url: Vec<Url>,
    /// What neither a connector's configuration nor Connect's REST API shows.
    pub source_user: Option<String>,
    pub target_user: Option<String>,
    pub producer_client_id: Option<String>,
    /// Client properties for flyball to use in place of the connector's.
    pub source_command_config: Option<PathBuf>,
    pub target_command_config: Option<PathBuf>,
}

/// A budget that flows share, such as 400Mbit/s.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[schemars(with = "Text")]
pub struct LinkCapacity(#[serde(deserialize_with = "typed::parsed")] Option<Rate>);

impl Config {
    pub fn flow_policy(&self, settings: &FlowSettings) -> FlowPolicy {
        let default = FlowPolicy::default();
        let link =
            |name: &String| Some(Link { name: name.clone(), capacity: self.links.get(name)?.0? });
        let max_rate = settings.max_rate.unwrap_or(default.max_rate);
        FlowPolicy {
            rpo: settings.rpo.or(self.rpo).unwrap_or(default.rpo),
            catch_up_within: settings.catch_up_within,
            priority: settings.priority,
            min_rate: settings.min_rate.unwrap_or(default.min_rate.min(max_rate)),
            max_rate,
            margin: settings.margin.unwrap_or(default.margin),
            link: settings.link.as_ref().and_then(link),
            raise_tasks_to: settings.raise_tasks_to,
        }
    }

    pub(super) fn check_flows(&self) -> Result<(), Error> {
        let refuse = |place: String, problem: String| Err(Error::Setting { place, problem });
        for (name, settings) in &self.flows {
            let FlowPolicy { min_rate, max_rate, .. } = self.flow_policy(settings);
            if min_rate > max_rate {
                let problem = format!("{min_rate} is over its max-rate, {max_rate}");
                return refuse(format!("flows.{name:?}.min-rate"), problem);
            }
            if let Some(link) = settings.link.as_ref().filter(|it| !self.links.contains_key(*it)) {
                let problem =
                    format!("{link:?} is not in [links], which has {:?}", self.links.keys());
                return refuse(format!("flows.{name:?}.link"), problem);
            }
        }
        self.connect.check("connect".into())
    }
}

impl FlowSettings {
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        self.source_command_config.iter_mut().chain(&mut self.target_command_config)
    }
}

fn margin<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
    let text = typed::text(input)?;
    let percent = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    match percent.filter(|percent| (10.0..=1000.0).contains(percent)) {
        Some(percent) => Ok(Some(1.0 + percent / 100.0)),
        None => Err(D::Error::custom(format!("{text:?} is not a margin: 10% to 1000% is allowed"))),
    }
}

/// The text is never quoted back, as it may hold a password.
pub(super) fn urls<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Url>, D::Error> {
    let problem = || D::Error::custom("expected a URL, such as http://connect-1:8083");
    let parse = |text: String| typed::http_url(&text).ok_or_else(problem);
    typed::list(input)?.into_iter().map(parse).collect()
}
