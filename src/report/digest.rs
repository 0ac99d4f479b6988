//! What follows from a status, across its brokers and flows.

use std::{cmp::Reverse, sync::Arc};

use itertools::Itertools;

use super::{BrokerStatus, FlowStatus, MoveStatus, Role, Status};
use crate::{
    model::{ClusterId, FlowId, GuardReport, Scope, Throughput},
    state::View,
    units::Bytes,
};

impl Status {
    /// The owners' last statuses, as far as they can be read.
    pub fn published(view: &View) -> impl Iterator<Item = Arc<Self>> {
        view.scopes().filter_map(|scope| view.all(scope).ok()).flat_map(|all| all.into_values())
    }

    /// The scope's cluster, if this instance is its owner and does more than watch.
    pub fn governs(&self, scope: &Scope) -> Option<&ClusterId> {
        let mut duties = self.instance.duties.iter();
        Some(&duties.find(|duty| duty.scope == *scope && duty.role == Role::Active)?.cluster)
    }

    /// The brokers of the cluster whose moves are governed.
    pub fn home_brokers(&self) -> impl Iterator<Item = &BrokerStatus> + Clone {
        let home = self.moves_cluster();
        self.brokers.iter().filter(move |broker| Some(&broker.cluster) == home)
    }

    pub fn name_of(&self, broker: &BrokerStatus) -> String {
        broker.name_in(self.moves_cluster())
    }

    /// Of all moves together.
    pub fn throughput(&self) -> Throughput {
        self.moves.values().map(|moves| moves.inbound).sum()
    }

    /// Each copy is counted at its source and at its destination, here and in [`Self::copies`].
    pub fn remaining(&self) -> Bytes {
        Bytes(self.moves.values().map(|moves| moves.remaining).sum::<Bytes>().0 / 2)
    }

    pub fn copies(&self, counted: impl Fn(&MoveStatus) -> usize) -> usize {
        self.moves.values().map(counted).sum::<usize>().div_ceil(2)
    }

    /// Worst off first. Those alike stay in the order of their names, so that rows do not jump.
    pub fn flows_by_worry(&self) -> impl Iterator<Item = (&FlowId, &FlowStatus)> {
        self.flows.iter().sorted_by_key(|(_, flow)| Reverse((flow.rpo_at_risk(), flow.is_busy())))
    }
}

impl BrokerStatus {
    /// Its id, and its cluster unless that is `home`.
    pub fn name_in(&self, home: Option<&ClusterId>) -> String {
        let Self { cluster, broker, .. } = self;
        if Some(cluster) == home { broker.to_string() } else { format!("{broker} of {cluster}") }
    }

    /// The largest share of the objective, or of a guard's limit, that is in use.
    pub fn pressure(&self) -> Option<f64> {
        let guards = self.guards.values().filter_map(GuardReport::spent);
        guards.chain(self.latency_share()).reduce(f64::max)
    }

    /// The one whose latency is nearest its objective, or furthest over it.
    pub fn slowest<'a>(brokers: impl Iterator<Item = &'a Self>) -> Option<&'a Self> {
        let measured = brokers.filter_map(|broker| Some((broker.latency_share()?, broker)));
        measured.max_by(|(a, _), (b, _)| a.total_cmp(b)).map(|(_, broker)| broker)
    }

    fn latency_share(&self) -> Option<f64> {
        Some(self.latency_seconds? / self.objective_seconds)
    }
}

impl FlowStatus {
    /// Whether its lag is past the RPO, or past half of it and growing.
    pub fn rpo_at_risk(&self) -> bool {
        let missed = self.concerns.iter().any(|concern| concern.kind == "rpo-missed");
        let share = |growth| if growth > 0.0 { 0.5 } else { 1.0 };
        missed || self.lag.is_some_and(|lag| lag.seconds > self.rpo_seconds * share(lag.growth))
    }
}
