//! A cluster as `flyball status` sees it, from the state topic alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::{Role, Status, elapsed, publisher::IDLE_INTERVAL};
use crate::{
    model::{ClusterId, Override, Scope},
    state::{Roster, View},
};

#[derive(Debug, Serialize)]
pub struct Overview {
    pub cluster: ClusterId,
    pub at: Timestamp,
    pub scopes: Vec<Governed>,
    pub overrides: Vec<Override>,
    /// The last status of each instance that is there, fresh or not.
    pub reports: Vec<Arc<Status>>,
    /// State that could not be read.
    pub faults: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Governed {
    pub scope: Scope,
    pub condition: Condition,
    pub owner: Option<String>,
    pub standbys: Vec<String>,
    pub reported_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Active,
    Watching,
    /// It has an owner, whose reports have stopped.
    Stale,
    Absent,
}

impl Overview {
    /// `rosters` has every scope to show.
    pub fn new(
        cluster: ClusterId,
        view: &View,
        rosters: BTreeMap<Scope, Roster>,
        at: Timestamp,
    ) -> Self {
        let (published, mut faults): (Vec<_>, Vec<_>) =
            view.scopes().map(|scope| view.all::<Status>(scope)).partition_result();
        let published = published.into_iter().flat_map(BTreeMap::into_values).collect_vec();
        let overrides = view.overrides(at).map_err(|fault| faults.push(fault)).unwrap_or_default();
        let faults = faults.iter().map(ToString::to_string).unique().collect();
        let mut overview =
            Self { cluster, at, scopes: Vec::new(), overrides, reports: Vec::new(), faults };
        for (scope, roster) in rosters {
            overview.add(scope, roster, &published);
        }
        overview
    }

    fn add(&mut self, scope: Scope, roster: Roster, published: &[Arc<Status>]) {
        let owner = roster.owner.map(|owner| owner.name);
        let standbys = roster.standbys.into_iter().map(|standby| standby.name).collect();
        let claims = published.iter().filter_map(|status| {
            let mut duties = status.held_in(&self.cluster);
            Some((status, duties.find(|duty| duty.scope == scope)?.role))
        });
        let last = claims.max_by_key(|(status, _)| status.at);
        let fresh = last.filter(|(status, _)| self.age(status.at) <= patience(status));
        let condition = match (fresh, &owner) {
            (_, None) => Condition::Absent,
            (None, Some(_)) => Condition::Stale,
            (Some((_, Role::Watching)), Some(_)) => Condition::Watching,
            (Some(_), Some(_)) => Condition::Active,
        };
        let report = last.map(|(status, _)| status);
        let is_new = |status: &&Arc<Status>| owner.is_some() && !self.reports.contains(status);
        self.reports.extend(report.filter(is_new).cloned());
        let reported_at = report.map(|status| status.at);
        self.scopes.push(Governed { scope, condition, owner, standbys, reported_at });
    }

    pub(super) fn age(&self, of: Timestamp) -> Duration {
        elapsed(of, self.at)
    }
}

/// How long until the next report is clearly overdue.
fn patience(status: &Status) -> Duration {
    Duration::from_secs(10) + if status.is_busy() { Duration::ZERO } else { IDLE_INTERVAL }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Reason,
        report::{example, publisher},
        state::{Candidate, Preference},
    };

    fn overview(status: &Status, owner: Option<&str>, seconds_later: u64) -> Overview {
        let mut view = View::default();
        view.apply(&publisher::record(status, &"east".into()).unwrap());
        let candidate = |name: &str| Candidate { name: name.into(), preference: Preference::Full };
        let roster = Roster { owner: owner.map(candidate), standbys: vec![candidate("two")] };
        let rosters = [(Scope::Moves, roster)].into();
        Overview::new("east".into(), &view, rosters, status.at + Duration::from_secs(seconds_later))
    }

    #[test]
    fn an_owner_is_active_only_while_it_is_elected_and_reports() {
        let busy = example::status(Reason::Steering);
        let idle = Status { at: busy.at, instance: busy.instance.clone(), ..Status::default() };
        for (status, owner, seconds_later, condition, reports) in [
            (&busy, Some("one"), 2, Condition::Active, 1),
            (&busy, Some("one"), 20, Condition::Stale, 1),
            (&idle, Some("one"), 20, Condition::Active, 1),
            (&idle, Some("one"), 60, Condition::Stale, 1),
            (&busy, None, 2, Condition::Absent, 0),
        ] {
            let overview = overview(status, owner, seconds_later);
            assert_eq!(
                (overview.scopes[0].condition, overview.reports.len()),
                (condition, reports)
            );
        }
    }

    #[test]
    fn the_text_gives_each_broker_a_row_and_cannot_be_forged() {
        let status = example::status(Reason::ConsumerLag("a\n\x1b[2J".into()));
        let text = overview(&status, Some("one"), 2).to_string();
        let rows = text.lines().map(|line| line.split_whitespace().join(" ")).collect_vec();
        for row in [
            "moves active: one, reported 2s ago",
            "standby: two",
            "1 42ms 100ms 50.0 MB/s 48.0 MB/s 1/1 +3 parked 960.0 MB \
             cut: consumer group a\u{fffd}\u{fffd}[2J is falling behind",
            "2 42ms 100ms 60.0 MB/s 48.0 MB/s - - nothing to pace",
            "disk 1 60% 80% 70.0 MB/s",
            "1 of 4 moves done, 1 copying, 2 waiting",
            "alert: broker 3 does not answer",
        ] {
            assert!(rows.iter().any(|shown| shown == row), "{row:?} is not in\n{text}");
        }
    }
}
