//! A mirror flow in the status, the metrics, the terminal and the log.

use std::{collections::BTreeMap, fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::{Table, Why, metrics::Series, narrator::Stories, printable, show_seconds};
use crate::{
    model::{FlowId, FlowReport, Lag, PidTerms, Priority, Scope, Topic, WorkerMetrics},
    units::{Bytes, Moment, Rate},
};

/// A [`FlowReport`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowStatus {
    pub scope: Scope,
    pub diagnosis: Why,
    pub concerns: Vec<Why>,
    pub priority: Priority,
    pub rpo_seconds: f64,
    pub lag: Option<LagStatus>,
    pub critical_lag: Option<LagStatus>,
    pub worst_topics: Vec<(Topic, LagStatus)>,
    pub eta_seconds: Option<f64>,
    pub tasks: usize,
    pub ingest: Rate,
    pub delivered: Rate,
    pub allowed: Rate,
    pub floor: Rate,
    pub terms: PidTerms,
    pub expansion: f64,
    pub quotas: BTreeMap<String, Rate>,
    pub quota_confirmed: bool,
    pub boosted_until: Option<Timestamp>,
    pub retention_left_seconds: Option<f64>,
    pub lost_records: u64,
    pub heartbeat_age_seconds: Option<f64>,
    pub clock_skew_seconds: Option<f64>,
    pub worker: Option<WorkerStatus>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LagStatus {
    pub records: u64,
    pub bytes: Bytes,
    pub seconds: f64,
    /// Bytes a second, negative while it drains.
    pub growth: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerStatus {
    pub replication_latency_seconds: Option<f64>,
    pub record_age_seconds: Option<f64>,
    pub byte_rate: Rate,
    pub record_rate: f64,
    pub produce_throttle_seconds: Option<f64>,
    pub fetch_throttle_seconds: Option<f64>,
}

fn seconds(span: Option<Duration>) -> Option<f64> {
    span.map(|span| span.as_secs_f64())
}

impl From<&FlowReport> for FlowStatus {
    fn from(report: &FlowReport) -> Self {
        Self {
            scope: report.scope.clone(),
            diagnosis: Why::of(&report.diagnosis),
            concerns: report.concerns.iter().map(Why::of).collect(),
            priority: report.priority,
            rpo_seconds: report.rpo.as_secs_f64(),
            lag: report.lag.map(Into::into),
            critical_lag: report.critical_lag.map(Into::into),
            worst_topics: report
                .worst_topics
                .iter()
                .map(|it| (it.0.clone(), it.1.into()))
                .collect(),
            eta_seconds: seconds(report.eta),
            tasks: report.tasks,
            ingest: report.ingest,
            delivered: report.delivered,
            allowed: report.allowed,
            floor: report.floor,
            terms: report.terms,
            expansion: report.expansion,
            quotas: report.quotas.iter().map(|(limit, rate)| (limit.to_string(), *rate)).collect(),
            quota_confirmed: report.quota_confirmed,
            boosted_until: report.boosted_until,
            retention_left_seconds: seconds(report.retention_left),
            lost_records: report.lost_records,
            heartbeat_age_seconds: seconds(report.heartbeat_age),
            clock_skew_seconds: report.clock_skew.map(|skew| skew.as_secs_f64()),
            worker: report.worker.map(Into::into),
        }
    }
}

impl From<Lag> for LagStatus {
    fn from(Lag { records, bytes, age, growth }: Lag) -> Self {
        Self { records, bytes, seconds: age.as_secs_f64(), growth }
    }
}

impl From<WorkerMetrics> for WorkerStatus {
    fn from(worker: WorkerMetrics) -> Self {
        Self {
            replication_latency_seconds: seconds(worker.replication_latency),
            record_age_seconds: seconds(worker.record_age),
            byte_rate: worker.byte_rate,
            record_rate: worker.record_rate,
            produce_throttle_seconds: seconds(worker.produce_throttle),
            fetch_throttle_seconds: seconds(worker.fetch_throttle),
        }
    }
}

impl FlowStatus {
    pub(super) fn is_busy(&self) -> bool {
        self.diagnosis.kind != "caught-up"
    }

    pub(super) fn measure(&self, series: &Series) {
        let set = |name: &str, help, value: Option<f64>| {
            value.inspect(|&value| series.set(&format!("flow_{name}"), help, value));
        };
        series.reason("flow_diagnosis", "1 for its diagnosis.", &self.diagnosis);
        for concern in &self.concerns {
            series.reason("flow_concern", "1 for each thing to know about it.", concern);
        }
        set("rpo_seconds", "How far it may trail its source.", Some(self.rpo_seconds));
        set("eta_seconds", "When it will have caught up.", self.eta_seconds);
        set("tasks", "Its connector's tasks.", Some(self.tasks as f64));
        set("expansion_ratio", "Bytes written for each byte read.", Some(self.expansion));
        set("boosted", "1 while its quotas are lifted.", Some(self.boosted_until.is_some().into()));
        set(
            "quota_confirmed",
            "1 once a quota was seen to pace it.",
            Some(self.quota_confirmed.into()),
        );
        set(
            "retention_left_seconds",
            "Until retention overtakes it, once that is near.",
            self.retention_left_seconds,
        );
        set(
            "lost_records",
            "Records that expired unmirrored since it was first watched.",
            Some(self.lost_records as f64),
        );
        set(
            "heartbeat_age_seconds",
            "Since a heartbeat reached the target.",
            self.heartbeat_age_seconds,
        );
        set(
            "clock_skew_seconds",
            "How far record timestamps are ahead of this machine.",
            self.clock_skew_seconds,
        );
        set(
            "critical_lag_seconds",
            "The lag of its critical topics.",
            self.critical_lag.map(|lag| lag.seconds),
        );
        series.rate("flow_ingest", "What is written to its source topics.", self.ingest);
        series.rate("flow_delivered", "What it mirrors.", self.delivered);
        series.rate("flow_allowed", "Its grant, or at rest its baseline.", self.allowed);
        series.rate("flow_floor", "What it gets whatever live traffic feels.", self.floor);
        for (term, value) in [("p", self.terms.p), ("i", self.terms.i)] {
            series.with("term", term).set(
                "flow_pid_term",
                "Its trim, as a share of the grant.",
                value,
            );
        }
        self.lag.inspect(|lag| lag.measure(series, "flow"));
        for (topic, lag) in &self.worst_topics {
            lag.measure(&series.with("topic", topic), "flow_topic");
        }
        if let Some(worker) = self.worker {
            set(
                "worker_replication_latency_seconds",
                "MM2's replication-latency-ms-avg.",
                worker.replication_latency_seconds,
            );
            set("worker_record_age_seconds", "MM2's record-age-ms-avg.", worker.record_age_seconds);
            set("worker_records_per_second", "MM2's record-rate.", Some(worker.record_rate));
            set(
                "worker_produce_throttle_seconds",
                "Its producers' mean throttle time.",
                worker.produce_throttle_seconds,
            );
            set(
                "worker_fetch_throttle_seconds",
                "Its consumers' mean throttle time.",
                worker.fetch_throttle_seconds,
            );
            series.rate("flow_worker", "MM2's byte-rate.", worker.byte_rate);
        }
    }

    /// The cells of its row, between its name and its diagnosis.
    pub(super) fn figures(&self) -> [String; 6] {
        [
            self.lag.map_or("-".into(), |lag| lag.to_string()),
            whole(self.rpo_seconds),
            self.ingest.to_string(),
            self.allowed.to_string(),
            self.delivered.to_string(),
            self.eta_seconds.map_or("-".into(), whole),
        ]
    }

    /// The lines that go under the table.
    pub(super) fn remarks(&self) -> impl Iterator<Item = String> {
        let worst = self.worst_topics.first().filter(|_| self.is_busy());
        let skew = self.clock_skew_seconds.filter(|skew| skew.abs() > 5.0);
        let figures = [
            self.boosted_until.map(|until| format!("boosted until {until:.0}")),
            self.critical_lag.map(|lag| format!("its critical topics lag by {lag}")),
            worst.map(|(topic, lag)| format!("furthest behind: {topic}, by {lag}")),
            self.retention_left_seconds
                .map(|left| format!("retention overtakes it in {}", whole(left))),
            skew.map(|skew| format!("record timestamps are {skew:+.0} s off this clock")),
        ];
        self.concerns
            .iter()
            .map(|concern| concern.text.clone())
            .chain(figures.into_iter().flatten())
    }
}

impl LagStatus {
    fn measure(&self, series: &Series, of: &str) {
        let set = |unit, help, value: f64| series.set(&format!("{of}_lag_{unit}"), help, value);
        set("seconds", "How long the oldest unmirrored record has waited.", self.seconds);
        set("records", "Offsets not yet mirrored.", self.records as f64);
        set("bytes", "Their estimated size in the source.", self.bytes.0 as f64);
        set("growth_bytes_per_second", "The lag's derivative.", self.growth);
    }
}

impl fmt::Display for LagStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", whole(self.seconds), self.bytes)
    }
}

fn whole(seconds: f64) -> String {
    show_seconds(seconds.round())
}

pub(super) fn write(
    f: &mut fmt::Formatter<'_>,
    flows: &BTreeMap<FlowId, FlowStatus>,
) -> fmt::Result {
    if flows.is_empty() {
        return Ok(());
    }
    let mut table = Table::default();
    table.row(&[
        &"FLOW",
        &"LAG",
        &"RPO",
        &"INGEST",
        &"ALLOWED",
        &"DELIVERED",
        &"ETA",
        &"DIAGNOSIS",
    ]);
    for (id, flow) in flows {
        let [lag, rpo, ingest, allowed, delivered, eta] = flow.figures();
        table.row(&[id, &lag, &rpo, &ingest, &allowed, &delivered, &eta, &flow.diagnosis.text]);
    }
    write!(f, "\n{table}")?;
    let mut remarks = flows.iter().flat_map(|(id, flow)| flow.remarks().map(move |it| (id, it)));
    remarks.try_for_each(|(id, remark)| writeln!(f, "{}", printable(&format!("{id}: {remark}"))))
}

pub(super) fn tell(
    id: &FlowId,
    flow: &FlowStatus,
    [diagnoses, alerts]: [&mut Stories; 2],
    now: Moment,
) {
    let subject = printable(&format!("flow {id}"));
    if diagnoses.is_news(&subject, &flow.diagnosis.kind, now) {
        info!(
            reason = %flow.diagnosis.kind,
            lag = flow.lag.map(tracing::field::display),
            ingest = %flow.ingest,
            allowed = %flow.allowed,
            delivered = %flow.delivered,
            "{subject}: {}",
            flow.diagnosis.text
        );
    }
    for concern in flow.concerns.iter().map(|it| format!("{subject}: {}", printable(&it.text))) {
        if alerts.is_news(&concern, "raised", now) {
            warn!("{concern}");
        }
    }
}
