//! One MirrorMaker 2 worker in either mode, with a Prometheus exporter.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::configs::object;
use crate::flyball::Metrics;
use crate::http;
use crate::java::exporter_jar;
use crate::lab::Lab;
use crate::process::Process;
use crate::time::wait_until;

const EXPORTED: &str = "includeObjectNames:
  - kafka.connect.mirror:*
  - kafka.producer:type=producer-metrics,*
  - kafka.consumer:type=consumer-fetch-manager-metrics,client-id=*
excludeJvmMetrics: true
";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Dedicated,
    Distributed,
}

/// Mirrors from the lab's first cluster, `A`, to its second, `B`. It starts out stopped.
pub struct Mirroring<'a> {
    lab: &'a Lab,
    mode: Mode,
    config: PathBuf,
    /// What the first connector has besides its clusters.
    connector: Value,
    rest: String,
    exporter: String,
    worker: Option<Process>,
}

impl Lab {
    /// `settings` are those of a `MirrorSourceConnector`, and must have `topics`.
    pub fn mirroring(&self, mode: Mode, settings: &[(&str, &str)]) -> Mirroring<'_> {
        let [rest, exporter] = [(); 2].map(|()| http::free_address(&self.sandbox));
        let rest = format!("http://{rest}");
        let config = match mode {
            Mode::Dedicated => {
                let of_flow =
                    |key: &str| if key.contains("->") { key.into() } else { format!("A->B.{key}") };
                let keys: Vec<String> = settings.iter().map(|(key, _)| of_flow(key)).collect();
                let lines =
                    keys.iter().zip(settings).map(|(key, (_, value))| (key.as_str(), *value));
                self.mirror_config("", &lines.collect::<Vec<_>>())
            }
            Mode::Distributed => self.connect_config(&self.clusters()[1], &rest, &[]),
        };
        Mirroring {
            lab: self,
            mode,
            config,
            connector: object(settings),
            rest,
            exporter,
            worker: None,
        }
    }
}

impl Mirroring<'_> {
    /// What flyball calls the first flow.
    pub fn flow(&self) -> &'static str {
        match self.mode {
            Mode::Dedicated => "A->B",
            Mode::Distributed => "main",
        }
    }

    /// The flags that tell flyball of it.
    pub fn flags(&self) -> [String; 2] {
        match self.mode {
            Mode::Dedicated => ["--mm2-config".into(), self.config.display().to_string()],
            Mode::Distributed => ["--connect-url".into(), self.rest.clone()],
        }
    }

    pub fn metrics_url(&self) -> String {
        format!("http://{}/metrics", self.exporter)
    }

    /// Starts the worker. Under Connect it also waits for it, and puts the first connector.
    pub fn start(&mut self) {
        let rules = self.lab.write("exporter.yml", EXPORTED);
        let agent = format!(
            "-javaagent:{}={}:{}",
            exporter_jar().display(),
            self.exporter,
            rules.display()
        );
        let worker = self.worker.insert(self.lab.start_worker(self.mode, &self.config, &[&agent]));
        if self.mode == Mode::Distributed {
            self.lab.wait_for_connect(worker, &self.rest);
            self.put(self.flow(), &[]);
        }
    }

    pub fn worker(&self) -> &Process {
        self.worker.as_ref().expect("the worker runs")
    }

    /// Lets the worker commit its offsets first.
    pub fn stop(&mut self) {
        self.worker.take().expect("the worker runs").stop();
    }

    pub fn kill(&mut self) {
        self.worker.take().expect("the worker runs").kill();
    }

    /// Under Connect, creates or replaces a connector: the first one, with these changes.
    pub fn put(&self, name: &str, changes: &[(&str, &str)]) {
        let [source, target] = [0, 1].map(|index| self.lab.clusters()[index].bootstrap());
        let mut config = json!({
            "connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
            "source.cluster.alias": "A",
            "target.cluster.alias": "B",
            "source.cluster.bootstrap.servers": source,
            "target.cluster.bootstrap.servers": target,
            "tasks.max": "2",
            "replication.factor": "1",
            "offset-syncs.topic.replication.factor": "1",
            "refresh.topics.interval.seconds": "5",
        });
        for layer in [self.connector.clone(), object(changes)] {
            config.as_object_mut().unwrap().extend(layer.as_object().cloned().unwrap());
        }
        let url = format!("{}/connectors/{name}/config", self.rest);
        wait_until("Connect takes the connector", || {
            self.lab.http("PUT", &url, Some(&config)).is_some_and(|reply| reply.status < 300)
        });
    }

    /// Under Connect, one setting of a connector.
    pub fn setting(&self, name: &str, key: &str) -> Option<String> {
        let reply =
            self.lab.http("GET", &format!("{}/connectors/{name}/config", self.rest), None)?;
        Some(reply.json().get(key)?.as_str()?.to_owned())
    }

    /// The longest that a broker told a producer, and a consumer, to wait in the last 30 to 60 s,
    /// by the clients' own metrics.
    pub fn longest_mutes_seconds(&self) -> [f64; 2] {
        let page = self.lab.http("GET", &self.metrics_url(), None).expect("the exporter is silent");
        let metrics = Metrics(page.body);
        [
            "kafka_producer_producer_metrics_produce_throttle_time_max",
            "kafka_consumer_consumer_fetch_manager_metrics_fetch_throttle_time_max",
        ]
        .map(|name| metrics.values(name, &[]).into_iter().reduce(f64::max).expect(name) / 1e3)
    }
}
