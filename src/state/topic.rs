//! The state topic's settings.

use std::time::Duration;

use super::Error;
use crate::{
    kafka::{self, Client, Replicas},
    model::Topic,
};

/// How long deletes and the ends of transactions outlive compaction.
pub(super) const TOMBSTONE_LIFE: Duration = Duration::from_secs(3600);
pub const MOST_REPLICAS: i16 = 3;
const CLEANUP_POLICY: &str = "cleanup.policy";

/// Creates the topic if it is absent, and refuses one that could lose or reorder records.
pub(super) async fn ensure(client: &Client, topic: &Topic) -> Result<(), Error> {
    let topics = std::slice::from_ref(topic);
    let topology = client.topology_of(topics).await?;
    let Some(partitions) = topology.topics.get(topic) else {
        return create(client, topic, topology.brokers.len()).await;
    };
    let unfit = |why: String| Err(Error::Unfit(topic.clone(), why));
    if partitions.len() != 1 {
        return unfit(format!("it has {} partitions, and must have one", partitions.len()));
    }
    let configs = client.topic_configs(topics, &[CLEANUP_POLICY]).await.complete()?;
    match configs.get(topic).and_then(|configs| configs.get(CLEANUP_POLICY)) {
        Some(policy) if policy != "compact" => {
            unfit(format!("its {CLEANUP_POLICY} is {policy}, and must be compact"))
        }
        _ => Ok(()),
    }
}

async fn create(client: &Client, topic: &Topic, brokers: usize) -> Result<(), Error> {
    let factor = brokers.min(MOST_REPLICAS as usize) as i16;
    let replicas = Replicas::Anywhere { partitions: 1, factor: Some(factor) };
    let configs = topic_configs(factor);
    let configs = Vec::from_iter(configs.iter().map(|(key, value)| (*key, value.as_str())));
    if client.create_topic(topic, &replicas, &configs).await? {
        return Ok(());
    }
    // Someone else has just made it, or ZooKeeper has yet to finish deleting it. Look again.
    Err(kafka::Error::unknown(format_args!("topic {topic}")).into())
}

pub fn topic_configs(factor: i16) -> Vec<(&'static str, String)> {
    let tombstone_ms = TOMBSTONE_LIFE.as_millis().to_string();
    let configs = [
        (CLEANUP_POLICY, "compact"),
        ("min.insync.replicas", if factor == MOST_REPLICAS { "2" } else { "1" }),
        ("unclean.leader.election.enable", "false"),
        // Status is rewritten every second, and only closed segments are compacted.
        ("segment.ms", "60000"),
        ("min.compaction.lag.ms", "0"),
        ("min.cleanable.dirty.ratio", "0.1"),
        ("delete.retention.ms", &tombstone_ms),
        // A whole plan is one batch.
        ("max.message.bytes", "33554432"),
    ];
    configs.map(|(key, value)| (key, value.to_owned())).into()
}
