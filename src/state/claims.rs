//! The journal's records of the settings that flyball has taken over.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Record;
use crate::{
    model::{BrokerId, ClusterId, Limit, Topic},
    units::Rate,
};

/// Every rate that flyball writes ends in these digits (FLY on a phone). So it can tell its own
/// value from a person's after a crash, and no change of rate has to wait for the journal.
const SIGNATURE: u64 = 359;
/// The leader rate that parks a move. Any more would let some of it through on a quiet broker.
const PARKED: u64 = 1;

/// The value to write for a rate: signed, and less than 1 kB/s under it.
pub fn signed(rate: Rate) -> u64 {
    match (rate.bytes_per_second() as u64).checked_sub(SIGNATURE) {
        Some(rest) => rest / 1000 * 1000 + SIGNATURE,
        None => PARKED,
    }
}

pub fn is_signed(value: u64) -> bool {
    value % 1000 == SIGNATURE || value == PARKED
}

/// A throttle rate or quota that flyball may change, and must put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LimitClaim {
    pub cluster: ClusterId,
    pub limit: Limit,
    pub original: Option<u64>,
    /// The rate that a move's submitter set. It ends with the move.
    pub submitted: Option<u64>,
}

impl Record for LimitClaim {
    const KIND: &'static str = "limit";
}

impl LimitClaim {
    pub fn name(cluster: &ClusterId, limit: &Limit) -> String {
        format!("{limit} in {cluster}")
    }
}

/// The partitions of a topic whose throttle list entries flyball may change, and must remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListClaim {
    pub topic: Topic,
    pub partitions: BTreeSet<i32>,
}

impl Record for ListClaim {
    const KIND: &'static str = "list";
}

/// A broker's `num.replica.fetchers`, which flyball may raise, and must put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FetcherClaim {
    pub broker: BrokerId,
    pub original: Option<u32>,
    /// The values that flyball may have written. They are too small to be signed.
    pub steps: BTreeSet<u32>,
}

impl Record for FetcherClaim {
    const KIND: &'static str = "fetchers";
}
