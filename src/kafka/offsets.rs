//! Where partitions' logs start and end.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kafka_protocol::messages::{
    self, ApiKey, ListOffsetsRequest,
    list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic},
};

use super::{
    Client, Error, Outcomes, Partial, Result, Route,
    error::match_up,
    fetch::{READ_COMMITTED, READ_UNCOMMITTED},
    wire::{amount, by_partition, by_topic, grouped, subject},
};
use crate::model::{BrokerId, Partition, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Earliest,
    /// The high watermark.
    Latest,
    /// The end for a `read_committed` consumer: the start of the oldest open transaction.
    LatestCommitted,
}

impl Client {
    /// Asks each leader that `topology` names, all at once.
    pub async fn offsets(
        &self,
        topology: &Topology,
        partitions: &[Partition],
        position: Position,
    ) -> Partial<BTreeMap<Partition, i64>> {
        let leaders = grouped(partitions.iter().map(|p| (leader(topology, p).ok(), p)));
        let asked = leaders.iter().map(|(&leader, partitions)| async move {
            let answers = match leader {
                Some(leader) => self.offsets_at(leader, partitions, position).await,
                None => Err(Error::NoLeader(partitions[0].clone())),
            };
            match_up(ApiKey::ListOffsets, partitions.iter().copied().cloned(), answers)
        });
        let outcomes = join_all(Vec::from_iter(asked)).await.into_iter().flatten();
        outcomes.map(|(partition, offset)| Ok((partition, offset?))).collect()
    }

    /// Looks up a partition's leader afresh.
    pub async fn leader(&self, partition: &Partition) -> Result<BrokerId> {
        leader(&self.topology_of(std::slice::from_ref(&partition.topic)).await?, partition)
    }

    async fn offsets_at(
        &self,
        leader: BrokerId,
        partitions: &[&Partition],
        position: Position,
    ) -> Result<Outcomes<i64>> {
        const CONSUMER: messages::BrokerId = messages::BrokerId(-1);
        let (timestamp, isolation) = match position {
            Position::Earliest => (-2, READ_UNCOMMITTED),
            Position::Latest => (-1, READ_UNCOMMITTED),
            Position::LatestCommitted => (-1, READ_COMMITTED),
        };
        let entry = ListOffsetsPartition::default().with_timestamp(timestamp);
        let entries = partitions.iter().map(|&p| (p, entry.clone().with_partition_index(p.index)));
        let topics = by_topic(entries, |name, entries| {
            ListOffsetsTopic::default().with_name(name).with_partitions(entries)
        });
        let request = ListOffsetsRequest::default()
            .with_replica_id(CONSUMER)
            .with_isolation_level(isolation)
            .with_topics(topics);
        let reply = self.send(Route::Broker(leader), &request).await?;
        let entries = by_partition(reply.topics, |t| (t.name, t.partitions), |p| p.partition_index);
        let outcomes = entries.map(|(partition, entry)| {
            let checked =
                Error::check(ApiKey::ListOffsets, entry.error_code, None, subject(&partition));
            (partition, checked.and_then(|()| amount(ApiKey::ListOffsets, entry.offset)))
        });
        Ok(outcomes.collect())
    }
}

pub(super) fn leader(topology: &Topology, partition: &Partition) -> Result<BrokerId> {
    let placement = topology.placement(partition);
    let placement = placement.ok_or_else(|| Error::unknown(subject(partition)))?;
    placement.leader.ok_or_else(|| Error::NoLeader(partition.clone()))
}
