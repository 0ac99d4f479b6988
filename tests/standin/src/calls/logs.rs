//! Sizes, offsets and records. Only the state topic keeps what is written to it.

use std::time::UNIX_EPOCH;

use bytes::{Bytes, BytesMut};
use kafka_protocol::{
    messages::{
        add_partitions_to_txn_response::*, describe_log_dirs_response::*, fetch_response::*,
        list_offsets_response::*, produce_response::*, *,
    },
    records::*,
};

use super::text;
use crate::model::{Model, RECORD_BYTES, Topic};

const DISK_BYTES: i64 = 1 << 45;
const EARLIEST: i64 = -2;

pub fn sizes(
    model: &Model,
    broker: i32,
    request: DescribeLogDirsRequest,
) -> DescribeLogDirsResponse {
    let held = |name: &str, topic: &Topic, only: Option<&[i32]>| {
        let partitions = (0..).zip(&topic.partitions).filter_map(|(index, partition)| {
            let share =
                partition.held_by(broker).filter(|_| only.is_none_or(|it| it.contains(&index)))?;
            let size = ((topic.end() * RECORD_BYTES) as f64 * share) as i64;
            Some(
                DescribeLogDirsPartition::default()
                    .with_partition_index(index)
                    .with_partition_size(size),
            )
        });
        let partitions = Some(Vec::from_iter(partitions)).filter(|held| !held.is_empty())?;
        Some(DescribeLogDirsTopic::default().with_name(text(name)).with_partitions(partitions))
    };
    let topics = match &request.topics {
        None => model.topics.iter().filter_map(|(name, topic)| held(name, topic, None)).collect(),
        Some(topics) => (topics.iter())
            .filter_map(|it| {
                held(&it.topic, model.topics.get(it.topic.as_str())?, Some(&it.partitions))
            })
            .collect(),
    };
    let dir = DescribeLogDirsResult::default().with_log_dir(text("/data")).with_topics(topics);
    let dir = dir.with_total_bytes(DISK_BYTES).with_usable_bytes(DISK_BYTES);
    DescribeLogDirsResponse::default().with_results(vec![dir])
}

pub fn offsets(model: &Model, request: ListOffsetsRequest) -> ListOffsetsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let end = model.topics.get(topic.name.as_str()).map_or(0, Topic::end);
        let partitions = topic.partitions.iter().map(|wanted| {
            ListOffsetsPartitionResponse::default()
                .with_partition_index(wanted.partition_index)
                .with_offset(if wanted.timestamp == EARLIEST { 0 } else { end })
        });
        ListOffsetsTopicResponse::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
    });
    ListOffsetsResponse::default().with_topics(topics.collect())
}

pub fn produce(model: &mut Model, request: ProduceRequest) -> ProduceResponse {
    let topics = request.topic_data.into_iter().map(|data| {
        let partitions = data.partition_data.into_iter().map(|written| {
            let topic = model.topics.get_mut(data.name.as_str()).unwrap();
            let (first, batch) = (topic.end(), written.records.unwrap());
            if let Some(log) = &mut topic.log {
                // A batch starts with its first offset, and its header ends with its count.
                let count = i32::from_be_bytes(batch[57..61].try_into().unwrap());
                log.insert(
                    first + i64::from(count),
                    [&first.to_be_bytes(), &batch[8..]].concat().into(),
                );
            }
            PartitionProduceResponse::default().with_index(written.index).with_base_offset(first)
        });
        TopicProduceResponse::default()
            .with_partition_responses(partitions.collect())
            .with_name(data.name)
    });
    ProduceResponse::default().with_responses(topics.collect())
}

pub fn begin_transaction(_: AddPartitionsToTxnRequest) -> AddPartitionsToTxnResponse {
    let added = vec![AddPartitionsToTxnPartitionResult::default()];
    let topic = AddPartitionsToTxnTopicResult::default().with_results_by_partition(added);
    AddPartitionsToTxnResponse::default().with_results_by_topic_v3_and_below(vec![topic])
}

pub fn has_records(model: &Model, request: &FetchRequest) -> bool {
    request.topics.iter().any(|wanted| {
        let end = model.topics.get(wanted.topic.as_str()).map_or(0, Topic::end);
        wanted.partitions.iter().any(|partition| partition.fetch_offset < end)
    })
}

pub fn fetch(model: &Model, request: FetchRequest) -> FetchResponse {
    let topics = request.topics.into_iter().filter_map(|wanted| {
        let topic = model.topics.get(wanted.topic.as_str())?;
        let partitions = wanted.partitions.iter().map(|at| {
            PartitionData::default()
                .with_partition_index(at.partition)
                .with_last_stable_offset(topic.end())
                .with_records(Some(records(topic, at.fetch_offset, request.max_bytes as usize)))
        });
        Some(
            FetchableTopicResponse::default()
                .with_partitions(partitions.collect())
                .with_topic(wanted.topic),
        )
    });
    FetchResponse::default().with_responses(topics.collect())
}

fn records(topic: &Topic, offset: i64, enough: usize) -> Bytes {
    let mut bytes = BytesMut::new();
    if let Some(log) = &topic.log {
        let mut batches = log.range(offset + 1..);
        while let Some((_, batch)) = batches.next().filter(|_| bytes.len() < enough) {
            bytes.extend_from_slice(batch);
        }
    } else if offset < topic.end() {
        let options = RecordEncodeOptions { version: 2, compression: Compression::None };
        RecordBatchEncoder::encode(&mut bytes, [&made_up(offset)], &options).unwrap();
    }
    bytes.freeze()
}

fn made_up(offset: i64) -> Record {
    Record {
        transactional: false,
        control: false,
        delete_horizon: false,
        partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
        producer_id: NO_PRODUCER_ID,
        producer_epoch: NO_PRODUCER_EPOCH,
        timestamp_type: TimestampType::Creation,
        offset,
        sequence: NO_SEQUENCE,
        timestamp: UNIX_EPOCH.elapsed().unwrap().as_millis() as i64,
        key: None,
        value: Some(vec![0; RECORD_BYTES as usize].into()),
        headers: Default::default(),
    }
}
