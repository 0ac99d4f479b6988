//! The `[feeds]` section: where guards get their metrics.

use std::{fmt, time::Duration};

use itertools::Itertools;
use reqwest::Url;
use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error as _};

use super::{Login, schema::Texts, typed};
use crate::{
    model::{BrokerId, ClusterId},
    web,
};

const HOST: &str = "{host}";
const BROKER: &str = "{broker}";

/// Where guards get their metrics.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub struct Feed {
    pub source: Source,
    pub every: Duration,
    /// Every cluster when not stated.
    pub cluster: Option<ClusterId>,
    pub login: Login,
}

#[derive(Clone, Debug)]
pub enum Source {
    Scrape(Vec<UrlTemplate>),
    Prometheus(UrlTemplate),
}

/// A URL that may have a password in it, and places for a broker's host and id.
#[derive(Clone, Debug)]
pub struct UrlTemplate(SecretString);

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    #[serde(default, deserialize_with = "templates")]
    #[schemars(with = "Texts")]
    scrape: Vec<UrlTemplate>,
    #[serde(default, deserialize_with = "templates")]
    #[schemars(with = "Texts")]
    prometheus: Vec<UrlTemplate>,
    #[serde(default, deserialize_with = "every")]
    #[schemars(with = "String")]
    every: Option<Duration>,
    #[schemars(with = "Option<String>")]
    cluster: Option<ClusterId>,
    #[serde(default)]
    login: Login,
}

impl TryFrom<Written> for Feed {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { scrape, prometheus, every, cluster, login } = written;
        let source = match (&scrape[..], &prometheus[..]) {
            ([_, ..], []) => Source::Scrape(scrape),
            ([], [server]) if !server.is_per_broker() => Source::Prometheus(server.clone()),
            ([], [_, ..]) => return Err("prometheus is the URL of one server"),
            _ => return Err("give either scrape or prometheus"),
        };
        Ok(Self { source, every: every.unwrap_or(Duration::from_secs(5)), cluster, login })
    }
}

impl Feed {
    pub fn serves(&self, cluster: &ClusterId) -> bool {
        self.cluster.as_ref().is_none_or(|own| own == cluster)
    }
}

impl UrlTemplate {
    pub fn is_per_broker(&self) -> bool {
        [HOST, BROKER].iter().any(|place| self.0.expose_secret().contains(place))
    }

    /// `None` if the host cannot stand in a URL.
    pub fn of_broker(&self, broker: BrokerId, host: &str) -> Option<Url> {
        let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
        let text = self.0.expose_secret().replace(BROKER, &broker.to_string());
        typed::http_url(&text.replace(HOST, &host))
    }

    /// Of one that is not per broker.
    pub fn url(&self) -> Url {
        self.example().expect("it was checked when it was read")
    }

    fn example(&self) -> Option<Url> {
        self.of_broker(BrokerId(1), "broker-1")
    }
}

impl fmt::Display for UrlTemplate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others = if self.is_per_broker() { " and so on for each broker" } else { "" };
        write!(f, "{}{others}", web::origin(&self.url()))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scrape(pages) => write!(f, "scrapes {}", pages.iter().format(", ")),
            Self::Prometheus(server) => write!(f, "asks Prometheus at {server}"),
        }
    }
}

/// The text is never quoted back, as it may hold a password.
fn templates<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<UrlTemplate>, D::Error> {
    let parse = |text: String| {
        let template = UrlTemplate(text.into());
        let url = template.example().filter(|url| !web::origin(url).contains(['{', '}']));
        let problem = "expected a URL, such as http://app-1:8080/metrics or http://{host}:9404";
        url.map(|_| template).ok_or_else(|| D::Error::custom(problem))
    };
    typed::texts(input)?.into_iter().map(parse).collect()
}

fn every<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    typed::duration_in(input, Duration::from_secs(1)..=Duration::from_secs(60))
}
