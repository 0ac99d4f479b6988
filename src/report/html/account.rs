//! The report of one move.

use itertools::Itertools;
use maud::{Markup, html};

use super::{
    card, document,
    timeline::{self, BROKERS},
};
use crate::{
    model::ClusterId,
    report::{
        chronicle::{Account, Chronicle, Outcome},
        count,
        glance::Answer,
        show_seconds, show_time,
        tone::Tone,
    },
    units::show_duration,
};

const BROKERS_LISTED: usize = 10;

pub fn report(account: &Account, cluster: &ClusterId) -> String {
    let Account { id, goal, by, record, remarks, .. } = account;
    let running = record.as_ref().filter(|_| account.outcome == Outcome::Running);
    let body = html! {
        header {
            h1 { "flyball report" }
            p { (goal) " · " (id) " · cluster " (cluster) @if let Some(by) = by { " · from " (by) } }
        }
        .cards {
            (card("Duration", &duration(account), None))
            (card("Copied", &copied(account), running.map(|it| (it.copied, it.remaining))))
            (card("Latency budget used", &budget(account), None))
            (card("Interventions", &interventions(record.as_deref()), None))
        }
        @if !remarks.is_empty() { pre.banner.plain { (remarks.join("\n")) } }
        @match record {
            Some(record) => (sections(account, record)),
            None => p.banner.plain { "No instance has recorded this plan, so it has no charts." },
        }
        footer { "Times are in " (super::local(account.began, "%Z")) " · flyball " (env!("CARGO_PKG_VERSION")) }
    };
    document(&format!("flyball report {id}"), None, body)
}

fn sections(account: &Account, record: &Chronicle) -> Markup {
    let (timeline, range) = (&record.timeline, account.began.min(record.began)..account.until);
    let budgets = record.budgets.iter().sorted_by(|(_, a), (_, b)| b.used.total_cmp(&a.used));
    html! {
        .charts {
            (timeline::delay(timeline, &range, &BROKERS))
            (timeline::rates(timeline, &range, &BROKERS))
        }
        h2 { "Interventions" }
        (timeline::events(timeline, usize::MAX, "%F %T"))
        p.note {
            "Between these, the rate was steered by live latency, as the charts show."
            @if timeline.log.dropped > 0 { " The record had no room for " (timeline.log.dropped) " more." }
        }
        h2 { "Latency budget" }
        @if !record.budgets.is_empty() {
            .table { table {
                thead { tr { th { "Broker" } th.n { "Budget used" } th.n { "Highest p99" } th.wide { "Measured for about" } } }
                tbody {
                    @for (broker, budget) in budgets.take(BROKERS_LISTED) {
                        tr {
                            td { span.dot.(budget_tone(budget.used)) {} (broker) }
                            td.n { (percent(budget.used)) }
                            td.n { (show_seconds(budget.peak_seconds)) }
                            td.wide { (show_seconds(budget.ticks.into())) }
                        }
                    }
                }
            } }
        }
        p.note {
            @if record.budgets.len() > BROKERS_LISTED {
                "These used the most, of " (count(record.budgets.len(), "broker")) ". "
            }
            "The objective lets 1% of live requests be slow, and that is the budget. These figures are "
            "estimates from flyball's own probe, which counts near misses in part. They are not "
            "measurements of your producers."
        }
    }
}

fn duration(account: &Account) -> Answer {
    let (tone, until) = match account.outcome {
        Outcome::Running => (Tone::Plain, "running as of".into()),
        Outcome::Ended => (Tone::Plain, "ended at".into()),
        Outcome::Done => (Tone::Good, "done at".into()),
        outcome @ Outcome::Cancelled => (Tone::Notice, format!("{outcome} at")),
        outcome @ Outcome::Incomplete => (Tone::Alarm, format!("ended {outcome} at")),
    };
    Answer::new(tone, show_duration(account.duration())).with([
        format!("began at {}", show_time(account.began)),
        format!("{until} {}", show_time(account.until)),
    ])
}

fn copied(account: &Account) -> Answer {
    let (copied, took) = (account.copied, account.duration());
    if account.copied_at_least {
        let caveat = "what was copied while no instance was recording is not counted";
        return Answer::new(Tone::Plain, format!("At least {copied}")).with([caveat.into()]);
    }
    let running = account.record.as_ref().filter(|_| account.outcome == Outcome::Running);
    Answer::new(Tone::Plain, copied)
        .with((took.as_secs() > 0).then(|| format!("{} on average, waits included", copied / took)))
        .with(running.map(|record| format!("{} left", record.remaining)))
}

fn budget(account: &Account) -> Answer {
    let budgets = account.record.iter().flat_map(|record| &record.budgets);
    let worst = budgets.max_by(|(_, a), (_, b)| a.used.total_cmp(&b.used));
    let Some((used, (broker, worst))) = account.budget_used.zip(worst) else {
        return Answer::new(Tone::Plain, "Not measured")
            .with(["no live traffic was probed".into()]);
    };
    Answer::new(budget_tone(used), percent(used)).with([
        "the probe's estimate, over the brokers that took part".into(),
        format!("{} on broker {broker}, which used the most", percent(worst.used)),
    ])
}

fn interventions(record: Option<&Chronicle>) -> Answer {
    let Some(record) = record else { return Answer::new(Tone::Plain, "Not recorded") };
    let (cuts, others): (Vec<_>, Vec<_>) =
        record.timeline.log.events.iter().partition(|it| it.reason.is_cut());
    let [cuts, others] = [cuts, others].map(|all| all.iter().map(|it| it.times as usize).sum());
    let tone = if cuts > 0 { Tone::Notice } else { Tone::Plain };
    Answer::new(tone, cuts + others).with([
        format!("{} for live traffic's sake", count(cuts, "cut")),
        format!("{others} other: caps, holds, alerts and takeovers"),
    ])
}

fn budget_tone(used: f64) -> Tone {
    if used <= 1.0 { Tone::Good } else { Tone::Alarm }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}
