//! The four questions that an operator asks first, answered from one status.

use std::{cmp::Reverse, time::Duration};

use itertools::Itertools;
use serde::Serialize;

use super::{BrokerStatus, MoveStatus, Status, Why, count, show_seconds, show_time, tone::Tone};
use crate::units::{Bytes, show_duration};

#[derive(Debug, PartialEq, Serialize)]
pub struct Glance {
    pub safe: Answer,
    pub moving: Answer,
    pub ends: Answer,
    pub why: Answer,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Answer {
    pub tone: Tone,
    pub headline: String,
    pub details: Vec<String>,
}

impl Glance {
    pub fn of(status: &Status) -> Self {
        Self { safe: safe(status), moving: moving(status), ends: ends(status), why: why(status) }
    }
}

impl Answer {
    pub fn new(tone: Tone, headline: impl ToString) -> Self {
        Self { tone, headline: headline.to_string(), details: Vec::new() }
    }

    pub fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }
}

fn safe(status: &Status) -> Answer {
    let reasons = || status.brokers.iter().map(|broker| status.reason_of(broker));
    let guards = status.brokers.iter().flat_map(|broker| &broker.guards);
    let guard = guards.max_by(|(_, a), (_, b)| a.cmp_worry(b)).and_then(|(id, it)| {
        let (value, limit) = (it.unit.show(it.value?), it.unit.show(it.limit));
        Some(format!("guard {id} reads {value}, of {limit} allowed"))
    });
    let latency = BrokerStatus::slowest(status.brokers.iter()).and_then(|broker| {
        let (p99, objective) = (broker.latency_seconds?, broker.objective_seconds);
        let (p99, objective) = (show_seconds(p99), show_seconds(objective));
        Some(format!(
            "p99 is {p99} at worst, on broker {}, of {objective} allowed",
            status.name_of(broker)
        ))
    });
    let over = status.brokers.iter().filter(|broker| broker.pressure() > Some(1.0)).count();
    let answer = if let Some(harm) = reasons().find(|reason| reason.is_harm()) {
        Answer::new(Tone::Alarm, "No").with([harm.text.clone()])
    } else if let Some(blind) = reasons().find(|reason| reason.is_blind()) {
        Answer::new(Tone::Notice, "Not known").with([blind.text.clone()])
    } else if over > 0 {
        Answer::new(Tone::Notice, format!("Over the limit on {}", count(over, "broker")))
    } else if latency.is_none() && guard.is_none() {
        Answer::new(Tone::Plain, "Not known").with(["no live traffic is being measured".into()])
    } else {
        Answer::new(Tone::Good, "Yes")
    };
    answer.with(latency).with(guard)
}

fn moving(status: &Status) -> Answer {
    let flows = || status.flows.values();
    let mirrors = Some(flows().filter(|flow| flow.is_busy()).count()).filter(|&behind| behind > 0);
    let mirrors = mirrors.map(|n| format!("{n} of {} not caught up", count(flows().len(), "flow")));
    let rate = status.throughput().delivered;
    let answer = if let Some(plan) = &status.plan {
        let bytes = format!("{} of {} at {rate}", plan.copied, plan.copied + plan.remaining);
        Answer::new(Tone::Plain, &plan.goal).with([bytes, plan.moves.to_string()])
    } else if !status.moves.is_empty() {
        let left = format!("{} left, at {rate}", status.remaining());
        let parked = Some(status.copies(|it| it.parked)).filter(|&parked| parked > 0);
        Answer::new(Tone::Plain, count(status.copies(|it| it.copying + it.parked), "replica"))
            .with([left, "in a reassignment that another tool submitted".into()])
            .with(parked.map(|parked| format!("{parked} of them parked")))
    } else {
        Answer::new(Tone::Plain, if mirrors.is_none() { "Nothing" } else { "Mirror backlog" })
    };
    let answer = answer.with(mirrors);
    match flows().filter(|flow| flow.rpo_at_risk()).count() {
        0 => answer,
        at_risk => Answer::new(Tone::Alarm, format!("RPO at risk in {}", count(at_risk, "flow")))
            .with([answer.headline])
            .with(answer.details),
    }
}

fn ends(status: &Status) -> Answer {
    let left = match &status.plan {
        Some(plan) => plan.seconds_left.and_then(|left| Duration::try_from_secs_f64(left).ok()),
        None if !status.is_busy() => return Answer::new(Tone::Plain, "Nothing to wait for"),
        None if status.moves.is_empty() => longest(
            status
                .flows
                .values()
                .filter(|it| it.is_busy())
                .map(|flow| Duration::try_from_secs_f64(flow.eta_seconds?).ok()),
        ),
        None => adopted_time_left(status),
    };
    let end = left.and_then(|left| Some((left, status.at.checked_add(left).ok()?)));
    let answer = end.map_or(Answer::new(Tone::Plain, "No ETA yet"), |(left, end)| {
        let left = show_duration(Duration::from_secs(left.as_secs().max(1)));
        Answer::new(Tone::Plain, format!("In about {left}"))
            .with([format!("at {}", show_time(end))])
    });
    let Some(plan) = &status.plan else { return answer };
    let tone = if plan.seconds_late.is_some() { Tone::Alarm } else { answer.tone };
    Answer { tone, ..answer.with(plan.verdict()) }
}

/// The slowest broker decides. One that waits its turn has no pace, so the total counts too.
fn adopted_time_left(status: &Status) -> Option<Duration> {
    let each = status.moves.values().filter(|it| it.copying > 0 && it.remaining > Bytes::ZERO);
    let all = status.remaining().time_at(status.throughput().delivered);
    longest(each.map(|it| it.remaining.time_at(it.delivered)).chain([all]))
}

/// Unknown if any is.
fn longest(times: impl Iterator<Item = Option<Duration>>) -> Option<Duration> {
    times.collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// The gravest reason, and of those the commonest.
fn why(status: &Status) -> Answer {
    if let Some(hold) = status.plan.as_ref().and_then(|plan| plan.hold.as_ref()) {
        return Answer::new(Tone::of(hold), &hold.text);
    }
    let brokers =
        status.moves.iter().map(|(id, MoveStatus { reason, .. })| (reason, id.to_string()));
    // A peer's reason is the real one.
    let brokers = brokers.filter(|(reason, _)| reason.kind != "peer");
    let flows = status.flows.iter().filter(|(_, flow)| flow.is_busy());
    let flows = flows.map(|(id, flow)| (&flow.diagnosis, id.to_string()));
    let soaking = status.plan.as_ref().filter(|plan| plan.moves.soaking > 0);
    let soaking = soaking.map(|_| Answer::new(Tone::Plain, "new replicas soak before they lead"));
    let answer = foremost(brokers, "broker").or(soaking).or_else(|| foremost(flows, "flow"));
    answer.unwrap_or(Answer::new(Tone::Plain, "Nothing is held back"))
}

fn foremost<'a>(reasons: impl Iterator<Item = (&'a Why, String)>, noun: &str) -> Option<Answer> {
    let groups = reasons.into_group_map().into_iter();
    let (reason, names) =
        groups.max_by_key(|&(why, ref names)| (Tone::of(why), names.len(), Reverse(&why.text)))?;
    let place = match &names[..] {
        [only] => format!("on {noun} {only}"),
        _ => format!("on {}", count(names.len(), noun)),
    };
    Some(Answer::new(Tone::of(reason), &reason.text).with([place]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::Reason, report::example};

    fn headlines(status: &Status) -> [String; 4] {
        let Glance { safe, moving, ends, why } = Glance::of(status);
        [safe, moving, ends, why].map(|answer| format!("{}: {}", answer.tone, answer.headline))
    }

    #[test]
    fn the_answers_speak_of_a_plan_or_else_of_other_moves_or_else_of_mirrors() {
        let mut status = example::status(Reason::Capped);
        assert_eq!(headlines(&status)[1], "alarm: RPO at risk in 1 flow");
        let flow = status.flows.get_mut("A->B").unwrap();
        (flow.rpo_seconds, flow.concerns) = (100.0, Vec::new());
        let paused = "notice: paused by an operator: `flyball resume` goes on";
        assert_eq!(
            headlines(&status),
            ["good: Yes", "plain: drain broker 2", "alarm: In about 1m 20s", paused]
        );
        status.plan = None;
        assert_eq!(
            headlines(&status)[2..],
            ["plain: In about 20s", "notice: at the operator's cap"]
        );
        status.moves.clear();
        let held = "notice: held back for live traffic";
        assert_eq!(headlines(&status)[1..], ["plain: Mirror backlog", "plain: In about 40s", held]);
        status.flows.clear();
        assert_eq!(headlines(&status)[1..3], ["plain: Nothing", "plain: Nothing to wait for"]);
    }

    #[test]
    fn live_traffic_is_called_safe_only_when_it_is_measured_and_well() {
        let safe = |status: &Status| headlines(status)[0].clone();
        assert_eq!(safe(&example::status(Reason::IsrShrank)), "alarm: No");
        assert_eq!(safe(&example::status(Reason::Blind)), "notice: Not known");
        assert_eq!(safe(&Status::default()), "plain: Not known");

        let mut status = example::status(Reason::Steering);
        status.brokers[0].latency_seconds = Some(0.2);
        status.brokers[1].guards.get_mut("disk").unwrap().value = Some(0.9);
        assert_eq!(safe(&status), "notice: Over the limit on 2 brokers");
    }
}
