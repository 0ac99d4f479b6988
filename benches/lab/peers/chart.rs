//! One course's race as a picture: how much each rival had copied, second by second.

use flyball::{
    report::chart::{Chart, Series, Stroke},
    units::Unit,
};

use super::{rival::Rival, standings::Standings};
use crate::trial::megabytes;

pub fn svg(standings: &Standings) -> String {
    let series = standings.entries.iter().filter_map(|entry| {
        let (name, stroke) = match entry.rival {
            Rival::Flyball => ("flyball", Stroke::Blue),
            Rival::Pair(..) => ("best fixed pair", Stroke::Orange),
            Rival::Quota(_) => ("best fixed quota", Stroke::Orange),
            Rival::Stock(Some(_)) => ("best --throttle", Stroke::Green),
            Rival::Stock(None) => ("no limit", Stroke::Dashed),
            _ => return None,
        };
        let name = if entry.is_safe() { name.to_owned() } else { format!("{name}, unsafe") };
        let totals = (1..).zip(&entry.typical().totals);
        let points = totals.map(|(second, total)| (f64::from(second), megabytes(total.0 as f64)));
        Some(Series::new(&name, stroke, [(0.0, 0.0)].into_iter().chain(points)))
    });
    Chart::new(&format!("MB copied: {}", standings.course.name), Unit::Number, series.collect())
        .svg()
}
