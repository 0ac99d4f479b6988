//! A limit on a metric, which may be of any kind.

use std::{fmt, str::FromStr, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Rate, parse_duration, show_duration};

/// In Prometheus's base units. Always finite and above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    pub value: f64,
    pub unit: Unit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unit {
    Number,
    Ratio,
    Seconds,
    BytesPerSecond,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        match (self, Duration::try_from_secs_f64(value)) {
            (Self::Ratio, _) => format!("{}%", (value * 1e4).round() / 1e2),
            (Self::Seconds, Ok(span)) => show_duration(span),
            (Self::BytesPerSecond, _) => Rate::new(value).to_string(),
            _ => (value as f32).to_string(),
        }
    }

    pub fn example(self) -> &'static str {
        match self {
            Self::Number => "1000",
            Self::Ratio => "80%",
            Self::Seconds => "250ms",
            Self::BytesPerSecond => "100MB/s",
        }
    }
}

impl FromStr for Threshold {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (value, unit) = if let Some(percent) = text.strip_suffix('%') {
            (percent.trim().parse().ok().map(|percent: f64| percent / 100.0), Unit::Ratio)
        } else if text.contains('/') || text.ends_with("ps") {
            let rate = text.parse::<Rate>().map_err(|error| error.to_string())?;
            (Some(rate.bytes_per_second()), Unit::BytesPerSecond)
        } else if let Ok(number) = text.parse() {
            (Some(number), Unit::Number)
        } else {
            (parse_duration(text).ok().map(|span| span.as_secs_f64()), Unit::Seconds)
        };
        let value = value.filter(|value| value.is_normal() && *value > 0.0).ok_or_else(|| {
            format!("{text:?} is not a limit above zero, such as 1000, 80%, 250ms or 100MB/s")
        })?;
        Ok(Self { value, unit })
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.unit.show(self.value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_held_in_base_units_and_shown_in_its_own() {
        for (text, value, shown) in [
            ("1e3", 1000.0, "1000"),
            ("0.02", 0.02, "0.02"),
            ("70 %", 0.7, "70%"),
            ("250ms", 0.25, "250ms"),
            ("400Mbps", 50e6, "50.0 MB/s"),
        ] {
            let limit: Threshold = text.parse().unwrap();
            assert_eq!((limit.value, limit.to_string()), (value, shown.into()));
        }
        for text in ["0", "-1", "NaN", "inf", "0%", "1,500", "5MB", "5Mb/s", "0s", ""] {
            assert!(text.parse::<Threshold>().is_err(), "{text}");
        }
    }
}
