//! An overview as `flyball status` prints it.

use std::fmt;

use super::{
    BrokerStatus, MoveStatus, Overview, Status, Table,
    overview::{Condition, Governed},
    printable, show_seconds,
};
use crate::units::show_duration;

impl fmt::Display for Overview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut summary = Table::default();
        summary.row(&[&"cluster", &self.cluster]);
        for governed in &self.scopes {
            summary.row(&[&governed.scope, &self.condition(governed)]);
            for standby in &governed.standbys {
                summary.row(&[&"", &format_args!("standby: {standby}")]);
            }
        }
        for set in &self.overrides {
            summary.row(&[&"override", set]);
        }
        for fault in &self.faults {
            summary.row(&[&"fault", fault]);
        }
        summary.fmt(f)?;
        self.reports.iter().try_for_each(|status| self.report(f, status))
    }
}

impl Overview {
    fn condition(&self, governed: &Governed) -> String {
        let owner = governed.owner.as_deref().unwrap_or_default();
        let reported = match governed.reported_at {
            Some(at) => format!("reported {} ago", show_duration(self.age(at))),
            None => "never reported".into(),
        };
        match governed.condition {
            Condition::Active => format!("active: {owner}, {reported}"),
            Condition::Watching => format!("only watching: {owner}, {reported}"),
            Condition::Stale => format!("STALE: {owner} is elected, but {reported}"),
            Condition::Absent => format!("NO INSTANCE governs this ({reported})"),
        }
    }

    fn report(&self, f: &mut fmt::Formatter<'_>, status: &Status) -> fmt::Result {
        if self.reports.len() > 1 {
            write!(f, "\nfrom {}:", printable(&status.instance.name))?;
        }
        write!(f, "\n{}", self.brokers(status))?;
        let guards = super::guards::table(&status.brokers, |broker| self.name(broker));
        guards.iter().try_for_each(|guards| write!(f, "\n{guards}"))?;
        status.plan.iter().try_for_each(|plan| write!(f, "\n{plan}"))?;
        super::flows::write(f, &status.flows)?;
        let mut alerts = status.instance.alerts.iter();
        alerts.try_for_each(|alert| writeln!(f, "alert: {}", printable(alert)))
    }

    fn brokers(&self, status: &Status) -> Table {
        let mut table = Table::default();
        table.row(&[
            &"BROKER",
            &"LATENCY",
            &"OBJECTIVE",
            &"ALLOWED",
            &"DELIVERED",
            &"COPYING/WINDOW",
            &"LEFT",
            &"REASON",
        ]);
        for broker in &status.brokers {
            let [latency, objective, allowed, delivered, window, left] = figures(status, broker);
            let (name, reason) = (self.name(broker), &status.reason_of(broker).text);
            table.row(&[&name, &latency, &objective, &allowed, &delivered, &window, &left, reason]);
        }
        table
    }

    /// A mirror's owner also reports on the source's brokers.
    fn name(&self, broker: &BrokerStatus) -> String {
        broker.name_in(Some(&self.cluster))
    }
}

/// The cells of a broker's row, between its name and its reason.
pub(super) fn figures(status: &Status, broker: &BrokerStatus) -> [String; 6] {
    let moves = status.moves_of(broker);
    [
        broker.latency_seconds.map_or("-".into(), show_seconds),
        objective(broker),
        moves.map_or(broker.allowance, |moves| moves.allowed).to_string(),
        moves.map_or(broker.delivered, |moves| moves.delivered).to_string(),
        moves.map_or("-".into(), window),
        moves.map_or("-".into(), |moves| moves.remaining.to_string()),
    ]
}

fn objective(broker: &BrokerStatus) -> String {
    let origin = if broker.objective_derived { " (derived)" } else { "" };
    show_seconds(broker.objective_seconds) + origin
}

fn window(MoveStatus { copying, window, parked, .. }: &MoveStatus) -> String {
    match parked {
        0 => format!("{copying}/{window}"),
        _ => format!("{copying}/{window} +{parked} parked"),
    }
}
