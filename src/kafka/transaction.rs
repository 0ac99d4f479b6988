//! A transactional producer that writes one batch in each transaction.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::{
    messages::{
        AddPartitionsToTxnRequest, EndTxnRequest, InitProducerIdRequest, ProducerId,
        TransactionalId, add_partitions_to_txn_request::AddPartitionsToTxnTopic,
    },
    protocol::Request,
};
use tokio::time::{Instant, sleep};

use super::{
    Batch, Client, Code, Compression, Coordinated, Error, Result, Route, Transactional,
    versions::key,
    wire::{millis, subject, text, topic_name},
};
use crate::model::{BrokerId, Partition};

/// An open transaction hides all later records from readers, so a dead writer's must end soon.
const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to wait for the coordinator to finish the last transaction before asking again.
const SETTLE: Duration = Duration::from_millis(10);

/// One epoch of a transactional id.
#[derive(Debug)]
pub struct Producer {
    coordinator: Coordinator,
    producer_id: ProducerId,
    epoch: i16,
    sequence: i32,
    partition: Partition,
}

#[derive(Debug)]
struct Coordinator {
    client: Client,
    broker: BrokerId,
    id: String,
}

impl Client {
    /// Fences every earlier producer with this id, and ends the transaction it left open.
    pub async fn transactional_producer(&self, id: &str, partition: Partition) -> Result<Producer> {
        let broker = self.coordinator(Coordinated::Transaction, id).await?;
        let coordinator = Coordinator { client: self.clone(), broker, id: id.to_owned() };
        let request = InitProducerIdRequest::default()
            .with_transactional_id(Some(coordinator.transactional_id()))
            .with_transaction_timeout_ms(millis(TRANSACTION_TIMEOUT))
            .with_producer_id(ProducerId(-1))
            .with_producer_epoch(-1);
        let reply = coordinator.ask(&request, &partition, |reply| reply.error_code).await?;
        let (producer_id, epoch) = (reply.producer_id, reply.producer_epoch);
        Ok(Producer { coordinator, producer_id, epoch, sequence: 0, partition })
    }
}

impl Producer {
    /// Commits the records, and gives the first one's offset.
    ///
    /// Only success gives the producer back. After anything else, its transaction may be open or
    /// committed, and only a new epoch settles which.
    pub async fn commit(mut self, records: Vec<(Bytes, Option<Bytes>)>) -> Result<(Self, i64)> {
        let writer = Transactional {
            id: &self.coordinator.id,
            producer_id: self.producer_id.0,
            producer_epoch: self.epoch,
            sequence: self.sequence,
        };
        // Sequences wrap from the largest `i32` to zero.
        self.sequence = self.sequence.wrapping_add(records.len() as i32) & i32::MAX;
        let records = records.into_iter().map(|(key, value)| (Some(key), value));
        let batch = Batch::compressed(records, Some(writer), Compression::Zstd)?;
        self.begin().await?;
        let offset = self.coordinator.client.produce(&self.partition, batch).await?;
        self.end().await?;
        Ok((self, offset))
    }

    async fn begin(&self) -> Result<()> {
        let topic = AddPartitionsToTxnTopic::default()
            .with_name(topic_name(&self.partition.topic))
            .with_partitions(vec![self.partition.index]);
        let request = AddPartitionsToTxnRequest::default()
            .with_v3_and_below_transactional_id(self.coordinator.transactional_id())
            .with_v3_and_below_producer_id(self.producer_id)
            .with_v3_and_below_producer_epoch(self.epoch)
            .with_v3_and_below_topics(vec![topic]);
        let asked = self.coordinator.ask(&request, &self.partition, |reply| {
            let topics = reply.results_by_topic_v3_and_below.iter();
            let result = topics.flat_map(|topic| &topic.results_by_partition).next();
            result.map_or(Code::UnknownServerError.code(), |result| result.partition_error_code)
        });
        asked.await.map(drop)
    }

    async fn end(&self) -> Result<()> {
        let request = EndTxnRequest::default()
            .with_transactional_id(self.coordinator.transactional_id())
            .with_producer_id(self.producer_id)
            .with_producer_epoch(self.epoch)
            .with_committed(true);
        self.coordinator.ask(&request, &self.partition, |reply| reply.error_code).await.map(drop)
    }
}

impl Coordinator {
    async fn ask<R: Request>(
        &self,
        request: &R,
        partition: &Partition,
        code: fn(&R::Response) -> i16,
    ) -> Result<R::Response> {
        let deadline = Instant::now() + self.client.timeout();
        loop {
            let reply = self.client.send(Route::Broker(self.broker), request).await?;
            if code(&reply) != Code::ConcurrentTransactions.code() || Instant::now() > deadline {
                Error::check(key::<R>(), code(&reply), None, subject(partition))?;
                return Ok(reply);
            }
            sleep(SETTLE).await;
        }
    }

    fn transactional_id(&self) -> TransactionalId {
        TransactionalId(text(&self.id))
    }
}
