//! What is kept of a flow in the state topic, under its id.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Outcome, diagnosis::Buckets, pacer::Pacer};
use crate::{
    model::{Flow, FlowId, Scope},
    state::{Batch, Fault, Record, View},
    units::Rate,
};

const SECONDS_A_DAY: i64 = 86_400;
/// What counts as a long catch-up when the flow has no `catch-up-within`.
const LONG_CATCH_UP: Duration = Duration::from_mins(10);

/// The operator's order to lift a flow's quotas.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boost {
    pub until: Timestamp,
}

/// A change to a connector's `tasks.max` that flyball is to undo.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedTasks {
    pub from: u32,
    pub to: u32,
}

/// What is needed to put a flow's quotas back once its definition is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The Connect that it was found in. `None` in dedicated mode.
    pub connect: Option<String>,
    /// Its source's servers, if they need neither TLS nor a login.
    pub open_source: Option<String>,
}

/// The highest ingest on each of the last days, by days since the epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peaks(BTreeMap<i64, Rate>);

impl RaisedTasks {
    /// The `tasks.max` to put back, if the flow still has the one that flyball gave it.
    pub fn undoing(view: &View, flow: &Flow) -> Option<u32> {
        let raised = view.get::<Self>(&flow.scope(), flow.id.as_str()).ok()??;
        (flow.tasks_max == raised.to).then_some(raised.from)
    }
}

impl Origin {
    /// Deletes all that is kept of a flow but its claims.
    pub fn forget(journal: &mut Batch, scope: &Scope, flow: &FlowId) {
        let name = flow.as_str();
        journal.delete::<Self>(scope, name).delete::<Peaks>(scope, name);
        journal.delete::<Boost>(scope, name).delete::<RaisedTasks>(scope, name);
    }
}

impl Record for Origin {
    const KIND: &'static str = "origin";
}

impl Record for Boost {
    const KIND: &'static str = "boost";
}

impl Record for RaisedTasks {
    const KIND: &'static str = "raised-tasks";
}

impl Record for Peaks {
    const KIND: &'static str = "peak-ingest";
}

#[derive(Debug, Default)]
pub struct Records {
    pub fault: Option<Fault>,
    pub raised: Option<RaisedTasks>,
    boost: Option<Boost>,
    stored_peaks: Arc<Peaks>,
    peaks: Peaks,
}

impl Records {
    pub fn read(&mut self, view: Option<&View>, flow: &Flow) {
        self.fault = view.and_then(|view| self.try_read(view, flow).err());
    }

    fn try_read(&mut self, view: &View, flow: &Flow) -> Result<(), Fault> {
        let (scope, name) = (flow.scope(), flow.id.as_str());
        self.boost = view.get(&scope, name)?.as_deref().copied();
        self.raised = view.get(&scope, name)?.as_deref().copied();
        self.stored_peaks = view.get(&scope, name)?.unwrap_or_default();
        Ok(())
    }

    pub fn is_readable(&self) -> bool {
        self.fault.is_none()
    }

    pub fn has_ingest(&self) -> bool {
        !self.peaks.0.is_empty()
    }

    pub fn boosted_until(&self, wall: Timestamp) -> Option<Timestamp> {
        self.boost.map(|boost| boost.until).filter(|&until| until > wall)
    }

    pub fn note_ingest(&mut self, wall: Timestamp, ingest: Rate) {
        let today = wall.as_second() / SECONDS_A_DAY;
        for (&day, &rate) in self.stored_peaks.0.iter().chain([(&today, &ingest)]) {
            let peak = self.peaks.0.entry(day).or_default();
            *peak = rate.max(*peak);
        }
        self.peaks.0.retain(|day, _| (today - 7..=today).contains(day));
    }

    pub fn weekly_peak(&self) -> Rate {
        self.peaks.0.values().copied().max().unwrap_or_default()
    }

    /// Whether a day's peak is well above what is stored.
    fn has_news(&self) -> bool {
        let stored = |day| self.stored_peaks.0.get(day).copied().unwrap_or_default();
        self.peaks.0.iter().any(|(day, &peak)| peak > stored(day) * 1.1 + Rate::new(10_000.0))
    }
}

impl Pacer {
    pub fn keep_records(&self, buckets: &Buckets, outcome: &mut Outcome) {
        if !self.is_ready() {
            return;
        }
        let flow = self.flow();
        let (scope, name) = (flow.scope(), flow.id.as_str());
        let journal = outcome.journal.entry(scope.clone()).or_default();
        if self.records.has_news() {
            journal.put(&scope, name, &self.records.peaks);
        }
        let Some(RaisedTasks { from, to }) = self.records.raised else {
            if let Some(to) = self.more_tasks(buckets) {
                journal.put(&scope, name, &RaisedTasks { from: flow.tasks_max, to });
            }
            return;
        };
        let needed = self.behind_since.is_some() && flow.policy.raise_tasks_to.is_some();
        if needed && flow.tasks_max == from {
            outcome.tasks_max.insert(flow.id.clone(), to);
        } else if !needed && flow.tasks_max == to {
            outcome.tasks_max.insert(flow.id.clone(), from);
        } else if flow.tasks_max != to {
            // It is back, or someone else has chosen a number.
            journal.delete::<RaisedTasks>(&scope, name);
        }
    }

    /// More tasks help only when the quota is not the limit, and cost a restart.
    fn more_tasks(&self, buckets: &Buckets) -> Option<u32> {
        let to = self.flow().policy.raise_tasks_to?.min(self.gauge.partitions);
        let is_long = self.eta().is_none_or(|eta| eta > self.time_left().unwrap_or(LONG_CATCH_UP));
        let helps = !self.flow().dedicated
            && self.is_slower_than_quota(buckets)
            && to > self.flow().tasks_max;
        (is_long && helps).then_some(to)
    }
}
