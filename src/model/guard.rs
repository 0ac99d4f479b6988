//! Other people's metrics that background traffic must keep under a limit.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::BrokerId;
use crate::units::{Moment, Rate, Threshold, Unit};

#[derive(Clone, Debug, PartialEq)]
pub struct Guard {
    pub limit: Threshold,
    /// Every broker when empty.
    pub brokers: BTreeSet<BrokerId>,
    /// How long a change of rate takes to show in it.
    pub lag: Duration,
    /// How long harm goes on showing in it once it is over.
    pub memory: Duration,
    /// Whether it rises in step with the rate, as a utilization does and a latency does not.
    pub linear: bool,
}

#[derive(Clone, Debug)]
pub struct GuardObservation {
    pub guard: Arc<Guard>,
    pub readings: BTreeMap<BrokerId, GuardReading>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GuardReading {
    /// Never NaN.
    pub value: f64,
    /// The start of the time that it was measured over.
    pub since: Moment,
    pub expires: Moment,
}

/// What one guard says of one broker. It is part of the public status.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GuardReport {
    /// `None` while there is no fresh reading.
    pub value: Option<f64>,
    pub limit: f64,
    pub unit: Unit,
    /// The most background traffic that it lets through. `None` until there is some.
    pub allowed: Option<Rate>,
}

impl Guard {
    pub fn speaks_for(&self, broker: BrokerId) -> bool {
        self.brokers.is_empty() || self.brokers.contains(&broker)
    }
}

impl GuardReport {
    /// The share of the limit that is used.
    pub fn spent(&self) -> Option<f64> {
        Some(self.value? / self.limit)
    }

    /// Orders reports from the least worrying to the most, which is a blind one.
    pub fn cmp_worry(&self, other: &Self) -> std::cmp::Ordering {
        let worry = |report: &Self| report.spent().unwrap_or(f64::INFINITY);
        worry(self).total_cmp(&worry(other))
    }
}
