//! What a cluster holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use bytes::Bytes;

pub const RECORD_BYTES: i64 = 1000;
const COPY_TIME: Duration = Duration::from_secs(8);

pub type Configs = BTreeMap<String, String>;
/// Each part's type and name.
pub type Entity = Vec<(String, Option<String>)>;

#[derive(Default)]
pub struct Model {
    pub id: String,
    /// By broker id.
    pub ports: Vec<u16>,
    pub topics: BTreeMap<String, Topic>,
    pub moving: BTreeSet<(String, i32)>,
    /// By resource type and name.
    pub configs: BTreeMap<(i8, String), Configs>,
    pub quotas: BTreeMap<Entity, BTreeMap<String, f64>>,
    /// Each consumer group's topic.
    pub readers: BTreeMap<String, String>,
    /// The metadata and the assignment of each of flyball's groups' one member.
    pub members: BTreeMap<String, (Bytes, Bytes)>,
}

pub struct Topic {
    pub partitions: Vec<Partition>,
    /// The end of each of its partitions at some time, and the records a second since.
    growth: (i64, Instant, f64),
    /// The batches of a topic that keeps what is written, by the offset after each.
    pub log: Option<BTreeMap<i64, Bytes>>,
}

pub struct Partition {
    pub leader: i32,
    pub replicas: Vec<i32>,
    pub moving: Option<Box<Move>>,
}

pub struct Move {
    pub target: Vec<i32>,
    began: Instant,
}

impl Model {
    pub fn partition(&mut self, topic: &str, index: i32) -> Option<&mut Partition> {
        self.topics.get_mut(topic)?.partitions.get_mut(usize::try_from(index).ok()?)
    }

    /// `None` cancels.
    pub fn reassign(&mut self, topic: &str, index: i32, target: Option<Vec<i32>>) {
        let Some(partition) = self.partition(topic, index) else { return };
        partition.moving = target.map(|target| Box::new(Move { target, began: Instant::now() }));
        self.moving.insert((topic.into(), index));
        self.end_copy(topic, index);
    }

    pub fn end_copies(&mut self) {
        for (topic, index) in self.moving.clone() {
            self.end_copy(&topic, index);
        }
    }

    pub fn coordinator(&self, key: &str) -> i32 {
        let hash = key.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31) ^ byte as usize);
        (hash % self.ports.len()) as i32
    }

    fn end_copy(&mut self, topic: &str, index: i32) {
        let partition = self.partition(topic, index).expect("only partitions move");
        let nothing_to_copy = partition.adding().next().is_none();
        if let Some(ended) = partition.moving.take_if(|it| nothing_to_copy || it.copied() == 1.0) {
            partition.replicas = ended.target;
            if !partition.replicas.contains(&partition.leader) {
                partition.leader = partition.replicas[0];
            }
        }
        if partition.moving.is_none() {
            self.moving.remove(&(topic.into(), index));
        }
    }
}

impl Topic {
    pub fn new(placements: impl IntoIterator<Item = Vec<i32>>, records: i64) -> Self {
        let partitions = placements.into_iter().map(Partition::new).collect();
        Self { partitions, growth: (records, Instant::now(), 0.0), log: None }
    }

    pub fn end(&self) -> i64 {
        let (records, since, per_second) = self.growth;
        match &self.log {
            Some(log) => log.last_key_value().map_or(0, |(&end, _)| end),
            None => records + (since.elapsed().as_secs_f64() * per_second) as i64,
        }
    }

    pub fn grow(&mut self, per_second: f64) {
        self.growth = (self.end(), Instant::now(), per_second);
    }
}

impl Partition {
    pub fn new(replicas: Vec<i32>) -> Self {
        Self { leader: replicas[0], replicas, moving: None }
    }

    pub fn adding(&self) -> impl Iterator<Item = i32> {
        let target = self.moving.iter().flat_map(|moving| moving.target.iter().copied());
        target.filter(|broker| !self.replicas.contains(broker))
    }

    pub fn removing(&self) -> impl Iterator<Item = i32> {
        let leaves = |it: &i32| self.moving.as_ref().is_some_and(|m| !m.target.contains(it));
        self.replicas.iter().copied().filter(leaves)
    }

    pub fn holders(&self) -> impl Iterator<Item = i32> {
        let target = self.moving.as_ref().map_or(&self.replicas, |moving| &moving.target);
        target.iter().copied().chain(self.removing())
    }

    /// The share of the log that a broker has, if it holds a replica.
    pub fn held_by(&self, broker: i32) -> Option<f64> {
        let moving = self.moving.as_ref().filter(|moving| moving.target.contains(&broker));
        self.replicas.contains(&broker).then_some(1.0).or_else(|| Some(moving?.copied()))
    }
}

impl Move {
    fn copied(&self) -> f64 {
        self.began.elapsed().div_duration_f64(COPY_TIME).min(1.0)
    }
}
