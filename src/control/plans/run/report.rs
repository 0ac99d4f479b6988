//! What a plan says of itself, while it runs and at its end.

use std::{collections::BTreeSet, time::Duration};

use super::Run;
use crate::{
    control::plans::{PlanLimits, PlanStep, Tick, forecast::Backlog, promote},
    model::{Hold, PlanProgress},
    plan::journal::{Cancel, Failure, Phase, Plan, Summary},
    units::Bytes,
};

const FAILURES_LISTED: usize = 100;
const LEAST_RESERVE: Duration = Duration::from_secs(8);

impl Run {
    pub(super) fn summarize(
        &self,
        cancel: Option<&Cancel>,
        stranded: usize,
        tick: Tick,
    ) -> Summary {
        let tasks = &self.ledger.tasks;
        let done = || tasks.iter().filter(|task| task.phase == Phase::Done);
        // A drain may have found another way for a partition whose first move failed.
        let moved: BTreeSet<_> = done().map(|task| &task.step.partition).collect();
        let failed = tasks.iter().filter_map(|task| match &task.phase {
            Phase::Failed(cause) if !moved.contains(&task.step.partition) => {
                Some((task.step.partition.clone(), cause.clone()))
            }
            _ => None,
        });
        let listed = failed.clone().filter(|(_, cause)| *cause != Failure::Cancelled);
        Summary {
            ended: tick.wall,
            moved: moved.len(),
            copied: done().map(|task| task.step.bytes()).sum(),
            not_moved: failed.count(),
            failures: listed.take(FAILURES_LISTED).collect(),
            cancelled_by: cancel.map(|cancel| cancel.by.clone()),
            stranded,
        }
    }

    pub(super) fn report(&mut self, step: &mut PlanStep, hold: Option<Hold>, tick: Tick) {
        let (tasks, Plan { id, goal, terms, by, submitted }) = (&self.ledger.tasks, &*self.plan);
        let backlog = Backlog::of(tasks, tick);
        self.forecast.record(tick.now, &backlog);
        let going_on = || tasks.iter().filter(|task| task.is_going_on());
        let soak = going_on().map(|task| task.soak_left(terms.soak, tick.now)).max();
        let soak = soak.unwrap_or_default();

        let gentle = terms.deadline.filter(|deadline| deadline.gently).and_then(|deadline| {
            let until_deadline = |from| Duration::try_from(deadline.at.duration_since(from)).ok();
            // The rate is worked out anew at each step, so without this it would use every second.
            let reserve = (until_deadline(*submitted)? / 20).max(LEAST_RESERVE);
            Some(backlog.rates_for(until_deadline(tick.wall)?.checked_sub(soak + reserve)?, tasks))
        });
        let (latency, max_rate) = (terms.latency, terms.max_rate);
        step.limits = PlanLimits { latency, max_rate, gentle: gentle.unwrap_or_default() };

        let counted = tasks.iter().filter(|task| task.is_going_on() || task.phase == Phase::Done);
        let total: Bytes = counted.map(|task| task.step.bytes()).sum();
        let copying = self.forecast.time_left(tick.now, &backlog);
        let time_left = copying.map(|copying| copying.max(promote::time_for(going_on())));
        let cancelling = matches!(hold, Some(Hold::Cancelling(_)));
        step.progress = Some(PlanProgress {
            id: id.to_string(),
            goal: goal.to_string(),
            by: by.clone(),
            moves: self.ledger.counts(),
            copied: total.saturating_sub(backlog.bytes),
            remaining: backlog.bytes,
            rate: self.forecast.rate(tick.now, &backlog),
            eta: time_left.and_then(|left| tick.wall.checked_add(left.saturating_add(soak)).ok()),
            deadline: terms.deadline.filter(|_| !cancelling).map(|deadline| deadline.at),
            latency: latency.into_iter().chain(tick.policy.latency).min(),
            max_rate: max_rate.into_iter().chain(tick.policy.max_rate).min(),
            hold,
        });
    }
}
