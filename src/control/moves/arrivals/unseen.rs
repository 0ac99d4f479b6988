//! Finds the moves that were over before they were seen.
//!
//! A tool lists every partition of its plan, and sets rates on all their brokers. Partitions that
//! are empty, reordered or already in place never show as moving, but their throttles came with
//! the move all the same, and end with it.

use std::collections::BTreeSet;

use super::{Arrivals, CLAIMING, entries};
use crate::{
    control::moves::transfer::Move,
    model::{BrokerId, Partition, Settings, Topic, Topology},
    units::Moment,
};

impl Arrivals {
    /// Whether entries from `listed_at`, and the rates of `holders`, were a governed move's.
    fn is_claimed(&self, partition: &Partition, listed_at: Moment, holders: &[BrokerId]) -> bool {
        self.governed.get(partition).is_some_and(|(at, brokers)| {
            *at >= listed_at.min(self.watched)
                && holders.iter().all(|holder| brokers.contains(holder))
        })
    }

    pub(super) fn find_unseen(
        &mut self,
        now: Moment,
        before: &Topology,
        after: &Topology,
        moves: &[Move],
    ) {
        let newly_listed = |partition| {
            let holders = after.placement(partition).map_or(&[][..], |it| &it.replicas);
            self.listed_at(now, partition).filter(|&at| !self.is_claimed(partition, at, holders))
        };
        let idle = self.listed.keys().filter_map(|partition| {
            let at = newly_listed(partition)?;
            let (was, is) = (before.placement(partition)?, after.placement(partition)?);
            let settled = is.replicas.iter().all(|broker| is.in_sync.contains(broker));
            settled.then_some((partition, at, &was.replicas, &is.replicas))
        });
        let idle = Vec::from_iter(idle);
        // A topic's list is one value, so entries that appeared together have one author.
        let begun = moves.iter().filter(|moving| !moving.own).map(|moving| &moving.partition);
        let ended = idle.iter().filter(|(_, _, was, is)| was != is).map(|entry| entry.0);
        let plans: BTreeSet<_> =
            begun.chain(ended).filter_map(|p| Some((&p.topic, newly_listed(p)?))).collect();
        for &(partition, at, was, is) in &idle {
            // The entries of the partitions that did move may be older, or gone already.
            let with_a_change =
                at == now && rearranged(&partition.topic, before, after).next().is_some();
            if with_a_change || plans.contains(&(&partition.topic, at)) {
                self.unseen.insert(partition.clone(), (now, [&was[..], is].concat()));
            }
        }
    }

    /// A partition can pass through a broker between two readings, and only its entries say so.
    pub(super) fn add_listed_brokers(&mut self, lists: &Settings) {
        for (partition, broker) in entries(lists) {
            if let Some((_, brokers)) = self.unseen.get_mut(&partition)
                && !brokers.contains(&broker)
            {
                brokers.push(broker);
            }
        }
    }

    pub(super) fn note_clean_ups(&mut self, now: Moment) {
        let ended = self.governed.iter().filter(|(_, (at, _))| *at < self.watched);
        let ended = ended.filter(|(_, (at, _))| now.since(*at) <= CLAIMING).chain(&self.unseen);
        self.cleaned.extend(ended.map(|(partition, _)| (partition.topic.clone(), now)));
        self.cleaned.retain(|_, at| now.since(*at) <= CLAIMING);
    }

    /// A move that begins and ends while its topic's lists are being cleaned up leaves no new
    /// entries to be known by. Only its replicas tell of it.
    pub(super) fn find_overtaken(
        &mut self,
        now: Moment,
        before: &Topology,
        after: &Topology,
        moves: &[Move],
    ) {
        for topic in self.cleaned.keys() {
            for (partition, brokers) in rearranged(topic, before, after) {
                if !self.was_moving(&partition)
                    && moves.iter().all(|moving| moving.partition != partition)
                {
                    self.unseen.insert(partition, (now, brokers));
                }
            }
        }
    }
}

/// The partitions whose replicas have changed, and their brokers before and after.
fn rearranged(
    topic: &Topic,
    before: &Topology,
    after: &Topology,
) -> impl Iterator<Item = (Partition, Vec<BrokerId>)> {
    let both = before.topics.get(topic).zip(after.topics.get(topic));
    let pairs = both.into_iter().flat_map(|(was, is)| (0..).zip(was.iter().zip(is.iter())));
    pairs.filter(|(_, (was, is))| was.replicas != is.replicas).map(|(index, (was, is))| {
        (Partition::new(topic.clone(), index), [&was.replicas[..], &is.replicas].concat())
    })
}
