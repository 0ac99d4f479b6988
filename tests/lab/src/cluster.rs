//! A cluster's processes and links.

use std::fs;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::process::Signal;

use crate::BrokerId;
use crate::java::{Java, formatted_storage, log_level};
use crate::network::{self, Link};
use crate::process::{Process, run};
use crate::referee::Referee;
use crate::sandbox::{Host, Sandbox};
use crate::spec::{BROKER_PORT, ClusterSpec, Node};
use crate::time::wait_until;

/// A running Kafka cluster, and the referee that watches it.
pub struct Cluster {
    pub(crate) referee: Arc<Referee>,
    pub(crate) client_java: Java,
    brokers: Vec<Mutex<Broker>>,
    controller: Mutex<Option<Process>>,
    launcher: Launcher,
}

struct Broker {
    process: Process,
    link: Link,
    /// The programs that delay its link.
    wire: Vec<Process>,
}

impl Cluster {
    /// Starts the processes without waiting for them, so that several clusters boot side by side.
    pub(crate) fn boot(
        sandbox: &Arc<Sandbox>,
        index: u8,
        spec: ClusterSpec,
        class_sharing: &str,
    ) -> Self {
        let launcher = Launcher {
            sandbox: sandbox.clone(),
            index,
            java: Java::kafka(&spec.version, class_sharing),
            spec,
        };
        let client_java = Java::referee(class_sharing);
        let controller = (!launcher.spec.is_combined()).then(|| launcher.add_controller());
        let brokers =
            (1..=launcher.spec.brokers).map(|id| Mutex::new(launcher.add_broker(id))).collect();
        let referee =
            Arc::new(Referee::start(sandbox, &client_java, &launcher.bootstrap(BROKER_PORT)));
        Self { referee, client_java, brokers, controller: Mutex::new(controller), launcher }
    }

    pub(crate) fn wait_until_up(&self) {
        for id in self.broker_ids() {
            self.broker(id).process.wait_for_log(&self.launcher.greeting(id));
        }
        wait_until("every broker has joined", || self.live_brokers() == self.broker_ids());
    }

    pub(crate) fn sandbox(&self) -> &Arc<Sandbox> {
        &self.launcher.sandbox
    }

    pub fn broker_ids(&self) -> Vec<BrokerId> {
        (1..=self.launcher.spec.brokers).collect()
    }

    /// Every broker's plaintext `HOST:PORT`, separated by commas.
    pub fn bootstrap(&self) -> String {
        self.bootstrap_on(BROKER_PORT)
    }

    /// The same for the listener on `port`.
    pub fn bootstrap_on(&self, port: u16) -> String {
        self.launcher.bootstrap(port)
    }

    /// Broker `id` of the lab's first cluster is at 10.77.0.`id`, of the second at 10.77.1.`id`.
    pub fn address(&self, id: BrokerId) -> Ipv4Addr {
        self.launcher.broker(id).address
    }

    /// One of a broker's log directories, counted from 0, as Kafka names it.
    pub fn log_dir(&self, id: BrokerId, index: usize) -> String {
        self.launcher.broker(id).log_dir(index)
    }

    /// Kills a broker with SIGKILL. The controller notices after about 9 s.
    pub fn kill(&self, id: BrokerId) {
        self.broker(id).process.kill();
    }

    /// Shuts a broker down cleanly, so that it leaves its ISRs at once.
    pub fn stop(&self, id: BrokerId) {
        self.broker(id).process.stop();
    }

    /// Starts a killed or stopped broker on its old data, and waits until it serves.
    pub fn restart(&self, id: BrokerId) {
        let mut broker = self.broker(id);
        assert!(!broker.process.is_running(), "kill or stop broker {id} first");
        broker.process = self.launcher.launch_broker(id);
        wait_until("the broker is back", || {
            // ZooKeeper turns it away until the session of its earlier life has run out.
            if !broker.process.is_running() && broker.process.log().contains("NodeExists") {
                broker.process = self.launcher.launch_broker(id);
            }
            broker.process.log().contains(&self.launcher.greeting(id))
        });
    }

    /// Deletes all that a killed or stopped broker stores, as when its disks are replaced.
    pub fn wipe(&self, id: BrokerId) {
        assert!(!self.broker(id).process.is_running(), "kill or stop broker {id} first");
        for index in 0..self.launcher.spec.log_dirs {
            fs::remove_dir_all(self.sandbox().shared(self.log_dir(id, index))).unwrap();
        }
        self.launcher.install(&self.launcher.broker(id));
    }

    pub fn has_zookeeper(&self) -> bool {
        self.launcher.spec.zookeeper
    }

    /// Kills the controller of a cluster of several brokers, or its ZooKeeper, with SIGKILL.
    pub fn kill_controller(&self) {
        self.controller.lock().unwrap().take().expect("a separate controller runs").kill();
    }

    pub fn restart_controller(&self) {
        let controller = self.launcher.launch_controller();
        let greeting = self.launcher.greeting(self.launcher.controller().id);
        controller.wait_for_log(if self.has_zookeeper() { "Snapshot loaded" } else { &greeting });
        *self.controller.lock().unwrap() = Some(controller);
    }

    /// While `work` runs, nothing that these brokers say reaches a client, the referee included.
    /// They still hear each other and the controller.
    pub fn cut_off(&self, ids: &[BrokerId], work: impl FnOnce()) {
        let set = |silent| {
            for &id in ids {
                network::silence(self.sandbox(), &self.launcher.broker(id).name(), silent);
            }
        };
        set(true);
        work();
        set(false);
    }

    /// Freezes a broker with SIGSTOP.
    pub fn pause(&self, id: BrokerId) {
        self.broker(id).process.signal(Signal::STOP);
    }

    pub fn resume(&self, id: BrokerId) {
        self.broker(id).process.signal(Signal::CONT);
    }

    pub fn set_link(&self, id: BrokerId, link: Link) {
        network::shape(self.sandbox(), &self.launcher.broker(id).name(), link);
        self.broker(id).link = link;
    }

    pub fn set_links(&self, link: Link) {
        self.broker_ids().into_iter().for_each(|id| self.set_link(id, link));
    }

    /// Delays every packet to and from a broker by `one_way`, until [`Self::make_near`].
    pub fn make_distant(&self, id: BrokerId, one_way: Duration) {
        let name = self.launcher.broker(id).name();
        self.broker(id).wire.extend(network::delay(self.sandbox(), &name, one_way));
    }

    pub fn make_near(&self, id: BrokerId) {
        let wire = std::mem::take(&mut self.broker(id).wire);
        if !wire.is_empty() {
            wire.iter().for_each(|program| program.kill());
            network::remove_delay(self.sandbox(), &self.launcher.broker(id).name());
        }
    }

    /// Lifts every link's limit while `work` runs.
    pub fn unshaped(&self, work: impl FnOnce()) {
        let links: Vec<_> =
            self.broker_ids().into_iter().map(|id| (id, self.broker(id).link)).collect();
        self.set_links(Link::Unshaped);
        work();
        links.into_iter().for_each(|(id, link)| self.set_link(id, link));
    }

    fn broker(&self, id: BrokerId) -> MutexGuard<'_, Broker> {
        self.brokers[id as usize - 1].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Knows how to set up and start each node of one cluster.
struct Launcher {
    sandbox: Arc<Sandbox>,
    index: u8,
    spec: ClusterSpec,
    java: Java,
}

impl Launcher {
    fn broker(&self, id: BrokerId) -> Node {
        Node::broker(self.index, id)
    }

    fn controller(&self) -> Node {
        if self.spec.is_combined() { self.broker(1) } else { Node::controller(self.index) }
    }

    fn bootstrap(&self, port: u16) -> String {
        let brokers =
            (1..=self.spec.brokers).map(|id| format!("{}:{port}", self.broker(id).address));
        brokers.collect::<Vec<_>>().join(",")
    }

    /// What a broker logs once it serves.
    fn greeting(&self, id: BrokerId) -> String {
        match self.spec.zookeeper {
            true => format!("[KafkaServer id={id}] started"),
            false => "Kafka Server started".to_owned(),
        }
    }

    fn add_controller(&self) -> Process {
        self.install(&self.controller());
        self.launch_controller()
    }

    fn launch_controller(&self) -> Process {
        let node = self.controller();
        if !self.spec.zookeeper {
            return self.launch(&node, Host::Client);
        }
        let mut java = self.java.command(&self.sandbox, Host::Client);
        java.args([&log_level(None, "warn"), "-Dzookeeper.admin.enableServer=false"]);
        java.arg(log_level(Some("org.apache.zookeeper.server.ZKDatabase"), "info"));
        java.arg("org.apache.zookeeper.server.ZooKeeperServerMain");
        java.args([node.quorum_port().to_string(), node.log_dir(0)]);
        Process::spawn(&self.sandbox, "ZooKeeper", &mut java, Stdio::null()).quiet()
    }

    fn add_broker(&self, id: BrokerId) -> Broker {
        let node = self.broker(id);
        network::add_host(&self.sandbox, &node.name(), node.address);
        network::shape(&self.sandbox, &node.name(), self.spec.link);
        self.install(&node);
        Broker { process: self.launch_broker(id), link: self.spec.link, wire: Vec::new() }
    }

    /// Leaves what `kafka-storage format` would, without the cost of its JVM.
    fn install(&self, node: &Node) {
        if self.spec.zookeeper {
            return;
        }
        let log_dir = |index| self.sandbox.shared(node.log_dir(index));
        (0..self.spec.log_dirs).for_each(|index| fs::create_dir_all(log_dir(index)).unwrap());
        if node.id == self.controller().id {
            run(Command::new("cp")
                .arg("-RT")
                .arg(formatted_storage(&self.spec.version))
                .arg(log_dir(0)));
        }
        let identity = format!(
            "version=1\ncluster.id=flyball-lab-cluster-{}w\nnode.id={}\n",
            self.index, node.id
        );
        (0..self.spec.log_dirs).for_each(|index| {
            fs::write(log_dir(index).join("meta.properties"), &identity).unwrap()
        });
    }

    fn launch_broker(&self, id: BrokerId) -> Process {
        let node = self.broker(id);
        self.launch(&node, Host::Named(&node.name()))
    }

    fn launch(&self, node: &Node, host: Host) -> Process {
        let properties = self.spec.properties(node, &self.controller());
        let properties =
            self.sandbox.write(&format!("{}/server.properties", node.name()), properties);
        let mut java = self.java.command(&self.sandbox, host);
        java.args([
            log_level(None, "warn"),
            log_level(Some("kafka.server.KafkaRaftServer"), "info"),
            log_level(Some("kafka.server.KafkaServer"), "info"),
        ]);
        if node.id <= self.spec.brokers {
            java.args(&self.spec.jvm_options);
        }
        Process::spawn(
            &self.sandbox,
            &node.name(),
            java.arg("kafka.Kafka").arg(properties),
            Stdio::null(),
        )
        .quiet()
    }
}
