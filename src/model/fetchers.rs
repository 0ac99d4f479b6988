//! The threads with which a follower fetches from each of its leaders.

use std::iter::successors;

use crate::units::Bytes;

pub const FETCHER_THREADS: &str = "num.replica.fetchers";
pub const FETCH_RESPONSE_BYTES: &str = "replica.fetch.response.max.bytes";

/// One broker's `num.replica.fetchers`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fetchers {
    /// What was set at run time on the broker itself.
    pub own: Option<u32>,
    /// What it has without that.
    pub inherited: u32,
    /// What it starts with: the value in `server.properties`, or else Kafka's default.
    pub in_file: u32,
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
    ///
    /// Stays within twice the broker's file. A KRaft broker that restarts with more stored refuses
    /// every dynamic setting, throttles and `min.insync.replicas` among them.
    pub fn raise(self, usual: u32, broker: Fetchers) -> u32 {
        let most = self.threads.min(broker.in_file.saturating_mul(2));
        let fits = |&threads: &u32| {
            threads <= most && u64::from(threads) * broker.response.0 <= self.memory.0
        };
        let doublings = successors(Some(usual.max(1)), |threads| threads.checked_mul(2));
        doublings.take_while(fits).last().unwrap_or(usual)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_double_within_every_bound_and_are_never_lowered() {
        let bound = FetcherBound { threads: 8, memory: Bytes::mib(512) };
        for (brokers, in_file, usual, raised) in [
            (4, 1, 1, 2),
            (4, 1, 2, 2),
            (4, 3, 3, 6),
            (4, 4, 2, 8),
            (4, 6, 6, 6),
            (4, 12, 12, 12),
            (13, 4, 2, 4),
            (99, 2, 2, 2),
        ] {
            let (inherited, running, response) = (usual, usual, Bytes::mib(10));
            let broker = Fetchers { own: None, inherited, in_file, running, response };
            assert_eq!(bound.per_leader(brokers).raise(usual, broker), raised, "{broker:?}");
        }
    }
}
