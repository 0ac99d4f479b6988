//! What the random cluster is made of.

use fastrand::Rng;
use flyball::{
    model::{BrokerId, Limit, ReplicaList, Side, Write},
    units::{Bytes, Rate},
};
use itertools::Itertools;

use super::{CARGO, Chaos, pick};
use crate::{
    plant::{Cluster, DiskSpec, Hardware, Mirror, Pace},
    rig,
};

impl Chaos {
    pub(super) fn add_cargo(&mut self, topic: &str) {
        let (width, size) = (self.rng.usize(1..=3), Bytes::mb(pick(&mut self.rng, [0, 5, 30, 80])));
        let placements = (0..self.rng.usize(1..=5)).map(|_| self.some_brokers(width)).collect_vec();
        let per_second = if width > 1 { pick(&mut self.rng, [0.0, 5.0, 40.0]) } else { 0.0 };
        self.tell(format!("{topic} has {size} on each of {placements:?}, {per_second} records/s"));
        let home = &mut self.world.plant.home;
        let partitions = home.add_partitions(topic, size, placements);
        home.add_producer(topic, &partitions, Bytes(25_000), Pace::OpenLoop(per_second));
        self.cargo.extend(partitions);
    }

    pub(super) fn add_mirror(&mut self, seed: u64) {
        let (backlog, per_second) = (Bytes::mb(self.rng.u64(..8)), self.rng.u32(5..50).into());
        let (home, mut source) =
            (&mut self.world.plant.home, Cluster::new("source", seed, [rig::GIGABIT]));
        let topic = rig::add_mirrored_topic(&mut source, home, backlog);
        let originals = topic.iter().map(|(original, _)| original.clone()).collect_vec();
        source.add_producer("events", &originals, Bytes(10_000), Pace::OpenLoop(per_second));
        let mirror = Mirror::start(&mut source, home, &topic, self.rng.usize(1..=3));
        self.world.plant.upstream = Some((source, mirror));
        self.tell(format!(
            "a mirror is {backlog} behind on each partition, {per_second} records/s"
        ));
    }

    /// Perhaps rates on some brokers, and lists that are not for any move.
    pub(super) fn add_earlier_throttles(&mut self) {
        let some = ReplicaList::Entries([(0, BrokerId(1)), (1, BrokerId(2))].into());
        let lists = [("live", some), ("live", ReplicaList::All), (CARGO[0], ReplicaList::All)];
        let list = lists.into_iter().nth(self.rng.usize(..8));
        let count = pick(&mut self.rng, [0, 0, 2, 4]);
        let mut writes = Vec::new();
        for side in Side::ALL {
            writes.extend(
                list.clone().map(|(topic, list)| Write::List(topic.into(), side, Some(list))),
            );
            let limits = self.brokers[..count].iter().map(|&it| Limit::Throttle(it, side.gate()));
            writes.extend(limits.map(|limit| Write::Limit(limit, Some(70_000_000))));
        }
        writes.iter().for_each(|write| _ = self.world.plant.home.write(write));
        self.original = self.world.plant.home.configs().clone();
        self.tell(format!("{:?}", self.original));
    }
}

pub fn hardware(rng: &mut Rng) -> Hardware {
    let slow_disk = DiskSpec { rate: Rate::mb_per_second(30.0), cache: Bytes::mb(100) };
    Hardware {
        link_mbit: pick(rng, [200.0, 500.0, 1000.0]),
        delay: 0.0,
        disk: (rng.usize(..8) == 0).then_some(slow_disk),
        fetcher_threads: pick(rng, [1, 1, 1, 2]),
    }
}
