//! Runs rounds of the real `reconcile` for one scope, with a journal that takes time to commit.

use std::{collections::BTreeMap, mem};

use flyball::{
    actuate::{Claims, reconcile},
    model::{ClusterId, Desired, Limit, Order, Reassignments, Scope, Settings, Side, Write},
    state::{Batch, View},
};

use super::Timer;
use crate::{
    Seconds,
    plant::{Cluster, Plant},
};

const PATROL: Seconds = 1.0;
const COMMIT: Seconds = 0.05;

/// One thing that flyball does to the world. It can die between any two.
#[derive(Debug)]
pub enum Effect {
    Write(ClusterId, Write),
    Commit(Batch),
    Order(Order),
}

#[derive(Default)]
pub struct Actuator {
    desired: Desired,
    records: Batch,
    orders: Vec<Order>,
    commit: Option<Commit>,
    patrol: Timer,
    /// Whether the last round found nothing to do.
    pub settled: bool,
}

struct Commit {
    batch: Batch,
    done_at: Seconds,
    has_records: bool,
}

impl Actuator {
    pub fn instruct(&mut self, mut desired: Desired, records: Batch) {
        let orders = mem::take(&mut desired.orders);
        if !self.is_recording() {
            (self.records, self.orders) = (records, orders);
        }
        if desired != self.desired || !self.records.is_empty() || !self.orders.is_empty() {
            (self.patrol, self.settled) = (Timer::default(), false);
        }
        self.desired = desired;
    }

    pub fn wind_down(&mut self, running: &Reassignments) {
        self.instruct(self.desired.on_stop(running), Batch::default());
    }

    pub fn step(&mut self, scope: &Scope, plant: &mut Plant, journal: &View) -> Vec<Effect> {
        let now = plant.home.now();
        if let Some(commit) = self.commit.take_if(|commit| commit.done_at <= now) {
            self.patrol = Timer::default();
            return vec![Effect::Commit(commit.batch)];
        }
        if self.commit.is_some() || !self.patrol.is_due(now, PATROL) {
            return Vec::new();
        }
        let claims = Claims::read(journal, scope, &plant.home.id).expect("flyball wrote them");
        let found = plant.clusters().map(|it| (it.id.clone(), self.read(it, &claims))).collect();
        let round = reconcile(&self.desired, &found, &claims);
        let may_submit = round.completes_throttles() && self.records.is_empty();
        let orders = if may_submit { mem::take(&mut self.orders) } else { Vec::new() };

        let (mut batch, has_records) = (round.claim, !self.records.is_empty());
        batch.merge(round.forget);
        batch.merge(mem::take(&mut self.records));
        self.settled = batch.is_empty() && round.writes.is_empty();
        self.commit =
            (!batch.is_empty()).then_some(Commit { batch, done_at: now + COMMIT, has_records });
        let writes = round.writes.into_iter().map(|(id, write)| Effect::Write(id, write));
        writes.chain(orders.into_iter().map(Effect::Order)).collect()
    }

    fn is_recording(&self) -> bool {
        self.commit.as_ref().is_some_and(|commit| commit.has_records)
    }

    fn read(&self, cluster: &Cluster, claims: &Claims) -> Settings {
        let configs = cluster.configs();
        let limits = (claims.limits(&self.desired))
            .filter(|(id, _)| *id == cluster.id)
            .filter(|(_, limit)| !matches!(*limit, Limit::Throttle(on, _) if !cluster.is_up(on)))
            .map(|(_, limit)| (limit.clone(), configs.limits.get(limit).copied()));
        let keys = claims
            .topics(&self.desired)
            .flat_map(|topic| Side::ALL.map(|side| (topic.clone(), side)));
        let lists: BTreeMap<_, _> =
            keys.map(|key| (key.clone(), configs.lists.get(&key).cloned())).collect();
        Settings { limits: limits.collect(), lists, ..Settings::default() }
    }
}
