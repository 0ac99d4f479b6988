//! The threads with which a follower fetches from each of its leaders.

use std::iter::successors;

use crate::units::Bytes;

pub const FETCHER_THREADS: &str = "num.replica.fetchers";
pub const FETCH_RESPONSE_BYTES: &str = "replica.fetch.response.max.bytes";

/// One broker's `num.replica.fetchers`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fetchers {
    /// What was set at run time on the broker itself.
    pub own: Option<u32>,
    /// What it has without that.
    pub inherited: u32,
    /// What it runs. That differs from `own` until a change arrives, and after a restart that
    /// refused it.
    pub running: u32,
    /// The most that one thread holds at a time.
    pub response: Bytes,
}

/// How far a destination's fetcher threads may be raised.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FetcherBound {
    pub threads: u32,
    /// For the responses that its threads hold together.
    pub memory: Bytes,
}

impl FetcherBound {
    /// The part of the bound for each leader that a broker may follow, in a cluster of `brokers`.
    pub fn per_leader(self, brokers: usize) -> Self {
        Self { memory: Bytes(self.memory.0 / (brokers.max(2) as u64 - 1)), ..self }
    }

    /// Only ever doubles, as that never puts two partitions on one thread that had one each.
    pub fn raise(self, usual: u32, response: Bytes) -> u32 {
        let fits = |&threads: &u32| {
            threads <= self.threads && u64::from(threads) * response.0 <= self.memory.0
        };
        let doublings = successors(Some(usual.max(1)), |threads| threads.checked_mul(2));
        doublings.take_while(fits).last().unwrap_or(usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_double_within_both_bounds_and_are_never_lowered() {
        let bound = FetcherBound { threads: 8, memory: Bytes::mib(512) };
        for (brokers, usual, raised) in [(4, 1, 8), (4, 3, 6), (4, 12, 12), (13, 1, 4), (99, 2, 2)]
        {
            assert_eq!(bound.per_leader(brokers).raise(usual, Bytes::mib(10)), raised);
        }
    }
}
