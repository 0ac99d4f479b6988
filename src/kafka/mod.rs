//! A small Kafka client: only the calls that flyball makes, in the terms of [`crate::model`].
//!
//! [`Client`] routes requests over pooled sockets, and a [`Connection`] keeps one to itself.
//! Each other file adds the calls of one subject.

mod client;
mod configs;
mod connection;
mod consumers;
mod decompress;
mod endpoint;
mod error;
mod fetch;
mod fetchers;
mod group;
mod log_dirs;
mod offsets;
mod pool;
mod produce;
mod quotas;
mod reassignments;
mod records;
mod rights;
mod security;
mod settings;
mod socket;
mod tail;
#[cfg(test)]
mod tests;
mod topics;
mod transaction;
mod versions;
pub(crate) mod wire;

pub use client::{Client, Route};
pub use configs::Configs;
pub use connection::Connection;
pub use consumers::{Coordinated, Group};
pub use endpoint::{Address, Endpoint, EndpointError};
pub use error::{Error, Outcomes, Partial, Result};
pub use group::{Member, Membership, Protocol};
pub use kafka_protocol::{ResponseError as Code, records::Compression};
pub use offsets::Position;
pub use produce::Acks;
pub use quotas::Quotas;
pub use records::{Batch, Record, Transactional};
pub use rights::Rights;
pub use security::Security;
pub(crate) use security::jaas;
pub use tail::Tail;
pub use topics::Replicas;
pub use transaction::Producer;
pub use versions::Outdated;
