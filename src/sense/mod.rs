//! Reads the clusters in the background, so that no tick waits for a broker.

pub mod groups;
pub mod mirror;
