//! What a cluster is made of, and the settings of its nodes.

use std::env;
use std::net::Ipv4Addr;

use crate::BrokerId;
use crate::configs::Settings;
use crate::java::KAFKA_VERSION;
use crate::network::{CLIENT_ADDRESS, Link};
use crate::sandbox::FILES;

pub(crate) const BROKER_PORT: u16 = 9092;

/// Replication keeps Kafka's defaults. These only make a short-lived cluster start, and free its
/// space, sooner.
const SMALL_CLUSTER: [(&str, &str); 15] = [
    ("auto.create.topics.enable", "false"),
    ("broker.heartbeat.interval.ms", "500"),
    ("group.initial.rebalance.delay.ms", "0"),
    ("log.cleaner.dedupe.buffer.size", "8388608"),
    ("log.index.size.max.bytes", "262144"),
    ("log.initial.task.delay.ms", "1000"),
    ("log.retention.check.interval.ms", "5000"),
    ("log.segment.bytes", "33554432"),
    ("log.segment.delete.delay.ms", "1000"),
    // The brokers share a few cores, so more threads would only add switches between them.
    ("num.io.threads", "2"),
    ("num.network.threads", "1"),
    ("offsets.topic.num.partitions", "3"),
    ("share.coordinator.state.topic.num.partitions", "1"),
    ("transaction.state.log.min.isr", "1"),
    ("transaction.state.log.num.partitions", "2"),
];

/// With ZooKeeper, a dead broker is noticed as soon as with KRaft, and a live one waits for it.
const ZOOKEEPER_TIMEOUTS: [&str; 2] =
    ["zookeeper.session.timeout.ms=9000", "zookeeper.connection.timeout.ms=120000"];

/// A cluster to start.
#[derive(Clone)]
pub struct ClusterSpec {
    pub(crate) brokers: BrokerId,
    pub(crate) version: String,
    pub(crate) zookeeper: bool,
    pub(crate) link: Link,
    pub(crate) log_dirs: usize,
    pub(crate) jvm_options: Vec<String>,
    racks: Vec<String>,
    listeners: Vec<Listener>,
    settings: Settings,
}

#[derive(Clone)]
struct Listener {
    name: String,
    port: u16,
    protocol: String,
}

impl ClusterSpec {
    /// Brokers 1 to `count`, on unshaped links. A lone broker is its own controller; several get a
    /// separate one.
    pub fn brokers(count: BrokerId) -> Self {
        let spec = Self {
            brokers: count,
            version: env::var("LAB_KAFKA_VERSION").unwrap_or_else(|_| KAFKA_VERSION.to_owned()),
            zookeeper: env::var_os("LAB_ZOOKEEPER").is_some(),
            link: Link::Unshaped,
            log_dirs: 1,
            jvm_options: Vec::new(),
            racks: Vec::new(),
            listeners: Vec::new(),
            settings: SMALL_CLUSTER
                .iter()
                .map(|&(key, value)| (key.to_owned(), value.to_owned()))
                .collect(),
        };
        spec.listener("PLAINTEXT", BROKER_PORT, "PLAINTEXT")
            .setting("offsets.topic.replication.factor", count.min(3))
            .setting("transaction.state.log.replication.factor", count.min(3))
    }

    /// This version with KRaft, whatever the environment says.
    pub fn version(mut self, version: &str) -> Self {
        (self.version, self.zookeeper) = (version.to_owned(), false);
        self
    }

    pub fn link(mut self, link: Link) -> Self {
        self.link = link;
        self
    }

    /// One rack for each broker, in order.
    pub fn racks(mut self, racks: &[&str]) -> Self {
        assert_eq!(racks.len(), self.brokers as usize, "one rack for each broker");
        self.racks = racks.iter().map(|&rack| rack.to_owned()).collect();
        self
    }

    /// How many log directories each broker has. See [`crate::Cluster::log_dir`].
    pub fn log_dirs(mut self, count: usize) -> Self {
        self.log_dirs = count;
        self
    }

    /// A further listener on every broker, with a security protocol such as `SASL_SSL`.
    pub fn listener(mut self, name: &str, port: u16, protocol: &str) -> Self {
        self.listeners.push(Listener {
            name: name.to_owned(),
            port,
            protocol: protocol.to_owned(),
        });
        self
    }

    /// A line of `server.properties`, for the brokers and the controller.
    pub fn setting(mut self, key: &str, value: impl ToString) -> Self {
        self.settings.insert(key.to_owned(), value.to_string());
        self
    }

    /// Enforces ACLs, except on the plaintext listener that the brokers and the referee use.
    pub fn with_acls(self) -> Self {
        self.with_authorizer().setting("super.users", "User:ANONYMOUS")
    }

    /// Enforces ACLs on everyone.
    pub fn with_authorizer(self) -> Self {
        let class = match self.zookeeper {
            true => "kafka.security.authorizer.AclAuthorizer",
            false => "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        };
        self.setting("authorizer.class.name", class)
    }

    /// An option for the brokers' JVMs, such as an agent.
    pub fn jvm_option(mut self, option: &str) -> Self {
        self.jvm_options.push(option.to_owned());
        self
    }

    pub(crate) fn is_combined(&self) -> bool {
        self.brokers == 1 && !self.zookeeper
    }

    /// The `server.properties` of `node`, in a cluster whose controller or ZooKeeper is `controller`.
    pub(crate) fn properties(&self, node: &Node, controller: &Node) -> String {
        let quorum = format!("{}:{}", controller.address, controller.quorum_port());
        let mut roles = Vec::new();
        let mut listeners = Vec::new();
        let mut lines = Vec::new();
        if node.id <= self.brokers {
            roles.push("broker");
            listeners.extend(
                self.listeners
                    .iter()
                    .map(|it| format!("{}://{}:{}", it.name, node.address, it.port)),
            );
            lines.push(format!("advertised.listeners={}", listeners.join(",")));
        }
        if node.id == controller.id {
            roles.push("controller");
            listeners.push(format!("CONTROLLER://{quorum}"));
        }
        let protocols: Vec<_> =
            self.listeners.iter().map(|it| format!("{}:{}", it.name, it.protocol)).collect();
        lines.extend([
            format!("listeners={}", listeners.join(",")),
            format!("listener.security.protocol.map=CONTROLLER:PLAINTEXT,{}", protocols.join(",")),
            format!(
                "log.dirs={}",
                (0..self.log_dirs).map(|index| node.log_dir(index)).collect::<Vec<_>>().join(",")
            ),
        ]);
        if self.zookeeper {
            lines.extend([format!("broker.id={}", node.id), format!("zookeeper.connect={quorum}")]);
            lines.extend(ZOOKEEPER_TIMEOUTS.map(str::to_owned));
        } else {
            lines.extend([
                format!("node.id={}", node.id),
                format!("process.roles={}", roles.join(",")),
                format!("controller.quorum.voters={}@{quorum}", controller.id),
                "controller.listener.names=CONTROLLER".to_owned(),
            ]);
        }
        lines
            .extend(self.racks.get(node.id as usize - 1).map(|rack| format!("broker.rack={rack}")));
        lines.extend(self.settings.iter().map(|(key, value)| format!("{key}={value}")));
        lines.join("\n")
    }
}

/// Where a broker or a controller lives.
pub(crate) struct Node {
    pub(crate) cluster: u8,
    pub(crate) id: BrokerId,
    pub(crate) address: Ipv4Addr,
}

impl Node {
    pub(crate) fn broker(cluster: u8, id: BrokerId) -> Self {
        Self { cluster, id, address: Ipv4Addr::new(10, 77, cluster, id as u8) }
    }

    /// A controller that is not a broker runs on the client host, where no link holds it back.
    pub(crate) fn controller(cluster: u8) -> Self {
        Self { cluster, id: 100, address: CLIENT_ADDRESS }
    }

    /// The controllers of several clusters share the client host.
    pub(crate) fn quorum_port(&self) -> u16 {
        9093 + u16::from(self.cluster)
    }

    /// The name of its folder, and of a broker's host.
    pub(crate) fn name(&self) -> String {
        format!("c{}-node{}", self.cluster, self.id)
    }

    pub(crate) fn log_dir(&self, index: usize) -> String {
        format!("{}/{}/data{index}", FILES, self.name())
    }
}
