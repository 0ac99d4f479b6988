//! Consumer groups as seen from outside: who coordinates them, and what they have committed.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use kafka_protocol::messages::{
    self, ApiKey, FindCoordinatorRequest, ListGroupsRequest, OffsetFetchRequest,
    offset_fetch_request::OffsetFetchRequestGroup, offset_fetch_response::OffsetFetchResponseGroup,
};

use super::{
    Client, Error, Partial, Result, Route,
    error::match_up,
    wire::{by_partition, grouped, subject, text},
};
use crate::model::{BrokerId, GroupId, Partition};

/// The next offset that a group will read from each partition.
type Commits = BTreeMap<Partition, i64>;

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub id: GroupId,
    /// Such as `Stable`, `Empty` or `PreparingRebalance`.
    pub state: String,
    /// `consumer`, `connect`, or empty for a group that only commits offsets.
    pub protocol_type: String,
}

/// What a coordinator is sought for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Coordinated {
    #[display("group")]
    Group = 0,
    #[display("transactional id")]
    Transaction = 1,
}

impl Client {
    /// The groups that may be described, from every live broker.
    pub async fn groups(&self) -> Partial<Vec<Group>> {
        let listed = join_all(self.brokers().into_iter().map(|broker| self.groups_at(broker)));
        let Partial::<Vec<_>> { found, errors } = listed.await.into_iter().collect();
        Partial { found: found.concat(), errors }
    }

    pub async fn coordinator(&self, kind: Coordinated, key: &str) -> Result<BrokerId> {
        let mut found = self.coordinators(kind, vec![key.to_owned()]).await;
        found.pop_first().expect("each key gets a result").1
    }

    /// Each group's committed offsets, with one request to each coordinator.
    pub async fn committed_offsets(
        &self,
        groups: &[GroupId],
    ) -> Partial<BTreeMap<GroupId, Commits>> {
        if groups.is_empty() {
            return Partial::default();
        }
        let keys = groups.iter().map(GroupId::to_string).collect();
        let located = self.coordinators(Coordinated::Group, keys).await.into_iter();
        let located: Partial<Vec<_>> =
            located.map(|(group, broker)| Ok((broker?, GroupId::from(&*group)))).collect();
        let asked = grouped(located.found).into_iter();
        let answers = join_all(asked.map(|(broker, groups)| self.commits_at(broker, groups))).await;
        let answers = answers.into_iter().flatten().map(|(group, commits)| Ok((group, commits?)));
        located.errors.into_iter().map(Err).chain(answers).collect()
    }

    async fn groups_at(&self, broker: BrokerId) -> Result<Vec<Group>> {
        let reply = self.send(Route::Broker(broker), &ListGroupsRequest::default()).await?;
        Error::check(ApiKey::ListGroups, reply.error_code, None, format_args!("broker {broker}"))?;
        let groups = reply.groups.into_iter().map(|group| Group {
            id: group.group_id.as_str().into(),
            state: group.group_state.to_string(),
            protocol_type: group.protocol_type.to_string(),
        });
        Ok(groups.collect())
    }

    async fn coordinators(
        &self,
        kind: Coordinated,
        keys: Vec<String>,
    ) -> BTreeMap<String, Result<BrokerId>> {
        let call = ApiKey::FindCoordinator;
        let request = FindCoordinatorRequest::default()
            .with_key_type(kind as i8)
            .with_coordinator_keys(keys.iter().map(text).collect());
        let answers = self.send(Route::Any, &request).await.map(|reply| {
            let answers = reply.coordinators.into_iter().map(|entry| {
                let subject = format!("{kind} {}", entry.key);
                let checked =
                    Error::check(call, entry.error_code, entry.error_message.as_ref(), subject);
                (entry.key.to_string(), checked.map(|()| BrokerId(entry.node_id.0)))
            });
            answers.collect()
        });
        match_up(call, keys, answers)
    }

    async fn commits_at(
        &self,
        coordinator: BrokerId,
        groups: Vec<GroupId>,
    ) -> BTreeMap<GroupId, Result<Commits>> {
        let entries = groups.iter().map(|group| {
            OffsetFetchRequestGroup::default()
                .with_group_id(messages::GroupId(text(group)))
                .with_topics(None)
        });
        let request = OffsetFetchRequest::default().with_groups(entries.collect());
        let answers = self.send(Route::Broker(coordinator), &request).await.map(|reply| {
            let groups = reply.groups.into_iter();
            groups.map(|group| (group.group_id.as_str().into(), commits(group))).collect()
        });
        match_up(ApiKey::OffsetFetch, groups, answers)
    }
}

fn commits(group: OffsetFetchResponseGroup) -> Result<Commits> {
    let call = ApiKey::OffsetFetch;
    Error::check(call, group.error_code, None, format_args!("group {}", group.group_id.0))?;
    let mut commits = Commits::new();
    for (partition, entry) in
        by_partition(group.topics, |t| (t.name, t.partitions), |p| p.partition_index)
    {
        Error::check(call, entry.error_code, None, subject(&partition))?;
        if entry.committed_offset >= 0 {
            commits.insert(partition, entry.committed_offset);
        }
    }
    Ok(commits)
}
