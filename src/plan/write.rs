//! Writes plans in the JSON of `kafka-reassign-partitions`.

use itertools::Itertools;
use serde_json::json;

use super::Move;

/// The plan that puts every moved partition back, one partition a line.
pub fn rollback<'a>(moves: impl IntoIterator<Item = &'a Move>) -> String {
    // A drain can move a partition twice. Its first move knows where it began.
    let firsts = moves.into_iter().unique_by(|step| &step.partition);
    let entries = firsts.sorted_by_key(|step| &step.partition).map(|step| {
        let dir_before = |broker| {
            let change = step.dirs.iter().find(|change| change.broker == broker);
            change.and_then(|change| change.from.as_deref()).unwrap_or("any")
        };
        json!({
            "topic": step.partition.topic,
            "partition": step.partition.index,
            "replicas": step.from,
            "log_dirs": step.from.iter().copied().map(dir_before).collect_vec(),
        })
    });
    format!("{{\"version\":1,\"partitions\":[\n{}\n]}}", entries.format(",\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::BrokerId,
        plan::{
            DirChange,
            fixture::{Cluster, ids},
            read,
        },
    };

    #[test]
    fn a_rollback_reads_back_as_the_original_placement() {
        let mut step = Cluster::new(3).with("t", 5, &[&[2, 1]]).step("t", 0, [1, 3]);
        step.dirs.push(DirChange { broker: BrokerId(1), from: Some("/a".into()), to: "/b".into() });
        let file = read(&rollback([&step])).unwrap();
        assert_eq!(file.assignments[0].replicas, ids([2, 1]));
        assert_eq!(file.assignments[0].dirs, [(BrokerId(1), "/a".into())]);
    }
}
