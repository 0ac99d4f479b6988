//! Finds what a drain has left: topics created meanwhile, and last of all flyball's own.

use std::collections::BTreeSet;

use crate::{
    control::plans::{Tick, task::Task},
    model::{BrokerId, Partition},
    plan::{
        Move, OwnTopics, drain,
        journal::{Failure, Phase, Terms},
    },
    units::Moment,
};

#[derive(Debug, Default)]
pub struct Sweep {
    stuck_since: Option<Moment>,
}

pub enum Next {
    Move(Vec<Move>),
    Wait(String),
    GiveUp,
}

impl Sweep {
    /// For when all of `tasks` have ended and `brokers` still hold replicas.
    pub fn next(
        &mut self,
        brokers: &BTreeSet<BrokerId>,
        tasks: &[Task],
        own: &OwnTopics,
        terms: &Terms,
        tick: Tick,
    ) -> Next {
        // A lost target can be replaced. What someone stopped, or Kafka refused, is not tried again.
        let barred = tasks.iter().filter(|task| {
            task.phase.interference().is_some()
                || matches!(task.phase, Phase::Failed(Failure::Refused(_)))
        });
        let barred: BTreeSet<_> = barred.map(|task| &task.step.partition).collect();
        let mut obstacle = None;
        for own_turn in [false, true] {
            let wanted =
                |it: &Partition| own.contains(&it.topic) == own_turn && !barred.contains(it);
            let draft = drain(brokers, wanted, tick.cluster, own, terms.max_disk_use);
            if !draft.moves.is_empty() {
                self.stuck_since = None;
                return Next::Move(draft.moves);
            }
            obstacle = obstacle.or(draft.findings.first().map(ToString::to_string));
        }

        let mut moving = tick.cluster.layout.value.reassignments.iter();
        let on_drained = |replicas: &[BrokerId]| replicas.iter().any(|id| brokers.contains(id));
        if let Some((partition, _)) = moving.find(|(_, it)| on_drained(&it.replicas)) {
            return Next::Wait(format!("someone else is reassigning {partition}"));
        }
        let stuck_for = tick.now.since(*self.stuck_since.get_or_insert(tick.now));
        obstacle.filter(|_| stuck_for < terms.give_up_after).map_or(Next::GiveUp, Next::Wait)
    }
}
