//! Follows the moves for one term as their owner, and says what to write of them. Pure.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{Chronicle, Stage};
use crate::{
    plan::journal::{Plan, PlanId, SCOPE},
    report::{Status, elapsed},
    state::{Batch, Fault, View},
    units::Bytes,
};

/// A plan's record is kept for as long as the plan is.
const ADOPTED_KEPT: usize = 5;
/// A move's last bytes are counted within this time of its end.
const SETTLING: Duration = Duration::from_secs(3);
/// Reassignments this close together are batches of one move, as Cruise Control's are.
const BETWEEN_BATCHES: Duration = Duration::from_secs(60);
/// After a longer time with no owner, what is moving is taken for another move.
const LONGEST_BREAK: Duration = Duration::from_hours(1);
/// A running move is written once it has grown by a twentieth, within these bounds.
const WRITES_APART: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(60));

type Stored = BTreeMap<Arc<str>, Arc<Chronicle>>;

pub struct Chronicler {
    since: Timestamp,
    /// The last status's running total.
    counted: Bytes,
    /// The moves that are running, or whose end is not in the topic yet.
    open: BTreeMap<Arc<str>, Chronicle>,
}

impl Chronicler {
    pub fn new(status: &Status) -> Self {
        Self { since: status.at, counted: status.copied, open: BTreeMap::new() }
    }

    pub fn observe(&mut self, status: &Status, view: &View) -> Result<(), Fault> {
        let stored: Stored = view.all(SCOPE)?;
        for (id, left) in stored.iter().filter(|(_, it)| it.stage == Stage::Running) {
            self.open.entry(id.clone()).or_insert_with(|| Chronicle::clone(left));
        }
        let current = self.current(status, &stored);
        if let Some(id) = &current {
            let resume = || {
                stored.get(id).map_or_else(|| Chronicle::begin(status), |it| Chronicle::clone(it))
            };
            self.open.entry(id.clone()).or_insert_with(resume).record(status);
        }
        let fresh =
            status.copied.saturating_sub(std::mem::replace(&mut self.counted, status.copied));
        for chronicle in self.open.values_mut().filter(|it| it.stage == Stage::Running) {
            let seen = chronicle.until >= self.since;
            if chronicle.adopted && seen && status.plan.is_none() {
                chronicle.copied += fresh;
            }
            if elapsed(chronicle.until.max(self.since), status.at) > SETTLING {
                chronicle.stage = if seen { Stage::Ended } else { Stage::EndedUnseen };
            }
        }
        self.open.retain(|id, it| it.stage == Stage::Running || is_due(it, stored.get(id), true));
        Ok(())
    }

    /// What the topic lacks, and what it should lose. Unless `urgent`, a running move may wait.
    pub fn changes(&self, view: &View, urgent: bool) -> Result<Batch, Fault> {
        let stored: Stored = view.all(SCOPE)?;
        let mut batch = Batch::default();
        for (id, chronicle) in
            self.open.iter().filter(|(id, it)| is_due(it, stored.get(*id), urgent))
        {
            batch.put(SCOPE, id, chronicle);
        }
        let plans = view.all::<Plan>(SCOPE)?;
        let old = stored.iter().rev().filter(|(_, it)| it.adopted).skip(ADOPTED_KEPT);
        let orphans = stored.iter().filter(|(id, it)| !it.adopted && !plans.contains_key(*id));
        for (id, _) in old.chain(orphans).filter(|(id, _)| !self.open.contains_key(*id)) {
            batch.delete::<Chronicle>(SCOPE, id);
        }
        Ok(batch)
    }

    /// The id of the move that is running. Whatever moves beside a plan counts as the plan's.
    fn current(&self, status: &Status, stored: &Stored) -> Option<Arc<str>> {
        if let Some(plan) = &status.plan {
            return Some(plan.id.as_str().into());
        }
        status.moves.first_key_value()?;
        let known = stored.iter().map(|(id, it)| (id, &**it)).chain(&self.open);
        let latest = known.filter(|(_, it)| it.adopted).max_by_key(|(id, _)| *id);
        let goes_on = latest.filter(|(_, it)| {
            let patience = if it.stage == Stage::Running { LONGEST_BREAK } else { BETWEEN_BATCHES };
            elapsed(it.until, status.at) <= patience
        });
        Some(goes_on.map_or_else(|| PlanId::at(status.at).as_str().into(), |(id, _)| id.clone()))
    }
}

fn is_due(chronicle: &Chronicle, stored: Option<&Arc<Chronicle>>, urgent: bool) -> bool {
    let Some(stored) = stored.filter(|stored| stored.stage == chronicle.stage) else { return true };
    let (least, most) = WRITES_APART;
    let interval = (elapsed(chronicle.began, chronicle.until) / 20).clamp(least, most);
    chronicle.until != stored.until
        && (urgent || elapsed(stored.until, chronicle.until) >= interval)
}
