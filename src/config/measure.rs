//! What a guard reads, and how such a signal behaves.

use std::{str::FromStr, time::Duration};

use derive_more::Display;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::units::Unit;

#[derive(Clone, Debug, PartialEq, Display)]
pub enum Measure {
    #[display("preset {_0}")]
    Preset(Preset),
    #[display("{_1} of {_0}")]
    Metric(String, Take),
    #[display("query {_0}")]
    Query(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[display(rename_all = "kebab-case")]
pub enum Preset {
    RequestHandlers,
    NetworkThreads,
    ProduceTime,
    ReplicationBytes,
    Disk,
    Nic,
    NicBytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Take {
    #[display("the highest value")]
    Value,
    #[display("the total rate")]
    Rate,
    /// Of a histogram.
    #[display("p{_0}")]
    Percentile(f64),
}

impl Measure {
    /// How long a change of rate takes to show, and how long harm shows once it is over.
    pub(super) fn lag_and_memory(&self) -> (Duration, Duration) {
        let (lag, memory) = match self {
            // Kafka's percentiles come from samples whose weight halves every 46 s.
            Self::Preset(Preset::ProduceTime) => (30, 180),
            // Kafka takes the mean of up to a minute, and a query's range is seldom shorter.
            Self::Preset(Preset::NetworkThreads) | Self::Query(_) => (60, 60),
            // Writes wait in the page cache.
            Self::Preset(Preset::Disk) => (30, 30),
            Self::Preset(_) | Self::Metric(..) => (2, 2),
        };
        (Duration::from_secs(lag), Duration::from_secs(memory))
    }
}

impl Preset {
    pub(super) fn unit(self) -> Unit {
        match self {
            Self::RequestHandlers | Self::NetworkThreads | Self::Disk | Self::Nic => Unit::Ratio,
            Self::ProduceTime => Unit::Seconds,
            Self::ReplicationBytes | Self::NicBytes => Unit::BytesPerSecond,
        }
    }
}

impl FromStr for Take {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let percentile = text.strip_prefix('p').and_then(|number| number.parse().ok());
        match (text, percentile) {
            ("value", _) => Ok(Self::Value),
            ("rate", _) => Ok(Self::Rate),
            (_, Some(percentile @ 1.0..100.0)) => Ok(Self::Percentile(percentile)),
            _ => Err(format!("{text:?} is not value, rate, or a percentile such as p99 or p99.9")),
        }
    }
}
