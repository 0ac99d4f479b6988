//! Compares a plan with the cluster, and finds everything that is wrong with it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use derive_more::Display;

use super::{Assignment, DirChange, Disks, Move, Place, PlanFile, list, rack_count};
use crate::{
    model::{BrokerId, ClusterObservation, Partition, Topic},
    units::Bytes,
};

/// A plan that is not submitted yet. It may be, if none of its findings is a fault.
#[derive(Debug, Default)]
pub struct Draft {
    pub moves: Vec<Move>,
    /// How many partitions need nothing done.
    pub in_place: usize,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub place: Option<Place>,
    pub partition: Option<Partition>,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Display)]
pub enum Problem {
    Unreadable(String),
    #[display("its list of replicas is empty")]
    NoReplicas,
    #[display("broker {_0} is listed twice")]
    RepeatedBroker(BrokerId),
    #[display("it is already listed at {_0}")]
    RepeatedPartition(Place),
    #[display("log_dirs has length {dirs} and replicas {replicas}: they must match")]
    DirCount {
        dirs: usize,
        replicas: usize,
    },
    #[display("log directory {_0:?} is neither \"any\" nor an absolute path")]
    NotADir(String),
    #[display("there is no such topic")]
    UnknownTopic,
    #[display("there is no such partition: the topic has {_0}, numbered from 0")]
    UnknownPartition(usize),
    #[display("broker {broker} is unknown or down (the live brokers are {})", list(live))]
    UnknownBroker {
        broker: BrokerId,
        live: Vec<BrokerId>,
    },
    #[display("broker {_0} is down")]
    DeadBroker(BrokerId),
    #[display("broker {broker} has no log directory {dir:?} (it has {})", known.join(", "))]
    UnknownDir {
        broker: BrokerId,
        dir: String,
        known: Vec<String>,
    },
    #[display("someone else is reassigning it: wait for that, or cancel it")]
    AlreadyMoving,
    #[display("a replica count of {replicas} is below its min.insync.replicas, {needed}")]
    BelowMinInSync {
        replicas: usize,
        needed: usize,
    },
    #[display(
        "broker {broker} has too little disk: {excess} would go past {percent}% full (max-disk-use)"
    )]
    DiskFull {
        broker: BrokerId,
        excess: Bytes,
        percent: u8,
    },
    #[display("no other live broker can take its replica from broker {_0}, or has the disk for it")]
    NoTarget(BrokerId),
    #[display("every live broker is named, so none is left to give replicas")]
    NoDonor,
    #[display("its racks fall from {before} to {after}")]
    FewerRacks {
        before: usize,
        after: usize,
    },
}

/// `min_in_sync` holds each topic's `min.insync.replicas`.
pub fn check(
    file: PlanFile,
    cluster: &ClusterObservation,
    min_in_sync: &BTreeMap<Topic, usize>,
    max_disk_use: u8,
) -> Draft {
    let checker = Checker::new(cluster);
    let mut draft = Draft { findings: file.findings, ..Draft::default() };
    for assignment in file.assignments {
        let mut problems = checker.absent(&assignment.replicas).collect();
        match checker.to_move(&assignment, &mut problems) {
            Some(step) if step.from == step.to && step.dirs.is_empty() => {
                // Nothing will be done to it, so a replica on a dead broker is no fault.
                problems.retain(|problem| !matches!(problem, Problem::DeadBroker(_)));
                draft.in_place += 1;
            }
            Some(step) => {
                let needed = min_in_sync.get(&step.partition.topic).copied().unwrap_or(1);
                if (1..needed.min(step.from.len())).contains(&step.to.len()) {
                    problems.push(Problem::BelowMinInSync { replicas: step.to.len(), needed });
                }
                problems.extend(lost_racks(&step, cluster).filter(|_| problems.is_empty()));
                draft.moves.push(step);
            }
            None => {}
        }
        draft.findings.extend(problems.into_iter().map(|problem| Finding {
            place: Some(assignment.place),
            partition: Some(assignment.partition.clone()),
            problem,
        }));
    }
    draft.findings.sort_by_key(|finding| finding.place);
    draft.findings.extend(checker.full_disks(&draft.moves, max_disk_use).map(Finding::from));
    draft
}

pub(super) fn lost_racks(step: &Move, cluster: &ClusterObservation) -> Option<Problem> {
    let (before, after) = (rack_count(&step.from, cluster), rack_count(&step.to, cluster));
    (after < before.min(step.to.len())).then_some(Problem::FewerRacks { before, after })
}

pub(super) struct Checker<'a> {
    cluster: &'a ClusterObservation,
    /// The brokers that hold a replica, up or down.
    holders: BTreeSet<BrokerId>,
}

impl<'a> Checker<'a> {
    pub fn new(cluster: &'a ClusterObservation) -> Self {
        let mut holders = BTreeSet::new();
        for placement in cluster.layout.value.topology.topics.values().flat_map(|all| all.iter()) {
            holders.extend(&placement.replicas);
        }
        Self { cluster, holders }
    }

    /// A problem for each of these brokers that is not live.
    pub fn absent<'b>(
        &self,
        brokers: impl IntoIterator<Item = &'b BrokerId>,
    ) -> impl Iterator<Item = Problem> {
        let live = &self.cluster.layout.value.topology.brokers;
        brokers.into_iter().filter(|&broker| !live.contains_key(broker)).map(|&broker| {
            if self.holders.contains(&broker) {
                Problem::DeadBroker(broker)
            } else {
                Problem::UnknownBroker { broker, live: live.keys().copied().collect() }
            }
        })
    }

    fn to_move(&self, assignment: &Assignment, problems: &mut Vec<Problem>) -> Option<Move> {
        let Assignment { partition, replicas, dirs, .. } = assignment;
        let layout = &self.cluster.layout.value;
        let Some(placement) = layout.topology.placement(partition) else {
            let count = layout.topology.topics.get(&partition.topic).map(|all| all.len());
            problems.push(count.map_or(Problem::UnknownTopic, Problem::UnknownPartition));
            return None;
        };
        if layout.reassignments.contains_key(partition) {
            problems.push(Problem::AlreadyMoving);
            return None;
        }
        let mut step = Move::new(partition.clone(), placement, replicas.clone(), self.cluster);
        for (broker, dir) in dirs {
            match self.dir_change(partition, *broker, dir) {
                Ok(change) => step.dirs.extend(change),
                Err(problem) => problems.push(problem),
            }
        }
        Some(step)
    }

    fn dir_change(
        &self,
        partition: &Partition,
        broker: BrokerId,
        dir: &str,
    ) -> Result<Option<DirChange>, Problem> {
        let Some(survey) = self.cluster.surveys.get(&broker) else { return Ok(None) };
        let mut paths = survey.value.dirs.iter().map(|dir| dir.path.clone());
        let Some(to) = paths.clone().find(|path| path == dir.trim_end_matches('/')) else {
            let known = paths.by_ref().collect();
            return Err(Problem::UnknownDir { broker, dir: dir.into(), known });
        };
        let from = self.cluster.dir(partition, broker).map(String::from);
        Ok((from.as_ref() != Some(&to)).then_some(DirChange { broker, from, to }))
    }

    /// Judges the end state. On the way there, the scheduler waits for leaving replicas to go.
    fn full_disks(&self, moves: &[Move], percent: u8) -> impl Iterator<Item = Problem> {
        let mut disks = Disks::new(self.cluster, percent);
        for step in moves {
            for broker in step.leaving().chain(step.shifts().map(|change| change.broker)) {
                if let Some(dir) = self.cluster.dir(&step.partition, broker) {
                    disks.remove(broker, dir, step.size);
                }
            }
        }
        let mut excess = BTreeMap::<BrokerId, Bytes>::new();
        for step in moves {
            for broker in step.adding().chain(step.shifts().map(|change| change.broker)) {
                if !disks.fits(broker, step.dir_on(broker), step.size) {
                    *excess.entry(broker).or_default() += step.size;
                }
                disks.add(broker, step.dir_on(broker), step.size);
            }
        }
        excess.into_iter().map(move |(broker, excess)| Problem::DiskFull {
            broker,
            excess,
            percent,
        })
    }
}

impl Draft {
    pub fn has_faults(&self) -> bool {
        self.findings.iter().any(Finding::is_fault)
    }
}

impl Finding {
    pub fn about(partition: &Partition, problem: Problem) -> Self {
        Self { place: None, partition: Some(partition.clone()), problem }
    }

    /// The rest are warnings.
    pub fn is_fault(&self) -> bool {
        !matches!(self.problem, Problem::FewerRacks { .. })
    }
}

impl From<Problem> for Finding {
    fn from(problem: Problem) -> Self {
        Self { place: None, partition: None, problem }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place {
            write!(f, "{place}: ")?;
        }
        if let Some(partition) = &self.partition {
            write!(f, "{}: ", partition.to_string().escape_debug())?;
        }
        self.problem.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixture::{Cluster, ids};

    fn findings(draft: &Draft) -> Vec<String> {
        draft.findings.iter().map(Finding::to_string).collect()
    }

    #[test]
    fn every_fault_is_listed_in_the_order_of_the_file() {
        let mut cluster = Cluster::new(4).with("t", 1, &[&[1, 2, 4], &[1, 2, 3], &[1, 2, 3], &[1]]);
        cluster.stop(4);
        cluster.reassign(&Partition::new("t", 3), ids([2]));
        let draft = cluster.check(
            r#"{"topic":"nope","partition":0,"replicas":[9]},
            {"topic":"t","partition":7,"replicas":[1]},
            {"topic":"t","partition":0,"replicas":[4,2,1]},
            {"topic":"t","partition":1,"replicas":[1]},
            {"topic":"t","partition":2,"replicas":[1,2],"log_dirs":["/c","any"]},
            {"topic":"t","partition":3,"replicas":[3]}"#,
        );
        assert_eq!(
            findings(&draft),
            [
                "line 1, entry 1: nope-0: broker 9 is unknown or down (the live brokers are 1,2,3)",
                "line 1, entry 1: nope-0: there is no such topic",
                "line 2, entry 2: t-7: there is no such partition: the topic has 4, numbered from 0",
                "line 3, entry 3: t-0: broker 4 is down",
                "line 4, entry 4: t-1: a replica count of 1 is below its min.insync.replicas, 2",
                r#"line 5, entry 5: t-2: broker 1 has no log directory "/c" (it has /a, /b)"#,
                "line 6, entry 6: t-3: someone else is reassigning it: wait for that, or cancel it",
            ]
        );
    }

    #[test]
    fn partitions_in_place_are_skipped_and_lost_racks_only_warn() {
        let cluster = Cluster::new(3).racks(["x", "y", "x"]).with("t", 1, &[&[1, 2], &[1, 2]]);
        let draft = cluster.check(
            r#"{"topic":"t","partition":0,"replicas":[1,2],"log_dirs":["/a/","any"]},
            {"topic":"t","partition":1,"replicas":[1,3]}"#,
        );
        assert_eq!((draft.in_place, draft.moves.len(), draft.has_faults()), (1, 1, false));
        assert_eq!(findings(&draft), ["line 2, entry 2: t-1: its racks fall from 2 to 1"]);
    }

    #[test]
    fn disk_use_is_judged_after_leaving_replicas_have_gone() {
        let cluster = Cluster::new(2).disk(1000).with("t", 500, &[&[1], &[2]]);
        let onto_two = r#"{"topic":"t","partition":0,"replicas":[2],"log_dirs":["/a"]}"#;
        assert_eq!(
            findings(&cluster.check(onto_two)),
            ["broker 2 has too little disk: 500.0 MB would go past 85% full (max-disk-use)"]
        );
        let swap = format!(r#"{onto_two},{{"topic":"t","partition":1,"replicas":[1]}}"#);
        assert!(!cluster.check(&swap).has_faults());
    }
}
