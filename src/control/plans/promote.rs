//! Paces the switch to the final replicas. Clients feel each one, as a leader or its epoch changes.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;

use super::{Tick, task::Task};
use crate::{
    model::{BrokerId, Hold},
    plan::journal::Phase,
    units::{Moment, Reading},
};

/// What one broker may spend in a round: three live partitions, or 600 that nobody writes to.
const BUDGET: u32 = 600;
const LIVE_COST: u32 = BUDGET / 3;
const ROUND: Duration = Duration::from_secs(1);
/// Over the objective, rounds are long. They do not stop, as the cause may be elsewhere.
const TENSE_ROUND: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub struct Promotions {
    began: Moment,
    /// What each broker has spent since its round began.
    rounds: BTreeMap<BrokerId, Reading<u32>>,
}

impl Promotions {
    pub fn new(now: Moment) -> Self {
        Self { began: now, rounds: BTreeMap::new() }
    }

    /// Switches a soaked move, if its old and new leaders can afford it.
    pub fn offer(&mut self, task: &mut Task, tick: Tick) -> Result<(), Hold> {
        let step = &task.step;
        let placement = tick.cluster.layout.value.topology.placement(&step.partition);
        let placement = placement
            .filter(|placement| step.to.iter().all(|broker| placement.in_sync.contains(broker)))
            .ok_or_else(|| Hold::OutOfSync(step.partition.clone()))?;
        let leaders = placement.leader.into_iter().chain(step.to.first().copied()).dedup();

        // It takes two surveys to see that a partition is not growing.
        let survey = placement.leader.and_then(|leader| tick.cluster.surveys.get(&leader));
        let idle = !task.live && survey.is_some_and(|survey| survey.at > self.began);
        let cost = if idle { 1 } else { LIVE_COST };
        if leaders.clone().all(|broker| self.round(broker, tick).value + cost <= BUDGET) {
            leaders.for_each(|broker| self.round(broker, tick).value += cost);
            task.enter(Phase::Switching);
        } else if let Some(broker) = leaders.into_iter().find(|&id| !tick.room(id).calm) {
            return Err(Hold::Tense(broker));
        }
        Ok(())
    }

    fn round(&mut self, broker: BrokerId, tick: Tick) -> &mut Reading<u32> {
        let length = if tick.room(broker).calm { ROUND } else { TENSE_ROUND };
        let fresh = Reading { at: tick.now, value: 0 };
        let round = self.rounds.entry(broker).or_insert(fresh);
        if tick.now.since(round.at) >= length {
            *round = fresh;
        }
        round
    }
}

/// How long the live partitions among these take to switch, when every broker is calm.
pub fn time_for<'a>(tasks: impl Iterator<Item = &'a Task>) -> Duration {
    let live = tasks.filter(|task| task.live).map(|task| &task.step);
    let leaders = live.flat_map(|step| step.source.iter().chain(step.to.first()).dedup());
    let busiest = leaders.counts().into_values().max().unwrap_or_default();
    ROUND.mul_f64(busiest as f64 * f64::from(LIVE_COST) / f64::from(BUDGET))
}
