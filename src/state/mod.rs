//! What flyball keeps in Kafka: one compacted topic of records, and who may act on them.

mod ballot;
mod batch;
mod campaign;
pub mod claims;
mod election;
mod error;
mod follower;
mod journal;
mod lease;
mod overrides;
mod record;
#[cfg(test)]
mod sample;
mod store;
mod topic;
mod view;

pub use ballot::{Candidate, Preference, Terms};
pub use batch::Batch;
pub use election::{Election, GROUP_PREFIX, Roster};
pub use error::Error;
pub use journal::Journal;
pub use lease::Lease;
pub use overrides::operator;
pub use record::{Fault, Record};
pub use store::Store;
pub use topic::{MOST_REPLICAS, topic_configs};
pub use view::View;
