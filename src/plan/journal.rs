//! A plan's records in the state topic.
//!
//! Commands write [`Plan`], its first [`Moves`], [`Cancel`] and [`Resume`]. The owner of the moves
//! scope writes [`Phases`], further [`Moves`] for a drain, and the [`Summary`]. Moves and their
//! phases come in chunks, so one move's change rewrites a few kilobytes, whatever the plan's size.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use derive_more::Display;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Assignment, Move, list};
use crate::{
    model::{BrokerId, Partition, Scope},
    state::{Batch, Fault, Record, View},
    units::{Bytes, Rate},
};

pub const SCOPE: &Scope = &Scope::Moves;
pub const CHUNK: usize = 250;
/// How many plans stay in the topic, so that their rollback can be printed.
const KEPT: usize = 5;

/// The time of submission in UTC, so ids sort by age.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize, Deserialize)]
pub struct PlanId(String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Plan {
    pub id: PlanId,
    pub goal: Goal,
    pub terms: Terms,
    pub submitted: Timestamp,
    pub by: String,
}

/// What was asked for. A command with the goal of an unfinished plan continues that plan.
#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Goal {
    #[display("place the partitions of a file")]
    Place { digest: String },
    #[display("drain broker {}", list(_0))]
    Drain(BTreeSet<BrokerId>),
    #[display("fill broker {}", list(_0))]
    Fill(BTreeSet<BrokerId>),
}

/// The conditions that a plan runs under, whichever instance runs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Terms {
    pub latency: Option<Duration>,
    pub max_rate: Option<Rate>,
    pub deadline: Option<Deadline>,
    /// How long a new replica follows in sync before it may lead.
    pub soak: Duration,
    /// How long a broker may be down before the moves that need it are given up.
    pub give_up_after: Duration,
    /// In percent.
    pub max_disk_use: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    pub at: Timestamp,
    /// Go no faster than the deadline needs.
    pub gently: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Moves(pub Vec<Move>);

/// The phases of the chunk of [`Moves`] with the same name. Absent while all are waiting.
#[derive(Debug, Serialize, Deserialize)]
pub struct Phases(pub Vec<Phase>);

/// A phase that changes the cluster is journalled before it does.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Waiting,
    /// Submitting the interim replicas.
    Starting,
    /// Kafka has accepted the move, so it is never submitted again.
    Copying,
    /// The new replicas are in sync.
    Soaking,
    /// Still soaking, and copying between log directories.
    Shifting,
    /// Submitting the final replicas, then electing the first.
    Switching,
    /// Putting the original replicas back.
    Undoing(Failure),
    Done,
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Failure {
    #[display("the plan was cancelled")]
    Cancelled,
    #[display("its topic was deleted")]
    Deleted,
    #[display("broker {_0} stayed down")]
    BrokerLost(BrokerId),
    #[display("someone else cancelled its move")]
    CancelledByOther,
    #[display("someone else reassigned it to {}", list(_0))]
    Retargeted(Vec<BrokerId>),
    #[display("Kafka refused: {_0}")]
    Refused(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Cancel {
    pub by: String,
}

/// Lets a plan go on after other people interfered with this many of its moves.
#[derive(Debug, Serialize, Deserialize)]
pub struct Resume {
    pub interferences: usize,
}

/// How a plan ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Summary {
    pub ended: Timestamp,
    pub moved: usize,
    pub copied: Bytes,
    pub not_moved: usize,
    /// The first few of those, leaving out what `flyball cancel` stopped.
    pub failures: Vec<(Partition, Failure)>,
    pub cancelled_by: Option<String>,
    /// The replicas that a drain left on its brokers.
    pub stranded: usize,
}

macro_rules! kinds {
    ($($record:ty = $kind:literal),*) => {
        $(impl Record for $record { const KIND: &'static str = $kind; })*
    };
}

kinds!(
    Plan = "plan",
    Moves = "plan-moves",
    Phases = "plan-phases",
    Cancel = "plan-cancel",
    Resume = "plan-resume",
    Summary = "plan-summary"
);

impl PlanId {
    pub fn at(time: Timestamp) -> Self {
        Self(time.strftime("%Y%m%d-%H%M%S%.3f").to_string())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn chunk(&self, number: usize) -> String {
        format!("{self}/{number}")
    }
}

impl Goal {
    /// The same for any spelling or order of the same assignments.
    pub fn place(assignments: &[Assignment]) -> Self {
        let mut digest = openssl::sha::Sha256::new();
        for entry in assignments.iter().sorted_by_key(|entry| &entry.partition) {
            let dirs = entry.dirs.iter().map(|(broker, dir)| format!("{broker}:{dir}")).join(",");
            digest.update(
                format!("{} {} {dirs}\n", entry.partition, list(&entry.replicas)).as_bytes(),
            );
        }
        let digest = openssl::base64::encode_block(&digest.finish());
        Self::Place { digest }
    }
}

impl Plan {
    /// Every plan in the topic, oldest first.
    pub fn all(view: &View) -> Result<Vec<Arc<Self>>, Fault> {
        Ok(view.all(SCOPE)?.into_values().collect())
    }

    /// The plan to work on: plans run one at a time.
    pub fn unfinished(view: &View) -> Result<Option<Arc<Self>>, Fault> {
        let ended = view.all::<Summary>(SCOPE)?;
        Ok(Self::all(view)?.into_iter().find(|plan| !ended.contains_key(plan.id.as_str())))
    }

    /// This plan's one record of a kind.
    pub fn get<R: Record>(&self, view: &View) -> Result<Option<Arc<R>>, Fault> {
        view.get(SCOPE, self.id.as_str())
    }

    pub fn put<R: Record>(&self, record: &R) -> Batch {
        let mut batch = Batch::default();
        batch.put(SCOPE, self.id.as_str(), record);
        batch
    }

    pub fn chunks(&self, view: &View) -> Result<Vec<Arc<Moves>>, Fault> {
        (0..).map_while(|number| view.get(SCOPE, &self.id.chunk(number)).transpose()).collect()
    }

    /// The plan and its moves, which the topic takes whole or not at all.
    pub fn submission(&self, moves: &[Move]) -> Batch {
        let mut batch = self.put(self);
        for (number, moves) in moves.chunks(CHUNK).enumerate() {
            batch.put(SCOPE, &self.id.chunk(number), &Moves(moves.to_vec()));
        }
        batch
    }
}

/// What lets the unfinished plan go on, if someone's interference has paused it.
pub fn resume(view: &View) -> Result<Batch, Fault> {
    let Some(plan) = Plan::unfinished(view)? else { return Ok(Batch::default()) };
    let mut interferences = 0;
    for number in 0..plan.chunks(view)?.len() {
        let phases = view.get::<Phases>(SCOPE, &plan.id.chunk(number))?;
        interferences +=
            phases.iter().flat_map(|all| &all.0).filter_map(Phase::interference).count();
    }
    let forgiven = plan.get::<Resume>(view)?.map_or(0, |resume| resume.interferences);
    Ok(if interferences > forgiven {
        plan.put(&Resume { interferences })
    } else {
        Batch::default()
    })
}

/// Deletes the records of all but the last few plans. It is for when every plan has ended.
pub fn prune(view: &View) -> Result<Batch, Fault> {
    fn delete_before<R: Record>(id: &PlanId, view: &View, batch: &mut Batch) -> Result<(), Fault> {
        for name in view.all::<R>(SCOPE)?.keys().filter(|name| ***name < *id.as_str()) {
            batch.delete::<R>(SCOPE, name);
        }
        Ok(())
    }
    let mut batch = Batch::default();
    if let [_, .., oldest_kept] =
        &Plan::all(view)?.into_iter().dropping_back(KEPT - 1).collect_vec()[..]
    {
        delete_before::<Plan>(&oldest_kept.id, view, &mut batch)?;
        delete_before::<Moves>(&oldest_kept.id, view, &mut batch)?;
        delete_before::<Phases>(&oldest_kept.id, view, &mut batch)?;
        delete_before::<Cancel>(&oldest_kept.id, view, &mut batch)?;
        delete_before::<Resume>(&oldest_kept.id, view, &mut batch)?;
        delete_before::<Summary>(&oldest_kept.id, view, &mut batch)?;
    }
    Ok(batch)
}

impl Phase {
    pub fn has_ended(&self) -> bool {
        matches!(self, Self::Done | Self::Failed(_))
    }

    pub fn is_active(&self) -> bool {
        *self != Self::Waiting && !self.has_ended()
    }

    /// What someone else did to end this move.
    pub fn interference(&self) -> Option<&Failure> {
        match self {
            Self::Failed(cause @ (Failure::CancelledByOther | Failure::Retargeted(_))) => {
                Some(cause)
            }
            _ => None,
        }
    }
}

impl Summary {
    pub fn succeeded(&self) -> bool {
        self.not_moved == 0 && self.stranded == 0
    }
}

impl Default for Terms {
    fn default() -> Self {
        Self {
            latency: None,
            max_rate: None,
            deadline: None,
            soak: Duration::from_secs(60),
            give_up_after: Duration::from_secs(600),
            max_disk_use: 85,
        }
    }
}
