//! Reads and writes the settings of a round, across clusters.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::join_all;
use itertools::Itertools;

use super::{Claims, contest::Contest, recent::Recent};
use crate::{
    clock,
    kafka::{self, Client},
    model::{ClusterId, Desired, Settings, Write},
};

pub type Clients = BTreeMap<ClusterId, Client>;

/// A broker that is slower than this does not hold up the others' settings.
const TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Ledger {
    pub recent: Recent,
    pub contest: Contest,
}

impl Ledger {
    /// What the clusters hold, allowing for flyball's writes that they have yet to show.
    pub async fn read(
        &mut self,
        clients: &Clients,
        claims: &Claims,
        desired: &Desired,
    ) -> (BTreeMap<ClusterId, Settings>, Vec<kafka::Error>) {
        let reads = clients.iter().map(async |(id, client)| {
            let limits = claims.limits(desired).filter(|(cluster, _)| cluster == id);
            let limits = limits.map(|(_, limit)| limit.clone()).collect_vec();
            let topics = claims.topics(desired).filter(|_| claims.home() == id).cloned();
            let topics = topics.collect_vec();
            let brokers = claims.fetching(desired).filter(|_| claims.home() == id).collect_vec();
            let client = client.with_timeout(TIMEOUT);
            let (mut read, fetchers) =
                tokio::join!(client.read_settings(&limits, &topics), client.fetchers(&brokers));
            read.found.fetchers.extend(fetchers.found);
            read.errors.extend(fetchers.errors);
            (id.clone(), read)
        });
        let (mut found, mut errors) = (BTreeMap::new(), Vec::new());
        self.recent.expire(clock::now(), desired);
        for (id, read) in join_all(reads).await {
            found.insert(id, read.found);
            errors.extend(read.errors);
        }
        self.recent.correct(&mut found);
        self.contest.review(clock::now(), &found);
        (found, errors)
    }

    /// Drops the writes that a fight with another tool puts off.
    pub fn hold_back(
        &self,
        found: &BTreeMap<ClusterId, Settings>,
        writes: &mut Vec<(ClusterId, Write)>,
    ) {
        let now = clock::now();
        writes.retain(|(id, write)| {
            found[id].undo(write).is_none_or(|found| self.contest.allows(now, id, write, &found))
        });
    }

    /// Returns the errors of the writes that failed, or may have.
    pub async fn write(
        &mut self,
        clients: &Clients,
        found: &BTreeMap<ClusterId, Settings>,
        writes: Vec<(ClusterId, Write)>,
    ) -> Vec<kafka::Error> {
        let sends = writes.into_iter().into_group_map().into_iter().map(async |(id, writes)| {
            (clients[&id].with_timeout(TIMEOUT * 2).write_settings(&writes).await, id, writes)
        });
        let mut errors = Vec::new();
        for (results, cluster, writes) in join_all(sends).await {
            for (write, result) in writes.into_iter().zip(results) {
                tracing::debug!(?write, ?result, "wrote a setting");
                match (result, found[&cluster].undo(&write)) {
                    (Err(error), _) => errors.push(error),
                    (Ok(()), None) => {}
                    (Ok(()), Some(replaced)) => {
                        self.contest.wrote(clock::now(), &cluster, &write, &replaced);
                        self.recent.wrote(clock::now(), &cluster, write, replaced);
                    }
                }
            }
        }
        errors
    }
}
