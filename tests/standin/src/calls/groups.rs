//! Consumer groups, which always keep up, and flyball's own, which one instance joins.

use kafka_protocol::messages::{
    describe_groups_response::*, find_coordinator_response::*, join_group_response::*,
    list_groups_response::*, offset_fetch_response::*, *,
};

use super::text;
use crate::model::Model;

const MEMBER: &str = "only";

pub fn coordinators(model: &Model, request: FindCoordinatorRequest) -> FindCoordinatorResponse {
    let found = request.coordinator_keys.into_iter().map(|key| {
        Coordinator::default().with_node_id(BrokerId(model.coordinator(&key))).with_key(key)
    });
    FindCoordinatorResponse::default().with_coordinators(found.collect())
}

pub fn list(model: &Model, broker: i32, _: ListGroupsRequest) -> ListGroupsResponse {
    let groups = model.readers.keys().filter(|id| model.coordinator(id) == broker).map(|id| {
        let group = ListedGroup::default().with_group_id(text(id));
        group.with_protocol_type(text("consumer")).with_group_state(text("Stable"))
    });
    ListGroupsResponse::default().with_groups(groups.collect())
}

pub fn commits(model: &Model, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let groups = request.groups.into_iter().map(|group| {
        let topics = model.readers.get(group.group_id.as_str()).into_iter().map(|name| {
            let topic = &model.topics[name];
            let commit =
                OffsetFetchResponsePartitions::default().with_committed_offset(topic.end());
            let indexes = 0..topic.partitions.len() as i32;
            let commits = indexes.map(|index| commit.clone().with_partition_index(index));
            OffsetFetchResponseTopics::default()
                .with_name(text(name))
                .with_partitions(commits.collect())
        });
        OffsetFetchResponseGroup::default()
            .with_topics(topics.collect())
            .with_group_id(group.group_id)
    });
    OffsetFetchResponse::default().with_groups(groups.collect())
}

pub fn join(model: &mut Model, request: JoinGroupRequest) -> JoinGroupResponse {
    let metadata = request.protocols[0].metadata.clone();
    model.members.entry(request.group_id.to_string()).or_default().0 = metadata.clone();
    let member = JoinGroupResponseMember::default().with_member_id(text(MEMBER));
    let reply = JoinGroupResponse::default().with_member_id(text(MEMBER));
    reply.with_members(vec![member.with_metadata(metadata)])
}

pub fn sync(model: &mut Model, request: SyncGroupRequest) -> SyncGroupResponse {
    let assignment = request.assignments[0].assignment.clone();
    model.members.entry(request.group_id.to_string()).or_default().1 = assignment.clone();
    SyncGroupResponse::default().with_assignment(assignment)
}

pub fn describe(model: &Model, request: DescribeGroupsRequest) -> DescribeGroupsResponse {
    let groups = request.groups.into_iter().map(|id| {
        let member = model.members.get(id.as_str()).cloned().map(|(metadata, assignment)| {
            let member = DescribedGroupMember::default().with_member_metadata(metadata);
            member.with_member_assignment(assignment)
        });
        let group = DescribedGroup::default().with_group_id(id).with_group_state(text("Stable"));
        group.with_members(Vec::from_iter(member))
    });
    DescribeGroupsResponse::default().with_groups(groups.collect())
}
