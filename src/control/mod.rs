//! The pure core: time and observations in, a decision out. No I/O, clock or async.

mod aim;
pub mod budget;
mod controller;
pub mod gate;
pub mod headroom;
pub mod lag;
pub mod mirrors;
pub mod moves;
pub mod peers;
pub mod plans;
pub mod policy;

pub use controller::{Controller, Mandate};
