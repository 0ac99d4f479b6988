//! Guards in the metrics and in `flyball status`.

use std::collections::BTreeMap;

use super::{BrokerStatus, Table, metrics::Series};
use crate::model::{GuardId, GuardReport};

pub(super) fn export(series: &Series, guards: &BTreeMap<GuardId, GuardReport>) {
    for (id, report) in guards {
        let series = series.with("guard", id);
        series.set("guard_blind", "1 while it has no fresh reading.", report.value.is_none());
        series.set("guard_limit", "Its limit, in base units.", report.limit);
        if let Some((value, spent)) = report.value.zip(report.spent()) {
            series.set("guard_value", "Its reading, in base units.", value);
            series.set("guard_spent_ratio", "Its reading, as a share of its limit.", spent);
        }
        if let Some(allowed) = report.allowed {
            series.rate("guard_allowed", "Background traffic it lets through.", allowed);
        }
    }
}

/// One row a guard, for the broker where it is worst off. `None` if there are no guards.
pub(super) fn table(
    brokers: &[BrokerStatus],
    name: impl Fn(&BrokerStatus) -> String,
) -> Option<Table> {
    let mut worst = BTreeMap::<&GuardId, (&BrokerStatus, &GuardReport)>::new();
    for broker in brokers {
        for (id, report) in &broker.guards {
            let known = worst.entry(id).or_insert((broker, report));
            if report.cmp_worry(known.1).is_gt() {
                *known = (broker, report);
            }
        }
    }
    let mut table = Table::default();
    table.row(&[&"GUARD", &"WORST BROKER", &"READING", &"LIMIT", &"ALLOWS"]);
    for (id, (broker, GuardReport { value, limit, unit, allowed })) in &worst {
        table.row(&[
            id,
            &name(broker),
            &value.map_or("BLIND".into(), |value| unit.show(value)),
            &unit.show(*limit),
            &allowed.map_or("-".into(), |rate| rate.to_string()),
        ]);
    }
    (!worst.is_empty()).then_some(table)
}
