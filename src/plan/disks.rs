//! Keeps count of the disk space that moves will take.

use std::collections::BTreeMap;

use crate::{
    model::{BrokerId, ClusterObservation, Survey},
    units::Bytes,
};

/// Every broker's log directories, as they will be once the moves added so far are done.
#[derive(Debug)]
pub struct Disks<'a> {
    brokers: BTreeMap<BrokerId, Vec<Dir<'a>>>,
}

#[derive(Debug)]
struct Dir<'a> {
    path: &'a str,
    replicas: usize,
    /// The bytes left below the limit, negative above it. Unknown before Kafka 3.3.
    room: Option<i128>,
}

impl<'a> Disks<'a> {
    pub fn new(cluster: &'a ClusterObservation, max_use_percent: u8) -> Self {
        let surveys = cluster.surveys.iter();
        let brokers = surveys.map(|(&id, survey)| (id, dirs(&survey.value, max_use_percent)));
        Self { brokers: brokers.collect() }
    }

    /// Whether a new replica stays within the limit, in the directory named or the one Kafka picks.
    pub fn fits(&self, broker: BrokerId, dir: Option<&str>, size: Bytes) -> bool {
        let room = self.pick(broker, dir).and_then(|index| self.brokers[&broker][index].room);
        room.is_none_or(|room| room >= size.0.into())
    }

    pub fn add(&mut self, broker: BrokerId, dir: Option<&str>, size: Bytes) {
        if let Some(dir) = self.dir_mut(broker, dir) {
            dir.replicas += 1;
            dir.room = dir.room.map(|room| room - i128::from(size.0));
        }
    }

    pub fn remove(&mut self, broker: BrokerId, dir: &str, size: Bytes) {
        if let Some(dir) = self.dir_mut(broker, Some(dir)) {
            dir.room = dir.room.map(|room| room + i128::from(size.0));
        }
    }

    fn dir_mut(&mut self, broker: BrokerId, dir: Option<&str>) -> Option<&mut Dir<'a>> {
        let index = self.pick(broker, dir)?;
        self.brokers.get_mut(&broker)?.get_mut(index)
    }

    /// Left to itself, a broker takes the directory with the fewest replicas, however full it is.
    fn pick(&self, broker: BrokerId, named: Option<&str>) -> Option<usize> {
        let dirs = self.brokers.get(&broker)?.iter().enumerate();
        let allowed = dirs.filter(|(_, dir)| named.is_none_or(|path| path == dir.path));
        allowed.min_by_key(|(_, dir)| (dir.replicas, dir.room)).map(|(index, _)| index)
    }
}

fn dirs(survey: &Survey, max_use_percent: u8) -> Vec<Dir<'_>> {
    let dirs = survey.dirs.iter().enumerate().map(|(index, dir)| Dir {
        path: &dir.path,
        replicas: match survey.dirs.len() {
            1 => survey.replicas.len(),
            _ => {
                survey.replicas.values().filter(|replica| usize::from(replica.dir) == index).count()
            }
        },
        room: dir.disk.map(|disk| {
            let limit = i128::from(disk.total.0) * i128::from(max_use_percent) / 100;
            limit - i128::from(disk.total.saturating_sub(disk.usable).0)
        }),
    });
    dirs.collect()
}
