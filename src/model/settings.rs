//! The Kafka settings that flyball reads and writes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    num::ParseIntError,
    str::FromStr,
};

use derive_more::Display;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{BrokerId, FETCHER_THREADS, Fetchers, Topic};

/// One of a broker's three replication quotas. Displays as its config key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Gate {
    #[display("leader.replication.throttled.rate")]
    Leader,
    #[display("follower.replication.throttled.rate")]
    Follower,
    #[display("replica.alter.log.dirs.io.max.bytes.per.second")]
    LogDir,
}

impl Gate {
    pub const ALL: [Self; 3] = [Self::Leader, Self::Follower, Self::LogDir];
}

/// One of a topic's two lists of throttled replicas. Displays as its config key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
pub enum Side {
    #[display("leader.replication.throttled.replicas")]
    Leader,
    #[display("follower.replication.throttled.replicas")]
    Follower,
}

impl Side {
    pub const ALL: [Self; 2] = [Self::Leader, Self::Follower];

    pub fn gate(self) -> Gate {
        match self {
            Self::Leader => Gate::Leader,
            Self::Follower => Gate::Follower,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReplicaList {
    /// `*`: every replica of the topic.
    All,
    /// Partition index and broker.
    Entries(BTreeSet<(i32, BrokerId)>),
}

impl ReplicaList {
    pub fn covers(&self, index: i32, broker: BrokerId) -> bool {
        match self {
            Self::All => true,
            Self::Entries(entries) => entries.contains(&(index, broker)),
        }
    }
}

impl FromStr for ReplicaList {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.trim() == "*" {
            return Ok(Self::All);
        }
        let entries = text.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let parse = |entry: &str| {
            let (index, broker) = entry.split_once(':').unwrap_or((entry, ""));
            Ok((index.parse()?, broker.parse()?))
        };
        entries.map(parse).collect::<Result<_, _>>().map(Self::Entries)
    }
}

impl fmt::Display for ReplicaList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("*"),
            Self::Entries(entries) => {
                entries.iter().map(|(index, broker)| format!("{index}:{broker}")).format(",").fmt(f)
            }
        }
    }
}

/// Whom a client quota applies to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct QuotaEntity {
    pub user: Option<EntityName>,
    pub client_id: Option<EntityName>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum EntityName {
    #[display("<default>")]
    Default,
    Named(String),
}

impl fmt::Display for QuotaEntity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let user = self.user.iter().map(|name| format!("user {name}"));
        let client = self.client_id.iter().map(|name| format!("client {name}"));
        user.chain(client).format(" and ").fmt(f)
    }
}

/// Displays as its quota key.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum QuotaKind {
    #[display("producer_byte_rate")]
    Produce,
    #[display("consumer_byte_rate")]
    Fetch,
}

/// A setting whose value is a whole number of bytes a second.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    #[display("{_1} on broker {_0}")]
    Throttle(BrokerId, Gate),
    #[display("{_1} of {_0}")]
    Quota(QuotaEntity, QuotaKind),
}

/// What one cluster holds, as far as it could be read. A missing key is unknown; `None` is unset.
/// Only values set on the broker, topic or entity itself count, not inherited ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub limits: BTreeMap<Limit, Option<u64>>,
    pub lists: BTreeMap<(Topic, Side), Option<ReplicaList>>,
    pub fetchers: BTreeMap<BrokerId, Fetchers>,
}

impl Settings {
    pub fn apply(&mut self, write: Write) {
        match write {
            Write::Limit(limit, value) => _ = self.limits.insert(limit, value),
            Write::List(topic, side, list) => _ = self.lists.insert((topic, side), list),
            Write::Fetchers(broker, own) => {
                self.fetchers.entry(broker).and_modify(|found| found.own = own);
            }
        }
    }

    /// The write that would bring back what `write` replaces, if that is known.
    pub fn undo(&self, write: &Write) -> Option<Write> {
        Some(match write {
            Write::Limit(limit, _) => Write::Limit(limit.clone(), *self.limits.get(limit)?),
            Write::List(topic, side, _) => {
                Write::List(topic.clone(), *side, self.lists.get(&(topic.clone(), *side))?.clone())
            }
            Write::Fetchers(broker, _) => Write::Fetchers(*broker, self.fetchers.get(broker)?.own),
        })
    }
}

/// A change to one setting. `None` deletes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    Limit(Limit, Option<u64>),
    List(Topic, Side, Option<ReplicaList>),
    Fetchers(BrokerId, Option<u32>),
}

impl Write {
    /// The setting that it changes, in words.
    pub fn setting(&self) -> String {
        match self {
            Self::Limit(limit, _) => limit.to_string(),
            Self::List(topic, side, _) => format!("{side} of topic {topic}"),
            Self::Fetchers(broker, _) => format!("{FETCHER_THREADS} on broker {broker}"),
        }
    }
}
