//! Decides what is news: what this instance governs, has lasted, and has not been told. Pure.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;

use crate::{
    model::{ClusterId, MoveCounts, Scope},
    plan::journal::{Plan, SCOPE, Summary},
    report::{Duty, PlanStatus, Role, Status, elapsed, live::Views, plan::ending, show_seconds},
    state::View,
    units::Bytes,
};

/// How long each trouble must last to be news. A plan's first ETAs are far too late.
const STALLED: Duration = Duration::from_mins(5);
const LATE: Duration = Duration::from_mins(1);
const AT_RISK: Duration = Duration::from_secs(30);
/// A trouble is news again once it has been away for this long.
const FORGOTTEN: Duration = Duration::from_mins(30);

#[derive(Default)]
pub struct Herald {
    governed: Vec<Duty>,
    /// Since when each trouble has stood without a break.
    standing: BTreeMap<String, Timestamp>,
    /// When each trouble that has been told last stood.
    told: BTreeMap<String, Timestamp>,
    /// The furthest that the plan has got.
    progress: Option<(MoveCounts, Bytes)>,
    /// The plans that had ended at the last look, if that was as the owner of the moves.
    ended: Option<BTreeMap<Arc<str>, Arc<Summary>>>,
}

struct Trouble {
    key: String,
    patience: Duration,
    text: String,
}

impl Herald {
    pub fn news(&mut self, status: &Status, views: &Views) -> Vec<String> {
        self.take_office(status, views);
        let home = status.governs(&Scope::Moves);
        let plan = home.zip(status.plan.as_ref());
        let mut troubles = plan.map_or_else(Vec::new, |(home, plan)| self.of_plan(home, plan));
        troubles.extend(of_flows(status));

        let earlier = std::mem::take(&mut self.standing);
        let mut news = Vec::new();
        for Trouble { key, patience, text } in troubles {
            let since = earlier.get(&key).copied().unwrap_or(status.at);
            self.standing.insert(key.clone(), since);
            let counts = elapsed(since, status.at) >= patience || self.told.contains_key(&key);
            if counts && self.told.insert(key, status.at).is_none() {
                news.push(text);
            }
        }
        self.told.retain(|_, stood| elapsed(*stood, status.at) < FORGOTTEN);
        match home {
            Some(home) => news.extend(views.get(home).and_then(|view| self.plan_ended(home, view))),
            None => self.ended = None,
        }
        news
    }

    /// To be published with the status, so that a successor repeats none of it.
    pub fn told(&self) -> Vec<String> {
        self.told.keys().cloned().collect()
    }

    /// Only for the owner of the moves.
    pub fn plan_ended(&mut self, home: &ClusterId, view: &View) -> Option<String> {
        let ended = view.all::<Summary>(SCOPE).ok()?;
        let known = self.ended.replace(ended.clone())?;
        let (id, summary) = ended.iter().rfind(|(id, _)| !known.contains_key(*id))?;
        let plan = view.get::<Plan>(SCOPE, id).ok()??;
        let lines = ending(&plan, summary);
        let told = lines.iter().take(5).map(|line| line.trim()).join("; ");
        Some(headed(home, &format!("{told} ({}, from {})", plan.goal, plan.by)))
    }

    fn take_office(&mut self, status: &Status, views: &Views) {
        let governed = status.instance.duties.iter().filter(|duty| duty.role == Role::Active);
        let earlier = std::mem::replace(&mut self.governed, governed.cloned().collect());
        if self.governed.iter().any(|duty| !earlier.contains(duty)) {
            for published in views.values().flat_map(Status::published) {
                self.told.extend(published.announced.iter().map(|key| (key.clone(), published.at)));
            }
            self.told.retain(|_, stood| elapsed(*stood, status.at) < FORGOTTEN);
        }
    }

    fn of_plan(&mut self, home: &ClusterId, plan: &PlanStatus) -> Vec<Trouble> {
        let trouble = |kind: &str, patience, text: String| Trouble {
            key: format!("{kind} {}", plan.id),
            patience,
            text: headed(home, &format!("plan {} ({}) {text}", plan.id, plan.goal)),
        };
        let still =
            self.progress.filter(|&(moves, copied)| moves == plan.moves && copied >= plan.copied);
        self.progress = still.or(Some((plan.moves, plan.copied)));
        let only_soaks = plan.moves.soaking > 0 && plan.remaining == Bytes::ZERO;
        let patience = match plan.hold.as_ref().map(|hold| &*hold.kind) {
            Some("interference") => Some(Duration::ZERO),
            Some("paused" | "schedule") => None,
            _ => still.filter(|_| !only_soaks).map(|_| STALLED),
        };
        let stalled = patience.map(|patience| {
            let cause = plan.hold.as_ref().map_or("its copies gain nothing", |hold| &hold.text);
            trouble("stalled", patience, format!("has stalled with {}: {cause}", plan.moves))
        });
        let late = plan.seconds_late.and(plan.verdict());
        let late = late.map(|verdict| trouble("late", LATE, format!("will be late: {verdict}")));
        stalled.into_iter().chain(late).collect()
    }
}

fn of_flows(status: &Status) -> impl Iterator<Item = Trouble> {
    status.flows.iter().filter(|(_, flow)| flow.rpo_at_risk()).filter_map(|(id, flow)| {
        let (home, rpo) = (status.governs(&flow.scope)?, show_seconds(flow.rpo_seconds));
        let lag = flow.lag.map(|lag| format!(", with a lag of {lag}")).unwrap_or_default();
        let text = format!("the {rpo} RPO of flow {id} is at risk{lag}: {}", flow.diagnosis.text);
        Some(Trouble { key: format!("rpo {id}"), patience: AT_RISK, text: headed(home, &text) })
    })
}

fn headed(cluster: &ClusterId, text: &str) -> String {
    format!("flyball, cluster {cluster}: {text}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Reason,
        report::{Why, example, publisher},
    };

    /// A plan that is late and gets nowhere, and a flow past its RPO.
    fn troubled(role: Role) -> Status {
        let mut status = example::status(Reason::Steering);
        status.plan.as_mut().unwrap().hold = None;
        let duty = |scope| Duty { cluster: "east".into(), scope, role };
        status.instance.duties = [Scope::Moves, Scope::Flow("A->B".into())].map(duty).into();
        status
    }

    /// What is told in two hours, and at which second.
    fn told(
        herald: &mut Herald,
        views: &Views,
        status_at: impl Fn(u64) -> Status,
    ) -> Vec<(u64, String)> {
        let news_at = |second| {
            let status = Status {
                at: Timestamp::UNIX_EPOCH + Duration::from_secs(second),
                ..status_at(second)
            };
            herald.news(&status, views).into_iter().map(move |news| (second, news))
        };
        (0..7200).step_by(5).flat_map(news_at).collect()
    }

    fn seconds(status_at: impl Fn(u64) -> Status) -> Vec<u64> {
        told(&mut Herald::default(), &Views::new(), status_at).iter().map(|it| it.0).collect()
    }

    #[test]
    fn each_trouble_is_told_once_it_has_lasted_and_a_successor_repeats_none() {
        let mut herald = Herald::default();
        let news = told(&mut herald, &Views::new(), |_| troubled(Role::Active));
        let expected = [(30, "flow A->B is at risk"), (60, "will be late"), (305, "has stalled")];
        for ((second, text), (when, phrase)) in news.iter().zip_eq(expected) {
            assert!(*second == when && text.contains(phrase), "{second}: {text}");
        }

        let (last, mut view) =
            (Status { announced: herald.told(), ..troubled(Role::Active) }, View::default());
        view.apply(&publisher::record(&last, &"east".into()).unwrap());
        let views = [("east".into(), view)].into();
        assert!(told(&mut Herald::default(), &views, |_| troubled(Role::Active)).is_empty());
    }

    #[test]
    fn only_an_active_instance_tells() {
        for role in [Role::Standby, Role::Watching] {
            assert!(seconds(|_| troubled(role)).is_empty());
        }
    }

    #[test]
    fn a_trouble_that_comes_and_goes_is_told_again_only_after_a_long_absence() {
        let flapping = |on: u64, period: u64| {
            seconds(|second| {
                let mut status = Status { plan: None, ..troubled(Role::Active) };
                status.flows.retain(|_, _| second % period < on);
                status
            })
        };
        assert!(flapping(20, 60).is_empty());
        assert_eq!(flapping(60, 300), [30]);
        assert_eq!(flapping(60, 3600), [30, 3630]);
    }

    #[test]
    fn a_plan_that_advances_soaks_or_was_paused_has_not_stalled() {
        let stalls = |change: fn(&mut PlanStatus, u64)| {
            seconds(|second| {
                let mut status = Status { flows: BTreeMap::new(), ..troubled(Role::Active) };
                let plan = status.plan.as_mut().unwrap();
                plan.seconds_late = None;
                change(plan, second);
                status
            })
        };
        assert!(stalls(|plan, second| plan.copied = Bytes(second / 200)).is_empty());
        assert!(
            stalls(|plan, _| (plan.moves.soaking, plan.remaining) = (1, Bytes::ZERO)).is_empty()
        );
        assert!(stalls(|plan, _| plan.hold = Some(Why::new("paused", ""))).is_empty());
        assert_eq!(stalls(|plan, second| plan.copied = Bytes(10_000 - second)), [305]);
        assert_eq!(stalls(|plan, _| plan.hold = Some(Why::new("interference", ""))), [0]);
    }

    #[test]
    fn a_plans_end_is_told_once_by_the_instance_that_ran_it() {
        let (plan, summary) = example::plan();
        let ends_told = |roles: [Role; 3]| {
            let (mut herald, mut view) = (Herald::default(), View::default());
            let news = roles.into_iter().flat_map(|role| {
                view.apply(&plan.put(&plan));
                let status = Status { instance: troubled(role).instance, ..Status::default() };
                let news = herald.news(&status, &[("east".into(), view.clone())].into());
                view.apply(&plan.put(&summary));
                news
            });
            news.collect_vec()
        };
        let text = "flyball, cluster east: plan 19700101-000000.000 done in 1m 40s: \
                    4 partitions moved, 1.6 GB copied (drain broker 2, from ada@desk)";
        assert_eq!(ends_told([Role::Active; 3]), [text]);
        assert!(ends_told([Role::Standby, Role::Active, Role::Active]).is_empty());
        assert!(ends_told([Role::Active, Role::Standby, Role::Active]).is_empty());
    }
}
