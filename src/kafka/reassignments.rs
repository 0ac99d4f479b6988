//! Moves between brokers, and leader elections.

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, ApiKey, ElectLeadersRequest,
    ListPartitionReassignmentsRequest,
    alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic},
    elect_leaders_request::TopicPartitions,
};

use super::{
    Client, Code, Error, Outcomes, Result, Route,
    error::match_up,
    wire::{CLUSTER, brokers_from, brokers_to, by_partition, by_topic, subject},
};
use crate::model::{BrokerId, Partition, Reassignment, Reassignments};

/// The controller writes at most 10,000 records for one request.
const MAX_BATCH: usize = 5_000;

impl Client {
    pub async fn reassignments(&self) -> Result<Reassignments> {
        let call = ApiKey::ListPartitionReassignments;
        let request = ListPartitionReassignmentsRequest::default()
            .with_topics(None)
            .with_timeout_ms(self.broker_timeout_ms());
        let reply = self.send(Route::Controller, &request).await?;
        Error::check(call, reply.error_code, reply.error_message.as_ref(), CLUSTER)?;
        let moves = by_partition(reply.topics, |t| (t.name, t.partitions), |p| p.partition_index);
        let moves = moves.map(|(partition, entry)| {
            let reassignment = Reassignment {
                replicas: brokers_from(&entry.replicas),
                adding: brokers_from(&entry.adding_replicas),
                removing: brokers_from(&entry.removing_replicas),
            };
            (partition, reassignment)
        });
        Ok(moves.collect())
    }

    /// Starts a move to each list of replicas. `None` cancels, and succeeds if nothing is moving.
    pub async fn reassign(&self, targets: &BTreeMap<Partition, Option<Vec<BrokerId>>>) -> Outcomes {
        let mut outcomes = Outcomes::new();
        for batch in Vec::from_iter(targets).chunks(MAX_BATCH) {
            let answers = self.reassign_batch(batch).await;
            let asked = batch.iter().map(|&(partition, _)| partition.clone());
            outcomes.extend(match_up(ApiKey::AlterPartitionReassignments, asked, answers));
        }
        outcomes
    }

    /// Succeeds for a partition whose preferred replica leads already.
    pub async fn elect_preferred_leaders(&self, partitions: &[Partition]) -> Outcomes {
        let mut outcomes = Outcomes::new();
        for batch in partitions.chunks(MAX_BATCH) {
            let answers = self.elect_batch(batch).await;
            outcomes.extend(match_up(ApiKey::ElectLeaders, batch.iter().cloned(), answers));
        }
        outcomes
    }

    async fn reassign_batch(
        &self,
        targets: &[(&Partition, &Option<Vec<BrokerId>>)],
    ) -> Result<Outcomes> {
        let call = ApiKey::AlterPartitionReassignments;
        let entries = targets.iter().map(|&(partition, replicas)| {
            let entry = ReassignablePartition::default()
                .with_partition_index(partition.index)
                .with_replicas(replicas.as_deref().map(brokers_to));
            (partition, entry)
        });
        let topics = by_topic(entries, |name, entries| {
            ReassignableTopic::default().with_name(name).with_partitions(entries)
        });
        let request = AlterPartitionReassignmentsRequest::default()
            .with_topics(topics)
            .with_timeout_ms(self.broker_timeout_ms());
        let reply = self.send(Route::Controller, &request).await?;
        Error::check(call, reply.error_code, reply.error_message.as_ref(), CLUSTER)?;
        let entries =
            by_partition(reply.responses, |t| (t.name, t.partitions), |p| p.partition_index);
        let outcomes = entries.map(|(partition, entry)| {
            let code = unless(entry.error_code, Code::NoReassignmentInProgress);
            let outcome =
                Error::check(call, code, entry.error_message.as_ref(), subject(&partition));
            (partition, outcome)
        });
        Ok(outcomes.collect())
    }

    async fn elect_batch(&self, partitions: &[Partition]) -> Result<Outcomes> {
        let call = ApiKey::ElectLeaders;
        let topics = by_topic(partitions.iter().map(|p| (p, p.index)), |name, indexes| {
            TopicPartitions::default().with_topic(name).with_partitions(indexes)
        });
        let request = ElectLeadersRequest::default()
            .with_topic_partitions(Some(topics))
            .with_timeout_ms(self.broker_timeout_ms());
        let reply = self.send(Route::Controller, &request).await?;
        Error::check(call, reply.error_code, None, CLUSTER)?;
        let topics = reply.replica_election_results;
        let entries = by_partition(topics, |t| (t.topic, t.partition_result), |p| p.partition_id);
        let outcomes = entries.map(|(partition, entry)| {
            let code = unless(entry.error_code, Code::ElectionNotNeeded);
            let outcome =
                Error::check(call, code, entry.error_message.as_ref(), subject(&partition));
            (partition, outcome)
        });
        Ok(outcomes.collect())
    }
}

fn unless(code: i16, harmless: Code) -> i16 {
    if code == harmless.code() { 0 } else { code }
}
