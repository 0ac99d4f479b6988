//! Asks the cluster what flyball may do, so that a missing ACL does not wait for a move to show.

use std::sync::Arc;

use itertools::Itertools;
use tracing::warn;

use super::{Acl, MIRRORED_READ, Operation, Resource, Role, acls};
use crate::{
    config::{Config, Definition},
    kafka::{self, Client},
    model::Topic,
};

/// Kafka answers for topics and groups that do not exist, and only an ACL on `*` would cover this.
const ANY: &str = "any-name-at-all";
const TOPICS_NAMED: usize = 10;

/// Only warns, as an operator may have narrowed an ACL on purpose.
pub async fn warn_of_missing(client: &Client, config: &Config, role: &Role) {
    tell(client, missing(client, acls(config, role)).await);
}

/// Read in a flow's source may be narrowed to the mirrored topics, so it is checked on those.
pub async fn warn_of_unreadable(source: Client, flow: Arc<Definition>) {
    let unreadable = async {
        let topics = source.topology().await?.topics.into_keys();
        let needed =
            topics.filter(|topic| flow.naming.would_mirror(topic.as_str())).map(|topic| Acl {
                resource: Resource::Topic(topic),
                operation: Operation::Read,
                purpose: MIRRORED_READ,
            });
        let mut missing = missing(&source, needed.collect()).await?;
        missing.truncate(TOPICS_NAMED);
        Ok(missing)
    };
    tell(&source, unreadable.await);
}

fn tell(client: &Client, missing: kafka::Result<Vec<Acl>>) {
    let cluster = client.cluster_id();
    match missing {
        Ok(acls) => acls.iter().for_each(|acl| warn!("missing ACL in cluster {cluster}: {acl}")),
        Err(error) => warn!("cannot check the ACLs in cluster {cluster}: {error}"),
    }
}

/// flyball's own groups and transactional ids are not checked: their first use, at the start, names them.
async fn missing(client: &Client, needed: Vec<Acl>) -> kafka::Result<Vec<Acl>> {
    let topic_of = |acl: &Acl| match &acl.resource {
        Resource::EveryTopic => Some(Topic::from(ANY)),
        Resource::Topic(topic) => Some(topic.clone()),
        _ => None,
    };
    let topics = needed.iter().filter_map(topic_of).unique().collect_vec();
    let (cluster, topics, sees_groups) = tokio::try_join!(
        client.cluster_rights(),
        client.topic_rights(&topics),
        client.may_describe_group(ANY)
    )?;
    let is_missing = |acl: &Acl| {
        if acl.resource == Resource::EveryGroup {
            return !sees_groups;
        }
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
