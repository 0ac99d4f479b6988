//! MirrorMaker 2 in dedicated mode, and distributed Connect workers.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::http::{self, Response};
use crate::java::{Java, log_level};
use crate::lab::Lab;
use crate::mirroring::Mode;
use crate::process::Process;
use crate::sandbox::Host;
use crate::time::wait_until;

const BYTES_CONVERTER: &str = "org.apache.kafka.connect.converters.ByteArrayConverter";

/// What lets a worker start quickly on a small cluster.
const SMALL_WORKER: &str = "\
config.storage.replication.factor=1
offset.storage.replication.factor=1
offset.storage.partitions=1
status.storage.replication.factor=1
status.storage.partitions=1
scheduled.rebalance.max.delay.ms=0
";

/// A Connect worker, which has the MirrorMaker connectors. Its log and signals are those of
/// [`Process`].
pub struct Connect {
    process: Process,
    url: String,
}

impl Lab {
    /// Writes an `mm2.properties` whose flow `A->B` mirrors the topics that match `topics` with two
    /// tasks, from the lab's first cluster to its second. There topic `t` is called `A.t`.
    /// `settings` add or override lines.
    pub fn mirror_config(&self, topics: &str, settings: &[(&str, &str)]) -> PathBuf {
        let [source, target] = [0, 1].map(|index| self.clusters()[index].bootstrap());
        let flow = format!(
            "clusters=A, B
A.bootstrap.servers={source}
B.bootstrap.servers={target}
A->B.enabled=true
A->B.topics={topics}
B->A.emit.heartbeats.enabled=false
A.plugin.discovery=service_load
B.plugin.discovery=service_load
tasks.max=2
refresh.topics.interval.seconds=5
replication.factor=1
checkpoints.topic.replication.factor=1
heartbeats.topic.replication.factor=1
offset-syncs.topic.replication.factor=1
"
        );
        self.write_worker_config(&flow, settings)
    }

    /// Starts MirrorMaker 2 without waiting for it. Its log holds warnings and errors.
    pub fn start_mirror(&self, config: &Path) -> Process {
        self.start_worker(Mode::Dedicated, config, &[])
    }

    /// Starts a worker that keeps its state in `cluster`, and waits until it serves. Workers on one
    /// cluster join up.
    pub fn start_connect(&self, cluster: &Cluster, settings: &[(&str, &str)]) -> Connect {
        let url = format!("http://{}", http::free_address(&self.sandbox));
        let config = self.connect_config(cluster, &url, settings);
        let process = self.start_worker(Mode::Distributed, &config, &[]);
        self.wait_for_connect(&process, &url);
        Connect { process, url }
    }

    pub(crate) fn connect_config(
        &self,
        cluster: &Cluster,
        url: &str,
        settings: &[(&str, &str)],
    ) -> PathBuf {
        let worker = format!(
            "bootstrap.servers={}
listeners={url}
group.id=connect
plugin.discovery=service_load
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter={BYTES_CONVERTER}
value.converter={BYTES_CONVERTER}
",
            cluster.bootstrap()
        );
        self.write_worker_config(&worker, settings)
    }

    pub(crate) fn wait_for_connect(&self, worker: &Process, url: &str) {
        wait_until("Connect serves", || {
            assert!(worker.is_running(), "Connect ended before it served");
            self.http("GET", &format!("{url}/health"), None)
                .is_some_and(|reply| reply.status == 200)
        });
    }

    fn write_worker_config(&self, base: &str, settings: &[(&str, &str)]) -> PathBuf {
        let settings: String =
            settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect();
        self.write(
            &format!("worker-{}.properties", self.sandbox.serial()),
            [base, SMALL_WORKER, &settings].concat(),
        )
    }

    pub(crate) fn start_worker(&self, mode: Mode, config: &Path, options: &[&str]) -> Process {
        let (name, class) = match mode {
            Mode::Dedicated => ("MirrorMaker", "org.apache.kafka.connect.mirror.MirrorMaker"),
            Mode::Distributed => ("Connect", "org.apache.kafka.connect.cli.ConnectDistributed"),
        };
        let mut java = Java::mirror().command(&self.sandbox, Host::Client);
        java.args(options).args([&log_level(None, "warn"), class]).arg(config);
        Process::spawn(&self.sandbox, name, &mut java, Stdio::null())
    }
}

impl Connect {
    /// The REST API's address on the client host, with no trailing slash.
    pub fn url(&self) -> &str {
        &self.url
    }

    #[track_caller]
    pub fn rest(&self, method: &str, path: &str, body: Option<&Value>) -> Response {
        http::request(&self.process.sandbox, method, &format!("{}{path}", self.url), body)
            .expect("Connect is silent")
    }
}

impl Deref for Connect {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
