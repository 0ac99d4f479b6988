//! Topics, replicas and reassignments, as Kafka's own admin client sees them.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::BrokerId;
use crate::cluster::Cluster;
use crate::configs::object;
use crate::plan::Plan;
use crate::time::{wait_until, wait_until_within};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Partition {
    pub leader: Option<BrokerId>,
    pub replicas: Vec<BrokerId>,
    pub isr: Vec<BrokerId>,
}

/// A move in flight.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Reassignment {
    pub topic: String,
    pub partition: i32,
    pub replicas: Vec<BrokerId>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
}

/// One replica on a broker's disk.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ReplicaLog {
    pub dir: String,
    pub topic: String,
    pub partition: i32,
    pub bytes: u64,
    /// Whether this is the unfinished copy of a move between directories.
    pub future: bool,
}

impl Cluster {
    /// The brokers that the cluster counts as alive, in order.
    pub fn live_brokers(&self) -> Vec<BrokerId> {
        self.referee.ask("brokers", json!({}))
    }

    /// Creates a topic with one partition for each list of replicas, and waits until its leaders
    /// serve.
    pub fn create_topic(&self, topic: &str, replicas: &[impl AsRef<[BrokerId]>]) {
        self.create_topic_with(topic, replicas, &[]);
    }

    pub fn create_topic_with(
        &self,
        topic: &str,
        replicas: &[impl AsRef<[BrokerId]>],
        configs: &[(&str, &str)],
    ) {
        let replicas: Vec<_> = replicas.iter().map(AsRef::as_ref).collect();
        self.referee.tell(
            "createTopic",
            json!({ "topic": topic, "replicas": replicas, "configs": object(configs) }),
        );
    }

    pub fn delete_topic(&self, topic: &str) {
        self.referee.tell("deleteTopic", json!({ "topic": topic }));
        wait_until("the topic is gone", || !self.topics().iter().any(|name| name == topic));
    }

    /// Every topic, internal ones included, in order.
    pub fn topics(&self) -> Vec<String> {
        self.referee.ask("topics", json!({}))
    }

    /// Every group, in order.
    pub fn groups(&self) -> Vec<String> {
        self.referee.ask("groups", json!({}))
    }

    /// Appends `bytes` to each partition in 10 kB records that do not compress, with the links
    /// unshaped meanwhile.
    pub fn fill(&self, topic: &str, bytes: u64) {
        self.unshaped(|| self.referee.tell("fill", json!({ "topic": topic, "bytes": bytes })));
    }

    /// Writes 1 kB records that have 256 keys and compress to a quarter. With a `transactional.id`
    /// among the producer's `settings` they are one transaction, which `abort` aborts.
    pub fn burst(&self, topic: &str, records: u32, settings: &[(&str, &str)], abort: bool) {
        let arguments = json!({ "topic": topic, "records": records, "settings": object(settings), "abort": abort });
        self.referee.tell("burst", arguments);
    }

    /// A topic's partitions, in order.
    pub fn partitions(&self, topic: &str) -> Vec<Partition> {
        self.referee.ask("partitions", json!({ "topic": topic }))
    }

    /// Each partition's replicas.
    pub fn replicas(&self, topic: &str) -> Vec<Vec<BrokerId>> {
        self.partitions(topic).into_iter().map(|partition| partition.replicas).collect()
    }

    /// Each partition's high watermark.
    pub fn end_offsets(&self, topic: &str) -> Vec<u64> {
        self.referee.ask("endOffsets", json!({ "topic": topic }))
    }

    /// How many records a group's commits are behind, over all the partitions that it has
    /// committed.
    pub fn group_lag(&self, group: &str) -> u64 {
        self.referee.ask("groupLag", json!({ "group": group }))
    }

    pub fn logs(&self, broker: BrokerId) -> Vec<ReplicaLog> {
        self.referee.ask("logs", json!({ "broker": broker }))
    }

    /// The bytes that `broker` holds of `topic`.
    pub fn bytes_on(&self, broker: BrokerId, topic: &str) -> u64 {
        self.logs(broker).iter().filter(|log| log.topic == topic).map(|log| log.bytes).sum()
    }

    /// Submits a plan's replica lists through the admin API, with no throttle.
    pub fn reassign(&self, plan: &Plan) {
        self.referee.tell("reassign", json!(plan));
    }

    pub fn cancel_reassignment(&self, topic: &str, partition: i32) {
        self.referee.tell(
            "reassign",
            json!({ "partitions": [{ "topic": topic, "partition": partition }] }),
        );
    }

    /// Cancels every move, whether or not it ends first.
    pub fn cancel_reassignments(&self) {
        self.referee.tell("cancelAll", json!({}));
    }

    pub fn reassignments(&self) -> Vec<Reassignment> {
        self.referee.ask("reassignments", json!({}))
    }

    #[track_caller]
    pub fn wait_for_reassignments(&self, limit: Duration) {
        wait_until_within(limit, "no reassignment is left", || self.reassignments().is_empty());
    }
}
