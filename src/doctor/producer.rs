//! What a Java producer's settings allow.

use std::{str::FromStr, time::Duration};

use crate::{
    config::{Definition, Properties},
    units::{Bytes, Rate},
};

pub const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
/// The default, and the most that an idempotent producer may have.
pub const USUAL_IN_FLIGHT: u32 = 5;

#[derive(Clone, Debug)]
pub struct Producer {
    /// A file's name, or a flow's.
    pub name: String,
    /// What goes before a setting's key where it is configured.
    pub prefix: String,
    pub batch: Bytes,
    pub request: Bytes,
    pub linger: Duration,
    pub in_flight: u32,
    pub compresses: bool,
    pub waits_for_all: bool,
    pub idempotent: bool,
    pub retries: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{name}: {key} is {value:?}, which is not a plain value that a producer takes")]
pub struct BadSetting {
    name: String,
    key: &'static str,
    value: String,
}

/// How long one write takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Trip {
    /// To the leader and back.
    pub network: Duration,
    /// What the leader then waits for its followers.
    pub replication: Duration,
}

impl Producer {
    pub fn read(name: String, settings: &Properties) -> Result<Self, BadSetting> {
        let file = File { name, settings };
        let in_flight =
            file.value(IN_FLIGHT, std::num::NonZero::new(USUAL_IN_FLIGHT).expect("not 0"))?.get();
        let waits_for_all = file.choice("acks", &["all", "-1", "0", "1"])? < 2;
        let retries = file.value("retries", u32::MAX)? > 0;
        // Kafka turns idempotence off, without a word, where another setting rules it out.
        let possible = waits_for_all && retries && in_flight <= USUAL_IN_FLIGHT;
        Ok(Self {
            prefix: String::new(),
            batch: Bytes(file.value("batch.size", 16 << 10)?),
            request: Bytes(file.value("max.request.size", 1 << 20)?),
            linger: Duration::from_millis(file.value("linger.ms", 5)?),
            compresses: file
                .choice("compression.type", &["none", "gzip", "snappy", "lz4", "zstd"])?
                > 0,
            idempotent: file.choice("enable.idempotence", &["true", "false"])? == 0 && possible,
            in_flight,
            waits_for_all,
            retries,
            name: file.name,
        })
    }

    /// Connect starts from other defaults than a plain producer.
    pub fn of_mirror(definition: &Definition) -> Result<Self, BadSetting> {
        let defaults = [(IN_FLIGHT, "1"), ("enable.idempotence", "false")];
        let defaults = defaults.into_iter().map(|(key, value)| (key.into(), value.into()));
        let settings = defaults.chain(definition.producer.clone()).collect();
        let flow = &definition.flow;
        let scope = if flow.dedicated { format!("{}.", flow.id) } else { String::new() };
        let producer = Self::read(format!("flow {}", flow.id), &settings)?;
        Ok(Self { prefix: format!("{scope}producer.override."), ..producer })
    }

    /// The most that it can write to one partition, and to one broker. Lingering costs nothing
    /// here, as a full batch goes at once.
    pub fn ceilings(&self, trip: Trip) -> (Rate, Rate) {
        let pace = self.pace(trip);
        (self.batch.min(self.request) / pace, self.request / pace)
    }

    /// The time between two answers. Requests overlap on the network, but a broker serves one of
    /// a connection at a time.
    pub fn pace(&self, trip: Trip) -> Duration {
        let served = self.served(trip);
        served.max((trip.network + served) / self.in_flight)
    }

    pub fn served(&self, trip: Trip) -> Duration {
        if self.waits_for_all { trip.replication } else { Duration::ZERO }
    }
}

struct File<'a> {
    name: String,
    settings: &'a Properties,
}

impl File<'_> {
    fn value<T: FromStr>(&self, key: &'static str, default: T) -> Result<T, BadSetting> {
        self.parse(key, default, |text| text.parse().ok())
    }

    /// The place of the value among `choices`, of which the first is the default.
    fn choice(&self, key: &'static str, choices: &[&str]) -> Result<usize, BadSetting> {
        self.parse(key, 0, |text| choices.iter().position(|it| it.eq_ignore_ascii_case(text)))
    }

    fn parse<T>(
        &self,
        key: &'static str,
        default: T,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<T, BadSetting> {
        let Some(value) = self.settings.get(key) else { return Ok(default) };
        read(value).ok_or_else(|| BadSetting { name: self.name.clone(), key, value: value.clone() })
    }
}
