//! What the operator asks for.

use std::{collections::BTreeMap, time::Duration};

use super::{BrokerId, Crossing, FetcherBound};
use crate::units::Rate;

/// The limits in force at one tick: the configuration, the time of week and any overrides.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The latency that 99% of live requests should stay under. Derived when not stated.
    pub latency: Option<Duration>,
    /// Whether there is no probe, so that the guards are the objective.
    pub guards_alone: bool,
    /// A cap on each broker's background traffic.
    pub max_rate: Option<Rate>,
    /// Tighter caps for single brokers of the cluster whose moves are governed.
    pub broker_max_rates: BTreeMap<BrokerId, Rate>,
    /// Caps on what the moves copy between racks, all brokers together.
    pub rack_budgets: BTreeMap<Crossing, Rate>,
    /// Set if destinations are to get more fetcher threads.
    pub fetchers: Option<FetcherBound>,
    /// Whether other people's moves may be parked to give them a window.
    pub park: bool,
    /// Start no new moves.
    pub hold_new_moves: bool,
    /// Keep every rate at its floor.
    pub paused: bool,
}

impl Policy {
    /// Whether the operator has said what to protect.
    pub fn has_objective(&self) -> bool {
        self.latency.is_some() || self.guards_alone
    }
}
