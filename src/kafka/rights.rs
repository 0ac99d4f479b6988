//! What the ACLs let this client do.

use std::collections::BTreeMap;

use kafka_protocol::messages::{ApiKey, DescribeClusterRequest, DescribeGroupsRequest, GroupId};

use super::{
    Client, Code, Error, Result, Route,
    client::metadata_request,
    wire::{CLUSTER, text},
};
use crate::model::Topic;

/// Without `Describe` on a resource, Kafka tells nothing: it then seems absent, with no rights.
#[derive(Clone, Copy, Debug)]
pub struct Rights {
    pub exists: bool,
    /// A bit for each operation's code.
    operations: i32,
}

impl Rights {
    pub fn allows(self, operation: u8) -> bool {
        self.operations & (1 << operation) != 0
    }
}

impl Client {
    pub async fn cluster_rights(&self) -> Result<Rights> {
        let request =
            DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
        let reply = self.send(Route::Any, &request).await?;
        Error::check(ApiKey::DescribeCluster, reply.error_code, None, CLUSTER)?;
        Ok(Rights { exists: true, operations: reply.cluster_authorized_operations })
    }

    /// A broker checks this before it looks whether the group is its own.
    pub async fn may_describe_group(&self, group: &str) -> Result<bool> {
        let request = DescribeGroupsRequest::default().with_groups(vec![GroupId(text(group))]);
        let groups = self.send(Route::Any, &request).await?.groups;
        Ok(groups.iter().all(|it| it.error_code != Code::GroupAuthorizationFailed.code()))
    }

    pub async fn topic_rights(&self, topics: &[Topic]) -> Result<BTreeMap<Topic, Rights>> {
        let request = metadata_request(Some(topics)).with_include_topic_authorized_operations(true);
        let topics = self.send(Route::Any, &request).await?.topics.into_iter().map(|topic| {
            let rights = Rights {
                exists: topic.error_code == 0,
                operations: topic.topic_authorized_operations,
            };
            (topic.name.unwrap_or_default().as_str().into(), rights)
        });
        Ok(topics.collect())
    }
}
