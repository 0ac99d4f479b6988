//! The brokers' jmx_exporter agents, a Prometheus server, and its linter.

use std::io::{Write, pipe};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use serde_json::{Value, json};

use crate::BrokerId;
use crate::cache::cached;
use crate::cluster::Cluster;
use crate::flyball::Metrics;
use crate::http;
use crate::java::{exporter_jar, files_in};
use crate::lab::Lab;
use crate::process::{Process, run};
use crate::sandbox::Host;
use crate::spec::ClusterSpec;

const EXPORTER_PORT: u16 = 9404;

/// Stops when dropped.
pub struct Prometheus {
    pub url: String,
    process: Process,
}

impl ClusterSpec {
    /// Gives each broker an agent, which reads `rules` again whenever that file changes.
    pub fn exporter(self, rules: &Path) -> Self {
        let jar = exporter_jar();
        self.jvm_option(&format!(
            "-javaagent:{}={EXPORTER_PORT}:{}",
            jar.display(),
            rules.display()
        ))
    }
}

impl Cluster {
    /// The `HOST:PORT` of a broker's [`ClusterSpec::exporter`].
    pub fn exporter(&self, id: BrokerId) -> String {
        format!("{}:{EXPORTER_PORT}", self.address(id))
    }
}

impl Lab {
    /// Scrapes the first cluster's exporters every two seconds, and itself.
    pub fn prometheus(&self) -> Prometheus {
        let kafka = self.cluster();
        let targets = Vec::from_iter(kafka.broker_ids().into_iter().map(|id| kafka.exporter(id)));
        self.prometheus_of("kafka", &targets)
    }

    /// Scrapes itself and each `HOST:PORT` every two seconds.
    pub fn prometheus_of(&self, job: &str, targets: &[String]) -> Prometheus {
        let address = http::free_address(&self.sandbox);
        let jobs = [(job, targets.to_vec()), ("prometheus", vec![address.clone()])].map(
            |(name, targets)| json!({ "job_name": name, "static_configs": [{ "targets": targets }] }),
        );
        let config = json!({ "global": { "scrape_interval": "2s" }, "scrape_configs": jobs });
        let mut command = self.command(program("prometheus"));
        command.arg("--config.file").arg(self.write("prometheus.yml", config.to_string()));
        command.arg("--storage.tsdb.path").arg(self.dir().join("prometheus"));
        let process = self.spawn("prometheus", command.args(["--web.listen-address", &address]));
        process.wait_for_log("Server is ready");
        Prometheus { url: format!("http://{address}"), process }
    }
}

impl Prometheus {
    /// The series that an instant query gives. Panics if the query is refused.
    #[track_caller]
    pub fn query(&self, query: &str) -> Vec<Value> {
        let mut promtool = self.process.sandbox.command(Host::Client, program("promtool"));
        let answer = run(promtool.args(["query", "--format=json", "instant", &self.url, query]));
        serde_json::from_str(&answer).unwrap()
    }
}

impl Metrics {
    /// Panics unless `promtool check metrics` has nothing to say.
    #[track_caller]
    pub fn lint(&self) {
        let (page, mut writer) = pipe().unwrap();
        let text = self.0.clone();
        thread::spawn(move || writer.write_all(text.as_bytes()));
        run(Command::new(program("promtool")).args(["check", "metrics"]).stdin(page));
    }
}

/// The one on the path, or else Debian's. That is only unpacked, as installing it starts a server.
fn program(name: &str) -> PathBuf {
    if Command::new(name).arg("--version").output().is_ok() {
        return name.into();
    }
    let folder = cached("prometheus", |folder| {
        eprintln!("lab: fetching Prometheus with apt-get");
        run(Command::new("apt-get").args(["download", "prometheus"]).current_dir(folder));
        run(Command::new("dpkg").arg("--extract").args(files_in(folder)).arg(folder));
    });
    folder.join("usr/bin").join(name)
}
