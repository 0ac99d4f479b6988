//! A connector's tasks, as Connect's REST API or its internal topics describe them.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::follow::{Follower, Table};
use crate::{
    kafka::Result,
    model::{Partition, TaskState},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub state: TaskState,
    pub partitions: Vec<Partition>,
}

/// The one part of a task's configuration that is read. The rest can hold credentials.
#[derive(Deserialize)]
pub struct TaskConfig {
    #[serde(default, rename = "task.assigned.partitions")]
    assigned: String,
}

impl TaskConfig {
    pub fn partitions(&self) -> Vec<Partition> {
        let parse = |text: &str| {
            let (topic, index) = text.trim().rsplit_once('-')?;
            Some(Partition::new(topic, index.parse().ok()?))
        };
        self.assigned.split(',').filter_map(parse).collect()
    }
}

/// One connector's records in a config or status topic.
pub struct TaskLog {
    connector: String,
    /// Assignments take effect together, at the next commit record.
    proposed: BTreeMap<usize, Vec<Partition>>,
    assigned: Vec<Vec<Partition>>,
    statuses: BTreeMap<usize, Status>,
}

#[derive(Clone, Copy, Deserialize)]
struct Status {
    state: TaskState,
    generation: i32,
}

impl TaskLog {
    pub fn new(connector: &str) -> Self {
        let (proposed, assigned, statuses) = Default::default();
        Self { connector: connector.into(), proposed, assigned, statuses }
    }
}

impl Table for TaskLog {
    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<()> {
        #[derive(Deserialize)]
        struct Proposal {
            properties: TaskConfig,
        }
        #[derive(Deserialize)]
        struct Commit {
            tasks: usize,
        }
        let (kind, rest) = str::from_utf8(key).ok()?.split_once(&self.connector)?;
        let task = || rest.strip_prefix('-')?.parse::<usize>().ok();
        match kind {
            "task-" => {
                let proposal: Proposal = serde_json::from_slice(value?).ok()?;
                self.proposed.insert(task()?, proposal.properties.partitions());
            }
            "commit-" if rest.is_empty() => {
                let commit: Commit = serde_json::from_slice(value?).ok()?;
                let tasks = (0..commit.tasks).map(|task| self.proposed.get(&task).cloned());
                self.assigned = tasks.collect::<Option<_>>()?;
            }
            "status-task-" => {
                let status: Status = serde_json::from_slice(value?).ok()?;
                let known = self.statuses.entry(task()?).or_insert(status);
                // A task's old worker may say that it let go after the new one has said it runs.
                if status.state != TaskState::Unassigned || status.generation >= known.generation {
                    *known = status;
                }
            }
            _ => {}
        }
        Some(())
    }
}

pub fn from_logs(
    configs: &Follower<TaskLog>,
    statuses: &Follower<TaskLog>,
) -> Result<Option<Vec<Task>>> {
    let assigned = configs.read(|log| log.assigned.clone())?;
    let statuses = statuses.read(|log| log.statuses.clone())?;
    Ok(assigned.zip(statuses).map(|(assigned, statuses)| {
        let state = |task| statuses.get(&task).map_or(TaskState::Unassigned, |status| status.state);
        let tasks = assigned.into_iter().enumerate();
        tasks.map(|(task, partitions)| Task { state: state(task), partitions }).collect()
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_wait_for_their_commit_and_other_connectors_are_passed_over() {
        let mut log = TaskLog::new("C");
        let mut apply = |key: &str, value: &str| {
            log.apply(key.as_bytes(), Some(value.as_bytes()));
            log.assigned.clone()
        };
        let config = |partitions| {
            format!(r#"{{"properties":{{"task.assigned.partitions":"{partitions}"}}}}"#)
        };
        assert!(apply("task-C-0", &config("a-b-1,c-0")).is_empty());
        assert!(apply("task-C-x-0", &config("other-0")).is_empty());
        assert!(apply("commit-C-x", r#"{"tasks":1}"#).is_empty());
        let assigned = apply("commit-C", r#"{"tasks":1}"#);
        assert_eq!(assigned, [[Partition::new("a-b", 1), Partition::new("c", 0)]]);
    }
}
