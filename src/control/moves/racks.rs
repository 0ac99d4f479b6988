//! Charges copies to the operator's budgets between racks.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Workload;
use crate::{
    control::budget::Resource,
    model::{BrokerId, Policy},
};

impl Workload {
    /// For each budget, the share of what `destination` takes in that it covers.
    pub(super) fn crossings(
        &self,
        destination: BrokerId,
        policy: &Policy,
    ) -> BTreeMap<Resource, f64> {
        let rack = |broker| self.topology.rack(broker);
        let mut shares = BTreeMap::new();
        for (source, share) in self.traffic[&destination].shares() {
            let Some((from, to)) = rack(source).zip(rack(destination)) else { continue };
            for crossing in policy.rack_budgets.keys().filter(|it| it.covers(from, to)) {
                *shares.entry(Resource::Racks(crossing.clone())).or_default() += share;
            }
        }
        shares
    }

    /// A misspelt rack would otherwise cap nothing, in silence.
    pub fn idle_budgets(&self, policy: &Policy) -> Vec<String> {
        let racks = self.topology.racks();
        let ways = || racks.iter().cartesian_product(&racks);
        let idle = (policy.rack_budgets.keys())
            .filter(|crossing| !ways().any(|(from, to)| crossing.covers(from, to)));
        idle.map(|crossing| {
            format!("the budget {crossing} caps nothing: the live brokers' racks are {racks:?}")
        })
        .collect()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{
        control::moves::traffic::Traffic,
        model::{Broker, Crossing, Topology},
        units::Rate,
    };

    fn crossing(from: Option<&str>, to: Option<&str>) -> Crossing {
        Crossing { from: from.map(Into::into), to: to.map(Into::into) }
    }

    fn policy(crossings: &[Crossing]) -> Policy {
        let rack_budgets = crossings.iter().map(|it| (it.clone(), Rate::new(1.0))).collect();
        Policy { rack_budgets, ..Policy::default() }
    }

    /// Broker 5, in rack c, takes one copy each from racks a, b and c, and from no rack.
    fn workload() -> Workload {
        let racks = [Some("a"), Some("b"), Some("c"), None, Some("c")];
        let brokers = racks.map(|rack| Broker { rack: rack.map(Into::into) });
        let brokers = (1..).map(BrokerId).zip(brokers).collect();
        let mut traffic = Traffic::default();
        traffic.sources.extend((1..=4).map(|id| (BrokerId(id), 1)));
        Workload {
            topology: Arc::new(Topology { brokers, ..Topology::default() }),
            traffic: [(BrokerId(5), traffic)].into(),
            ..Workload::default()
        }
    }

    #[test]
    fn a_budget_is_charged_only_for_the_copies_that_cross_it() {
        for (crossing, share) in [
            (crossing(Some("a"), Some("c")), Some(0.25)),
            (crossing(None, Some("c")), Some(0.5)),
            (crossing(None, None), Some(0.5)),
            (crossing(Some("c"), None), None),
            (crossing(Some("a"), Some("b")), None),
        ] {
            let shares =
                workload().crossings(BrokerId(5), &policy(std::slice::from_ref(&crossing)));
            assert_eq!(shares.into_values().next(), share, "{crossing}");
        }
    }

    #[test]
    fn a_budget_for_an_unknown_rack_is_named() {
        let budgets = [crossing(Some("a"), None), crossing(Some("a"), Some("d"))];
        let idle = workload().idle_budgets(&policy(&budgets));
        assert!(idle.len() == 1 && idle[0].contains("from rack a to rack d"), "{idle:?}");
    }
}
