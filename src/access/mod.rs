//! The least that flyball must be granted in a cluster: to print, and to check at the start.

mod audit;
mod grants;

use std::collections::{BTreeMap, BTreeSet};

use derive_more::Display;

pub use self::{
    audit::{warn_of_missing, warn_of_unreadable},
    grants::{Format, grants, quoted},
};
use crate::{
    config::{Config, Definition, Runtime},
    kafka::Endpoint,
    model::Topic,
    state::GROUP_PREFIX,
};

const MIRRORED_READ: &str = "to read the timestamps of mirrored records";

/// What an instance does in one cluster, besides watching and probing it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Role {
    pub governs_moves: bool,
    pub keeps_state: bool,
    pub is_mirrored: bool,
    /// MirrorMaker 2's own topics.
    pub follows: BTreeSet<Topic>,
}

#[derive(Clone, Debug, PartialEq, Display)]
#[display("{operation} on {resource}, {purpose}")]
pub struct Acl {
    pub resource: Resource,
    pub operation: Operation,
    pub purpose: &'static str,
}

#[derive(Clone, Debug, PartialEq, Display)]
pub enum Resource {
    #[display("the cluster")]
    Cluster,
    #[display("every topic")]
    EveryTopic,
    #[display("topic {_0}")]
    Topic(Topic),
    #[display("every group")]
    EveryGroup,
    #[display("groups that start with {GROUP_PREFIX}")]
    OwnGroups,
    #[display("transactional ids that start with {GROUP_PREFIX}")]
    OwnTransactions,
}

/// Numbered as in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Display)]
pub enum Operation {
    Read = 3,
    Write = 4,
    Create = 5,
    Alter = 7,
    Describe = 8,
    DescribeConfigs = 10,
    AlterConfigs = 11,
}

/// The role in each cluster, by its bootstrap servers.
pub fn roles<'a>(
    moves: Option<&Endpoint>,
    flows: impl Iterator<Item = &'a Definition>,
) -> BTreeMap<String, Role> {
    let governor = Role { governs_moves: true, keeps_state: true, ..Role::default() };
    let mut roles = BTreeMap::from_iter(moves.map(|cluster| (cluster.to_string(), governor)));
    for flow in flows {
        let syncs_at = if flow.naming.syncs_at_target { &flow.target } else { &flow.source };
        roles.entry(flow.source.to_string()).or_default().is_mirrored = true;
        roles.entry(flow.target.to_string()).or_default().keeps_state = true;
        roles.entry(syncs_at.to_string()).or_default().follows.insert(flow.naming.syncs.clone());
        if let Runtime::Dedicated { configs, statuses } = &flow.runtime {
            let target = roles.entry(flow.target.to_string()).or_default();
            target.follows.extend([configs.clone(), statuses.clone()]);
        }
    }
    roles
}

/// Those on one resource come together.
pub fn acls(config: &Config, role: &Role) -> Vec<Acl> {
    use {Operation::*, Resource::*};
    let (probe, state) = (Topic(config.probe_topic.clone()), Topic(config.state_topic.clone()));
    let Role { governs_moves, keeps_state, is_mirrored, follows } = role;
    let table = [
        (true, Cluster, Describe, "to list moves and log sizes"),
        (true, Cluster, DescribeConfigs, "to read throttles and quotas"),
        (true, Cluster, AlterConfigs, "to set throttles and quotas"),
        (
            config.probe || *governs_moves,
            Cluster,
            Alter,
            "to submit plans and move probe partitions",
        ),
        (true, EveryTopic, Describe, "to see partitions and offsets"),
        (true, EveryTopic, DescribeConfigs, "to read throttled replicas and retention"),
        (*governs_moves, EveryTopic, AlterConfigs, "to list throttled replicas"),
        (*is_mirrored, EveryTopic, Read, MIRRORED_READ),
        (true, EveryGroup, Describe, "to see consumer lag"),
        (config.probe, probe.clone(), Create, "to create it"),
        (config.probe, probe.clone(), Alter, "to add partitions"),
        (config.probe, probe, Write, "to measure latency"),
        (*keeps_state, state.clone(), Create, "to create it"),
        (*keeps_state, state.clone(), Read, "to read the journal and commands"),
        (*keeps_state, state, Write, "to keep the journal"),
        (*keeps_state, OwnGroups, Read, "to elect the active instance"),
        (*keeps_state, OwnTransactions, Write, "to fence the journal"),
    ];
    let syncs = follows.iter().map(|t| (true, Topic(t.clone()), Read, "to follow MirrorMaker 2"));
    let needed = table.into_iter().chain(syncs).filter(|(needed, ..)| *needed);
    needed.map(|(_, resource, operation, purpose)| Acl { resource, operation, purpose }).collect()
}
