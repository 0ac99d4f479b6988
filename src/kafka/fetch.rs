//! Reads committed records.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use kafka_protocol::messages::{
    ApiKey, FetchRequest, FetchResponse,
    fetch_request::{FetchPartition, FetchTopic},
    fetch_response::PartitionData,
};

use super::{
    Client, Error, Outcomes, Record, Result, Route,
    error::match_up,
    records::committed,
    wire::{CLUSTER, by_partition, by_topic, millis, subject},
};
use crate::model::{BrokerId, Partition};

pub(super) const READ_UNCOMMITTED: i8 = 0;
pub(super) const READ_COMMITTED: i8 = 1;
/// Bytes for eight transaction markers.
const GLANCE: i32 = 8 * 78;

/// The offset to read next in each partition.
pub(super) type Positions = BTreeMap<Partition, i64>;

pub(super) struct Fetched {
    pub records: Vec<Record>,
    pub next: i64,
    /// Where the committed records end.
    pub end: i64,
}

impl Client {
    /// The committed records from `offset` to the end of its batch. Empty at the end of the log,
    /// and for a batch that was aborted or only ends a transaction. With the offset after it.
    pub async fn records_at(
        &self,
        leader: BrokerId,
        partition: &Partition,
        offset: i64,
    ) -> Result<(Vec<Record>, i64)> {
        let positions = Positions::from([(partition.clone(), offset)]);
        // A broker sends the first batch whole, however small the limit.
        let request = request(&positions, Duration::ZERO, 1);
        let reply = self.send(Route::Broker(leader), &request).await;
        let fetched = outcomes(&positions, reply).pop_first().expect("each partition has a result");
        fetched.1.map(|fetched| (fetched.records, fetched.next))
    }

    /// The offsets from each position on that hold no committed record, as far as a small read
    /// shows. Partitions with none, and those that cannot be read, are left out.
    pub async fn markers_at(
        &self,
        leader: BrokerId,
        positions: BTreeMap<Partition, i64>,
    ) -> Vec<(Partition, Range<i64>)> {
        let in_all = i32::try_from(positions.len()).unwrap_or(i32::MAX).saturating_mul(GLANCE);
        let request = request(&positions, Duration::ZERO, GLANCE).with_max_bytes(in_all);
        let reply = self.send(Route::Broker(leader), &request).await;
        let spans = outcomes(&positions, reply).into_iter().filter_map(|(partition, fetched)| {
            let Fetched { records, next, .. } = fetched.ok()?;
            let span = positions[&partition]..records.first().map_or(next, |first| first.offset);
            (!span.is_empty()).then_some((partition, span))
        });
        spans.collect()
    }
}

pub(super) fn request(positions: &Positions, wait: Duration, max_bytes: i32) -> FetchRequest {
    let entries = positions.iter().map(|(partition, &offset)| {
        let entry = FetchPartition::default()
            .with_partition(partition.index)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(max_bytes);
        (partition, entry)
    });
    let topics = by_topic(entries, |name, entries| {
        FetchTopic::default().with_topic(name).with_partitions(entries)
    });
    FetchRequest::default()
        .with_max_wait_ms(millis(wait))
        .with_min_bytes(1)
        .with_max_bytes(max_bytes)
        .with_isolation_level(READ_COMMITTED)
        .with_topics(topics)
}

pub(super) fn outcomes(positions: &Positions, reply: Result<FetchResponse>) -> Outcomes<Fetched> {
    let answers = reply.and_then(|reply| {
        Error::check(ApiKey::Fetch, reply.error_code, None, CLUSTER)?;
        let entries =
            by_partition(reply.responses, |t| (t.topic, t.partitions), |p| p.partition_index);
        let answers = entries.filter_map(|(partition, entry)| {
            let fetched = fetched(&partition, *positions.get(&partition)?, entry);
            Some((partition, fetched))
        });
        Ok(answers.collect())
    });
    match_up(ApiKey::Fetch, positions.keys().cloned(), answers)
}

fn fetched(partition: &Partition, offset: i64, entry: PartitionData) -> Result<Fetched> {
    Error::check(ApiKey::Fetch, entry.error_code, None, subject(partition))?;
    let log = entry.records.unwrap_or_default();
    let aborted = entry.aborted_transactions.unwrap_or_default();
    let (records, next) = committed(partition.index, offset, log, aborted)?;
    Ok(Fetched { records, next, end: entry.last_stable_offset })
}
