//! How a flow's bytes spread over its tasks and brokers.
//!
//! Each route gets its ingest first. The rest goes to tasks by backlog, so that they finish
//! together, and within a task evenly to its lagging partitions, as its consumer takes them in
//! turn. That is linear in the rate, so the routes are summed once for each reading.

use std::collections::BTreeMap;

use derive_more::{AddAssign, Mul};

use super::gauge::{Gauge, Traffic};
use crate::{
    model::{BrokerId, FlowObservation, Node, QuotaKind, Strand},
    sorted::sum_by_key,
    units::{Bytes, Rate},
};

/// A flow that is given a little more than its ingest spreads that like its ingest too.
const KEPT_UP: f64 = 1.05;

#[derive(Debug, Default)]
pub struct Spread {
    ingest: Rate,
    /// What crosses each broker, copies included, and what is delivered there.
    pub nodes: Vec<(Node, Part, Rate)>,
    /// By task, what each broker charges to its quota. `None` is a broker not yet chosen.
    produced: BTreeMap<u32, Charges>,
    fetched: BTreeMap<u32, Charges>,
    /// The largest part of the baseline that one broker charges to all tasks, of each.
    busiest: (f64, f64),
}

/// In order of broker.
pub type Charges = Vec<(Option<BrokerId>, Charge)>;

/// The bytes that pass one place for each byte of the flow.
#[derive(Clone, Copy, Debug, Default, AddAssign, Mul)]
pub struct Part {
    of_ingest: f64,
    of_drain: f64,
    /// At rest, which allows for busy partitions and for idle ones that may wake.
    pub of_baseline: f64,
}

#[derive(Clone, Copy, Debug, Default, AddAssign)]
pub struct Charge {
    pub part: Part,
    pub partitions: u32,
    pub lagging: u32,
    pub backlog: Bytes,
    /// Between the last two readings.
    pub just_passed: Bytes,
}

impl Spread {
    pub fn of(gauge: &Gauge, seen: &FlowObservation) -> Self {
        let parts = Parts::of(gauge, seen.flow.policy.min_rate);
        let mut spread = Self { ingest: gauge.ingest, ..Self::default() };
        let [mut sent, mut received] = [(); 2].map(|()| BTreeMap::<_, (Part, Rate)>::new());
        for (route, traffic) in &gauge.routes {
            let (part, expansion) = (parts.part(route.task, traffic), traffic.expansion());
            let ends = [(&mut sent, &[route.from][..], 1.0), (&mut received, &route.to, expansion)];
            for (loads, brokers, scale) in ends {
                for &broker in brokers {
                    let load = loads.entry(broker).or_default();
                    load.0 += part * scale;
                    load.1 += traffic.delivered * scale;
                }
            }
            let Strand { partitions, lagging, backlog, .. } = traffic.strand;
            let charge =
                |part, just_passed| Charge { part, partitions, lagging, backlog, just_passed };
            spread
                .fetched
                .entry(route.task)
                .or_default()
                .push((Some(route.from), charge(part, traffic.just_mirrored)));
            let leader = route.to.first().copied();
            spread
                .produced
                .entry(route.task)
                .or_default()
                .push((leader, charge(part * expansion, traffic.just_written)));
        }
        spread.fetched.values_mut().chain(spread.produced.values_mut()).for_each(sum_by_key);
        for (cluster, loads) in [(&seen.source, sent), (&seen.target, received)] {
            let node = |broker| Node { cluster: cluster.clone(), broker };
            spread.nodes.extend(loads.into_iter().map(|(at, (part, rate))| (node(at), part, rate)));
        }
        spread.busiest = (busiest(&spread.produced), busiest(&spread.fetched));
        spread
    }

    pub fn tasks(&self, kind: QuotaKind) -> &BTreeMap<u32, Charges> {
        match kind {
            QuotaKind::Produce => &self.produced,
            QuotaKind::Fetch => &self.fetched,
        }
    }

    pub fn busiest(&self, kind: QuotaKind) -> f64 {
        match kind {
            QuotaKind::Produce => self.busiest.0,
            QuotaKind::Fetch => self.busiest.1,
        }
    }

    /// What passes a place while the whole flow runs at `rate`.
    pub fn passing(&self, part: Part, rate: Rate) -> Rate {
        let kept_up = rate.min(self.ingest * KEPT_UP);
        kept_up * part.of_ingest + rate.saturating_sub(kept_up) * part.of_drain
    }
}

fn busiest(tasks: &BTreeMap<u32, Charges>) -> f64 {
    let parts = tasks.values().flatten().map(|(broker, charge)| (*broker, charge.part.of_baseline));
    let mut parts = Vec::from_iter(parts);
    sum_by_key(&mut parts);
    parts.into_iter().map(|(_, part)| part).fold(0.0, f64::max)
}

/// The totals that a route's part is taken of.
struct Parts<'a> {
    gauge: &'a Gauge,
    least: Rate,
    backlog: Bytes,
    /// Each task's backlog and lagging partitions.
    tasks: BTreeMap<u32, (Bytes, u32)>,
}

impl<'a> Parts<'a> {
    fn of(gauge: &'a Gauge, least: Rate) -> Self {
        let mut tasks = BTreeMap::<u32, (Bytes, u32)>::new();
        for (route, traffic) in gauge.routes.iter().filter(|(_, it)| it.strand.lagging > 0) {
            let (backlog, lagging) = tasks.entry(route.task).or_default();
            *backlog += traffic.strand.backlog;
            *lagging += traffic.strand.lagging;
        }
        Self { gauge, least, backlog: tasks.values().map(|&(backlog, _)| backlog).sum(), tasks }
    }

    fn part(&self, task: u32, traffic: &Traffic) -> Part {
        let even = f64::from(traffic.strand.partitions) / f64::from(self.gauge.partitions);
        let (backlog, lagging) = self.tasks.get(&task).copied().unwrap_or_default();
        let of_task = f64::from(traffic.strand.lagging) / f64::from(lagging.max(1));
        Part {
            of_ingest: traffic.ingest / self.gauge.ingest,
            of_drain: match self.backlog {
                Bytes::ZERO => even,
                all => backlog.0 as f64 / all.0 as f64 * of_task,
            },
            of_baseline: even.max(traffic.ingest / self.gauge.ingest.max(self.least)),
        }
    }
}
