//! Broker and topic configs, as text.

use std::collections::BTreeMap;

use derive_more::Display;
use kafka_protocol::messages::{
    ApiKey, DescribeConfigsRequest, IncrementalAlterConfigsRequest,
    describe_configs_request::DescribeConfigsResource,
    describe_configs_response::DescribeConfigsResourceResult,
    incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig},
};

use super::{Client, Error, Partial, Result, Route, error::match_up, wire::text};
use crate::model::{BrokerId, Topic};

const DYNAMIC_TOPIC_CONFIG: i8 = 1;
pub(super) const DYNAMIC_BROKER_CONFIG: i8 = 2;
pub(super) const DYNAMIC_DEFAULT_BROKER_CONFIG: i8 = 3;

/// Values by key. A key without a value is left out.
pub type Configs = BTreeMap<String, String>;

/// New values by key. `None` deletes.
pub(super) type Changes = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub(super) enum Resource {
    #[display("broker {_0}")]
    Broker(BrokerId),
    #[display("topic {_0}")]
    Topic(Topic),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    /// What is in force, wherever it comes from.
    Effective,
    /// What was set at run time, on the broker or as the cluster's default.
    Dynamic,
    /// Only what was set at run time on the resource itself.
    Own,
}

impl Client {
    /// The values in force on a broker, inherited ones included.
    pub async fn broker_configs(&self, broker: BrokerId, keys: &[&str]) -> Result<Configs> {
        self.describe_broker(broker, keys, Values::Effective).await
    }

    /// The values in force on a broker that do not come from its file.
    pub async fn dynamic_broker_configs(&self, broker: BrokerId, keys: &[&str]) -> Result<Configs> {
        self.describe_broker(broker, keys, Values::Dynamic).await
    }

    /// The values in force on topics, inherited ones included. Unknown topics are left out.
    pub async fn topic_configs(
        &self,
        topics: &[Topic],
        keys: &[&str],
    ) -> Partial<BTreeMap<Topic, Configs>> {
        let topics = self.describe_topics(topics, keys, Values::Effective).await.into_iter();
        topics
            .map(|(topic, configs)| Ok((topic, configs?)))
            .filter(|read| !read.as_ref().is_err_and(Error::is_unknown_topic))
            .collect()
    }

    pub(super) async fn describe_broker(
        &self,
        broker: BrokerId,
        keys: &[&str],
        values: Values,
    ) -> Result<Configs> {
        let resource = Resource::Broker(broker);
        let mut found = self.describe(resource.route(), vec![resource], keys, values).await;
        found.pop_first().expect("each resource gets a result").1
    }

    pub(super) async fn describe_topics(
        &self,
        topics: &[Topic],
        keys: &[&str],
        values: Values,
    ) -> Vec<(Topic, Result<Configs>)> {
        if topics.is_empty() {
            return Vec::new();
        }
        let resources = topics.iter().cloned().map(Resource::Topic).collect();
        let found = self.describe(Route::Any, resources, keys, values).await.into_iter();
        found.map(|(resource, configs)| (resource.name().as_str().into(), configs)).collect()
    }

    async fn describe(
        &self,
        route: Route,
        resources: Vec<Resource>,
        keys: &[&str],
        values: Values,
    ) -> BTreeMap<Resource, Result<Configs>> {
        let call = ApiKey::DescribeConfigs;
        let questions = resources.iter().map(|resource| resource.question(keys));
        let request = DescribeConfigsRequest::default().with_resources(questions.collect());
        let answers = self.send(route, &request).await.map(|reply| {
            let answers = reply.results.into_iter().filter_map(|entry| {
                let resource = Resource::parse(entry.resource_type, &entry.resource_name)?;
                let read =
                    Error::check(call, entry.error_code, entry.error_message.as_ref(), &resource)
                        .map(|()| resource.configs(entry.configs, values));
                Some((resource, read))
            });
            answers.collect()
        });
        match_up(call, resources, answers)
    }

    /// Changes resources that share a route, each one wholly or not at all.
    pub(super) async fn alter(
        &self,
        route: Route,
        resources: &[(Resource, Changes)],
    ) -> BTreeMap<Resource, Result<()>> {
        let call = ApiKey::IncrementalAlterConfigs;
        let entries = resources.iter().map(|(resource, changes)| {
            AlterConfigsResource::default()
                .with_resource_type(resource.kind())
                .with_resource_name(text(resource.name()))
                .with_configs(changes.iter().map(alteration).collect())
        });
        let request = IncrementalAlterConfigsRequest::default().with_resources(entries.collect());
        let answers = self.send(route, &request).await.map(|reply| {
            let answers = reply.responses.into_iter().filter_map(|entry| {
                let resource = Resource::parse(entry.resource_type, &entry.resource_name)?;
                let outcome =
                    Error::check(call, entry.error_code, entry.error_message.as_ref(), &resource);
                Some((resource, outcome))
            });
            answers.collect()
        });
        match_up(call, resources.iter().map(|(resource, _)| resource.clone()), answers)
    }
}

fn alteration((key, value): (&String, &Option<String>)) -> AlterableConfig {
    const SET: i8 = 0;
    const DELETE: i8 = 1;
    AlterableConfig::default()
        .with_name(text(key))
        .with_config_operation(if value.is_some() { SET } else { DELETE })
        .with_value(value.as_ref().map(text))
}

impl Resource {
    const TOPIC: i8 = 2;
    const BROKER: i8 = 4;

    /// A broker answers only for its own configs.
    pub fn route(&self) -> Route {
        match self {
            Self::Broker(broker) => Route::Broker(*broker),
            Self::Topic(_) => Route::Any,
        }
    }

    pub fn question(&self, keys: &[&str]) -> DescribeConfigsResource {
        DescribeConfigsResource::default()
            .with_resource_type(self.kind())
            .with_resource_name(text(self.name()))
            .with_configuration_keys(Some(keys.iter().map(text).collect()))
    }

    fn parse(kind: i8, name: &str) -> Option<Self> {
        match kind {
            Self::TOPIC => Some(Self::Topic(name.into())),
            Self::BROKER => name.parse().ok().map(Self::Broker),
            _ => None,
        }
    }

    fn kind(&self) -> i8 {
        match self {
            Self::Broker(_) => Self::BROKER,
            Self::Topic(_) => Self::TOPIC,
        }
    }

    fn name(&self) -> String {
        match self {
            Self::Broker(broker) => broker.to_string(),
            Self::Topic(topic) => topic.to_string(),
        }
    }

    fn configs(&self, entries: Vec<DescribeConfigsResourceResult>, values: Values) -> Configs {
        let own = match self {
            Self::Broker(_) => DYNAMIC_BROKER_CONFIG,
            Self::Topic(_) => DYNAMIC_TOPIC_CONFIG,
        };
        entries
            .into_iter()
            .filter(|entry| match values {
                Values::Effective => true,
                Values::Dynamic => {
                    [own, DYNAMIC_DEFAULT_BROKER_CONFIG].contains(&entry.config_source)
                }
                Values::Own => entry.config_source == own,
            })
            .filter_map(|entry| Some((entry.name.to_string(), entry.value?.to_string())))
            .collect()
    }
}
