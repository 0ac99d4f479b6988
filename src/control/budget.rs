//! Divides each broker's allowance among the moves and mirrors that cross it.
//!
//! Floors are granted whatever the allowance. What is left goes out rank by rank, and within a
//! rank all demands grow at the same pace until each is satisfied or meets a full resource.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    model::{BrokerId, Crossing, Node},
    units::Rate,
};

/// Something whose capacity is shared.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Broker(Node),
    /// A link that the operator named, such as a WAN.
    Link(String),
    /// A ceiling on one broker's moves alone.
    Moves(BrokerId),
    /// The operator's budget for moves between racks.
    Racks(Crossing),
}

/// Who is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rank {
    CriticalMirror,
    Mirror,
    Move,
    BulkMirror,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    pub rank: Rank,
    pub floor: Rate,
    pub wanted: Rate,
    /// The bytes that cross each resource for each byte granted.
    pub shares: BTreeMap<Resource, f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Grant {
    pub rate: Rate,
    /// The resource that ran out before the demand was met.
    pub limited_by: Option<Resource>,
}

/// Returns a grant for each demand, in order. A resource with no capacity given is unlimited.
pub fn divide(capacity: &BTreeMap<Resource, Rate>, demands: &[Demand]) -> Vec<Grant> {
    let resources = capacity.keys().collect_vec();
    let crossings = |demand: &Demand| {
        let shares = demand.shares.iter().filter(|&(_, &share)| share > 0.0);
        shares
            .filter_map(|(it, &share)| Some((resources.binary_search(&it).ok()?, share)))
            .collect()
    };
    let mut division = Division {
        crossings: demands.iter().map(crossings).collect(),
        left: capacity.values().copied().collect(),
        resources,
        demands,
        grants: vec![Grant { rate: Rate::ZERO, limited_by: None }; demands.len()],
    };
    for (index, demand) in demands.iter().enumerate() {
        division.grant(index, demand.floor);
    }
    for rank in demands.iter().map(|demand| demand.rank).sorted().dedup() {
        division.fill((0..demands.len()).filter(|&index| demands[index].rank == rank).collect());
    }
    division.grants
}

/// There is a round for each demand, so resources go by number and not by name.
struct Division<'a> {
    resources: Vec<&'a Resource>,
    left: Vec<Rate>,
    /// Each demand's limited resources, with its share of each.
    crossings: Vec<Vec<(usize, f64)>>,
    demands: &'a [Demand],
    grants: Vec<Grant>,
}

impl Division<'_> {
    fn grant(&mut self, index: usize, more: Rate) {
        self.grants[index].rate += more;
        for &(resource, share) in &self.crossings[index] {
            self.left[resource] = self.left[resource].saturating_sub(more * share);
        }
    }

    fn unmet(&self, index: usize) -> Rate {
        self.demands[index].wanted.saturating_sub(self.grants[index].rate)
    }

    /// Each round ends at least one demand's growth.
    fn fill(&mut self, mut growing: Vec<usize>) {
        while let Some(nearest) = growing.iter().copied().min_by_key(|&index| self.unmet(index)) {
            let unmet = self.unmet(nearest);
            let full = self.first_to_fill(&growing).filter(|(step, _)| *step < unmet);
            let step = full.as_ref().map_or(unmet, |(step, _)| *step);
            growing.iter().for_each(|&index| self.grant(index, step));
            growing.retain(|&index| match full {
                Some((_, full)) if self.crossings[index].iter().any(|&(it, _)| it == full) => {
                    self.grants[index].limited_by = Some(self.resources[full].clone());
                    false
                }
                Some(_) => true,
                None => index != nearest,
            });
        }
    }

    /// The resource that runs out first as `growing` grow, and how far each gets until then.
    fn first_to_fill(&self, growing: &[usize]) -> Option<(Rate, usize)> {
        let mut pace = vec![0.0; self.left.len()];
        for &(resource, share) in growing.iter().flat_map(|&index| &self.crossings[index]) {
            pace[resource] += share;
        }
        let crossed = pace.into_iter().enumerate().filter(|&(_, pace)| pace > 0.0);
        crossed.map(|(resource, pace)| (self.left[resource] / pace, resource)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(name: &str) -> Resource {
        Resource::Link(name.into())
    }

    fn demand(rank: Rank, floor: f64, wanted: f64, shares: &[(&str, f64)]) -> Demand {
        let shares = shares.iter().map(|&(name, share)| (link(name), share)).collect();
        Demand { rank, floor: floor.into(), wanted: wanted.into(), shares }
    }

    fn rates(capacity: &[(&str, f64)], demands: &[Demand]) -> Vec<f64> {
        let capacity = capacity.iter().map(|&(name, rate)| (link(name), rate.into())).collect();
        divide(&capacity, demands).iter().map(|grant| grant.rate.bytes_per_second()).collect()
    }

    #[test]
    fn floors_come_first_then_ranks() {
        let demands = [
            demand(Rank::BulkMirror, 10.0, 100.0, &[("a", 1.0)]),
            demand(Rank::Move, 5.0, 100.0, &[("a", 1.0)]),
            demand(Rank::CriticalMirror, 0.0, 60.0, &[("a", 1.0)]),
        ];
        assert_eq!(rates(&[("a", 100.0)], &demands), [10.0, 30.0, 60.0]);
        assert_eq!(rates(&[("a", 1.0)], &demands), [10.0, 5.0, 0.0]);
    }

    #[test]
    fn what_a_slow_destination_cannot_take_goes_to_its_peer() {
        let demands = [
            demand(Rank::Move, 0.0, 1000.0, &[("source", 1.0), ("slow", 1.0)]),
            demand(Rank::Move, 0.0, 1000.0, &[("source", 1.0), ("fast", 1.0)]),
        ];
        let capacity = [("source", 100.0), ("slow", 20.0), ("fast", 500.0)];
        assert_eq!(rates(&capacity, &demands), [20.0, 80.0]);
    }
}
