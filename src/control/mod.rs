//! The pure core: time and observations in, a decision out. No I/O, clock or async.

pub mod budget;
pub mod gate;
pub mod lag;
pub mod mirrors;
pub mod plans;
pub mod policy;
