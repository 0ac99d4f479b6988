//! Where topics lie, and making new ones.

use std::sync::Arc;

use kafka_protocol::messages::{
    ApiKey, CreatePartitionsRequest, CreateTopicsRequest, MetadataResponse,
    create_partitions_request::{CreatePartitionsAssignment, CreatePartitionsTopic},
    create_topics_request::{CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig},
    metadata_response::MetadataResponsePartition,
};

use super::{
    Client, Code, Error, Result, Route,
    wire::{brokers_from, brokers_to, text, topic_name},
};
use crate::model::{Broker, BrokerId, Placement, Topic, Topology};

/// Where a new topic's partitions go.
#[derive(Clone, Debug, PartialEq)]
pub enum Replicas {
    /// Kafka places them. Without a `factor`, the cluster's default applies.
    Anywhere { partitions: i32, factor: Option<i16> },
    /// Each partition's brokers, the preferred leader first.
    On(Vec<Vec<BrokerId>>),
}

impl Client {
    /// Every topic that may be described.
    pub async fn topology(&self) -> Result<Topology> {
        topology(self.metadata(None).await?.1)
    }

    /// Topics that do not exist are left out, and are not created.
    pub async fn topology_of(&self, topics: &[Topic]) -> Result<Topology> {
        topology(self.metadata(Some(topics)).await?.1)
    }

    /// The same, and so are those that may not be described.
    pub async fn visible_topology_of(&self, topics: &[Topic]) -> Result<Topology> {
        let (_, mut reply) = self.metadata(Some(topics)).await?;
        reply.topics.retain(|topic| topic.error_code != Code::TopicAuthorizationFailed.code());
        topology(reply)
    }

    /// Tells a topic from an earlier one of the same name. `None` if it does not exist.
    pub async fn topic_id(&self, topic: &Topic) -> Result<Option<u128>> {
        let (_, reply) = self.metadata(Some(std::slice::from_ref(topic))).await?;
        let id = reply.topics.first().map(|entry| entry.topic_id.as_u128());
        let exists = topology(reply)?.topics.contains_key(topic);
        Ok(id.filter(|_| exists))
    }

    /// Returns `false` if the topic was there already.
    pub async fn create_topic(
        &self,
        topic: &Topic,
        replicas: &Replicas,
        configs: &[(&str, &str)],
    ) -> Result<bool> {
        let config = |&(key, value): &(&str, &str)| {
            CreatableTopicConfig::default().with_name(text(key)).with_value(Some(text(value)))
        };
        let entry = creatable(replicas)
            .with_name(topic_name(topic))
            .with_configs(configs.iter().map(config).collect());
        let request = CreateTopicsRequest::default()
            .with_topics(vec![entry])
            .with_timeout_ms(self.broker_timeout_ms());
        let (call, subject) = (ApiKey::CreateTopics, format!("topic {topic}"));
        let reply = self.send(Route::Controller, &request).await?;
        let result = reply.topics.first().ok_or_else(|| Error::unanswered(call, &subject))?;
        match Error::check(call, result.error_code, result.error_message.as_ref(), subject) {
            Err(error) if error.code() == Some(Code::TopicAlreadyExists) => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// Adds a partition for each list of replicas. Fails unless the topic has `existing` now.
    pub async fn create_partitions(
        &self,
        topic: &Topic,
        existing: usize,
        added: &[Vec<BrokerId>],
    ) -> Result<()> {
        let assignment = |replicas: &Vec<_>| {
            CreatePartitionsAssignment::default().with_broker_ids(brokers_to(replicas))
        };
        let entry = CreatePartitionsTopic::default()
            .with_name(topic_name(topic))
            .with_count((existing + added.len()) as i32)
            .with_assignments(Some(added.iter().map(assignment).collect()));
        let request = CreatePartitionsRequest::default()
            .with_topics(vec![entry])
            .with_timeout_ms(self.broker_timeout_ms());
        let (call, subject) = (ApiKey::CreatePartitions, format!("topic {topic}"));
        let reply = self.send(Route::Controller, &request).await?;
        let result = reply.results.first().ok_or_else(|| Error::unanswered(call, &subject))?;
        Error::check(call, result.error_code, result.error_message.as_ref(), subject)
    }
}

fn creatable(replicas: &Replicas) -> CreatableTopic {
    const UNSTATED: i16 = -1;
    let topic = CreatableTopic::default();
    match replicas {
        Replicas::Anywhere { partitions, factor } => topic
            .with_num_partitions(*partitions)
            .with_replication_factor(factor.unwrap_or(UNSTATED)),
        Replicas::On(partitions) => {
            let assignments = (0..).zip(partitions).map(|(index, replicas)| {
                CreatableReplicaAssignment::default()
                    .with_partition_index(index)
                    .with_broker_ids(brokers_to(replicas))
            });
            topic
                .with_num_partitions(UNSTATED.into())
                .with_replication_factor(UNSTATED)
                .with_assignments(assignments.collect())
        }
    }
}

fn topology(reply: MetadataResponse) -> Result<Topology> {
    let mut topology = Topology::default();
    for broker in reply.brokers {
        let rack = broker.rack.map(|rack| rack.to_string());
        topology.brokers.insert(BrokerId(broker.node_id.0), Broker { rack });
    }
    for topic in reply.topics {
        let name = Topic::from(topic.name.unwrap_or_default().as_str());
        match Error::check(ApiKey::Metadata, topic.error_code, None, format_args!("topic {name}")) {
            Err(error) if error.is_unknown_topic() => continue,
            checked => checked?,
        }
        let placements = placements(&name, topic.partitions)?;
        topology.topics.insert(name, placements);
    }
    Ok(topology)
}

/// A partition's own error code only repeats that its leader or a replica is offline.
fn placements(
    topic: &Topic,
    mut partitions: Vec<MetadataResponsePartition>,
) -> Result<Arc<[Placement]>> {
    partitions.sort_unstable_by_key(|partition| partition.partition_index);
    let place = |(index, partition): (i32, MetadataResponsePartition)| {
        if partition.partition_index != index {
            return Err(Error::unanswered(ApiKey::Metadata, format_args!("{topic}-{index}")));
        }
        Ok(Placement {
            leader: Some(BrokerId(partition.leader_id.0)).filter(|leader| leader.0 >= 0),
            replicas: brokers_from(&partition.replica_nodes),
            in_sync: brokers_from(&partition.isr_nodes),
        })
    };
    (0..).zip(partitions).map(place).collect()
}
