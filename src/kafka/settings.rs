//! Reads and writes the model's [`Settings`], wherever Kafka keeps each.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use futures_util::future::join_all;
use kafka_protocol::messages::ApiKey;
use tokio::join;

use super::{
    Client, Configs, Error, Partial, Result,
    configs::{Changes, Resource, Values},
    quotas::QuotaChanges,
    wire::grouped,
};
use crate::model::{
    BrokerId, FETCHER_THREADS, Gate, Limit, ReplicaList, Settings, Side, Topic, Write,
};

/// The controller writes at most 10,000 records for one request, and a topic has two lists.
const MAX_TOPICS: usize = 2_500;

type Limits = Vec<Result<(Limit, Option<u64>)>>;
type Lists = Vec<Result<((Topic, Side), Option<ReplicaList>)>>;

impl Client {
    /// Reads the limits, and both lists of each topic. What cannot be read stays unknown.
    pub async fn read_settings(&self, limits: &[Limit], topics: &[Topic]) -> Partial<Settings> {
        let gates = grouped(limits.iter().filter_map(|limit| match limit {
            Limit::Throttle(broker, gate) => Some((*broker, *gate)),
            Limit::Quota(..) => None,
        }));
        let throttles = gates.iter().map(|(&broker, gates)| self.read_throttles(broker, gates));
        let (throttles, quotas, lists) =
            join!(join_all(throttles), self.read_quotas(limits), self.read_lists(topics));
        let limits: Partial<_> = throttles.into_iter().flatten().chain(quotas).collect();
        let lists: Partial<_> = lists.into_iter().collect();
        Partial {
            found: Settings { limits: limits.found, lists: lists.found, ..Settings::default() },
            errors: [limits.errors, lists.errors].concat(),
        }
    }

    /// Makes all the writes at once, and gives their results in the same order.
    pub async fn write_settings(&self, writes: &[Write]) -> Vec<Result<()>> {
        let (configs, quotas) = changes(writes);
        let routes = grouped(configs.into_iter().map(|change| (change.0.route(), change)));
        let mut requests = Vec::new();
        for (&route, resources) in &routes {
            requests.extend(resources.chunks(MAX_TOPICS).map(|batch| self.alter(route, batch)));
        }
        let (configs, quotas) = join!(join_all(requests), self.alter_quotas(&quotas));
        let configs: BTreeMap<_, _> = configs.into_iter().flatten().collect();
        let result = |write: &Write| match write {
            Write::Limit(Limit::Throttle(broker, _), _) | Write::Fetchers(broker, _) => {
                &configs[&Resource::Broker(*broker)]
            }
            Write::Limit(Limit::Quota(entity, _), _) => &quotas[entity],
            Write::List(topic, ..) => &configs[&Resource::Topic(topic.clone())],
        };
        writes.iter().map(result).cloned().collect()
    }

    async fn read_throttles(&self, broker: BrokerId, gates: &[Gate]) -> Limits {
        let keys = Gate::ALL.map(|gate| gate.to_string());
        let keys = keys.each_ref().map(String::as_str);
        match self.describe_broker(broker, &keys, Values::Own).await {
            Ok(configs) => gates
                .iter()
                .map(|&gate| Ok((Limit::Throttle(broker, gate), parsed(&configs, gate, broker)?)))
                .collect(),
            Err(error) => vec![Err(error)],
        }
    }

    async fn read_quotas(&self, limits: &[Limit]) -> Limits {
        if !limits.iter().any(|limit| matches!(limit, Limit::Quota(..))) {
            return Vec::new();
        }
        let quotas = match self.quotas().await {
            Ok(quotas) => quotas,
            Err(error) => return vec![Err(error)],
        };
        let read = |limit: &Limit| {
            let Limit::Quota(entity, kind) = limit else { return None };
            Some(Ok((limit.clone(), quotas.get(&(entity.clone(), *kind)).copied())))
        };
        limits.iter().filter_map(read).collect()
    }

    async fn read_lists(&self, topics: &[Topic]) -> Lists {
        let keys = Side::ALL.map(|side| side.to_string());
        let keys = keys.each_ref().map(String::as_str);
        let mut lists = Lists::new();
        for (topic, configs) in self.describe_topics(topics, &keys, Values::Own).await {
            match configs {
                Err(error) if !error.is_unknown_topic() => lists.push(Err(error)),
                configs => {
                    let configs = configs.unwrap_or_default();
                    let read = |side| Ok(((topic.clone(), side), parsed(&configs, side, &topic)?));
                    lists.extend(Side::ALL.map(read));
                }
            }
        }
        lists
    }
}

fn parsed<T: FromStr>(
    configs: &Configs,
    key: impl Display,
    owner: impl Display,
) -> Result<Option<T>> {
    let parse = |value: &String| {
        let cause = format_args!("{key} of {owner} is `{value:.100}`");
        value.trim().parse().map_err(|_| Error::senseless(ApiKey::DescribeConfigs, cause))
    };
    configs.get(&key.to_string()).map(parse).transpose()
}

fn changes(writes: &[Write]) -> (BTreeMap<Resource, Changes>, QuotaChanges) {
    let mut configs = BTreeMap::<Resource, Changes>::new();
    let mut quotas = QuotaChanges::new();
    for write in writes {
        match write {
            Write::Limit(Limit::Throttle(broker, gate), rate) => {
                let changes = configs.entry(Resource::Broker(*broker)).or_default();
                changes.insert(gate.to_string(), rate.map(|rate| rate.to_string()));
            }
            Write::Limit(Limit::Quota(entity, kind), rate) => {
                quotas.entry(entity.clone()).or_default().insert(*kind, *rate);
            }
            Write::List(topic, side, list) => {
                let changes = configs.entry(Resource::Topic(topic.clone())).or_default();
                changes.insert(side.to_string(), list.as_ref().map(ReplicaList::to_string));
            }
            Write::Fetchers(broker, threads) => {
                let changes = configs.entry(Resource::Broker(*broker)).or_default();
                changes.insert(FETCHER_THREADS.into(), threads.map(|threads| threads.to_string()));
            }
        }
    }
    (configs, quotas)
}
