//! Taking part in a group, by the classic protocol. What members say is opaque here.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::{
    ApiKey, DescribeGroupsRequest, GroupId, HeartbeatRequest, JoinGroupRequest, LeaveGroupRequest,
    SyncGroupRequest, join_group_request::JoinGroupRequestProtocol,
    leave_group_request::MemberIdentity, sync_group_request::SyncGroupRequestAssignment,
};

use super::{
    Client, Code, Connection, Coordinated, Error, Result, Route,
    wire::{millis, text},
};

/// What all members of a group agree on.
#[derive(Clone, Copy, Debug)]
pub struct Protocol {
    pub kind: &'static str,
    pub name: &'static str,
    pub session: Duration,
    pub rebalance: Duration,
}

/// One's own place in a group.
#[derive(Clone, Debug)]
pub struct Membership {
    group: String,
    protocol: Protocol,
    /// Empty until the coordinator has given one.
    member_id: String,
    generation: i32,
}

/// A member of a stable group, as anyone may see it.
#[derive(Clone, Debug)]
pub struct Member {
    pub metadata: Bytes,
    pub assignment: Bytes,
}

impl Membership {
    pub fn new(group: String, protocol: Protocol) -> Self {
        Self { group, protocol, member_id: String::new(), generation: -1 }
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    /// Starts again as a stranger, after the coordinator has forgotten this member.
    pub fn forget(&mut self) {
        self.member_id.clear();
    }
}

impl Connection {
    /// Waits for the next generation. Only its leader is given the members' ids and metadata.
    pub async fn join_group(
        &mut self,
        membership: &mut Membership,
        metadata: Bytes,
    ) -> Result<Vec<(String, Bytes)>> {
        let Protocol { kind, name, session, rebalance } = membership.protocol;
        let offer =
            JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(metadata);
        let mut request = JoinGroupRequest::default()
            .with_group_id(GroupId(text(&membership.group)))
            .with_member_id(text(&membership.member_id))
            .with_session_timeout_ms(millis(session))
            .with_rebalance_timeout_ms(millis(rebalance))
            .with_protocol_type(text(kind))
            .with_protocols(vec![offer]);
        let mut reply = self.send_waiting(&request, rebalance).await?;
        if reply.error_code == Code::MemberIdRequired.code() {
            membership.member_id = reply.member_id.to_string();
            request.member_id = reply.member_id;
            reply = self.send_waiting(&request, rebalance).await?;
        }
        check(ApiKey::JoinGroup, reply.error_code, &membership.group)?;
        membership.member_id = reply.member_id.to_string();
        membership.generation = reply.generation_id;
        let members = reply.members.into_iter();
        Ok(members.map(|member| (member.member_id.to_string(), member.metadata)).collect())
    }

    /// Waits for this member's assignment. The leader passes everyone's, the others none.
    pub async fn sync_group(
        &mut self,
        membership: &Membership,
        assignments: Vec<(String, Bytes)>,
    ) -> Result<Bytes> {
        let assignments = assignments.into_iter().map(|(member_id, assignment)| {
            SyncGroupRequestAssignment::default()
                .with_member_id(text(member_id))
                .with_assignment(assignment)
        });
        let request = SyncGroupRequest::default()
            .with_group_id(GroupId(text(&membership.group)))
            .with_member_id(text(&membership.member_id))
            .with_generation_id(membership.generation)
            .with_protocol_type(Some(text(membership.protocol.kind)))
            .with_protocol_name(Some(text(membership.protocol.name)))
            .with_assignments(assignments.collect());
        let reply = self.send_waiting(&request, membership.protocol.rebalance).await?;
        check(ApiKey::SyncGroup, reply.error_code, &membership.group)?;
        Ok(reply.assignment)
    }

    /// Keeps the session alive, even when the answer is `RebalanceInProgress`.
    pub async fn heartbeat(&mut self, membership: &Membership) -> Result<()> {
        let request = HeartbeatRequest::default()
            .with_group_id(GroupId(text(&membership.group)))
            .with_member_id(text(&membership.member_id))
            .with_generation_id(membership.generation);
        check(ApiKey::Heartbeat, self.send(&request).await?.error_code, &membership.group)
    }
}

impl Client {
    /// Starts a rebalance now, rather than when the session runs out.
    pub async fn leave_group(&self, membership: &Membership) -> Result<()> {
        let Membership { group, member_id, .. } = membership;
        if member_id.is_empty() {
            return Ok(());
        }
        let request = LeaveGroupRequest::default()
            .with_group_id(GroupId(text(group)))
            .with_members(vec![MemberIdentity::default().with_member_id(text(member_id))]);
        let coordinator = self.coordinator(Coordinated::Group, group).await?;
        let reply = self.send(Route::Broker(coordinator), &request).await?;
        check(ApiKey::LeaveGroup, reply.error_code, group)
    }

    /// Fails with `RebalanceInProgress` while the group has members but no assignment.
    pub async fn members(&self, group: &str) -> Result<Vec<Member>> {
        let call = ApiKey::DescribeGroups;
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text(group))]);
        let coordinator = self.coordinator(Coordinated::Group, group).await?;
        let mut reply = self.send(Route::Broker(coordinator), &request).await?;
        let found = reply.groups.pop().ok_or_else(|| Error::unanswered(call, group))?;
        if found.error_code != Code::GroupIdNotFound.code() {
            check(call, found.error_code, group)?;
        }
        if !found.members.is_empty() && &*found.group_state != "Stable" {
            check(call, Code::RebalanceInProgress.code(), group)?;
        }
        let members = found.members.into_iter().map(|member| Member {
            metadata: member.member_metadata,
            assignment: member.member_assignment,
        });
        Ok(members.collect())
    }
}

fn check(call: ApiKey, code: i16, group: &str) -> Result<()> {
    Error::check(call, code, None, format_args!("group {group}"))
}
