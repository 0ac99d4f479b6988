//! Topics, their placements and their moves.

use kafka_protocol::{
    ResponseError,
    messages::{
        alter_partition_reassignments_response::*, create_partitions_response::*,
        create_topics_response::*, elect_leaders_response::*,
        list_partition_reassignments_response::*, metadata_response::*, *,
    },
};

use super::{STATE_TOPIC, text};
use crate::model::{Model, Partition, Topic};

pub fn brokers(model: &Model) -> MetadataResponse {
    let brokers = (0..).zip(&model.ports).map(|(id, &port)| {
        let broker = MetadataResponseBroker::default().with_node_id(BrokerId(id));
        broker.with_host(text("127.0.0.1")).with_port(port.into())
    });
    MetadataResponse::default()
        .with_cluster_id(Some(text(&model.id)))
        .with_brokers(brokers.collect())
}

pub fn metadata(model: &Model, request: MetadataRequest) -> MetadataResponse {
    let rights = if request.include_topic_authorized_operations { -1 } else { i32::MIN };
    let names: Vec<TopicName> = match request.topics {
        Some(topics) => topics.into_iter().filter_map(|topic| topic.name).collect(),
        None => model.topics.keys().map(|name| text(name)).collect(),
    };
    let topics = names.into_iter().map(|name| {
        let found = model.topics.get(name.as_str());
        let partitions = (0..).zip(found.into_iter().flat_map(|topic| &topic.partitions));
        let partitions = partitions.map(|(index, partition)| {
            MetadataResponsePartition::default()
                .with_partition_index(index)
                .with_leader_id(BrokerId(partition.leader))
                .with_replica_nodes(ids(partition.holders()))
                .with_isr_nodes(ids(partition.replicas.iter().copied()))
        });
        MetadataResponseTopic::default()
            .with_error_code(found.map_or(ResponseError::UnknownTopicOrPartition.code(), |_| 0))
            .with_partitions(partitions.collect())
            .with_topic_authorized_operations(rights)
            .with_name(Some(name))
    });
    brokers(model).with_topics(topics.collect())
}

pub fn create_topics(model: &mut Model, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let results = request.topics.into_iter().map(|wanted| {
        let topic = if wanted.name.as_str() == STATE_TOPIC {
            let mut topic = Topic::new([vec![1, 2, 3]], 0);
            topic.log = Some([].into());
            topic
        } else {
            Topic::new(wanted.assignments.iter().map(|it| numbers(&it.broker_ids)), 0)
        };
        model.topics.entry(wanted.name.to_string()).or_insert(topic);
        CreatableTopicResult::default().with_name(wanted.name)
    });
    CreateTopicsResponse::default().with_topics(results.collect())
}

pub fn create_partitions(
    model: &mut Model,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let results = request.topics.into_iter().map(|wanted| {
        let added = wanted.assignments.iter().flatten();
        let partitions = &mut model.topics.get_mut(wanted.name.as_str()).unwrap().partitions;
        partitions.extend(added.map(|it| Partition::new(numbers(&it.broker_ids))));
        CreatePartitionsTopicResult::default().with_name(wanted.name)
    });
    CreatePartitionsResponse::default().with_results(results.collect())
}

pub fn reassignments(
    model: &mut Model,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    model.end_copies();
    let topics = model.moving.iter().map(|(topic, index)| {
        let partition = &model.topics[topic].partitions[*index as usize];
        let entry = OngoingPartitionReassignment::default()
            .with_partition_index(*index)
            .with_replicas(ids(partition.holders()))
            .with_adding_replicas(ids(partition.adding()))
            .with_removing_replicas(ids(partition.removing()));
        OngoingTopicReassignment::default().with_name(text(topic)).with_partitions(vec![entry])
    });
    ListPartitionReassignmentsResponse::default().with_topics(topics.collect())
}

pub fn reassign(
    model: &mut Model,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let topics = request.topics.into_iter().map(|topic| {
        let partitions = topic.partitions.iter().map(|wanted| {
            let target = wanted.replicas.as_deref().map(numbers);
            model.reassign(&topic.name, wanted.partition_index, target);
            ReassignablePartitionResponse::default().with_partition_index(wanted.partition_index)
        });
        ReassignableTopicResponse::default()
            .with_partitions(partitions.collect())
            .with_name(topic.name)
    });
    AlterPartitionReassignmentsResponse::default().with_responses(topics.collect())
}

pub fn elect(model: &mut Model, request: ElectLeadersRequest) -> ElectLeadersResponse {
    let topics = request.topic_partitions.into_iter().flatten().map(|wanted| {
        let results = wanted.partitions.iter().map(|&index| {
            if let Some(partition) = model.partition(&wanted.topic, index) {
                partition.leader = partition.replicas[0];
            }
            PartitionResult::default().with_partition_id(index)
        });
        ReplicaElectionResult::default()
            .with_partition_result(results.collect())
            .with_topic(wanted.topic)
    });
    ElectLeadersResponse::default().with_replica_election_results(topics.collect())
}

fn ids(numbers: impl Iterator<Item = i32>) -> Vec<BrokerId> {
    numbers.map(BrokerId).collect()
}

fn numbers(ids: &[BrokerId]) -> Vec<i32> {
    ids.iter().map(|id| id.0).collect()
}
