//! The live page.

use std::{net::SocketAddr, ops::Range, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    card, document, tables,
    timeline::{self, BROKERS, FLOW},
};
use crate::report::{
    Instance, Role, elapsed,
    history::{Span, Timeline},
    live::{Live, Options, Owner},
    show_seconds, show_time,
};

const RELOAD_SECONDS: u32 = 3;
/// Unless all are asked for.
const EVENTS_SHOWN: usize = 6;
const ALERTS_SHOWN: usize = 3;
/// A chart of a shorter past would change its scale at every reload.
const SHORTEST_CHART: Duration = Duration::from_secs(30);

pub fn page(live: &Live, options: &Options) -> String {
    let Live { status, glance, .. } = live;
    let duties = &status.instance.duties;
    let governs = duties.iter().any(|duty| duty.role != Role::Standby);
    let body = html! {
        header {
            h1 { "flyball" }
            p { (status.instance.name) " · " (standing(&status.instance)) }
            @if governs { (controls(options)) }
        }
        (pointers(live))
        @if governs {
            .cards {
                (card("Is live traffic safe?", &glance.safe, None))
                (card("What is moving?", &glance.moving, status.plan.as_ref().map(|it| (it.copied, it.remaining))))
                (card("When will it end?", &glance.ends, None))
                (card("Why is it not faster?", &glance.why, None))
            }
        }
        (notices(&status.instance, options))
        @if governs { (sections(live, options)) }
        footer {
            "As of " (show_time(status.at)) " · "
            a href={ "live" (link(options)) } { "JSON" } " · " a href="metrics" { "metrics" }
            " · flyball " (env!("CARGO_PKG_VERSION"))
        }
    };
    let title = if governs { &glance.moving.headline } else { &standing(&status.instance) };
    document(&format!("flyball: {title}"), (!options.still).then_some(RELOAD_SECONDS), body)
}

/// It is relative, so it works behind a proxy too.
pub fn link(options: &Options) -> String {
    format!("?{}", serde_urlencoded::to_string(options).expect("the options are flat"))
}

fn sections(Live { status, brokers, flows, .. }: &Live, options: &Options) -> Markup {
    let range = |timeline| shown_range(timeline, status.at);
    let events = |timeline| {
        timeline::events(timeline, if options.all { usize::MAX } else { EVENTS_SHOWN }, "%T")
    };
    html! {
        .charts {
            (timeline::delay(brokers, &range(brokers), &BROKERS))
            @if status.moves_cluster().is_some() { (timeline::rates(brokers, &range(brokers), &BROKERS)) }
        }
        (events(brokers))
        @if !options.all && brokers.log.events.len() > EVENTS_SHOWN {
            p.note { a href=(link(&Options { all: true, ..options.clone() })) { "Show the earlier marks" } }
        }
        @if !status.brokers.is_empty() {
            h2 { "Brokers" }
            (tables::brokers(status, options))
        }
        @if !status.flows.is_empty() {
            h2 { "Mirrors" }
            (tables::flows(status, options))
        }
        @for (id, flow) in flows {
            h2 { "Flow " (id) }
            .charts {
                (timeline::delay(flow, &range(flow), &FLOW))
                (timeline::rates(flow, &range(flow), &FLOW))
            }
            (events(flow))
        }
    }
}

fn shown_range(timeline: &Timeline, now: Timestamp) -> Range<Timestamp> {
    let latest_start = now.checked_sub(SHORTEST_CHART).unwrap_or(now);
    timeline.trace.samples.front().map_or(latest_start, |first| first.at.min(latest_start))..now
}

fn standing(instance: &Instance) -> String {
    let roles = instance.duties.iter().map(|duty| (duty.role, &duty.cluster)).sorted().dedup();
    let roles = roles.map(|(role, cluster)| format!("{role} in cluster {cluster}"));
    roles.pad_using(1, |_| "connecting".into()).join(", ")
}

fn controls(options: &Options) -> Markup {
    html! {
        nav {
            @for span in Span::ALL {
                a href=(link(&Options { span, ..options.clone() }))
                    aria-current=[(span == options.span).then_some("true")] { (span) }
            }
            a href=(link(&Options { still: !options.still, ..options.clone() })) {
                @if options.still { "Go live" } @else { "Hold still" }
            }
        }
    }
}

fn pointers(Live { status, elsewhere, .. }: &Live) -> Markup {
    html! {
        @for owner in elsewhere.iter().map(|it| &it.owner).unique() {
            @let scopes = elsewhere.iter().filter(|it| it.owner == *owner).map(|it| &it.scope);
            p.banner.plain {
                "This instance stands by for " (scopes.format(", ").to_string()) ". "
                @match owner {
                    Some(owner) => (pointer(owner, status.at)),
                    None => "No other instance has reported yet.",
                }
            }
        }
    }
}

fn notices(Instance { duties, overrides, alerts, .. }: &Instance, options: &Options) -> Markup {
    let shown = if options.all { alerts.len() } else { ALERTS_SHOWN };
    html! {
        @if duties.iter().any(|duty| duty.role == Role::Watching) {
            p.banner.notice { "This instance only watches: the rates that it allows are not in force." }
        }
        @for set in overrides { p.banner.notice { b { "Override: " } (set) } }
        @if !alerts.is_empty() {
            .banner.alarm {
                @for alert in alerts.iter().take(shown) { p { b { "Alert: " } (alert) } }
                @if alerts.len() > shown {
                    a href=(link(&Options { all: true, ..options.clone() })) { "Show all " (alerts.len()) " alerts" }
                }
            }
        }
    }
}

fn pointer(Owner { name, address, reported_at }: &Owner, now: Timestamp) -> Markup {
    let age = show_seconds(elapsed(*reported_at, now).as_secs_f64().round().max(1.0));
    html! {
        "The active one is " (name) ", which reported " (age) " ago"
        @if let Some(address) = address {
            ": " a href={ "http://" (address) "/" } { (address) }
            @if address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback()) { ", on its own machine" }
        }
        "."
    }
}
