//! Starting a lab, and running programs on its client host.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use crate::cluster::Cluster;
use crate::process::Process;
use crate::rehearsal::SHARE_CLASSES;
use crate::sandbox::{ClientHost, FILES, Host, PRIVATE_NETWORK, Sandbox};
use crate::spec::ClusterSpec;
use crate::turn::Turn;
use crate::{java, network};

/// Set for the second run of a test that uses [`LabBuilder::run_inside`].
const INSIDE: &str = "LAB_INSIDE";

/// Kafka clusters on a private network, and a client host that reaches them all.
///
/// A process runs at most two labs at a time and the rest wait, so a test starts one lab with all
/// that it needs.
pub struct Lab {
    clusters: Vec<Cluster>,
    pub(crate) sandbox: Arc<Sandbox>,
}

#[derive(Default)]
pub struct LabBuilder {
    clusters: Vec<ClusterSpec>,
    alone: bool,
}

impl Lab {
    /// A lab of one cluster.
    pub fn start(cluster: ClusterSpec) -> Self {
        Self::builder().cluster(cluster).start()
    }

    pub fn builder() -> LabBuilder {
        LabBuilder::default()
    }

    /// The first cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.clusters[0]
    }

    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// A folder that goes with the lab. Its path works here and in the lab, as do all paths outside
    /// `/run`.
    pub fn dir(&self) -> PathBuf {
        self.sandbox.shared(FILES)
    }

    /// Writes a file in [`Self::dir`] and returns its path.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        self.sandbox.write(name, contents)
    }

    /// A command that runs `program` on the client host, in our working directory.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        self.sandbox.command(Host::Client, program)
    }

    /// Starts a [`Self::command`] in the background.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Process {
        Process::spawn(&self.sandbox, name, command, Stdio::null())
    }
}

impl LabBuilder {
    pub fn cluster(mut self, cluster: ClusterSpec) -> Self {
        self.clusters.push(cluster);
        self
    }

    /// Lets no other lab of this process run meanwhile. For tests that judge latency.
    pub fn alone(mut self) -> Self {
        self.alone = true;
        self
    }

    pub fn start(self) -> Lab {
        self.start_on(ClientHost::New)
    }

    /// Runs `test` on the client host, where its own sockets reach the brokers.
    ///
    /// A process with threads cannot change its user namespace, so the calling test runs again in a
    /// new process. Make this call the whole body of a plain `#[test]`:
    ///
    /// ```ignore
    /// Lab::builder().cluster(ClusterSpec::brokers(1)).run_inside(async |lab| {
    ///     TcpStream::connect(lab.cluster().bootstrap()).await.unwrap();
    /// });
    /// ```
    pub fn run_inside(self, test: impl AsyncFnOnce(&Lab)) {
        if env::var_os(INSIDE).is_some() {
            let lab = self.start_on(ClientHost::ThisProcess);
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .unwrap()
                .block_on(test(&lab));
        } else {
            // Maven cannot reach its repository from in there.
            java::fetch_all(self.clusters.iter().map(|cluster| cluster.version.as_str()));
            let _turn = Turn::wait(self.alone);
            rerun_test_on_private_network();
        }
    }

    fn start_on(self, client_host: ClientHost) -> Lab {
        let sandbox = Arc::new(Sandbox::new(client_host, Some(Turn::wait(self.alone))));
        network::add_bridge(&sandbox);
        let boot = |(index, spec)| Cluster::boot(&sandbox, index, spec, &SHARE_CLASSES);
        let clusters: Vec<_> = (0..).zip(self.clusters).map(boot).collect();
        clusters.iter().for_each(Cluster::wait_until_up);
        Lab { clusters, sandbox }
    }
}

fn rerun_test_on_private_network() {
    let thread = thread::current();
    let test = thread.name().expect("the test harness names each thread after its test");
    let mut command = Command::new("unshare");
    command
        .args(PRIVATE_NETWORK)
        .args(["setpriv", "--pdeathsig", "KILL"])
        .arg(env::current_exe().unwrap());
    let output = command
        .args([test, "--exact", "--include-ignored", "--nocapture"])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}{}", String::from_utf8_lossy(&output.stderr));
    assert!(report.contains("test result: ok. 1 passed"), "{test} did not pass inside the lab");
}
