//! Real Apache Kafka on one Linux machine, each broker behind its own rate-limited link.
//!
//! A [`Lab`] needs Java 17, Maven, iproute2, util-linux and curl, but no root. It lives in
//! namespaces of its own and vanishes with the process that started it. Every call blocks, and
//! panics with the cause if it fails.
//!
//! ```ignore
//! let lab = Lab::start(ClusterSpec::brokers(2).link(Link::Mbit(200)));
//! let kafka = lab.cluster();
//! kafka.create_topic("live", &[[1, 2], [2, 1]]);
//! kafka.create_topic("bulk", &[[1]]);
//! kafka.fill("bulk", 50 * MB);
//! let load = kafka.produce(LoadSpec::new("live", 200.0));
//! let before = kafka.throttles();
//!
//! let flyball = lab.flyball(BINARY).args(["run", "--latency", "100ms"]).on(kafka).listening().start();
//! flyball.wait_until_ready();
//! let recorder = kafka.record("bulk", 2);
//! kafka.stock_tool(&Plan::new().with("bulk", 0, &[2])).execute(&["--throttle", "1000000"]);
//! let copy = recorder.finish(PATIENCE);
//!
//! println!("{} bytes/s", copy.rate());
//! println!("{}", load.latencies(copy.interval()).share_over(Duration::from_millis(100)));
//! wait_until("the throttles are gone", || kafka.throttles() == before);
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Start several clusters, or have the machine alone | [`Lab::builder`], [`ClusterSpec`] |
//! | Start the standard latency experiment | [`Scene`] |
//! | Reach the brokers from async Rust | [`LabBuilder::run_inside`] |
//! | Run a program that reaches the brokers | [`Lab::flyball`], [`Lab::spawn`], [`Lab::command`], [`Lab::write`] |
//! | Break things | [`Cluster::kill`], [`Cluster::restart`], [`Cluster::pause`], [`Cluster::set_link`], [`Cluster::make_distant`] |
//! | Read or change topics, configs, quotas and moves | the other methods of [`Cluster`] |
//! | Make and judge live traffic | [`Cluster::produce`], [`Cluster::consume`], [`Latencies`] |
//! | Export and collect the brokers' metrics | [`ClusterSpec::exporter`], [`Lab::prometheus`] |
//! | Run MirrorMaker 2 or Connect | [`Lab::mirroring`], [`Lab::mirror_config`], [`Lab::start_mirror`], [`Lab::start_connect`] |
//!
//! Everything that [`Cluster`] reports comes from the referee, a Java program built on Kafka's own
//! clients, so flyball never judges itself. `LAB_KAFKA_VERSION` selects the brokers' version, and
//! `LAB_ZOOKEEPER=1` gives them ZooKeeper. Jars are kept in `~/.cache/flyball-lab`.

mod admin;
mod cache;
mod cluster;
mod configs;
mod flyball;
mod http;
mod java;
mod lab;
mod latencies;
mod load;
mod mirror;
mod mirroring;
mod network;
mod plan;
mod process;
mod prometheus;
mod recorder;
mod referee;
mod rehearsal;
mod sandbox;
mod scene;
mod spec;
mod time;
mod turn;

pub use admin::{Partition, Reassignment, ReplicaLog};
pub use cluster::Cluster;
pub use configs::{QuotaEntity, Resource, Settings};
pub use flyball::{Flyball, FlyballCommand, Metrics};
pub use http::Response;
pub use lab::{Lab, LabBuilder};
pub use latencies::{Latencies, Request};
pub use load::{Group, Load, LoadSpec};
pub use mirror::Connect;
pub use mirroring::{Mirroring, Mode};
pub use network::Link;
pub use plan::{Plan, StockTool};
pub use process::{Process, run};
pub use prometheus::Prometheus;
pub use recorder::{Recorder, Recording, Sample};
pub use rustix::process::Signal;
pub use scene::Scene;
pub use spec::ClusterSpec;
pub use time::{Interval, PATIENCE, wait_for, wait_until, wait_until_within};

/// A broker's id. Each cluster counts from 1.
pub type BrokerId = i32;

/// Bytes in a megabyte.
pub const MB: u64 = 1_000_000;
