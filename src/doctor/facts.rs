//! Everything that the checks know.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use super::{
    finding::{Finding, Severity},
    producer::Producer,
    tool::Tool,
};
use crate::{
    config::Definition,
    kafka::{Configs, Outdated, Quotas},
    model::{
        BrokerId, ClusterId, ClusterObservation, FetcherBound, Fetchers, Lane, Layout, Limit,
        Partition, Placement, Scope, Topic, Topology,
    },
    plan::OwnTopics,
    sense::NotLive,
    units::Rate,
};

/// The configs that are read.
pub mod key {
    pub use crate::model::{FETCH_RESPONSE_BYTES, FETCHER_THREADS};

    pub const FETCH_BYTES: &str = "replica.fetch.max.bytes";
    pub const FETCH_MIN_BYTES: &str = "replica.fetch.min.bytes";
    pub const FETCH_WAIT: &str = "replica.fetch.wait.max.ms";
    pub const LAG_TIME: &str = "replica.lag.time.max.ms";
    pub const MESSAGE_BYTES: &str = "message.max.bytes";
    pub const RECEIVE_BUFFER: &str = "replica.socket.receive.buffer.bytes";
    pub const SEND_BUFFER: &str = "socket.send.buffer.bytes";
    pub const REPORTERS: &str = "metric.reporters";
    pub const LISTENER: &str = "inter.broker.listener.name";
    pub const OF_BROKERS: [&str; 11] = [
        FETCH_RESPONSE_BYTES,
        FETCHER_THREADS,
        FETCH_BYTES,
        FETCH_MIN_BYTES,
        FETCH_WAIT,
        LAG_TIME,
        MESSAGE_BYTES,
        RECEIVE_BUFFER,
        SEND_BUFFER,
        REPORTERS,
        LISTENER,
    ];

    pub const TOPIC_MESSAGE_BYTES: &str = "max.message.bytes";
    pub const MIN_IN_SYNC: &str = "min.insync.replicas";
    pub const OF_TOPICS: [&str; 2] = [TOPIC_MESSAGE_BYTES, MIN_IN_SYNC];
}

#[derive(Default)]
pub struct Facts {
    pub sites: BTreeMap<ClusterId, Site>,
    pub mirrors: Vec<Mirror>,
    /// The application's producers, with the cluster that each writes to.
    pub producers: Vec<(ClusterId, Producer)>,
    pub objective: Option<Duration>,
    pub fetcher_bound: Option<FetcherBound>,
    /// What could not be checked, and why.
    pub gaps: Vec<String>,
}

/// One cluster. What could not be read is left out, and its checks then say nothing.
pub struct Site {
    pub id: ClusterId,
    pub tool: Tool,
    pub own: OwnTopics,
    /// The layout, and the growth of each replica over a few seconds.
    pub seen: ClusterObservation,
    /// The values in force, throttle rates included.
    pub brokers: BTreeMap<BrokerId, Configs>,
    pub topics: BTreeMap<Topic, Configs>,
    pub fetchers: Vec<(BrokerId, Fetchers)>,
    pub quotas: Quotas,
    pub outdated: Vec<Outdated>,
    /// From this machine.
    pub round_trips: BTreeMap<BrokerId, Duration>,
    /// The quickest write on each lane, from this machine.
    pub writes: BTreeMap<Lane, Duration>,
    pub journal: Journal,
}

/// What flyball itself holds in a cluster.
#[derive(Default)]
pub struct Journal {
    pub limits: BTreeSet<Limit>,
    pub lists: BTreeSet<Topic>,
    pub fetchers: BTreeSet<BrokerId>,
    /// The scopes that have an owner.
    pub governed: BTreeSet<Scope>,
    /// The settings of the others, in words.
    pub unattended: Vec<String>,
}

pub struct Mirror {
    pub definition: Arc<Definition>,
    pub source: ClusterId,
    pub target: ClusterId,
    pub producer: Producer,
}

impl Site {
    pub fn new(id: ClusterId, tool: Tool, own: OwnTopics, layout: Layout) -> Self {
        let mut seen = ClusterObservation::default();
        seen.layout.value = layout;
        let (brokers, topics, fetchers, quotas, outdated, round_trips, writes, journal) =
            Default::default();
        Self {
            id,
            tool,
            own,
            seen,
            brokers,
            topics,
            fetchers,
            quotas,
            outdated,
            round_trips,
            writes,
            journal,
        }
    }

    pub fn layout(&self) -> &Layout {
        &self.seen.layout.value
    }

    pub fn topology(&self) -> &Topology {
        &self.layout().topology
    }

    pub fn broker_value<T: FromStr>(&self, broker: BrokerId, key: &str) -> Option<T> {
        self.brokers.get(&broker)?.get(key)?.parse().ok()
    }

    pub fn topic_value<T: FromStr>(&self, topic: &Topic, key: &str) -> Option<T> {
        self.topics.get(topic)?.get(key)?.parse().ok()
    }

    /// Those at rest, without flyball's own, which it places and configures itself.
    pub fn partitions(&self) -> impl Iterator<Item = (Partition, &Placement)> {
        self.topology().partitions().filter(|(partition, _)| {
            ![&self.own.state, &self.own.probe].contains(&&partition.topic)
                && !self.layout().reassignments.contains_key(partition)
        })
    }

    /// Without Kafka's own as well, which are many and small.
    pub fn user_partitions(&self) -> impl Iterator<Item = (Partition, &Placement)> {
        self.partitions().filter(|(partition, _)| !NotLive::default().is_internal(&partition.topic))
    }

    pub fn finding(
        &self,
        severity: Severity,
        check: &'static str,
        evidence: impl Display,
        fix: impl Display,
    ) -> Finding {
        let (evidence, fix) = (evidence.to_string(), fix.to_string());
        Finding { severity, check, cluster: self.id.clone(), evidence, fix }
    }
}

impl Facts {
    /// The source partitions that a flow mirrors, with their ingest.
    pub fn mirrored(&self, mirror: &Mirror) -> Vec<(Partition, Rate)> {
        let source = &self.sites[&mirror.source];
        let topics = source.topology().topics.iter();
        let topics =
            topics.filter(|(topic, _)| mirror.definition.naming.would_mirror(topic.as_str()));
        let partitions = topics.flat_map(|(topic, placements)| {
            (0..placements.len() as i32).map(|index| Partition::new(topic.clone(), index))
        });
        partitions.map(|partition| (partition.clone(), source.seen.ingest(&partition))).collect()
    }
}
