//! Dynamic configs and client quotas. A change returns once the cluster shows it.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::BrokerId;
use crate::cluster::Cluster;
use crate::time::wait_until;

pub type Settings = BTreeMap<String, String>;

/// Whom a quota is for, such as `&[("client-id", Some("app"))]`. `None` stands for the default user
/// or client id.
pub type QuotaEntity<'a> = &'a [(&'a str, Option<&'a str>)];

/// Something that has configs.
#[derive(Clone, Copy, Debug)]
pub enum Resource<'a> {
    Broker(BrokerId),
    BrokerDefaults,
    Topic(&'a str),
}

impl Resource<'_> {
    fn to_json(self) -> Value {
        match self {
            Self::Broker(id) => json!({ "type": "BROKER", "name": id.to_string() }),
            Self::BrokerDefaults => json!({ "type": "BROKER", "name": "" }),
            Self::Topic(name) => json!({ "type": "TOPIC", "name": name }),
        }
    }
}

impl Cluster {
    /// The dynamic configs set on this very resource.
    pub fn configs(&self, resource: Resource) -> Settings {
        self.referee.ask("configs", resource.to_json())
    }

    pub fn config(&self, resource: Resource, key: &str) -> Option<String> {
        self.configs(resource).remove(key)
    }

    pub fn set_config(&self, resource: Resource, key: &str, value: impl ToString) {
        self.alter_config(resource, key, Some(value.to_string()));
    }

    pub fn delete_config(&self, resource: Resource, key: &str) {
        self.alter_config(resource, key, None);
    }

    /// Changes a config that flyball may put back before the change can be seen, so it does not
    /// wait to see it.
    pub fn meddle(&self, resource: Resource, key: &str, value: Option<&str>) {
        self.referee.tell(
            "alterConfig",
            json!({ "resource": resource.to_json(), "key": key, "value": value }),
        );
    }

    /// The same for a quota.
    pub fn meddle_with_quota(&self, entity: QuotaEntity, key: &str, value: Option<f64>) {
        self.referee
            .tell("alterQuota", json!({ "entity": object(entity), "key": key, "value": value }));
    }

    pub fn quota(&self, entity: QuotaEntity, key: &str) -> Option<f64> {
        self.referee.ask("quota", json!({ "entity": object(entity), "key": key }))
    }

    pub fn set_quota(&self, entity: QuotaEntity, key: &str, value: f64) {
        self.alter_quota(entity, key, Some(value));
    }

    pub fn delete_quota(&self, entity: QuotaEntity, key: &str) {
        self.alter_quota(entity, key, None);
    }

    /// Every replication throttle of the live brokers and the topics, and every quota, to compare
    /// before and after.
    ///
    /// Keys read `broker 1 leader.replication.throttled.rate`, `topic bulk
    /// leader.replication.throttled.replicas` and `quota {client-id=app} producer_byte_rate`.
    pub fn throttles(&self) -> Settings {
        self.referee.ask("throttles", json!({}))
    }

    fn alter_config(&self, resource: Resource, key: &str, value: Option<String>) {
        let before = self.config(resource, key);
        self.meddle(resource, key, value.as_deref());
        // Someone else may overwrite the value at once, so any change will do.
        wait_until("the config shows", || before == value || self.config(resource, key) != before);
    }

    fn alter_quota(&self, entity: QuotaEntity, key: &str, value: Option<f64>) {
        let before = self.quota(entity, key);
        self.meddle_with_quota(entity, key, value);
        wait_until("the quota shows", || before == value || self.quota(entity, key) != before);
    }
}

pub(crate) fn object(pairs: &[(&str, impl Serialize)]) -> Value {
    Value::Object(pairs.iter().map(|(key, value)| ((*key).to_owned(), json!(value))).collect())
}
