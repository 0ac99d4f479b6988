//! Asks the cluster what flyball may do, so that a missing ACL does not wait for a move to show.

use itertools::Itertools;
use tracing::warn;

use super::{Acl, Operation, Resource, Role, acls};
use crate::{
    config::Config,
    kafka::{self, Client},
    model::Topic,
};

/// Kafka answers for topics that do not exist, and only an ACL on `*` would cover this one.
const ANY_TOPIC: &str = "any-topic-at-all";

/// Only warns, as an operator may have narrowed an ACL on purpose.
pub async fn warn_of_missing(client: &Client, config: &Config, role: &Role) {
    let cluster = client.cluster_id();
    match missing(client, acls(config, role)).await {
        Ok(acls) => acls.iter().for_each(|acl| warn!("missing ACL in cluster {cluster}: {acl}")),
        Err(error) => warn!("cannot check the ACLs in cluster {cluster}: {error}"),
    }
}

/// Groups and transactional ids are not checked: their first use, at the start, names them.
async fn missing(client: &Client, needed: Vec<Acl>) -> kafka::Result<Vec<Acl>> {
    let topic_of = |acl: &Acl| match &acl.resource {
        Resource::EveryTopic => Some(Topic::from(ANY_TOPIC)),
        Resource::Topic(topic) => Some(topic.clone()),
        _ => None,
    };
    let topics = needed.iter().filter_map(topic_of).unique().collect_vec();
    let (cluster, topics) =
        tokio::try_join!(client.cluster_rights(), client.topic_rights(&topics))?;
    let is_missing = |acl: &Acl| {
        let rights = match topic_of(acl) {
            Some(topic) => topics.get(&topic),
            None => (acl.resource == Resource::Cluster).then_some(&cluster),
        };
        rights.is_some_and(|rights| {
            // Create on the cluster allows any topic.
            let moot = acl.operation == Operation::Create
                && (rights.exists || cluster.allows(Operation::Create as u8));
            !moot && !rights.allows(acl.operation as u8)
        })
    };
    Ok(needed.into_iter().filter(is_missing).collect())
}
