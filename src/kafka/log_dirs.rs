//! What a broker stores, and moves between its directories.

use std::collections::BTreeMap;

use kafka_protocol::messages::{
    AlterReplicaLogDirsRequest, ApiKey, DescribeLogDirsRequest,
    alter_replica_log_dirs_request::{AlterReplicaLogDir, AlterReplicaLogDirTopic},
    describe_log_dirs_request::DescribableLogDirTopic,
    describe_log_dirs_response::DescribeLogDirsResult,
};

use super::{
    Client, Error, Outcomes, Result, Route,
    error::match_up,
    wire::{amount, by_partition, by_topic, grouped, subject, text},
};
use crate::{
    model::{BrokerId, Disk, LogDir, Partition, Survey},
    units::Bytes,
};

impl Client {
    /// The directories that are online, and the sizes of the `only` partitions or else of all.
    /// One reading cannot tell `growth` or `live`, which are left at their defaults.
    pub async fn log_dirs(&self, broker: BrokerId, only: Option<&[Partition]>) -> Result<Survey> {
        let topics = only.map(|partitions| {
            by_topic(partitions.iter().map(|p| (p, p.index)), |name, indexes| {
                DescribableLogDirTopic::default().with_topic(name).with_partitions(indexes)
            })
        });
        let request = DescribeLogDirsRequest::default().with_topics(topics);
        let reply = self.send(Route::Broker(broker), &request).await?;
        let subject = format!("broker {broker}");
        Error::check(ApiKey::DescribeLogDirs, reply.error_code, None, subject)?;
        survey(reply.results)
    }

    /// Asks a broker to keep each partition in the given directory. For a replica that it does
    /// not have yet, it answers `ReplicaNotAvailable` but remembers the wish.
    pub async fn move_to_dirs(
        &self,
        broker: BrokerId,
        targets: &BTreeMap<Partition, String>,
    ) -> Outcomes {
        let call = ApiKey::AlterReplicaLogDirs;
        let dirs = grouped(targets.iter().map(|(p, dir)| (dir, (p, p.index))));
        let dirs = dirs.into_iter().map(|(dir, partitions)| {
            let topics = by_topic(partitions, |name, indexes| {
                AlterReplicaLogDirTopic::default().with_name(name).with_partitions(indexes)
            });
            AlterReplicaLogDir::default().with_path(text(dir)).with_topics(topics)
        });
        let request = AlterReplicaLogDirsRequest::default().with_dirs(dirs.collect());
        let answers = self.send(Route::Broker(broker), &request).await.map(|reply| {
            by_partition(reply.results, |t| (t.topic_name, t.partitions), |p| p.partition_index)
                .map(|(partition, entry)| {
                    let outcome = Error::check(call, entry.error_code, None, subject(&partition));
                    (partition, outcome)
                })
                .collect()
        });
        match_up(call, targets.keys().cloned(), answers)
    }
}

fn survey(dirs: Vec<DescribeLogDirsResult>) -> Result<Survey> {
    let known = |bytes: i64| u64::try_from(bytes).ok().map(Bytes);
    let mut survey = Survey::default();
    for (index, dir) in (0..=u16::MAX).zip(dirs.into_iter().filter(|dir| dir.error_code == 0)) {
        let disk = known(dir.total_bytes).zip(known(dir.usable_bytes));
        let disk = disk.map(|(total, usable)| Disk { total, usable });
        survey.dirs.push(LogDir { path: dir.log_dir.to_string(), disk });
        for (partition, log) in
            by_partition(dir.topics, |t| (t.name, t.partitions), |p| p.partition_index)
        {
            let size = Bytes(amount(ApiKey::DescribeLogDirs, log.partition_size)?.unsigned_abs());
            let replica = survey.replicas.entry(partition).or_default();
            if log.is_future_key {
                replica.future = Some(size);
            } else {
                (replica.size, replica.dir) = (size, index);
            }
        }
    }
    Ok(survey)
}
