//! Keeps the noise in measured ingest out of the published rates, as each change costs a write.

use std::{collections::BTreeMap, mem, ops::Range, time::Duration};

use super::traffic::Traffic;
use crate::{
    model::{BrokerId, Gate},
    units::{Moment, Rate, Reading},
};

/// A figure stands while the measurement is within these shares of it. The margin that floors add
/// to ingest covers the upper end.
const NEAR: Range<f64> = 0.85..1.05;
/// It stands for a while through a dip down to this share.
const DIP: (f64, Duration) = (0.5, Duration::from_secs(20));

#[derive(Clone, Debug, Default)]
pub struct SteadyIngest {
    /// Each figure in use, and when the measurement was last near it.
    figures: BTreeMap<(BrokerId, Gate, Kind), Reading<Rate>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    ToOutrun,
    Overhead,
}

impl SteadyIngest {
    pub fn settle(&mut self, now: Moment, brokers: &mut BTreeMap<BrokerId, Traffic>) {
        let before = mem::take(&mut self.figures);
        for (&broker, Traffic { gates, overhead, .. }) in brokers {
            for (kind, rates) in [(Kind::ToOutrun, gates), (Kind::Overhead, overhead)] {
                for (&gate, rate) in rates {
                    let key = (broker, gate, kind);
                    let figure = follow(before.get(&key).copied(), now, *rate);
                    *rate = self.figures.entry(key).or_insert(figure).value;
                }
            }
        }
    }
}

fn follow(figure: Option<Reading<Rate>>, now: Moment, measured: Rate) -> Reading<Rate> {
    match figure.map(|figure| (figure, measured / figure.value)) {
        Some((figure, share)) if NEAR.contains(&share) => Reading { at: now, ..figure },
        Some((figure, share))
            if (DIP.0..NEAR.start).contains(&share) && now.since(figure.at) < DIP.1 =>
        {
            figure
        }
        _ => Reading { at: now, value: measured },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn figures(measured: impl IntoIterator<Item = f64>) -> Vec<f64> {
        let mut figure = None;
        let step = |(second, rate): (u64, f64)| {
            let next = follow(figure, Moment(Duration::from_secs(second)), Rate::new(rate));
            figure.insert(next).value.bytes_per_second()
        };
        (0..).zip(measured).map(step).collect()
    }

    #[test]
    fn noise_changes_nothing_but_a_rise_or_a_collapse_does_at_once() {
        assert_eq!(
            figures([100.0, 104.0, 70.0, 95.0, 110.0, 20.0]),
            [100.0, 100.0, 100.0, 100.0, 110.0, 20.0]
        );
    }

    #[test]
    fn a_lasting_dip_is_followed_in_the_end() {
        let figures = figures([100.0].into_iter().chain([70.0; 30]));
        assert_eq!((figures[10], figures[30]), (100.0, 70.0));
    }
}
