//! A plan's part in the status, as JSON, text and metrics.

use std::fmt;

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{Why, count, elapsed, metrics::Series, printable, show_seconds};
use crate::{
    model::{MoveCounts, PlanProgress},
    plan::journal::{Plan, Summary},
    units::{Bytes, Rate, show_duration},
};

/// A [`PlanProgress`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanStatus {
    pub id: String,
    pub goal: String,
    pub by: String,
    pub moves: MoveCounts,
    pub copied: Bytes,
    pub remaining: Bytes,
    pub rate: Rate,
    pub eta: Option<Timestamp>,
    pub seconds_left: Option<f64>,
    pub deadline: Option<Timestamp>,
    pub seconds_late: Option<f64>,
    pub objective_seconds: Option<f64>,
    pub max_rate: Option<Rate>,
    pub hold: Option<Why>,
}

impl PlanStatus {
    pub fn new(progress: &PlanProgress, at: Timestamp) -> Self {
        let &PlanProgress { moves, copied, remaining, rate, eta, deadline, max_rate, .. } =
            progress;
        Self {
            id: progress.id.clone(),
            goal: progress.goal.clone(),
            by: progress.by.clone(),
            moves,
            copied,
            remaining,
            rate,
            eta,
            seconds_left: eta.map(|eta| eta.duration_since(at).as_secs_f64().round().max(1.0)),
            deadline,
            seconds_late: progress.late_by(at).map(|late| late.as_secs_f64().ceil()),
            objective_seconds: progress.latency.map(|latency| latency.as_secs_f64()),
            max_rate,
            hold: progress.hold.as_ref().map(Why::of),
        }
    }

    /// The bytes, the rate and the ETA.
    pub fn pace(&self) -> String {
        let eta = self.eta.zip(self.seconds_left).map_or("no ETA yet".into(), |(eta, left)| {
            format!("ETA {} (in {})", show_time(eta), show_seconds(left))
        });
        format!("{} of {} at {}, {eta}", self.copied, self.copied + self.remaining, self.rate)
    }

    pub fn limits(&self) -> String {
        let objective =
            self.objective_seconds.map_or("derived from idle latency".into(), show_seconds);
        let cap =
            self.max_rate.map_or("no rate cap".into(), |rate| format!("at most {rate} a broker"));
        format!("latency objective {objective}, {cap}")
    }

    /// `None` with no deadline, or nothing to judge it by.
    pub fn verdict(&self) -> Option<String> {
        let deadline = show_time(self.deadline?);
        match self.seconds_late {
            Some(late) => {
                Some(format!("the deadline, {deadline}, will be missed by {}", show_seconds(late)))
            }
            None => self.eta.map(|_| format!("on time for the deadline, {deadline}")),
        }
    }

    pub(super) fn export(&self, series: &Series) {
        for (phase, count) in self.moves.named() {
            series.with("phase", phase).set(
                "plan_moves",
                "The plan's moves in each phase.",
                count as f64,
            );
        }
        series.set("plan_copied_bytes", "What the plan has copied.", self.copied.0 as f64);
        series.set("plan_remaining_bytes", "What it has left to copy.", self.remaining.0 as f64);
        if let Some(left) = self.seconds_left {
            series.set("plan_remaining_seconds", "Its predicted time to the end.", left);
        }
        if self.deadline.is_some() {
            let late = self.seconds_late.unwrap_or_default();
            series.set("plan_late_seconds", "By how much it will miss its deadline.", late);
        }
        if let Some(hold) = &self.hold {
            series.reason("plan_hold", "1 for what keeps its moves from starting.", hold);
        }
    }
}

impl fmt::Display for PlanStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "{}",
            printable(&format!("plan {}: {}, from {}", self.id, self.goal, self.by))
        )?;
        let hold = self.hold.as_ref().map(|hold| hold.text.clone());
        let lines = [Some(self.moves.to_string()), Some(self.pace()), self.verdict(), hold];
        lines.iter().flatten().try_for_each(|line| writeln!(f, "  {}", printable(line)))
    }
}

/// How a plan ended, in lines.
pub fn ending(plan: &Plan, summary: &Summary) -> Vec<String> {
    let &Summary { ended, moved, copied, not_moved, stranded, .. } = summary;
    let took = elapsed(plan.submitted, ended);
    let outcome = match &summary.cancelled_by {
        _ if summary.succeeded() => "done in".into(),
        Some(by) => format!("cancelled by {by} after"),
        None => "ended incomplete after".into(),
    };
    let (id, took, moved) = (&plan.id, show_duration(took), count(moved, "partition"));
    let mut lines = vec![format!("plan {id} {outcome} {took}: {moved} moved, {copied} copied")];
    if not_moved > 0 {
        lines.push(format!("{} not moved", count(not_moved, "partition")));
    }
    lines.extend(
        summary.failures.iter().map(|(partition, cause)| format!("  {partition}: {cause}")),
    );
    if stranded > 0 {
        lines.push(format!("replicas left on the drained brokers: {stranded}"));
    }
    if let Some(deadline) = plan.terms.deadline.filter(|_| summary.succeeded()) {
        let margin = show_duration(ended.duration_since(deadline.at).unsigned_abs());
        let side = if ended > deadline.at { "after" } else { "before" };
        lines.push(format!("it ended {margin} {side} its deadline"));
    }
    lines
}

/// On this machine's clock, and naming its zone.
pub fn show_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}
