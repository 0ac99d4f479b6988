//! Dynamic configs and client quotas. They are kept, and have no effect.

use kafka_protocol::messages::{
    alter_client_quotas_response as altered, describe_client_quotas_response as described,
    describe_configs_response::*, incremental_alter_configs_response::*, *,
};

use super::text;
use crate::model::{Entity, Model};

const TOPIC: i8 = 2;
/// Where a value comes from.
const SET_ON_TOPIC: i8 = 1;
const SET_ON_BROKER: i8 = 2;
const DEFAULT: i8 = 5;

pub fn describe(model: &Model, request: DescribeConfigsRequest) -> DescribeConfigsResponse {
    let results = request.resources.into_iter().map(|resource| {
        let set = model.configs.get(&(resource.resource_type, resource.resource_name.to_string()));
        let own = if resource.resource_type == TOPIC { SET_ON_TOPIC } else { SET_ON_BROKER };
        let configs = resource.configuration_keys.into_iter().flatten().filter_map(|key| {
            let set = set.and_then(|set| Some((set.get(key.as_str())?.as_str(), own)));
            let (value, source) = set.or_else(|| Some((default(&key)?, DEFAULT)))?;
            let entry = DescribeConfigsResourceResult::default().with_name(key);
            Some(entry.with_value(Some(text(value))).with_config_source(source))
        });
        DescribeConfigsResult::default()
            .with_configs(configs.collect())
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    DescribeConfigsResponse::default().with_results(results.collect())
}

fn default(key: &str) -> Option<&'static str> {
    match key {
        _ if key.ends_with("throttled.replicas") => Some(""),
        "num.replica.fetchers" | "min.insync.replicas" => Some("1"),
        _ => None,
    }
}

pub fn alter(
    model: &mut Model,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let results = request.resources.into_iter().map(|resource| {
        let key = (resource.resource_type, resource.resource_name.to_string());
        let set = model.configs.entry(key).or_default();
        for change in resource.configs {
            match change.value {
                Some(value) => set.insert(change.name.to_string(), value.to_string()),
                None => set.remove(change.name.as_str()),
            };
        }
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name)
    });
    IncrementalAlterConfigsResponse::default().with_responses(results.collect())
}

pub fn quotas(model: &Model, request: DescribeClientQuotasRequest) -> DescribeClientQuotasResponse {
    let matches = |entity: &Entity| {
        request.components.iter().all(|wanted| {
            let name = wanted._match.as_deref();
            entity.iter().any(|(kind, is)| *kind == *wanted.entity_type && is.as_deref() == name)
        })
    };
    let entries = model.quotas.iter().filter(|(entity, _)| matches(entity)).map(|(entity, set)| {
        let parts = entity.iter().map(|(kind, name)| {
            let part = described::EntityData::default().with_entity_type(text(kind));
            part.with_entity_name(name.as_deref().map(text))
        });
        let values = set.iter().map(|(key, &value)| {
            described::ValueData::default().with_key(text(key)).with_value(value)
        });
        described::EntryData::default().with_entity(parts.collect()).with_values(values.collect())
    });
    DescribeClientQuotasResponse::default().with_entries(Some(entries.collect()))
}

pub fn alter_quotas(
    model: &mut Model,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let entries = request.entries.into_iter().map(|entry| {
        let entity = entry.entity.iter().map(|part| {
            (part.entity_type.to_string(), part.entity_name.as_deref().map(str::to_owned))
        });
        let set = model.quotas.entry(entity.collect()).or_default();
        for change in entry.ops {
            match change.remove {
                true => set.remove(change.key.as_str()),
                false => set.insert(change.key.to_string(), change.value),
            };
        }
        let parts = entry.entity.into_iter().map(|part| {
            let echo = altered::EntityData::default().with_entity_type(part.entity_type);
            echo.with_entity_name(part.entity_name)
        });
        altered::EntryData::default().with_entity(parts.collect())
    });
    let reply = AlterClientQuotasResponse::default().with_entries(entries.collect());
    model.quotas.retain(|_, set| !set.is_empty());
    reply
}
