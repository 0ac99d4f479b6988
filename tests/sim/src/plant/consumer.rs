//! Consumers. Each has one fetch in flight per broker, on the same links as the copies.

use std::{collections::BTreeMap, mem};

use flyball::model::{BrokerId, GroupId, GroupLag, Offsets, Partition};

use super::{Cluster, Step, hardware::Route, quota::Bucket, replication::PARTITION_QUANTUM};
use crate::Seconds;

/// Turns the model's byte offsets into Kafka's record offsets.
const BYTES_PER_OFFSET: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConsumerId(pub(super) usize);

pub struct Consumer {
    pub client_id: String,
    pub cursors: Vec<Cursor>,
    /// Whether it has no room for more.
    pub paused: bool,
    /// `None` for a consumer outside any group.
    commit_interval: Option<Seconds>,
    committed_at: Seconds,
}

pub struct Cursor {
    pub log: usize,
    pub position: u64,
    requested: u64,
    committed: u64,
}

/// One consumer's connection to one broker.
pub struct Session {
    pub consumer: ConsumerId,
    pub bucket: Bucket,
    broker: BrokerId,
    /// The cursors in the fetch in flight, and the bytes for each.
    parts: Vec<(usize, u64)>,
}

impl Cluster {
    /// A group that starts at the end of each partition.
    pub fn add_group(&mut self, name: &str, partitions: &[Partition], commit_interval: Seconds) {
        let id = self.add_consumer(name, partitions);
        let consumer = &mut self.consumers[id.0];
        (consumer.commit_interval, consumer.paused) = (Some(commit_interval), false);
        for cursor in &mut consumer.cursors {
            let end = self.logs[cursor.log].high_watermark;
            (cursor.position, cursor.requested, cursor.committed) = (end, end, end);
        }
    }

    pub fn groups(&self) -> BTreeMap<GroupId, GroupLag> {
        let groups = self.consumers.iter().filter(|consumer| consumer.commit_interval.is_some());
        groups.map(|group| (group.client_id.as_str().into(), self.lag_of(group))).collect()
    }

    fn lag_of(&self, group: &Consumer) -> GroupLag {
        let offsets = |cursor: &Cursor| {
            let log = &self.logs[cursor.log];
            let committed = cursor.committed / BYTES_PER_OFFSET;
            let end = log.high_watermark / BYTES_PER_OFFSET;
            (log.partition.clone(), Offsets { leader: log.leader, committed, end })
        };
        GroupLag { partitions: group.cursors.iter().map(offsets).collect() }
    }

    /// A paused consumer at the beginning of each partition.
    pub(super) fn add_consumer(&mut self, client_id: &str, partitions: &[Partition]) -> ConsumerId {
        let consumer = ConsumerId(self.consumers.len());
        let logs = partitions.iter().map(|partition| self.log_index[partition]);
        self.consumers.push(Consumer {
            client_id: client_id.into(),
            cursors: logs
                .map(|log| Cursor { log, position: 0, requested: 0, committed: 0 })
                .collect(),
            paused: true,
            commit_interval: None,
            committed_at: self.now,
        });
        self.sessions.extend(self.brokers.ids().map(|broker| Session {
            consumer,
            bucket: Bucket::default(),
            broker,
            parts: Vec::new(),
        }));
        self.apply_limits();
        consumer
    }

    pub(super) fn consumer(&mut self, id: ConsumerId) -> &mut Consumer {
        &mut self.consumers[id.0]
    }

    pub(super) fn poll_consumers(&mut self) {
        (0..self.sessions.len()).for_each(|session| self.consume(session));
        for group in &mut self.consumers {
            if group.commit_interval.is_some_and(|every| self.now - group.committed_at >= every) {
                group.committed_at = self.now;
                group.cursors.iter_mut().for_each(|cursor| cursor.committed = cursor.position);
            }
        }
    }

    fn consume(&mut self, id: usize) {
        let Session { consumer, bucket, broker, parts } = &mut self.sessions[id];
        let consumer = &mut self.consumers[consumer.0];
        let busy = !parts.is_empty() || consumer.paused || self.now < bucket.muted_until;
        if busy || !self.brokers[*broker].up {
            return;
        }
        let mut total = 0;
        for (index, cursor) in consumer.cursors.iter().enumerate() {
            let log = &self.logs[cursor.log];
            let room = PARTITION_QUANTUM.min(bucket.largest_fetch() - total);
            let bytes = (log.high_watermark - cursor.requested).min(room);
            if log.leader == *broker && bytes > 0 {
                parts.push((index, bytes));
                total += bytes;
            }
        }
        if total == 0 {
            return;
        }
        if !bucket.charge(self.now, total) {
            bucket.refund(self.now, total);
            return parts.clear();
        }
        let mut read_at = self.now;
        for &(index, bytes) in parts.iter() {
            let cursor = &mut consumer.cursors[index];
            let behind = self.logs[cursor.log].end - cursor.requested;
            read_at = read_at.max(self.brokers[*broker].read(self.now, bytes, behind));
            cursor.requested += bytes;
        }
        let route = Route(Some(*broker), None);
        self.carry_at(read_at, route, total, Step::Consumed(id));
    }

    pub(super) fn consumed(&mut self, id: usize) {
        let session = &mut self.sessions[id];
        let parts = mem::take(&mut session.parts);
        for &(cursor, bytes) in &parts {
            self.consumers[session.consumer.0].cursors[cursor].position += bytes;
        }
        // A consumer that has caught up waits for the next sweep, which keeps events few.
        if parts.iter().any(|&(_, bytes)| bytes == PARTITION_QUANTUM) {
            self.consume(id);
        }
    }
}
