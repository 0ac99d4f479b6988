//! The live page's rows: one for each of the brokers and flows that are worst off.

use itertools::Itertools;
use maud::{Markup, html};

use super::live::link;
use crate::report::{
    BrokerStatus, FlowStatus, Status, count, live::Options, show_seconds, text, tone::Tone,
};

/// Unless all are asked for.
const ROWS: usize = 10;

pub fn brokers(status: &Status, options: &Options) -> Markup {
    let worry = |broker: &BrokerStatus| {
        let pressure = (broker.pressure().unwrap_or_default() * 100.0) as u64;
        (tone(status, broker).max(Tone::Plain), status.moves_of(broker).is_some(), pressure)
    };
    let all = status.brokers.len();
    let worst = status.brokers.iter().k_largest_by_key(rows(all, options), |broker| worry(broker));
    html! {
        @if all > ROWS { (tiles(status)) }
        .table { table {
            thead { tr {
                th { "Broker" } th.n { "Latency" } th.n { "Objective" } th.n { "Allowed" }
                th.n { "Delivered" } th.n { "Copying / window" } th.n { "Left" } th.wide { "Reason" }
            } }
            tbody {
                @for broker in worst.sorted_by_key(|broker| (&broker.cluster, broker.broker)) {
                    tr {
                        td { span.dot.(tone(status, broker)) {} (status.name_of(broker)) }
                        @for figure in text::figures(status, broker) { td.n { (figure) } }
                        td.wide { (status.reason_of(broker).text) }
                    }
                }
            }
        } }
        (more(all, "broker", options))
    }
}

pub fn flows(status: &Status, options: &Options) -> Markup {
    let all = status.flows.len();
    html! {
        .table { table {
            thead { tr {
                th { "Flow" } th.n { "Lag" } th.n { "RPO" } th.n { "Ingest" } th.n { "Allowed" }
                th.n { "Delivered" } th.n { "ETA" } th.wide { "Diagnosis" }
            } }
            tbody {
                @for (id, flow) in status.flows_by_worry().take(rows(all, options)) {
                    tr {
                        td.name {
                            span.dot.(flow_tone(flow)) {}
                            a href=(link(&Options { flow: Some(id.clone()), ..options.clone() })) { (id) }
                        }
                        @for figure in flow.figures() { td.n { (figure) } }
                        td.wide {
                            (flow.diagnosis.text)
                            @for remark in flow.remarks() { small { (remark) } }
                        }
                    }
                }
            }
        } }
        (more(all, "flow", options))
    }
}

/// Every broker at once, in the colour of its state.
fn tiles(status: &Status) -> Markup {
    let clusters = || status.brokers.chunk_by(|a, b| a.cluster == b.cluster);
    html! {
        @for brokers in clusters() {
            @if clusters().count() > 1 { p.note { "Cluster " (brokers[0].cluster) } }
            .tiles {
                @for broker in brokers {
                    @let latency = broker.latency_seconds.map_or("not measured".into(), show_seconds);
                    span.(tone(status, broker)).copying[status.moves_of(broker).is_some()]
                        title={ "broker " (broker.broker) ", " (latency) ": " (status.reason_of(broker).text) } {
                        (broker.broker)
                    }
                }
            }
        }
        p.note {
            span.dot.good {} "within its limits " span.dot.notice {} "over one, or blind "
            span.dot.alarm {} "live traffic suffers " span.dot.plain {} "not measured. Those that copy are underlined."
        }
    }
}

fn tone(status: &Status, broker: &BrokerStatus) -> Tone {
    let reason = status.reason_of(broker);
    match broker.pressure() {
        _ if reason.is_harm() => Tone::Alarm,
        pressure if pressure > Some(1.0) || reason.is_blind() => Tone::Notice,
        Some(_) => Tone::Good,
        None => Tone::Plain,
    }
}

fn flow_tone(flow: &FlowStatus) -> Tone {
    match flow.is_busy() {
        _ if flow.rpo_at_risk() => Tone::Alarm,
        true => Tone::of(&flow.diagnosis).max(Tone::Notice),
        false => Tone::Good,
    }
}

fn rows(all: usize, options: &Options) -> usize {
    if options.all { all } else { ROWS }
}

fn more(all: usize, noun: &str, options: &Options) -> Markup {
    let toggled = link(&Options { all: !options.all, ..options.clone() });
    html! {
        @if all > ROWS {
            p.note {
                @if options.all { a href=(toggled) { "Show only the " (ROWS) " worst off" } }
                @else { "These are the " (ROWS) " worst off. " a href=(toggled) { "Show all " (count(all, noun)) } }
            }
        }
    }
}
