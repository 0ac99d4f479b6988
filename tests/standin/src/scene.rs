//! A cluster with live traffic and consumers, a second one mirrored into it, and a plan.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{connect, model::Topic, server::Cluster};

const PARTITIONS_EACH: usize = 20;
/// 200 MB.
const RECORDS_EACH: i64 = 200_000;
const RECORDS_A_SECOND: f64 = 20.0;
const MIRRORED: &str = "flow";

#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub brokers: usize,
    /// The mirrors' targets are among these. Half of the rest take writes.
    pub partitions: usize,
    /// Each reads a topic that takes writes.
    pub groups: usize,
    pub moves: usize,
    pub flows: usize,
    pub mirrored: usize,
}

pub struct Scene {
    pub home: Cluster,
    /// It has a quarter as many brokers.
    pub source: Cluster,
    pub connect_url: String,
    /// Gives partitions another first replica, in the stock tool's format.
    pub plan: String,
}

impl Scene {
    pub fn start(size: Size) -> Self {
        let home = Cluster::start("home", size.brokers as i32);
        let source = Cluster::start("source", (size.brokers as i32 / 4).max(3));
        let random = &mut Rng::with_seed(1);
        let topics = (size.partitions - size.mirrored) / PARTITIONS_EACH;
        let name = |number: usize| format!("company.events.{number}");
        for number in 0..topics {
            add_topic(&home, name(number), number % 2 == 0, random);
        }
        let readers =
            (0..size.groups).map(|n| (format!("readers.{n}"), name(n % (topics / 2) * 2)));
        home.model().readers = readers.collect();
        let plan = plan(&home, size, random);

        let flows = (0..size.flows).map(|flow| {
            let mut partitions = Vec::new();
            for number in 0..size.mirrored / size.flows / PARTITIONS_EACH {
                let topic = format!("{MIRRORED}{flow}-{number}");
                partitions.extend((0..PARTITIONS_EACH).map(|index| format!("{topic}-{index}")));
                add_topic(&home, format!("A.{topic}"), true, random);
                add_topic(&source, topic, true, random);
            }
            (format!("{MIRRORED}{flow}"), partitions)
        });
        let connect_url = connect::serve(&source, &home, flows.collect());
        Self { home, source, connect_url, plan }
    }

    /// From now on, every flow's source grows three times as fast as its target.
    pub fn fall_behind(&self) {
        let topics = &mut self.source.model().topics;
        let mirrored = topics.iter_mut().filter(|(name, _)| name.starts_with(MIRRORED));
        mirrored.for_each(|(_, topic)| topic.grow(RECORDS_A_SECOND * 3.0));
    }
}

fn add_topic(cluster: &Cluster, name: String, written: bool, random: &mut Rng) {
    let mut model = cluster.model();
    let mut brokers = Vec::from_iter(0..model.ports.len() as i32);
    let placements = (0..PARTITIONS_EACH).map(|_| {
        (0..3).for_each(|rank| {
            let picked = random.usize(rank..brokers.len());
            brokers.swap(rank, picked);
        });
        brokers[..3].to_vec()
    });
    let mut topic = Topic::new(placements, RECORDS_EACH);
    topic.grow(if written { RECORDS_A_SECOND } else { 0.0 });
    model.topics.insert(name, topic);
}

fn plan(cluster: &Cluster, size: Size, random: &mut Rng) -> String {
    let model = cluster.model();
    let partitions = model.topics.iter().flat_map(|(name, topic)| {
        topic.partitions.iter().enumerate().map(move |(index, partition)| (name, index, partition))
    });
    let moves = partitions.take(size.moves).map(|(name, index, partition)| {
        let mut replicas = partition.replicas.clone();
        while partition.replicas.contains(&replicas[0]) {
            replicas[0] = random.i32(0..size.brokers as i32);
        }
        json!({"topic": name, "partition": index, "replicas": replicas})
    });
    json!({"version": 1, "partitions": Value::from_iter(moves)}).to_string()
}
