//! One plan, from its records to its summary.

mod ledger;
mod report;
mod sweep;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use ledger::Ledger;
use sweep::Sweep;

use super::{PlanStep, Tick, admit::Admission, forecast::Forecast, promote::Promotions};
use crate::{
    model::{BrokerId, Hold, Limit},
    plan::{
        self, OwnTopics,
        journal::{Cancel, Failure, Goal, Phase, Plan, Resume, SCOPE, Summary},
    },
    state::{
        Fault,
        claims::{FetcherClaim, LimitClaim, ListClaim},
    },
    units::Moment,
};

/// How often the waiting moves are ordered again, and the least time for each move.
const REVIEW: (Duration, Duration) = (Duration::from_secs(5), Duration::from_millis(20));
/// How many of them are looked at and measured in one step.
const FOLLOWED: usize = 250;
/// No move starts on an older picture of the cluster.
const FRESH: Duration = Duration::from_secs(5);
/// The cluster is read this often, so an earlier step would learn nothing.
const POLL: Duration = Duration::from_millis(250);
/// The longest that a plan waits at its end for its throttles to be put back.
const TIDYING: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub struct Run {
    plan: Arc<Plan>,
    own: OwnTopics,
    began: Moment,
    ledger: Ledger,
    /// The waiting tasks, in the order they should start in, each with its destination if it has just one.
    queue: Vec<(usize, Option<BrokerId>)>,
    reviewed: Option<Moment>,
    steps: usize,
    /// The brokers that unfinished moves end on, with since when each has been down.
    targets: BTreeMap<BrokerId, Option<Moment>>,
    promotions: Promotions,
    forecast: Forecast,
    sweep: Sweep,
    tidying_since: Option<Moment>,
    summary: Option<Summary>,
}

impl Run {
    pub fn load(plan: Arc<Plan>, own: OwnTopics, tick: Tick) -> Result<Self, Fault> {
        Ok(Self {
            ledger: Ledger::load(&plan, tick.view)?,
            plan,
            own,
            began: tick.now,
            queue: Vec::new(),
            reviewed: None,
            steps: 0,
            targets: BTreeMap::new(),
            promotions: Promotions::new(tick.now),
            forecast: Forecast::default(),
            sweep: Sweep::default(),
            tidying_since: None,
            summary: None,
        })
    }

    pub fn is_of(&self, plan: &Plan) -> bool {
        self.plan.id == plan.id
    }

    /// `plan` may bring new terms.
    pub fn step(&mut self, plan: Arc<Plan>, tick: Tick) -> Result<PlanStep, Fault> {
        self.plan = plan;
        let cancel = self.plan.get::<Cancel>(tick.view)?;
        let mut step = PlanStep::default();
        self.follow(cancel.is_some(), tick);

        let stop = self.reason_to_stop(cancel.as_deref(), tick)?;
        let hold = match stop.clone() {
            Some(stop) => Some(stop),
            None => self.start_more(&mut step, tick),
        };
        let hold = self.wind_up(cancel.as_deref(), stop.is_some(), tick).or(hold);
        self.direct(&mut step, tick);

        step.batch = self.ledger.changes(&self.plan, tick.view)?;
        if let Some(summary) = &self.summary {
            step.batch.merge(self.plan.put(summary));
        }
        // A pause says nothing of the pace after it.
        if stop.is_some_and(|stop| !matches!(stop, Hold::Changed(_))) {
            self.forecast = Forecast::default();
        }
        let retrying = tick.cluster.refusals.iter().find(|it| step.orders.contains(&it.order));
        let mut hold = hold.or(retrying.map(|refusal| Hold::Retrying(refusal.cause.clone())));
        // The first surveys are still on their way, which is no news.
        let awaited = self.awaited_survey(tick).map(Hold::Unsurveyed);
        if hold.take_if(|hold| Some(&*hold) == awaited.as_ref()).is_some() {
            step.wake_in = Some(POLL);
        }
        self.report(&mut step, hold, tick);
        Ok(step)
    }

    /// Brings every task up to date with the cluster, and gives up those that cannot go on.
    fn follow(&mut self, cancelled: bool, tick: Tick) {
        let interval = REVIEW.0.max(REVIEW.1 * self.queue.len() as u32);
        let review = self.reviewed.is_none_or(|at| tick.now.since(at) >= interval);
        let lost = self.lost_brokers(tick);
        let lasting = tick.cluster.refusals.iter().filter(|refusal| refusal.lasting);
        let refusals = lasting.into_group_map_by(|refusal| refusal.order.partition());
        let accepted = tick.cluster.accepted.iter().into_group_map_by(|order| order.partition());
        let stride = self.reviewed.map_or(1, |_| self.queue.len() / FOLLOWED + 1);
        self.steps += 1;
        let tasks = (self.steps..).zip(&mut self.ledger.tasks);
        for (turn, task) in tasks.filter(|(_, task)| !task.phase.has_ended()) {
            if turn % stride == 0 || task.phase.is_active() || task.is_in_doubt() {
                for order in accepted.get(&task.step.partition).into_iter().flatten() {
                    task.accepted(order, tick.now);
                }
                // An older picture may show a move as done that has since been undone.
                if tick.cluster.layout.at >= self.began {
                    task.follow(tick.cluster);
                }
                task.refresh(tick.cluster);
                for refusal in refusals.get(&task.step.partition).into_iter().flatten() {
                    task.refused(&refusal.order, &refusal.cause, tick.cluster);
                }
            }
            if cancelled {
                task.give_up(Failure::Cancelled);
            } else if let Some(&broker) = task.step.to.iter().find(|id| lost.contains(id)) {
                task.give_up(Failure::BrokerLost(broker));
            }
            // The sidecar places the probe's partitions too, and has the last word.
            if task.phase.interference().is_some() && task.step.partition.topic == self.own.probe {
                task.enter(Phase::Done);
            }
        }
        if review {
            self.review(tick);
        }
    }

    fn review(&mut self, tick: Tick) {
        let tasks = self.ledger.tasks.iter().enumerate();
        let waiting = tasks.filter(|(_, task)| task.phase == Phase::Waiting);
        let (indices, moves): (Vec<_>, Vec<_>) = waiting.map(|(i, task)| (i, &task.step)).unzip();
        let entry = |at: usize| (indices[at], moves[at].adding().exactly_one().ok());
        self.queue = plan::order(&moves, tick.cluster).into_iter().map(entry).collect();
        for &broker in self.ledger.tasks.iter().flat_map(|task| &task.step.to) {
            self.targets.entry(broker).or_default();
        }
        self.reviewed = self.awaited_survey(tick).is_none().then_some(tick.now);
    }

    /// Until the first surveys are in, it is not known which moves are the harmless ones.
    fn awaited_survey(&self, tick: Tick) -> Option<BrokerId> {
        let mut brokers = tick.cluster.layout.value.topology.brokers.keys().copied();
        let starting = tick.now.since(self.began) < FRESH;
        brokers.find(|broker| starting && !tick.cluster.surveys.contains_key(broker))
    }

    fn lost_brokers(&mut self, tick: Tick) -> BTreeSet<BrokerId> {
        let seen = tick.cluster.layout.at;
        for (&broker, down_since) in &mut self.targets {
            *down_since = (!tick.is_up(broker)).then(|| down_since.unwrap_or(seen));
        }
        let too_long = |since: Moment| seen.since(since) >= self.plan.terms.give_up_after;
        let lost = self.targets.iter().filter(|(_, down_since)| down_since.is_some_and(too_long));
        lost.map(|(&broker, _)| broker).collect()
    }

    /// Why nothing at all may start. Copies in flight go on regardless.
    fn reason_to_stop(&self, cancel: Option<&Cancel>, tick: Tick) -> Result<Option<Hold>, Fault> {
        let tasks = &self.ledger.tasks;
        let interfered = tasks.iter().filter_map(|task| Some((task, task.phase.interference()?)));
        let interfered = interfered.collect_vec();
        let forgiven = self.plan.get::<Resume>(tick.view)?.map_or(0, |it| it.interferences);
        let interference = interfered.last().filter(|_| interfered.len() > forgiven);
        let doubt = tasks.iter().find(|task| task.is_in_doubt());
        let reasons = [
            cancel.map(|cancel| Hold::Cancelling(cancel.by.clone())),
            interference.map(|&(task, cause)| {
                Hold::Interference(task.step.partition.clone(), cause.to_string())
            }),
            tick.policy.paused.then_some(Hold::Paused),
            tick.policy.hold_new_moves.then_some(Hold::Schedule),
            tick.cluster.layout.fresh(tick.now, FRESH).is_none().then_some(Hold::Stale),
            self.awaited_survey(tick).map(Hold::Unsurveyed),
            doubt.map(|task| Hold::Changed(task.step.partition.clone())),
        ];
        Ok(reasons.into_iter().flatten().next())
    }

    fn start_more(&mut self, step: &mut PlanStep, tick: Tick) -> Option<Hold> {
        let (tasks, terms) = (&mut self.ledger.tasks, &self.plan.terms);
        let mut admission = Admission::new(tasks, &self.own, terms.max_disk_use, tick);
        self.queue.retain(|&(index, destination)| {
            if destination.is_some_and(|broker| admission.is_closed(broker)) {
                return true;
            }
            let task = &mut tasks[index];
            if task.phase == Phase::Waiting {
                admission.offer(task);
            }
            task.phase == Phase::Waiting
        });

        let mut hold = None;
        for task in tasks.iter_mut().filter(|task| task.is_soaking()) {
            if task.phase == Phase::Soaking {
                admission.offer_shift(task);
            }
            let soaked = self.own.contains(&task.step.partition.topic)
                || task.soak_left(terms.soak, tick.now).is_zero();
            if soaked && task.misplaced(tick.cluster).next().is_none() {
                hold = hold.or(self.promotions.offer(task, tick).err());
            }
        }
        step.wake_in = admission.opens_in.filter(|_| !self.queue.is_empty());
        step.upcoming = admission.next_in_line;
        let mut awaited =
            tasks.iter().filter(|task| task.is_copying()).flat_map(|it| it.step.adding());
        awaited
            .find(|&broker| !tick.is_up(broker))
            .map(Hold::BrokerDown)
            .or(admission.hold)
            .or(hold)
    }

    /// Once every move has ended, the plan ends too, unless a drain finds more to move.
    fn wind_up(&mut self, cancel: Option<&Cancel>, stopped: bool, tick: Tick) -> Option<Hold> {
        if self.summary.is_some() || !self.ledger.tasks.iter().all(|task| task.phase.has_ended()) {
            return None;
        }
        let mut stranded = 0;
        if let Goal::Drain(brokers) = &self.plan.goal {
            stranded = tick.cluster.layout.value.topology.replicas_on(brokers);
            if stranded > 0 && cancel.is_none() {
                if stopped {
                    return None;
                }
                let terms = &self.plan.terms;
                match self.sweep.next(brokers, &self.ledger.tasks, &self.own, terms, tick) {
                    sweep::Next::Move(moves) => {
                        self.ledger.extend(moves);
                        self.review(tick);
                        return None;
                    }
                    sweep::Next::Wait(why) => return Some(Hold::Stranded(why)),
                    sweep::Next::GiveUp => {}
                }
            }
        }
        if !self.is_tidying(tick) {
            self.summary = Some(self.summarize(cancel, stranded, tick));
        }
        None
    }

    /// A plan that has ended is resumed by nobody, so it lasts until its throttles are put back.
    fn is_tidying(&mut self, tick: Tick) -> bool {
        // A broker that is down keeps its rates until an instance sees it return.
        let reachable = |claim: &Arc<LimitClaim>| matches!(claim.limit, Limit::Throttle(broker, _) if tick.is_up(broker));
        let raised = |claim: &Arc<FetcherClaim>| tick.is_up(claim.broker);
        let claimed = tick.view.all(SCOPE).is_ok_and(|all| all.values().any(reachable))
            || tick.view.all(SCOPE).is_ok_and(|all| all.values().any(raised))
            || tick.view.all::<ListClaim>(SCOPE).is_ok_and(|all| !all.is_empty());
        let others_moving = !tick.cluster.layout.value.reassignments.is_empty();
        let waited = tick.now.since(*self.tidying_since.get_or_insert(tick.now));
        claimed && !others_moving && waited < TIDYING
    }

    /// Says what the active moves need of the actuator and of the rate loop.
    fn direct(&self, step: &mut PlanStep, tick: Tick) {
        for task in self.ledger.tasks.iter().filter(|task| task.phase.is_active()) {
            let partition = &task.step.partition;
            step.partitions.insert(partition.clone());
            step.orders.extend(task.orders(tick.cluster));
            if task.is_upcoming() && task.step.adding().next().is_some() {
                step.upcoming.insert(partition.clone(), task.as_submitted());
            }
            for change in task.misplaced(tick.cluster).filter(|_| task.phase == Phase::Shifting) {
                step.shifting.entry(change.broker).or_default().insert(partition.clone());
            }
        }
        if let Goal::Drain(brokers) = &self.plan.goal {
            step.draining = brokers.clone();
        }
        let wake_in = if step.orders.is_empty() { step.wake_in } else { Some(POLL) };
        step.wake_in = wake_in.filter(|it| *it < Duration::from_secs(1)).map(|it| it.max(POLL));
    }
}
