//! Spells the commands that mend a finding.

use std::{fmt::Display, path::Path};

use itertools::Itertools;

use crate::{
    access::quoted,
    kafka::Endpoint,
    model::{BrokerId, EntityName, QuotaEntity, Topic},
};

/// The flags with which Kafka's tools and flyball reach one cluster.
#[derive(Clone, Debug)]
pub struct Tool(String);

pub enum Entity<'a> {
    Broker(BrokerId),
    BrokerDefaults,
    Topic(&'a Topic),
    Quota(&'a QuotaEntity),
}

impl Tool {
    pub fn new(endpoint: &Endpoint, command_config: Option<&Path>) -> Self {
        let file = |path: &Path| format!(" --command-config {}", quoted(&path.to_string_lossy()));
        let file = command_config.map(file).unwrap_or_default();
        Self(format!("--bootstrap-server {}{file}", quoted(&endpoint.to_string())))
    }

    pub fn set(&self, entity: Entity, key: impl Display, value: impl Display) -> String {
        self.alter(entity, "--add-config", &quoted(&format!("{key}={value}")))
    }

    pub fn delete(&self, entity: Entity, key: impl Display) -> String {
        self.alter(entity, "--delete-config", &key.to_string())
    }

    pub fn flyball(&self, command: impl Display) -> String {
        format!("flyball {command} {}", self.0)
    }

    /// This tool has another name for the properties file.
    pub fn elect_preferred_leaders(&self) -> String {
        let flags = self.0.replacen(" --command-config ", " --admin.config ", 1);
        format!("kafka-leader-election.sh {flags} --election-type preferred --all-topic-partitions")
    }

    fn alter(&self, entity: Entity, action: &str, what: &str) -> String {
        format!("kafka-configs.sh {} --alter {} {action} {what}", self.0, entity.flags())
    }
}

impl Entity<'_> {
    fn flags(&self) -> String {
        let of = |kind: &str, name: Option<&str>| match name {
            Some(name) => format!("--entity-type {kind} --entity-name {}", quoted(name)),
            None => format!("--entity-type {kind} --entity-default"),
        };
        match self {
            Self::Broker(id) => of("brokers", Some(&id.to_string())),
            Self::BrokerDefaults => of("brokers", None),
            Self::Topic(topic) => of("topics", Some(topic.as_str())),
            Self::Quota(QuotaEntity { user, client_id }) => {
                let parts = [("users", user), ("clients", client_id)].into_iter();
                let part = |(kind, name): (_, &Option<_>)| match name.as_ref()? {
                    EntityName::Named(name) => Some(of(kind, Some(name))),
                    EntityName::Default => Some(of(kind, None)),
                };
                parts.filter_map(part).join(" ")
            }
        }
    }
}
