//! Round values to label an axis with.

use std::ops::Range;

use jiff::{Timestamp, tz::TimeZone};

use crate::units::Unit;

const DAY: f64 = 86_400.0;
const ROUND_SECONDS: [f64; 18] = [
    1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0,
    10_800.0, 21_600.0, 43_200.0, DAY,
];

/// What the values along an axis are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scale {
    /// Seconds since 1970, shown on this machine's clock.
    Clock,
    Of(Unit),
}

impl Scale {
    /// The least round step that parts `length` into at most `parts`.
    pub(super) fn step(self, length: f64, parts: usize) -> f64 {
        let least = length / parts as f64;
        match self {
            Self::Clock | Self::Of(Unit::Seconds) if least > 0.5 => {
                let round = ROUND_SECONDS.into_iter().find(|&step| step >= least);
                round.unwrap_or_else(|| decimal_step(least / DAY) * DAY)
            }
            _ => decimal_step(least),
        }
    }

    /// The round values in `range`, with their labels.
    pub(super) fn ticks(self, range: &Range<f64>, parts: usize) -> Vec<(f64, String)> {
        let step = self.step(range.end - range.start, parts);
        let local = |value| Timestamp::from_second(value as i64).ok();
        let offset = local(range.start).filter(|_| self == Self::Clock);
        let offset = offset.map_or(0.0, |at| TimeZone::system().to_offset(at).seconds().into());
        let label = |value: f64| match self {
            Self::Of(_) if value == 0.0 => "0".into(),
            Self::Of(unit) => unit.show(value).replace(".0 ", " "),
            Self::Clock => local(value).map_or_else(String::new, |at| {
                let format = match step {
                    ..60.0 => "%T",
                    ..DAY => "%H:%M",
                    _ => "%b %-d",
                };
                super::local(at, format)
            }),
        };
        let first = ((range.start + offset) / step).ceil();
        let values = (0..=parts).map(|index| (first + index as f64) * step - offset);
        values.filter(|&value| value <= range.end + step / 1e6).map(|it| (it, label(it))).collect()
    }
}

fn decimal_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].map(|n| n * decade).into_iter().find(|&it| it >= least).unwrap_or(10.0 * decade)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn labels_are_round_in_their_unit() {
        for (unit, range, labels) in [
            (Unit::Seconds, 0.0..0.15, "0|50ms|100ms|150ms"),
            (Unit::Seconds, 10.0..200.0, "1m|2m|3m"),
            (Unit::BytesPerSecond, 0.0..70e6, "0|20 MB/s|40 MB/s|60 MB/s"),
            (Unit::Ratio, 0.0..0.02, "0|0.5%|1%|1.5%|2%"),
        ] {
            let ticks = Scale::Of(unit).ticks(&range, 4);
            assert_eq!(ticks.iter().map(|(_, label)| label).join("|"), labels);
        }
    }
}
