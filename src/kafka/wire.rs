//! Conversions between the model and the protocol's own types.

use std::{collections::BTreeMap, time::Duration};

use kafka_protocol::{
    messages::{self, ApiKey},
    protocol::StrBytes,
};

use super::{Error, Result};
use crate::model::{BrokerId, Partition, Topic};

pub const CLUSTER: &str = "the cluster";

pub fn text(text: impl ToString) -> StrBytes {
    StrBytes::from_string(text.to_string())
}

pub fn topic_name(topic: &Topic) -> messages::TopicName {
    messages::TopicName(text(topic))
}

pub fn millis(span: Duration) -> i32 {
    span.as_millis().try_into().unwrap_or(i32::MAX)
}

/// An offset or a size, if it can be one. The bound leaves room for sums of many.
pub fn amount(call: ApiKey, number: i64) -> Result<i64> {
    let senseless = || Error::senseless(call, format_args!("{number} is no offset or size"));
    (0..1 << 53).contains(&number).then_some(number).ok_or_else(senseless)
}

pub fn brokers_from(ids: &[messages::BrokerId]) -> Vec<BrokerId> {
    ids.iter().map(|id| BrokerId(id.0)).collect()
}

pub fn brokers_to(ids: &[BrokerId]) -> Vec<messages::BrokerId> {
    ids.iter().map(|id| messages::BrokerId(id.0)).collect()
}

/// Names a partition in an error so that its topic, which ACLs apply to, comes first.
pub fn subject(partition: &Partition) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| {
        write!(f, "topic {} (partition {})", partition.topic, partition.index)
    })
}

pub fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

/// Nests partitions' entries under their topics, as requests do.
pub fn by_topic<'a, Entry, Nest>(
    entries: impl IntoIterator<Item = (&'a Partition, Entry)>,
    nest: impl Fn(messages::TopicName, Vec<Entry>) -> Nest,
) -> Vec<Nest> {
    let topics = grouped(entries.into_iter().map(|(partition, entry)| (&partition.topic, entry)));
    topics.into_iter().map(|(topic, entries)| nest(topic_name(topic), entries)).collect()
}

/// The reverse of [`by_topic`], for replies.
pub fn by_partition<Nest, Entry>(
    nests: Vec<Nest>,
    open: impl Fn(Nest) -> (messages::TopicName, Vec<Entry>),
    index: fn(&Entry) -> i32,
) -> impl Iterator<Item = (Partition, Entry)> {
    nests.into_iter().map(open).flat_map(move |(name, entries)| {
        let topic = Topic::from(name.as_str());
        entries.into_iter().map(move |entry| (Partition::new(topic.clone(), index(&entry)), entry))
    })
}
