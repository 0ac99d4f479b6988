//! Audits replication and mirroring settings: [`gather`] reads the facts, and pure checks judge
//! them. Nothing is created or changed.

mod checks;
mod facts;
mod finding;
mod gather;
mod measures;
mod producer;
mod report;
mod tool;

pub use gather::{Error, gather};
pub use report::Report;
