//! Writes batches. Nothing is retried.

use kafka_protocol::messages::{
    ApiKey, ProduceRequest, ProduceResponse, TransactionalId,
    produce_request::{PartitionProduceData, TopicProduceData},
};

use super::{
    Batch, Client, Connection, Error, Outcomes, Result, Route,
    error::match_up,
    wire::{by_partition, by_topic, subject, text},
};
use crate::model::Partition;

/// Who must have a write before it is answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Acks {
    Leader = 1,
    All = -1,
}

impl Client {
    /// Writes to the partition's leader, and gives the offset of the batch's first record.
    pub async fn produce(&self, partition: &Partition, batch: Batch) -> Result<i64> {
        let batches = [(partition.clone(), batch)];
        let leader = Route::Broker(self.leader(partition).await?);
        let reply =
            self.send(leader, &request(&batches, Acks::All, self.broker_timeout_ms())).await?;
        outcomes(&batches, reply).pop_first().expect("each partition gets a result").1
    }
}

impl Connection {
    /// Writes to several partitions that this broker leads, in one request.
    pub async fn produce(
        &mut self,
        batches: &[(Partition, Batch)],
        acks: Acks,
    ) -> Result<Outcomes<i64>> {
        let request = request(batches, acks, self.client.broker_timeout_ms());
        Ok(outcomes(batches, self.send(&request).await?))
    }
}

fn request(batches: &[(Partition, Batch)], acks: Acks, timeout_ms: i32) -> ProduceRequest {
    let entries = batches.iter().map(|(partition, batch)| {
        let entry = PartitionProduceData::default()
            .with_index(partition.index)
            .with_records(Some(batch.bytes.clone()));
        (partition, entry)
    });
    let topics = by_topic(entries, |name, entries| {
        TopicProduceData::default().with_name(name).with_partition_data(entries)
    });
    let transactional_id = batches.iter().find_map(|(_, batch)| batch.transactional_id.as_ref());
    ProduceRequest::default()
        .with_transactional_id(transactional_id.map(|id| TransactionalId(text(id))))
        .with_acks(acks as i16)
        .with_timeout_ms(timeout_ms)
        .with_topic_data(topics)
}

fn outcomes(batches: &[(Partition, Batch)], reply: ProduceResponse) -> Outcomes<i64> {
    let call = ApiKey::Produce;
    let entries = by_partition(reply.responses, |t| (t.name, t.partition_responses), |p| p.index);
    let answers = entries.map(|(partition, entry)| {
        let checked =
            Error::check(call, entry.error_code, entry.error_message.as_ref(), subject(&partition));
        (partition, checked.map(|()| entry.base_offset))
    });
    match_up(call, batches.iter().map(|(partition, _)| partition.clone()), Ok(answers.collect()))
}
