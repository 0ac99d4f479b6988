//! A timeline as two charts, and the table that explains their marks.

use std::ops::Range;

use itertools::Itertools;
use jiff::Timestamp;
use maud::{Markup, html};

use super::{
    chart::{Chart, Mark, Scale, Series, Stroke},
    local,
};
use crate::{
    report::{
        elapsed,
        history::{Event, GAP, Sample, Timeline, Trace},
        show_seconds,
        tone::Tone,
    },
    units::Unit,
};

/// What a timeline's figures are called.
pub struct Wording {
    delay: &'static str,
    value: &'static str,
    limit: &'static str,
    /// The chart of the delay goes no higher than this many times its limit.
    ceiling: Option<f64>,
    rates: &'static str,
}

pub const BROKERS: Wording = Wording {
    delay: "Live latency, on the broker worst off",
    value: "estimated p99",
    limit: "objective",
    ceiling: Some(4.0),
    rates: "Copy rate, all moves together",
};

pub const FLOW: Wording = Wording {
    delay: "Mirror lag",
    value: "lag",
    limit: "RPO",
    ceiling: None,
    rates: "Mirror rate",
};

pub fn delay(timeline: &Timeline, range: &Range<Timestamp>, words: &Wording) -> Markup {
    let trace = &timeline.trace;
    let mut series = vec![
        line(trace, words.value, Stroke::Blue, |it| Some(it.delay?.mean)),
        line(trace, words.limit, Stroke::Dashed, |it| Some(it.delay?.limit)),
    ];
    if trace.step().as_secs() > 1 {
        let name = format!("highest in {}", show_seconds(trace.step().as_secs_f64()));
        series.push(line(trace, &name, Stroke::Faint, |it| Some(it.delay?.peak)));
    }
    let limit = trace.samples.iter().filter_map(|it| Some(it.delay?.limit)).reduce(f64::max);
    let ceiling = limit.zip(words.ceiling).map(|(limit, times)| limit * times);
    marked(Chart { ceiling, ..Chart::new(words.delay, Unit::Seconds, series) }, timeline, range)
}

pub fn rates(timeline: &Timeline, range: &Range<Timestamp>, words: &Wording) -> Markup {
    let trace = &timeline.trace;
    let series = vec![
        line(trace, "delivered", Stroke::Blue, |it| Some(it.rates.delivered.bytes_per_second())),
        line(trace, "allowed", Stroke::Green, |it| Some(it.rates.allowed.bytes_per_second())),
    ];
    marked(Chart::new(words.rates, Unit::BytesPerSecond, series), timeline, range)
}

/// The last `most` events, numbered as their marks are. `format` is that of their times.
pub fn events(timeline: &Timeline, most: usize, format: &str) -> Markup {
    let events = &timeline.log.events;
    let hidden = events.len().saturating_sub(most);
    html! {
        @if !events.is_empty() {
            .table { table {
                thead { tr { th.n { "Mark" } th { "From" } th.n { "For" } th.wide { "What and why" } th { "Brokers" } } }
                tbody {
                    @for (number, event) in (1..).zip(events).skip(hidden) {
                        tr {
                            td.n { span.badge.(Tone::of(&event.reason)) { (number) } }
                            td { (local(event.from, format)) }
                            td.n { (show_seconds(elapsed(event.from, event.until).as_secs_f64().round().max(1.0))) }
                            td.wide { (sentence(event)) }
                            td { (event.brokers.iter().join(", ")) @if event.more_brokers { " and more" } }
                        }
                    }
                }
            } }
        }
    }
}

fn sentence(Event { reason, times, .. }: &Event) -> String {
    match times {
        1 => reason.text.clone(),
        _ => format!("{} ({times} times in this stretch)", reason.text),
    }
}

fn line(trace: &Trace, name: &str, stroke: Stroke, value: fn(&Sample) -> Option<f64>) -> Series {
    let mut last = None;
    let points = trace.samples.iter().flat_map(|sample| {
        let apart = last.replace(sample.at).map(|last| elapsed(last, sample.at));
        let gap = (apart > Some(trace.step() * 2 + GAP)).then_some(f64::NAN);
        gap.into_iter().chain([value(sample).unwrap_or(f64::NAN)]).map(|y| (seconds(sample.at), y))
    });
    Series::new(name, stroke, points)
}

fn marked(chart: Chart, timeline: &Timeline, range: &Range<Timestamp>) -> Markup {
    let marks = (1..).zip(&timeline.log.events).map(|(number, event)| Mark {
        number,
        range: seconds(event.from)..seconds(event.until),
        tone: Tone::of(&event.reason),
        text: sentence(event),
    });
    let range = seconds(range.start)..seconds(range.end);
    Chart { x: Scale::Clock, range, marks: marks.collect(), ..chart }.inline()
}

fn seconds(time: Timestamp) -> f64 {
    time.as_duration().as_secs_f64()
}
