//! The last day in memory, for the live page. Its size does not depend on the number of brokers.

mod events;
mod trace;

use std::{collections::BTreeMap, time::Duration};

use derive_more::Display;
pub use events::{Event, Events};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
pub use trace::{GAP, Sample, Trace};

use super::{BrokerStatus, FlowStatus, Status, Why, tone::Tone};
use crate::model::{FlowId, Throughput};

/// A cluster in trouble can raise an alert for each broker.
const ALERTS_NOTED: usize = 3;

/// What a pair of charts shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    pub trace: Trace,
    pub log: Events,
}

/// How far back the page looks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Display, Serialize, Deserialize)]
pub enum Span {
    #[default]
    #[display("5 minutes")]
    #[serde(rename = "5m")]
    Minutes,
    #[display("1 hour")]
    #[serde(rename = "1h")]
    Hour,
    #[display("24 hours")]
    #[serde(rename = "24h")]
    Day,
}

#[derive(Default)]
pub struct History {
    pub brokers: Past,
    pub flows: BTreeMap<FlowId, Past>,
}

/// One subject's figures, once for each span.
pub struct Past {
    traces: [Trace; 3],
    log: Events,
}

impl Span {
    pub const ALL: [Self; 3] = [Self::Minutes, Self::Hour, Self::Day];

    pub fn length(self) -> Duration {
        match self {
            Self::Minutes => Duration::from_mins(5),
            Self::Hour => Duration::from_hours(1),
            Self::Day => Duration::from_hours(24),
        }
    }

    fn start(self, now: Timestamp) -> Timestamp {
        now.checked_sub(self.length()).unwrap_or(Timestamp::MIN)
    }
}

impl History {
    pub fn record(&mut self, status: &Status) {
        if !status.brokers.is_empty() {
            let sample = observe(status, status.brokers.iter(), &mut self.brokers.log);
            self.brokers.add(sample);
        }
        for (id, flow) in &status.flows {
            let past = self.flows.entry(id.clone()).or_default();
            let sample = observe_flow(status.at, flow, &mut past.log);
            past.add(sample);
        }
        // A flow is missing from a tick now and then, and its past is worth keeping through that.
        self.flows.retain(|_, past| past.last_seen() >= Some(Span::Hour.start(status.at)));
    }
}

impl Past {
    pub fn timeline(&self, span: Span, now: Timestamp) -> Timeline {
        let (mut trace, mut log) = (self.traces[span as usize].clone(), self.log.clone());
        trace.samples.retain(|sample| sample.at >= span.start(now));
        log.forget_before(span.start(now));
        Timeline { trace, log: Events { dropped: 0, ..log } }
    }

    fn add(&mut self, sample: Sample) {
        self.traces.iter_mut().for_each(|trace| trace.slide(sample));
        self.log.forget_before(Span::Day.start(sample.at));
    }

    fn last_seen(&self) -> Option<Timestamp> {
        Some(self.traces[Span::Minutes as usize].samples.back()?.at)
    }
}

impl Default for Past {
    fn default() -> Self {
        Self {
            traces: Span::ALL.map(|span| Trace::covering(span.length())),
            log: Events::default(),
        }
    }
}

/// Logs what was decided for these brokers. The sample has the latency of the one worst off.
pub fn observe<'a>(
    status: &'a Status,
    brokers: impl Iterator<Item = &'a BrokerStatus> + Clone,
    log: &mut Events,
) -> Sample {
    let Status { at, instance, plan, .. } = status;
    for broker in brokers.clone() {
        let reason = status.reason_of(broker);
        if Tone::of(reason) > Tone::Plain {
            log.note(*at, reason, Some(status.name_of(broker)));
        }
    }
    let overrides = instance.overrides.iter().map(|set| Why::new("override", set));
    let alerts = instance.alerts.iter().take(ALERTS_NOTED).map(|alert| Why::new("alert", alert));
    let hold = plan.as_ref().and_then(|plan| plan.hold.clone());
    overrides.chain(alerts).chain(hold).for_each(|reason| log.note(*at, &reason, None));

    let worst = BrokerStatus::slowest(brokers);
    let delay = worst.and_then(|it| Some((it.latency_seconds?, it.objective_seconds)));
    Sample::new(*at, delay, status.throughput())
}

fn observe_flow(at: Timestamp, flow: &FlowStatus, log: &mut Events) -> Sample {
    let reasons = flow.concerns.iter().chain([&flow.diagnosis]);
    reasons.filter(|it| Tone::of(it) > Tone::Plain).for_each(|reason| log.note(at, reason, None));
    let rates = Throughput { allowed: flow.allowed, delivered: flow.delivered };
    Sample::new(at, flow.lag.map(|lag| (lag.seconds, flow.rpo_seconds)), rates)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;
    use crate::{model::Reason, report::example};

    #[test]
    fn each_span_shows_its_own_past_and_a_flow_that_is_gone_is_forgotten() {
        let mut history = History::default();
        let cut = example::status(Reason::Emergency);
        let mut calm = example::status(Reason::Steering);
        calm.flows.clear();
        history.record(&cut);
        for _ in 0..4000 {
            calm.at += Duration::from_secs(1);
            history.record(&calm);
        }
        let shown = Span::ALL.map(|span| {
            let Timeline { trace, log } = history.brokers.timeline(span, calm.at);
            let kinds = log.events.iter().map(|event| &event.reason.kind).join(" ");
            (trace.samples.len(), kinds)
        });
        let lasting = "override alert paused";
        let all = format!("emergency {lasting}");
        assert_eq!(shown, [(300, lasting.into()), (300, lasting.into()), (14, all)]);
        assert!(history.flows.is_empty());
    }
}
