//! A seeded model of Kafka that drives flyball's real control code. See `docs/simulator.md`.

pub mod chaos;
pub mod flows;
pub mod plant;
mod promises;
pub mod rig;
pub mod scenarios;
mod sidecar;
pub mod stock;
pub mod world;

use std::time::Duration;

use flyball::{model::BrokerId, units::Moment};

/// Simulated time. A bare float, because the event loop does little else than add and compare it.
pub type Seconds = f64;

pub fn moment(time: Seconds) -> Moment {
    Moment(Duration::from_secs_f64(time))
}

pub fn brokers(ids: impl IntoIterator<Item = i32>) -> Vec<BrokerId> {
    ids.into_iter().map(BrokerId).collect()
}
