//! The record of one move in the state topic, from which `flyball report` is made.

mod account;
mod chronicler;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, time::Duration};

pub use account::{Account, Outcome};
pub use chronicler::Chronicler;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Status, Why, elapsed,
    history::{self, Events, GAP, Timeline, Trace},
};
use crate::{model::BrokerId, state::Record, units::Bytes};

/// Its name is its plan's id. For other people's moves, it is the time that they were first seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chronicle {
    pub adopted: bool,
    pub stage: Stage,
    pub began: Timestamp,
    /// The last tick at which the move ran.
    pub until: Timestamp,
    /// The instance that recorded that tick.
    pub recorder: String,
    /// Whether some of the move passed with no instance recording.
    pub interrupted: bool,
    pub copied: Bytes,
    pub remaining: Bytes,
    /// The brokers that took part, over the time that they did.
    pub budgets: BTreeMap<BrokerId, Budget>,
    pub timeline: Timeline,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Running,
    Ended,
    /// It ended while no instance was recording.
    EndedUnseen,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    /// The ticks at which live latency was measured.
    pub ticks: u32,
    /// The mean burn over them: 1 is the whole budget.
    pub used: f64,
    pub peak_seconds: f64,
}

impl Record for Chronicle {
    const KIND: &'static str = "report";
}

impl Chronicle {
    fn begin(status: &Status) -> Self {
        Self {
            adopted: status.plan.is_none(),
            stage: Stage::Running,
            began: status.at,
            until: status.at,
            recorder: status.instance.name.clone(),
            interrupted: false,
            copied: Bytes::ZERO,
            remaining: Bytes::ZERO,
            budgets: BTreeMap::new(),
            timeline: Timeline { trace: Trace::covering(Duration::ZERO), log: Events::default() },
        }
    }

    fn record(&mut self, status: &Status) {
        self.note_break(status);
        (self.stage, self.until) = (Stage::Running, status.at);
        (self.copied, self.remaining) = match &status.plan {
            Some(plan) => (plan.copied, plan.remaining),
            None => (self.copied, status.remaining()),
        };
        let sample = history::observe(status, status.home_brokers(), &mut self.timeline.log);
        self.timeline.trace.stretch(sample);
        for broker in status.home_brokers().filter(|broker| status.moves_of(broker).is_some()) {
            let Some(latency) = broker.latency_seconds else { continue };
            let budget = self.budgets.entry(broker.broker).or_default();
            budget.ticks = budget.ticks.saturating_add(1);
            budget.used += (broker.burn - budget.used) / f64::from(budget.ticks);
            budget.peak_seconds = budget.peak_seconds.max(latency);
        }
    }

    fn note_break(&mut self, status: &Status) {
        let previous = std::mem::replace(&mut self.recorder, status.instance.name.clone());
        let silence = elapsed(self.until, status.at);
        let text = match self.stage {
            Stage::Ended => return,
            _ if previous != self.recorder => {
                format!("{} took over from {previous}", self.recorder)
            }
            _ if silence > GAP => "recording went on after a break".into(),
            _ => return,
        };
        self.interrupted = true;
        self.timeline.log.note(status.at, &Why::new("takeover", text), None);
    }
}
