//! What can be told of a move, from its chronicle and from its plan's journal.

use std::{sync::Arc, time::Duration};

use derive_more::Display;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{Chronicle, Stage};
use crate::{
    plan::journal::{Plan, SCOPE, Summary},
    report::{elapsed, plan::ending},
    state::{Fault, View},
    units::Bytes,
};

/// Its JSON is public: add fields, and never change one.
#[derive(Debug, Serialize)]
pub struct Account {
    pub id: String,
    pub goal: String,
    /// Who submitted the plan. `None` for another tool's reassignment.
    pub by: Option<String>,
    pub outcome: Outcome,
    pub began: Timestamp,
    /// Its end, or the last time that it was recorded.
    pub until: Timestamp,
    pub copied: Bytes,
    /// Whether more may have been copied while no instance was recording.
    pub copied_at_least: bool,
    /// The mean over its brokers' time: 1 is the whole budget. `None` if nothing live was probed.
    pub budget_used: Option<f64>,
    /// How a plan ended, in sentences.
    pub remarks: Vec<String>,
    /// `None` for a plan that no instance has recorded.
    pub record: Option<Arc<Chronicle>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Running,
    Done,
    Cancelled,
    Incomplete,
    /// Kafka does not say whether another tool's reassignment was finished or cancelled.
    Ended,
}

impl Account {
    /// Every move that the topic remembers, oldest first.
    pub fn all(view: &View) -> Result<Vec<Self>, Fault> {
        let records = view.all::<Chronicle>(SCOPE)?;
        let adopted = records.iter().filter(|(_, record)| record.adopted);
        let mut accounts = adopted.map(|(id, record)| Self::adopted(id, record)).collect_vec();
        for plan in Plan::all(view)? {
            let record = records.get(plan.id.as_str()).cloned();
            accounts.push(Self::planned(&plan, plan.get(view)?.as_deref(), record));
        }
        accounts.sort_by_key(|account| account.began);
        Ok(accounts)
    }

    pub fn duration(&self) -> Duration {
        elapsed(self.began, self.until)
    }

    fn adopted(id: &str, record: &Arc<Chronicle>) -> Self {
        let unseen = record.stage == Stage::EndedUnseen;
        let remark = "it ended while no instance was recording, so it took longer than is shown";
        Self {
            id: id.into(),
            goal: "another tool's reassignment".into(),
            by: None,
            outcome: if record.stage == Stage::Running { Outcome::Running } else { Outcome::Ended },
            began: record.began,
            until: record.until,
            copied: record.copied,
            copied_at_least: record.interrupted || unseen,
            budget_used: budget_used(record),
            remarks: Vec::from_iter(unseen.then(|| remark.into())),
            record: Some(record.clone()),
        }
    }

    fn planned(plan: &Plan, summary: Option<&Summary>, record: Option<Arc<Chronicle>>) -> Self {
        let outcome = match summary {
            None => Outcome::Running,
            Some(summary) if summary.succeeded() => Outcome::Done,
            Some(summary) if summary.cancelled_by.is_some() => Outcome::Cancelled,
            Some(_) => Outcome::Incomplete,
        };
        let so_far = record.as_ref().map(|record| (record.until, record.copied));
        let latest = summary.map(|summary| (summary.ended, summary.copied)).or(so_far);
        let (until, copied) = latest.unwrap_or((plan.submitted, Bytes::ZERO));
        Self {
            id: plan.id.to_string(),
            goal: plan.goal.to_string(),
            by: Some(plan.by.clone()),
            outcome,
            began: plan.submitted,
            until,
            copied,
            copied_at_least: false,
            budget_used: record.as_deref().and_then(budget_used),
            remarks: summary.map(|summary| ending(plan, summary)).unwrap_or_default(),
            record,
        }
    }
}

fn budget_used(record: &Chronicle) -> Option<f64> {
    let budgets = record.budgets.values();
    let ticks: f64 = budgets.clone().map(|budget| f64::from(budget.ticks)).sum();
    (ticks > 0.0).then(|| budgets.map(|it| it.used * f64::from(it.ticks) / ticks).sum())
}
