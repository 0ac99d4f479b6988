//! Reads the JSON of `kafka-reassign-partitions`, alone or within that tool's output.

use std::{collections::HashMap, fmt};

use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Finding, Problem};
use crate::{
    json::{self, JsonError, cause, newlines},
    model::{BrokerId, Partition, Topic},
    units::Bytes,
};

/// Room for about 400,000 partitions.
pub const MAX_PLAN_SIZE: Bytes = Bytes::mb(64);

/// What `--generate` prints between the current assignment and the proposed one.
const PROPOSED: &str = "Proposed partition reassignment configuration";

/// The entries of a plan that could be read, and what is wrong with the rest.
#[derive(Debug, Default)]
pub struct PlanFile {
    pub assignments: Vec<Assignment>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub place: Place,
    pub partition: Partition,
    pub replicas: Vec<BrokerId>,
    /// The replicas whose log directory is not `any`.
    pub dirs: Vec<(BrokerId, String)>,
}

/// Where an entry stands in its file. Generated plans are one line, so it has a number too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: usize,
    pub entry: usize,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error(r#"it holds no plan: expected JSON such as {{"version":1,"partitions":[...]}}"#)]
    NoPlan,
    #[error(transparent)]
    Json(JsonError),
    #[error("it has version {0}, and the only version is 1")]
    Version(i32),
    #[error("its list of partitions is empty")]
    Empty,
}

#[derive(Deserialize)]
struct Document<'a> {
    version: Option<i32>,
    #[serde(borrow)]
    partitions: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a topic, a partition and replicas")]
struct Entry {
    topic: Topic,
    partition: i32,
    replicas: Vec<BrokerId>,
    log_dirs: Option<Vec<String>>,
}

pub fn read(text: &str) -> Result<PlanFile, ReadError> {
    let top = text.rfind(PROPOSED).map_or(0, |at| at + PROPOSED.len());
    let document: Document = json::find(text, top, "replicas").map_err(|error| match error {
        JsonError::Absent => ReadError::NoPlan,
        other => ReadError::Json(other),
    })?;
    if let Some(version) = document.version.filter(|&version| version != 1) {
        return Err(ReadError::Version(version));
    }
    if document.partitions.is_empty() {
        return Err(ReadError::Empty);
    }

    let mut file = PlanFile::default();
    let mut first_places = HashMap::new();
    let (mut line, mut counted) = (1, 0);
    for (entry, json) in (1..).zip(document.partitions) {
        let offset = json.get().as_ptr().addr() - text.as_ptr().addr();
        line += newlines(&text[counted..offset]);
        counted = offset;
        let place = Place { line, entry };
        match serde_json::from_str(json.get()) {
            Ok(entry) => file.add(place, entry, &mut first_places),
            Err(error) => file.findings.push(Finding {
                place: Some(place),
                partition: None,
                problem: Problem::Unreadable(cause(&error)),
            }),
        }
    }
    Ok(file)
}

impl PlanFile {
    fn add(&mut self, place: Place, entry: Entry, first_places: &mut HashMap<Partition, Place>) {
        let Entry { topic, partition, replicas, log_dirs } = entry;
        let partition = Partition::new(topic, partition);
        let mut report = |problem| {
            let partition = Some(partition.clone());
            self.findings.push(Finding { place: Some(place), partition, problem });
        };
        if replicas.is_empty() {
            report(Problem::NoReplicas);
        }
        replicas.iter().duplicates().for_each(|&broker| report(Problem::RepeatedBroker(broker)));

        let mut dirs = Vec::new();
        if let Some(log_dirs) = log_dirs {
            let named = log_dirs.iter().map(|dir| dir.trim()).enumerate();
            for (index, dir) in named.filter(|(_, dir)| !dir.eq_ignore_ascii_case("any")) {
                if !dir.starts_with('/') {
                    report(Problem::NotADir(dir.into()));
                }
                dirs.extend(replicas.get(index).map(|&broker| (broker, dir.into())));
            }
            if log_dirs.len() != replicas.len() {
                report(Problem::DirCount { dirs: log_dirs.len(), replicas: replicas.len() });
                dirs.clear();
            }
        }

        let first = *first_places.entry(partition.clone()).or_insert(place);
        if first != place {
            report(Problem::RepeatedPartition(first));
        }
        self.assignments.push(Assignment { place, partition, replicas, dirs });
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}, entry {}", self.line, self.entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::fixture::ids;

    const PLAN: &str =
        r#"{"version":1,"partitions":[{"topic":"t","partition":0,"replicas":[2,1]}]}"#;

    fn findings(text: &str) -> Vec<String> {
        read(text).unwrap().findings.iter().map(Finding::to_string).collect()
    }

    #[test]
    fn a_plan_reads_the_same_however_it_was_saved() {
        let current = PLAN.replace("2,1", "7,8");
        let texts = [
            PLAN.to_owned(),
            format!("\r\n\r\n{}\r\n", PLAN.replace(',', ",\r\n")),
            format!("Tonight's move {{draft}}\n```json\n  {PLAN}\n```\nAsk before running.\n"),
            format!("Current partition replica assignment\n{current}\n\n{PROPOSED}\n{PLAN}\n"),
            PLAN.replace(r#""version":1"#, r#""note":"x""#),
            PLAN.replace("]}]", r#"],"log_dirs":["ANY"," any"]}]"#),
        ];
        for text in texts {
            let file = read(&text).unwrap();
            let [only] = &file.assignments[..] else { panic!("{file:?}") };
            assert_eq!((&only.partition, &only.replicas), (&Partition::new("t", 0), &ids([2, 1])));
            assert!(only.dirs.is_empty() && !file.findings.iter().any(Finding::is_fault));
        }
    }

    #[test]
    fn what_is_not_exactly_one_plan_is_refused() {
        let error = |text: &str| read(text).unwrap_err();
        assert_eq!(error(""), ReadError::NoPlan);
        assert_eq!(error(&format!("{PLAN}\n{PROPOSED}\n")), ReadError::NoPlan);
        assert_eq!(
            error(&format!("{PLAN}\n\n{PLAN}")),
            ReadError::Json(JsonError::Stray { line: 3, key: "replicas" })
        );
        assert_eq!(error(&PLAN.replace(":1,", ":2,")), ReadError::Version(2));
        assert_eq!(error(r#"{"partitions":[]}"#), ReadError::Empty);
        assert!(matches!(
            error("note\n{\n\"partitions\":[,]}"),
            ReadError::Json(JsonError::Syntax { line: 3, .. })
        ));
    }

    #[test]
    fn a_damaged_plan_is_refused_or_has_every_entry_accounted_for() {
        let pieces = ["", "\n", "{", "}", "[", "]", ",", "\"", "-", "9999999999", "é", PROPOSED];
        let mut read_whole = 0;
        for seed in 0..5_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut text = PLAN.chars().map(String::from).collect_vec();
            for _ in 0..random.usize(1..4) {
                text[random.usize(..PLAN.len())] = random.choice(pieces).unwrap().into();
            }
            let Ok(file) = read(&text.concat()) else { continue };
            let is_usable = |entry: &Assignment| !entry.replicas.is_empty();
            if !file.findings.iter().any(Finding::is_fault) {
                assert!(matches!(&file.assignments[..], [one] if is_usable(one)), "seed {seed}");
                read_whole += 1;
            }
        }
        assert!(read_whole > 0);
    }

    #[test]
    fn every_bad_entry_is_listed_with_its_place() {
        let text = r#"{"partitions":[
            {"topic":"t","partition":0,"replicas":[1,1]}, {"topic":"t","replicas":[1]},
            {"topic":"t","partition":0,"replicas":[]},
            {"topic":"t","partition":1,"replicas":[1,2],"log_dirs":["a"]},
            {"topic":"t","partition":2,"replicas":[1],"log_dirs":["any","any"]}]}"#;
        assert_eq!(
            findings(text),
            [
                "line 2, entry 1: t-0: broker 1 is listed twice",
                "line 2, entry 2: missing field `partition`",
                "line 3, entry 3: t-0: its list of replicas is empty",
                "line 3, entry 3: t-0: it is already listed at line 2, entry 1",
                r#"line 4, entry 4: t-1: log directory "a" is neither "any" nor an absolute path"#,
                "line 4, entry 4: t-1: log_dirs has length 1 and replicas 2: they must match",
                "line 5, entry 5: t-2: log_dirs has length 2 and replicas 1: they must match",
            ]
        );
    }
}
