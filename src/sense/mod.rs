//! Reads the clusters in the background, so that no tick waits for a broker.

mod board;
mod cluster;
mod exposition;
pub mod groups;
mod guards;
mod layout;
mod logs;
pub mod meter;
pub mod mirror;
pub mod probe;
mod refills;

pub use board::{Focus, NotLive};
pub use cluster::ClusterSensor;
