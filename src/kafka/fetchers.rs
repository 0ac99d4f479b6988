//! A broker's fetcher threads, with where their number comes from.

use futures_util::future::join_all;
use kafka_protocol::messages::{
    ApiKey, DescribeConfigsRequest, describe_configs_response::DescribeConfigsResourceResult,
};

use super::{
    Client, Error, Partial, Result,
    configs::{DYNAMIC_BROKER_CONFIG, DYNAMIC_DEFAULT_BROKER_CONFIG, Resource},
};
use crate::{
    model::{BrokerId, FETCH_RESPONSE_BYTES, FETCHER_THREADS, Fetchers},
    units::Bytes,
};

impl Client {
    pub async fn fetchers(&self, brokers: &[BrokerId]) -> Partial<Vec<(BrokerId, Fetchers)>> {
        let reads = brokers.iter().map(async |&id| Ok((id, self.fetchers_of(id).await?)));
        join_all(reads).await.into_iter().collect()
    }

    async fn fetchers_of(&self, broker: BrokerId) -> Result<Fetchers> {
        let (call, resource) = (ApiKey::DescribeConfigs, Resource::Broker(broker));
        let request = DescribeConfigsRequest::default()
            .with_resources(vec![resource.question(&[FETCHER_THREADS, FETCH_RESPONSE_BYTES])])
            .with_include_synonyms(true);
        let reply = self.send(resource.route(), &request).await?;
        let unanswered = || Error::unanswered(call, format_args!("the fetchers of {resource}"));
        let answer = reply.results.first().ok_or_else(unanswered)?;
        Error::check(call, answer.error_code, answer.error_message.as_ref(), &resource)?;
        fetchers(&answer.configs).ok_or_else(unanswered)
    }
}

/// An entry's value is the one in force. Its synonyms are those stored, in order of precedence.
fn fetchers(entries: &[DescribeConfigsResourceResult]) -> Option<Fetchers> {
    let entry = |key: &str| entries.iter().find(|entry| entry.name.as_str() == key);
    let threads = entry(FETCHER_THREADS)?;
    let stored = |is_wanted: fn(i8) -> bool| {
        let found = threads.synonyms.iter().find(|it| is_wanted(it.source));
        found?.value.as_ref()?.trim().parse().ok()
    };
    Some(Fetchers {
        own: stored(|source| source == DYNAMIC_BROKER_CONFIG),
        inherited: stored(|source| source != DYNAMIC_BROKER_CONFIG)?,
        in_file: stored(|source| {
            ![DYNAMIC_BROKER_CONFIG, DYNAMIC_DEFAULT_BROKER_CONFIG].contains(&source)
        })?,
        running: threads.value.as_ref()?.parse().ok()?,
        response: Bytes(entry(FETCH_RESPONSE_BYTES)?.value.as_ref()?.parse().ok()?),
    })
}
