//! Tests against real Kafka. They share one binary so that the lab can limit how many run at once.

mod controls;
mod doctor;
mod faults;
mod fetchers;
mod groups;
mod guards;
mod lab;
mod mirrors;
mod plans;
mod probe;
mod production;
mod report;
mod security;
mod state;
mod stretch;
mod wire;

const BINARY: &str = env!("CARGO_BIN_EXE_flyball");
