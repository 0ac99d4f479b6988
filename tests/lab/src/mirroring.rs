//! One MirrorMaker 2 worker in either mode, with a Prometheus exporter.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::configs::object;
use crate::flyball::Metrics;
use crate::http::{self, Response};
use crate::java::{basic_auth_class_path, exporter_jar};
use crate::lab::Lab;
use crate::process::Process;
use crate::time::{PATIENCE, wait_for};

const EXPORTED: &str = "includeObjectNames:
  - kafka.connect.mirror:*
  - kafka.producer:type=producer-metrics,*
  - kafka.consumer:type=consumer-fetch-manager-metrics,client-id=*
excludeJvmMetrics: true
";

const BASIC_AUTH: &str = "org.apache.kafka.connect.rest.basic.auth.extension";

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
    /// Where the lab reaches Connect, and where flyball is to.
    rest: String,
    public_rest: String,
    jvm_options: Vec<String>,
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
            public_rest: rest.clone(),
            jvm_options: Vec::new(),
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
            Mode::Distributed => ["--connect-url".into(), self.public_rest.clone()],
        }
    }

    pub fn metrics_url(&self) -> String {
        format!("http://{}/metrics", self.exporter)
    }

    /// Adds lines to the worker's file, which it reads only as it starts.
    pub fn configure(&self, lines: &str) {
        let mut file = File::options().append(true).open(&self.config).unwrap();
        file.write_all(format!("{lines}\n").as_bytes()).unwrap();
    }

    /// Before the start, makes Connect ask for this login, and ask flyball for a certificate too.
    /// The worker's own and the one that it trusts are in PKCS#12 stores that have this password.
    pub fn guard(&mut self, user: &str, password: &str, [own, trusted]: [Vec<u8>; 2]) {
        let write = |name, contents: &[u8]| self.lab.write(name, contents).display().to_string();
        self.public_rest = format!("https://{}", http::free_address(&self.lab.sandbox));
        self.configure(&format!(
            "listeners={},{}
rest.extension.classes={BASIC_AUTH}.BasicAuthSecurityRestExtension
listeners.https.ssl.client.auth=required",
            self.rest, self.public_rest
        ));
        for (store, contents) in [("keystore", own), ("truststore", trusted)] {
            let (key, path) = (format!("listeners.https.ssl.{store}"), write(store, &contents));
            self.configure(&format!(
                "{key}.type=PKCS12\n{key}.location={path}\n{key}.password={password}"
            ));
        }
        let users = write("users", format!("{user}={password}").as_bytes());
        let module = format!("{BASIC_AUTH}.PropertyFileLoginModule required file={users:?};");
        let jaas = write("jaas", format!("KafkaConnect {{ {module} }};").as_bytes());
        let jaas = format!("-Djava.security.auth.login.config={jaas}");
        self.jvm_options = vec![jaas, "-cp".into(), basic_auth_class_path()];
        self.rest = self.rest.replace("//", &format!("//{user}:{password}@"));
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
        let options = Vec::from_iter(self.jvm_options.iter().chain([&agent]).map(String::as_str));
        let worker = self.worker.insert(self.lab.start_worker(self.mode, &self.config, &options));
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
        self.rest("PUT", &format!("/connectors/{name}/config"), Some(&config));
    }

    /// Under Connect, makes a request until it is accepted: a rebalance refuses some.
    #[track_caller]
    pub fn rest(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        wait_for(PATIENCE, &format!("Connect takes {method} {path}"), || {
            let reply = self.lab.http(method, &format!("{}{path}", self.rest), body)?;
            assert!(reply.status != 401, "{reply:?}");
            (reply.status < 300).then_some(reply)
        })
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
