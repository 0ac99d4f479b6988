//! Reassignment plans, and Kafka's stock tool for them.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::json;

use crate::BrokerId;
use crate::cluster::Cluster;
use crate::java::log_level;
use crate::process::run;
use crate::sandbox::Host;

/// Where partitions should go.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    partitions: Vec<Move>,
}

#[derive(Clone, Debug, Serialize)]
struct Move {
    topic: String,
    partition: i32,
    replicas: Vec<BrokerId>,
}

impl Plan {
    pub fn new() -> Self {
        Self::default()
    }

    /// Partitions 0, 1, … of `topic`, one for each list of replicas.
    pub fn for_topic(topic: &str, replicas: &[impl AsRef<[BrokerId]>]) -> Self {
        (0..)
            .zip(replicas)
            .fold(Self::new(), |plan, (partition, to)| plan.with(topic, partition, to.as_ref()))
    }

    pub fn with(mut self, topic: &str, partition: i32, replicas: &[BrokerId]) -> Self {
        self.partitions.push(Move {
            topic: topic.to_owned(),
            partition,
            replicas: replicas.to_vec(),
        });
        self
    }

    /// The plan in the stock tool's format.
    pub fn to_json(&self) -> String {
        json!({ "version": 1, "partitions": self.partitions }).to_string()
    }
}

/// `kafka-reassign-partitions` with a plan. Each method runs it once and returns what it printed.
pub struct StockTool<'a> {
    cluster: &'a Cluster,
    plan: PathBuf,
}

impl Cluster {
    pub fn stock_tool(&self, plan: &Plan) -> StockTool<'_> {
        let name = format!("plan-{}.json", self.sandbox().serial());
        StockTool { cluster: self, plan: self.sandbox().write(&name, plan.to_json()) }
    }

    /// Runs any of Kafka's tools against this cluster, by its main class, and returns what it
    /// printed.
    #[track_caller]
    pub fn run_tool(&self, class: &str, args: &[&str]) -> String {
        let mut java = self.client_java.command(self.sandbox(), Host::Client);
        run(java
            .args([&log_level(None, "warn"), class, "--bootstrap-server", &self.bootstrap()])
            .args(args))
    }
}

impl StockTool<'_> {
    /// `--execute`, with options such as `["--throttle", "10000000", "--additional"]`.
    #[track_caller]
    pub fn execute(&self, options: &[&str]) -> String {
        self.run("--execute", options)
    }

    /// `--verify`, which also removes the throttles once the plan is done.
    #[track_caller]
    pub fn verify(&self) -> String {
        self.run("--verify", &[])
    }

    #[track_caller]
    pub fn cancel(&self) -> String {
        self.run("--cancel", &[])
    }

    #[track_caller]
    fn run(&self, action: &str, options: &[&str]) -> String {
        let args =
            [&[action, "--reassignment-json-file", self.plan.to_str().unwrap()], options].concat();
        self.cluster.run_tool("org.apache.kafka.tools.reassign.ReassignPartitionsCommand", &args)
    }
}
