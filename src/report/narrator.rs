//! Logs what has changed since the last tick, and nothing else.

use std::{collections::BTreeMap, time::Duration};

use tracing::{info, warn};

use super::{BrokerStatus, Status, printable, show_seconds};
use crate::units::Moment;

/// A state told this recently is not told again at once...
const QUIET: Duration = Duration::from_secs(60);
/// ...unless it lasts this long, so that the last line is never wrong for long.
const SETTLED: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Narrator {
    roles: Stories,
    brokers: Stories,
    plans: Stories,
    flows: Stories,
    overrides: Stories,
    alerts: Stories,
}

impl Narrator {
    pub fn tell(&mut self, status: &Status, now: Moment) {
        let instance = &status.instance;
        for duty in &instance.duties {
            let subject = format!("{} of cluster {}", duty.scope, duty.cluster);
            if self.roles.is_news(&subject, &duty.role.to_string(), now) {
                info!(instance = instance.name, "{}: {}", printable(&subject), duty.role);
            }
        }
        for set in instance.overrides.iter().map(ToString::to_string) {
            if self.overrides.is_news(&set, "set", now) {
                info!("override: {}", printable(&set));
            }
        }
        for alert in &instance.alerts {
            if self.alerts.is_news(alert, "raised", now) {
                warn!("{}", printable(alert));
            }
        }
        for broker in &status.brokers {
            let subject = format!("broker {} of cluster {}", broker.broker, broker.cluster);
            if self.brokers.is_news(&subject, &status.reason_of(broker).text, now) {
                tell_of_broker(status, broker);
            }
        }
        for (id, flow) in &status.flows {
            super::flows::tell(id, flow, [&mut self.flows, &mut self.alerts], now);
        }
        if let Some(plan) = &status.plan {
            let hold = plan.hold.as_ref();
            let late = plan.seconds_late.and(plan.verdict());
            let state = format!("{:?} {}", hold.map(|hold| &hold.kind), late.is_some());
            if self.plans.is_news(&plan.id, &state, now) {
                let story = printable(hold.map_or("running", |hold| &hold.text));
                info!(plan = plan.id, goal = plan.goal, by = plan.by, late, "{story}");
            }
        }
        self.tell_of_endings(now);
    }

    fn tell_of_endings(&mut self, now: Moment) {
        for (stories, ending) in [
            (&mut self.roles, "no longer governed"),
            (&mut self.brokers, "no longer watched"),
            (&mut self.flows, "no longer watched"),
            (&mut self.plans, "plan no longer runs here"),
            (&mut self.overrides, "override ended"),
            (&mut self.alerts, "cleared"),
        ] {
            for subject in stories.ended(now) {
                info!("{ending}: {}", printable(&subject));
            }
        }
    }
}

fn tell_of_broker(status: &Status, broker: &BrokerStatus) {
    let moves = status.moves_of(broker);
    let shown = |seconds| tracing::field::display(show_seconds(seconds));
    let reason = status.reason_of(broker);
    info!(
        cluster = %broker.cluster,
        broker = broker.broker.0,
        reason = %reason.kind,
        latency = broker.latency_seconds.map(shown),
        objective = shown(broker.objective_seconds),
        derived = broker.objective_derived.then_some(true),
        allowed = %moves.map_or(broker.allowance, |moves| moves.allowed),
        delivered = %moves.map_or(broker.delivered, |moves| moves.delivered),
        window = moves.map(|moves| moves.window),
        "{}",
        printable(&reason.text)
    );
}

/// What has been told of each subject of one sort.
#[derive(Default)]
pub(super) struct Stories(BTreeMap<String, Story>);

/// A subject's states, where `None` is its absence.
#[derive(Default)]
struct Story {
    seen: Moment,
    state: Option<String>,
    since: Moment,
    told: Option<String>,
    told_lately: BTreeMap<Option<String>, Moment>,
}

impl Stories {
    /// To be asked of every subject that is present, at every tick.
    pub fn is_news(&mut self, subject: &str, state: &str, now: Moment) -> bool {
        let story = self.0.entry(subject.into()).or_default();
        story.seen = now;
        story.is_news(Some(state.into()), now)
    }

    /// The subjects whose absence from this tick is news.
    pub fn ended(&mut self, now: Moment) -> Vec<String> {
        let absent = self.0.iter_mut().filter(|(_, story)| story.seen != now);
        let ended = absent
            .filter_map(|(subject, story)| story.is_news(None, now).then(|| subject.clone()))
            .collect();
        self.0.retain(|_, story| story.told.is_some() || !story.told_lately.is_empty());
        ended
    }
}

impl Story {
    fn is_news(&mut self, state: Option<String>, now: Moment) -> bool {
        if state != self.state {
            (self.state, self.since) = (state, now);
        }
        self.told_lately.retain(|_, told| now.since(*told) < QUIET);
        let flickers =
            self.told_lately.contains_key(&self.state) && now.since(self.since) < SETTLED;
        let news = self.state != self.told && !flickers;
        if news {
            self.told.clone_from(&self.state);
            self.told_lately.insert(self.state.clone(), now);
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds, out of five minutes, at which a line is logged.
    fn told_at(state_at: impl Fn(u64) -> Option<&'static str>) -> (Vec<u64>, Stories) {
        let mut stories = Stories::default();
        let is_told = |&second: &u64| {
            let now = Moment(Duration::from_secs(second));
            let changed = state_at(second).is_some_and(|state| stories.is_news("it", state, now));
            !stories.ended(now).is_empty() || changed
        };
        ((0..300).filter(is_told).collect(), stories)
    }

    #[test]
    fn a_lasting_state_is_told_once_and_forgotten_after_its_end() {
        let (seconds, stories) = told_at(|second| (second < 100).then_some("steering"));
        assert_eq!(seconds, [0, 100]);
        assert!(stories.0.is_empty());
    }

    #[test]
    fn states_that_alternate_are_told_once_a_minute() {
        for other in [Some("cut"), None] {
            let (seconds, _) = told_at(|second| [Some("steering"), other][second as usize % 2]);
            assert_eq!(seconds, [0, 1, 60, 61, 120, 121, 180, 181, 240, 241]);
        }
    }

    #[test]
    fn a_return_to_a_recent_state_is_told_once_it_lasts() {
        let (seconds, _) = told_at(|second| Some(if second == 5 { "cut" } else { "steering" }));
        assert_eq!(seconds, [0, 5, 16]);
    }
}
