//! Figures that follow from the facts, for the checks and the report alike.

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use itertools::Itertools;

use super::{
    facts::{Facts, Site, key},
    producer::{Producer, Trip},
};
use crate::{
    model::{BrokerId, Lane, Partition},
    units::{Bytes, Rate},
};

/// The quickest writes from one leader, from this machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Floor {
    pub leader: BrokerId,
    pub follower: BrokerId,
    pub acks_one: Duration,
    pub acks_all: Duration,
}

impl Floor {
    /// What the follower adds, which is about the round trip between the two.
    pub fn replication(&self) -> Duration {
        self.acks_all.saturating_sub(self.acks_one)
    }
}

/// A producer, and how far it is from its cluster.
pub struct Writer<'a> {
    pub site: &'a Site,
    pub producer: &'a Producer,
    pub trip: Trip,
    /// The ingest of its busiest partition, for a mirror.
    pub busiest: Option<Rate>,
}

/// The partitions on each of a follower's fetcher threads, by leader and thread.
pub type Threads = BTreeMap<(BrokerId, u32), Vec<Partition>>;

impl Site {
    pub fn floors(&self) -> impl Iterator<Item = Floor> {
        self.writes.iter().filter_map(|(&Lane { leader, follower }, &acks_all)| {
            let acks_one = *self.writes.get(&Lane { leader, follower: None })?;
            Some(Floor { leader, follower: follower?, acks_one, acks_all })
        })
    }

    /// The slowest floor from each rack to each, or none where brokers have no racks.
    pub fn rack_floors(&self) -> BTreeMap<(&str, &str), Floor> {
        let rack = |broker| self.topology().rack(broker);
        let racked =
            self.floors().filter_map(|it| Some((rack(it.leader).zip(rack(it.follower))?, it)));
        racked.into_grouping_map().max_by_key(|_, floor| floor.replication()).into_iter().collect()
    }

    /// To the farthest broker, and from the leader that waits longest.
    fn trip(&self) -> Option<Trip> {
        let replication = self.floors().map(|floor| floor.replication()).max().unwrap_or_default();
        Some(Trip { network: *self.round_trips.values().max()?, replication })
    }

    pub fn leaders(&self) -> HashMap<BrokerId, usize> {
        self.user_partitions().filter_map(|(_, placement)| placement.leader).counts()
    }

    pub fn fetcher_threads(&self) -> BTreeMap<BrokerId, Threads> {
        let mut followers = BTreeMap::<_, Threads>::new();
        for (partition, placement) in self.user_partitions() {
            let Some(leader) = placement.leader else { continue };
            for &follower in placement.replicas.iter().filter(|&&replica| replica != leader) {
                let Some(threads) = self.broker_value(follower, key::FETCHER_THREADS) else {
                    continue;
                };
                let thread = (leader, partition.fetcher_thread(threads));
                followers
                    .entry(follower)
                    .or_default()
                    .entry(thread)
                    .or_default()
                    .push(partition.clone());
            }
        }
        followers
    }

    /// What a follower's threads hold when every response is full. A response's first batch comes
    /// whole, whatever the limits.
    pub fn fetch_memory(&self, follower: BrokerId, threads: &Threads) -> Option<Bytes> {
        let each: u64 = self.broker_value(follower, key::FETCH_BYTES)?;
        let response: u64 = self.broker_value(follower, key::FETCH_RESPONSE_BYTES)?;
        let fullest = |partitions: &Vec<Partition>| {
            let batches = partitions
                .iter()
                .filter_map(|it| self.topic_value(&it.topic, key::TOPIC_MESSAGE_BYTES));
            Bytes(batches.fold(response.min(each * partitions.len() as u64), u64::max))
        };
        Some(threads.values().map(fullest).sum())
    }
}

impl Facts {
    pub fn writers(&self) -> impl Iterator<Item = Writer<'_>> {
        let plain = self.producers.iter().map(|(cluster, producer)| (cluster, producer, None));
        let mirrors = self.mirrors.iter().map(|mirror| {
            let busiest = self.mirrored(mirror).into_iter().map(|(_, ingest)| ingest).max();
            (&mirror.target, &mirror.producer, Some(busiest.unwrap_or_default()))
        });
        plain.chain(mirrors).filter_map(|(cluster, producer, busiest)| {
            let site = &self.sites[cluster];
            Some(Writer { site, producer, trip: site.trip()?, busiest })
        })
    }
}
