//! flyball paces Kafka reassignments and MirrorMaker 2 flows by what live traffic feels.
//!
//! Data flows one way, once a second:
//!
//! ```text
//! sense ──Observation──▶ control ──Decision──▶ actuate ──▶ Kafka
//!                                     └──────▶ report
//! ```

pub mod access;
pub mod actuate;
pub mod cli;
pub mod clock;
pub mod config;
pub mod control;
pub mod doctor;
mod json;
pub mod kafka;
pub mod model;
pub mod plan;
pub mod report;
mod rotating;
pub mod sense;
pub mod sidecar;
mod sorted;
pub mod state;
pub mod units;
pub mod web;
