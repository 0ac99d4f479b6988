//! The plant: a discrete-event model of a Kafka cluster.
//!
//! Nothing here is fitted to a latency curve. Requests and fetches queue on links, disks, fetcher
//! threads and connections as they do in Kafka, and latency is what comes out.

mod admin;
mod agenda;
mod consumer;
mod hardware;
mod latency;
mod log;
mod mirror;
mod producer;
mod quota;
mod replication;

use std::collections::BTreeMap;

use fastrand::Rng;
use flyball::model::{ClusterId, Limit, Partition, ReplicaList, Side, Topic};

use self::{
    agenda::Agenda,
    consumer::{Consumer, Session},
    hardware::{Brokers, Route},
    log::Log,
    producer::{Connection, Producer},
    replication::Fetcher,
};
pub use self::{
    consumer::ConsumerId,
    hardware::{DiskSpec, Hardware},
    latency::{Answer, Latencies},
    mirror::Mirror,
    producer::{Pace, ProducerId},
};
use crate::Seconds;

/// How often timeouts are looked at. Every timeout in the model is many times longer.
pub const SWEEP: Seconds = 0.02;

/// The cluster whose moves are governed, and perhaps another that is mirrored into it.
pub struct Plant {
    pub home: Cluster,
    pub upstream: Option<(Cluster, Mirror)>,
}

impl Plant {
    pub fn clusters(&mut self) -> impl Iterator<Item = &mut Cluster> {
        [&mut self.home].into_iter().chain(self.upstream.as_mut().map(|(source, _)| source))
    }

    pub fn cluster(&mut self, id: &ClusterId) -> &mut Cluster {
        self.clusters().find(|cluster| cluster.id == *id).expect("no other cluster is ever seen")
    }

    /// Runs for one [`SWEEP`].
    pub fn advance(&mut self) {
        self.clusters().for_each(|cluster| cluster.run_for(SWEEP));
        if let Some((source, mirror)) = &mut self.upstream {
            mirror.pump(source, &mut self.home);
        }
    }
}

pub struct Cluster {
    pub id: ClusterId,
    now: Seconds,
    rng: Rng,
    agenda: Agenda<Event>,
    brokers: Brokers,
    logs: Vec<Log>,
    log_index: BTreeMap<Partition, usize>,
    fetchers: Vec<Fetcher>,
    producers: Vec<Producer>,
    connections: Vec<Connection>,
    consumers: Vec<Consumer>,
    sessions: Vec<Session>,
    configs: Configs,
    longest_answer: Seconds,
}

/// Every dynamic setting that has a value.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Configs {
    pub limits: BTreeMap<Limit, u64>,
    pub lists: BTreeMap<(Topic, Side), ReplicaList>,
}

#[derive(Clone, Copy)]
enum Event {
    Run(Step),
    /// The rest of a message is ready for the wire.
    Carry(Route, u64, Step),
}

/// Each holds an index into the matching table of the [`Cluster`].
#[derive(Clone, Copy)]
enum Step {
    Sweep,
    ShrinkIsrs,
    RecordDue(ProducerId),
    RequestArrived(usize),
    RequestWritten(usize),
    Fetch(usize),
    Fetched(usize),
    Consumed(usize),
    CompleteMove(usize),
}

impl Cluster {
    /// Brokers are numbered from 1.
    pub fn new(id: &str, seed: u64, hardware: impl IntoIterator<Item = Hardware>) -> Self {
        let mut cluster = Self {
            id: id.into(),
            now: 0.0,
            rng: Rng::with_seed(seed),
            agenda: Agenda::default(),
            brokers: Brokers::new(hardware),
            logs: Vec::new(),
            log_index: BTreeMap::new(),
            fetchers: Vec::new(),
            producers: Vec::new(),
            connections: Vec::new(),
            consumers: Vec::new(),
            sessions: Vec::new(),
            configs: Configs::default(),
            longest_answer: 0.0,
        };
        cluster.schedule(0.0, Step::Sweep);
        cluster.schedule(0.0, Step::ShrinkIsrs);
        cluster
    }

    pub fn now(&self) -> Seconds {
        self.now
    }

    pub fn run_for(&mut self, span: Seconds) {
        self.run_until(self.now + span);
    }

    pub fn run_until(&mut self, end: Seconds) {
        while let Some((time, event)) = self.agenda.next_before(end) {
            self.now = time;
            match event {
                Event::Run(step) => self.run(step),
                Event::Carry(route, bytes, then) => self.carry(route, bytes, then),
            }
        }
        self.now = end;
    }

    fn run(&mut self, step: Step) {
        match step {
            Step::Sweep => self.sweep(),
            Step::ShrinkIsrs => self.shrink_isrs(),
            Step::RecordDue(producer) => self.record_due(producer),
            Step::RequestArrived(connection) => self.request_arrived(connection),
            Step::RequestWritten(connection) => self.request_written(connection),
            Step::Fetch(fetcher) => self.fetch(fetcher),
            Step::Fetched(fetcher) => self.fetched(fetcher),
            Step::Consumed(session) => self.consumed(session),
            Step::CompleteMove(log) => self.complete_move(log),
        }
    }

    fn sweep(&mut self) {
        self.collect_garbage();
        self.time_out_fetchers();
        self.resume_producers();
        self.poll_consumers();
        self.schedule(self.now + SWEEP, Step::Sweep);
    }

    fn schedule(&mut self, time: Seconds, step: Step) {
        self.agenda.add(time, Event::Run(step));
    }

    fn exponential(&mut self, mean: Seconds) -> Seconds {
        -mean * (1.0 - self.rng.f64()).ln()
    }
}
