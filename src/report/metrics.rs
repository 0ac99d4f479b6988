//! The Prometheus view of a status.
//!
//! Each scrape is drawn afresh, so a series goes as soon as its broker, move or flow does.

use metrics::{Label, counter, describe_counter, describe_gauge, gauge, with_local_recorder};
use metrics_exporter_prometheus::PrometheusBuilder;

use super::{BrokerStatus, MoveStatus, Role, Status, Why};
use crate::{model::Action, units::Rate};

pub fn render(status: &Status) -> String {
    let recorder = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&recorder, || {
        instance(status);
        for broker in &status.brokers {
            let series =
                Series::ALONE.with("cluster_id", &broker.cluster).with("broker", broker.broker);
            headroom(&series, broker);
            super::guards::export(&series, &broker.guards);
        }
        for (id, flow) in &status.flows {
            flow.measure(&Series::ALONE.with("flow", id));
        }
        if let Some(cluster) = status.moves_cluster() {
            if let Some(plan) = &status.plan {
                plan.export(&Series::ALONE.with("cluster_id", cluster));
            }
            for (broker, moves) in &status.moves {
                pacing(&Series::ALONE.with("cluster_id", cluster).with("broker", broker), moves);
            }
        }
    });
    recorder.handle().render()
}

/// The labels that the gauges of one thing share.
#[derive(Clone)]
pub(super) struct Series(Vec<Label>);

impl Series {
    pub const ALONE: Self = Self(Vec::new());

    pub fn with(&self, label: &'static str, value: impl ToString) -> Self {
        let mut series = self.clone();
        series.0.push(Label::new(label, value.to_string()));
        series
    }

    pub fn set(&self, name: &str, help: &'static str, value: impl Into<f64>) {
        let name = format!("flyball_{name}");
        describe_gauge!(name.clone(), help);
        gauge!(name, self.0.clone()).set(value.into());
    }

    pub fn rate(&self, name: &str, help: &'static str, rate: Rate) {
        self.set(&format!("{name}_bytes_per_second"), help, rate.bytes_per_second());
    }

    pub fn reason(&self, name: &str, help: &'static str, why: &Why) {
        self.with("reason", &why.kind).set(name, help, 1);
    }
}

fn instance(status: &Status) {
    let (instance, alone) = (&status.instance, Series::ALONE);
    alone.with("version", env!("CARGO_PKG_VERSION")).set("build_info", "Always 1.", 1);
    alone.set("ready", "1 when every cluster answers.", instance.ready);
    alone.set("alerts", "Problems that need a person.", instance.alerts.len() as f64);
    let last_tick = status.at.as_duration().as_secs_f64();
    alone.set("last_tick_timestamp_seconds", "When the last decision was made.", last_tick);
    describe_counter!("flyball_config_writes_total", "Throttles, lists and quotas written.");
    counter!("flyball_config_writes_total").absolute(instance.config_writes);
    alone.set(
        "tick_seconds",
        "The p99 of a tick's processor time, over 30 s.",
        status.tick_seconds,
    );
    describe_counter!("flyball_unthrottled_bytes_total", "What moves copied with no throttle.");
    counter!("flyball_unthrottled_bytes_total").absolute(status.unthrottled.0);
    alone.set("config_contested", "1 while another tool fights over a setting.", status.contested);
    alone.set("reload_refused", "1 if the last reload was refused.", status.reload_refused);

    for duty in &instance.duties {
        let scope = alone.with("cluster_id", &duty.cluster).with("scope", &duty.scope);
        for role in [Role::Active, Role::Standby, Role::Watching] {
            let help = "1 for this instance's role in a scope.";
            scope.with("role", role).set("role", help, role == duty.role);
        }
    }
    for kind in ["pause", "release", "limit"] {
        let count = instance.overrides.iter().filter(|set| kind_of(set.action) == kind).count();
        alone.with("kind", kind).set("overrides", "Operator overrides in force.", count as f64);
    }
}

fn kind_of(action: Action) -> &'static str {
    match action {
        Action::Pause => "pause",
        Action::Release => "release",
        Action::Limit { .. } | Action::LimitBroker { .. } => "limit",
    }
}

fn headroom(series: &Series, broker: &BrokerStatus) {
    if let Some(latency) = broker.latency_seconds {
        series.set("broker_latency_seconds", "Estimated p99 of a busy producer.", latency);
    }
    series.set("broker_objective_seconds", "The latency objective.", broker.objective_seconds);
    series.set("broker_burn_ratio", "Slow requests, as a multiple of the 1% allowed.", broker.burn);
    series.rate("broker_allowance", "Background traffic it may carry.", broker.allowance);
    series.rate("broker_proven", "The most it has carried safely for long.", broker.proven);
    series.rate("broker_delivered", "Background traffic it carries.", broker.delivered);
    series.rate("broker_ingest", "Live bytes written to it.", broker.ingest);
    series.reason("broker_reason", "1 for what sets its allowance.", &broker.reason);
    for (term, value) in [("p", broker.terms.p), ("i", broker.terms.i), ("d", broker.terms.d)] {
        series.with("term", term).set("broker_pid_term", "Its part in the last step.", value);
    }
}

fn pacing(series: &Series, moves: &MoveStatus) {
    series.set("move_copying_partitions", "Copies running to or from it.", moves.copying as f64);
    series.set("move_parked_partitions", "Copies that wait, parked.", moves.parked as f64);
    series.set("move_window_partitions", "Copies allowed at once.", moves.window as f64);
    series.rate("move_allowed", "The rate that its moves are given.", moves.allowed);
    series.rate("move_delivered", "The rate that its moves reach.", moves.delivered);
    series.rate("move_floor", "The least that lets its moves finish.", moves.floor);
    series.set("move_remaining_bytes", "What is left to copy.", moves.remaining.0 as f64);
    series.reason("move_reason", "1 for what sets its moves' rate.", &moves.reason);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::{model::Reason, report::example};

    #[test]
    fn figures_are_in_base_units_and_users_names_are_not_labels() {
        let page = render(&example::status(Reason::ConsumerLag("billing".into())));
        for line in [
            r#"flyball_broker_latency_seconds{cluster_id="east",broker="1"} 0.042"#,
            r#"flyball_move_allowed_bytes_per_second{cluster_id="east",broker="1"} 50000000"#,
            r#"flyball_move_reason{cluster_id="east",broker="1",reason="consumer-lag"} 1"#,
            r#"flyball_role{cluster_id="east",scope="moves",role="standby"} 0"#,
            r#"flyball_overrides{kind="pause"} 1"#,
            "flyball_config_writes_total 7",
        ] {
            assert!(page.lines().any(|shown| shown == line), "{line} is not in\n{page}");
        }
        assert!(!page.contains("billing"));
    }

    #[test]
    fn the_manual_lists_exactly_these_metrics_with_their_help() {
        let page = render(&example::status(Reason::Steering));
        let served: BTreeSet<_> =
            page.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split_once(' ')).collect();
        let rows = include_str!("../../docs/metrics.md").lines();
        let documented: BTreeSet<_> = rows
            .filter(|row| row.starts_with("| `flyball_"))
            .map(|row| row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect::<Vec<_>>())
            .map(|cells| (cells[1], cells[3]))
            .collect();
        let differences: Vec<_> = served.symmetric_difference(&documented).collect();
        assert!(differences.is_empty(), "{differences:#?}");
    }
}
