//! Runs the journalled plan: starts copies as windows open, promotes replicas once they are warm.
//!
//! The actuator commits a step's batch, then sets the limits and lists, then carries out the
//! orders. It may skip a step, fail, or die between any two of those. So each step repeats
//! whatever the view and the cluster do not show yet, and a phase is journalled before it acts.

mod admit;
mod forecast;
mod promote;
mod run;
mod task;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use run::Run;

use crate::{
    model::{BrokerId, ClusterObservation, Order, Partition, PlanProgress, Policy, Reassignments},
    plan::{
        Move, OwnTopics,
        journal::{self, Plan},
    },
    state::{Batch, Fault, View},
    units::{Moment, Rate},
};

/// The scheduler of one term as the owner of the moves scope. It runs ahead of the journal, so a
/// new term needs a new one.
#[derive(Debug)]
pub struct Plans {
    own: OwnTopics,
    run: Option<Run>,
}

/// All that a step is decided from.
#[derive(Clone, Copy)]
pub struct Tick<'a> {
    pub now: Moment,
    pub wall: Timestamp,
    pub cluster: &'a ClusterObservation,
    pub view: &'a View,
    pub policy: &'a Policy,
    /// A broker that is not here has the default.
    pub rooms: &'a BTreeMap<BrokerId, Room>,
}

/// What the latency loop grants one broker.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Room {
    /// How many large partitions it may receive at once, and how many it may send.
    pub window: usize,
    pub allowed: Rate,
    pub delivered: Rate,
    /// Whether live latency is within the objective.
    pub calm: bool,
    /// Whether a fast copy is still in its gate's window. It would come back as bursts in a copy
    /// that live partitions wait behind.
    pub echoing: bool,
}

#[derive(Clone, Debug, Default)]
pub struct PlanStep {
    /// To be committed before anything else of this step is done.
    pub batch: Batch,
    /// The copies being submitted, and each broker's next, whose rates and lists must be ready.
    pub upcoming: Reassignments,
    /// The copies between log directories that are running or being submitted.
    pub shifting: BTreeMap<BrokerId, BTreeSet<Partition>>,
    /// A `MoveToDir` must be carried out before the `Reassign` that creates its replica.
    pub orders: Vec<Order>,
    /// The partitions that the plan has started on and not finished.
    pub partitions: BTreeSet<Partition>,
    /// The brokers being drained, which must be given no replica.
    pub draining: BTreeSet<BrokerId>,
    pub limits: PlanLimits,
    /// `None` when there is no plan.
    pub progress: Option<PlanProgress>,
    /// When to step again, if that is sooner than the next second.
    pub wake_in: Option<Duration>,
}

/// The plan's own limits. The tighter of these and the policy's apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanLimits {
    pub latency: Option<Duration>,
    pub max_rate: Option<Rate>,
    /// With `--gently`, the rate that the deadline needs of each broker, on top of ingest.
    pub gentle: BTreeMap<BrokerId, Rate>,
}

impl Plans {
    pub fn new(own: OwnTopics) -> Self {
        Self { own, run: None }
    }

    pub fn step(&mut self, tick: Tick) -> Result<PlanStep, Fault> {
        let Some(plan) = Plan::unfinished(tick.view)? else {
            self.run = None;
            return Ok(PlanStep { batch: journal::prune(tick.view)?, ..PlanStep::default() });
        };
        let run = match self.run.take().filter(|run| run.is_of(&plan)) {
            Some(run) => run,
            None => Run::load(plan.clone(), self.own.clone(), tick)?,
        };
        self.run.insert(run).step(plan, tick)
    }
}

impl Tick<'_> {
    fn room(&self, broker: BrokerId) -> Room {
        self.rooms.get(&broker).copied().unwrap_or_default()
    }

    /// Whether a fast copy would come back as bursts in this one, with live partitions behind it.
    fn would_echo(&self, step: &Move) -> bool {
        let shares = |from, to| self.cluster.shares_thread(&step.partition, from, to);
        let mut echoing = step.adding().filter(|&to| self.room(to).echoing);
        echoing.any(|to| step.source.is_some_and(|from| shares(from, to)))
    }

    fn is_up(&self, broker: BrokerId) -> bool {
        self.cluster.layout.value.topology.brokers.contains_key(&broker)
    }
}

impl Default for Room {
    fn default() -> Self {
        Self { window: 1, allowed: Rate::ZERO, delivered: Rate::ZERO, calm: true, echoing: false }
    }
}
