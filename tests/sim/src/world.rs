//! A plant, flyball beside it, and a script of things that happen to both.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use flyball::{
    model::{BrokerId, Decision, Order, Policy, Reason, Write},
    plan::{
        Move,
        journal::{Goal, Plan as JournalledPlan, PlanId, Terms},
    },
    state::View,
    units::{Bytes, Rate},
};
use jiff::{SignedDuration, Timestamp};

pub use crate::sidecar::Reach;
use crate::{
    Seconds, moment,
    plant::{Cluster, Latencies, Mirror, Plant, ProducerId},
    promises::Promises,
    sidecar::{Effect, Sidecar, glance},
    stock::Plan,
};

/// A mirror this close behind has caught up.
const IN_STEP: Bytes = Bytes::mb(2);

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub plant: Plant,
    /// The producer whose latency counts.
    pub live: ProducerId,
    pub policy: Policy,
    pub journal: View,
    pub reach: Reach,
    /// Kills flyball in place of doing this many more things.
    pub fuse: Option<usize>,
    pub promises: Promises,
    /// One entry for each second that has passed.
    pub trace: Vec<Second>,
    pub writes: Vec<(Seconds, Write)>,
    sidecar: Option<Sidecar>,
    /// Latest first.
    script: Vec<(Seconds, Event)>,
}

/// The state at the end of one second.
pub struct Second {
    /// Running totals.
    pub copied: BTreeMap<BrokerId, Bytes>,
    pub mirrored: Bytes,
    pub mirror_lag: Bytes,
    /// Whether a move or a mirror's backlog was left.
    pub busy: bool,
    pub decision: Decision,
}

impl World {
    /// flyball starts at once, with an objective of 100 ms.
    pub fn new(home: Cluster, live: ProducerId) -> Self {
        Self {
            sidecar: Some(Sidecar::start(home.now())),
            plant: Plant { home, upstream: None },
            live,
            policy: Policy { latency: Some(Duration::from_millis(100)), ..Policy::default() },
            journal: View::default(),
            reach: Reach::Everything,
            fuse: None,
            promises: Promises::default(),
            trace: Vec::new(),
            writes: Vec::new(),
            script: Vec::new(),
        }
    }

    pub fn mirroring(mut self, source: Cluster, mirror: Mirror) -> Self {
        self.plant.upstream = Some((source, mirror));
        self
    }

    pub fn without_flyball(mut self) -> Self {
        self.kill();
        self
    }

    pub fn now(&self) -> Seconds {
        self.plant.home.now()
    }

    pub fn at(&mut self, time: Seconds, event: impl FnOnce(&mut Self) + 'static) {
        let place = self.script.partition_point(|(later, _)| *later > time);
        self.script.insert(place, (time, Box::new(event)));
    }

    pub fn is_governed(&self) -> bool {
        self.sidecar.is_some()
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.fuse = None;
        self.promises.pause();
        self.sidecar.take().into_iter().for_each(|sidecar| sidecar.exit(&mut self.plant));
    }

    /// Ctrl-C.
    pub fn stop(&mut self) {
        self.sidecar.iter_mut().for_each(|sidecar| sidecar.stop(&self.plant));
    }

    /// Sets flyball's wall clock off by this much, until it is restarted.
    pub fn set_clock(&mut self, error: SignedDuration) {
        self.sidecar.iter_mut().for_each(|sidecar| sidecar.clock_error = error);
    }

    /// Starts flyball, unless it is running.
    pub fn start(&mut self) {
        let now = self.now();
        self.sidecar.get_or_insert_with(|| Sidecar::start(now));
    }

    /// `flyball move`.
    pub fn submit(&mut self, plan: &Plan, soak: Duration) {
        self.promises.plan(plan.keys().cloned());
        let seen = glance(&self.plant.home);
        let moves = plan.iter().map(|(partition, to)| {
            Move::new(partition.clone(), &self.plant.home.placement(partition), to.clone(), &seen)
        });
        let submitted = Timestamp::UNIX_EPOCH + moment(self.now()).0;
        let (id, terms) = (PlanId::at(submitted), Terms { soak, ..Terms::default() });
        let plan =
            JournalledPlan { id, goal: Goal::place(&[]), terms, submitted, by: "sim".into() };
        self.journal.apply(&plan.submission(&Vec::from_iter(moves)));
    }

    pub fn run_for(&mut self, span: Seconds) {
        let end = self.now() + span;
        while self.now() < end {
            self.step();
        }
    }

    /// Runs the whole script, then until all work is done, then five seconds more for cleaning up.
    pub fn run(&mut self, limit: Seconds) {
        while !self.script.is_empty() || self.is_busy() || self.has_plan() {
            assert!(self.now() < limit, "still at work after {limit} s");
            self.run_for(1.0);
        }
        self.run_for(5.0);
    }

    fn step(&mut self) {
        self.plant.advance();
        let now = self.now();
        while let Some((_, event)) = self.script.pop_if(|(time, _)| *time <= now) {
            event(self);
        }
        if self.reach == Reach::Everything {
            self.promises.last_probed = now;
        }
        self.govern();
        if now >= (self.trace.len() + 1) as Seconds {
            self.record_second();
        }
    }

    fn govern(&mut self) {
        let Some(sidecar) = &mut self.sidecar else { return };
        let effects = match self.reach {
            Reach::Nothing => Vec::new(),
            _ => sidecar.act(&mut self.plant, &self.journal),
        };
        if sidecar.has_stopped() {
            // One that is stopped before its first tick has not taken anything on.
            if !sidecar.decision.desired.is_empty() {
                self.promises.check_left_behind(&self.plant.home);
            }
            return self.kill();
        }
        for effect in effects {
            match &mut self.fuse {
                Some(0) => return self.kill(),
                Some(left) => *left -= 1,
                None => {}
            }
            self.promises.check_effect(&effect, &mut self.plant, &self.journal);
            self.carry_out(effect);
        }
        let Some(sidecar) = &mut self.sidecar else { return };
        sidecar.sense(&mut self.plant, self.reach);
        if sidecar.decide(&mut self.plant, &self.journal, &self.policy) {
            self.promises.check_tick(&self.plant, &sidecar.decision, &self.policy, self.reach);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        let home = &mut self.plant.home;
        match effect {
            Effect::Commit(batch) => self.journal.apply(&batch),
            Effect::Write(cluster, write) => {
                self.plant.cluster(&cluster).write(&write);
                self.writes.push((self.now(), write));
            }
            Effect::Order(Order::Reassign { partition, replicas }) => {
                home.reassign(&partition, &replicas)
            }
            Effect::Order(Order::Cancel { partition }) => home.cancel(&partition),
            Effect::Order(Order::ElectPreferredLeader { partition }) => {
                home.elect_preferred_leader(&partition)
            }
            Effect::Order(order @ Order::MoveToDir { .. }) => {
                panic!("one log directory: {order:?}")
            }
        }
    }

    fn record_second(&mut self) {
        let Plant { home, upstream } = &self.plant;
        let mirror = upstream.as_ref();
        self.trace.push(Second {
            copied: home.copied_by_broker().collect(),
            mirrored: mirror.map_or(Bytes::ZERO, |(_, mirror)| mirror.mirrored(home)),
            mirror_lag: self.mirror_lag(),
            busy: self.is_busy(),
            decision: self.sidecar.as_ref().map(|it| it.decision.clone()).unwrap_or_default(),
        });
    }

    fn mirror_lag(&self) -> Bytes {
        let Plant { home, upstream } = &self.plant;
        upstream.as_ref().map_or(Bytes::ZERO, |(source, mirror)| mirror.lag(source, home))
    }

    fn is_busy(&self) -> bool {
        self.plant.home.is_moving() || self.mirror_lag() > IN_STEP
    }

    pub fn has_plan(&self) -> bool {
        JournalledPlan::unfinished(&self.journal).expect("flyball wrote it").is_some()
    }
}

/// What came of a run.
impl World {
    /// The seconds from the start of the work to its end.
    pub fn working(&self) -> Range<usize> {
        let first = self.trace.iter().position(|second| second.busy).unwrap_or(0);
        let last = self.trace.iter().rposition(|second| second.busy).unwrap_or(first);
        first..self.trace.len().min(last + 2)
    }

    pub fn latencies(&self, span: Range<usize>) -> Latencies {
        self.plant.home.latencies(self.live, span.start as Seconds, span.end as Seconds)
    }

    /// The share of live records that missed the objective.
    pub fn slow_share(&self, span: Range<usize>) -> f64 {
        let objective = self.policy.latency.unwrap_or(Duration::from_millis(100));
        self.latencies(span).share_over(objective.as_secs_f64())
    }

    /// What moves and the mirror delivered together.
    pub fn speed(&self, span: Range<usize>) -> Rate {
        self.rate_of(span, |second| second.mirrored + second.copied.values().copied().sum())
    }

    pub fn rate_of(&self, span: Range<usize>, total: impl Fn(&Second) -> Bytes) -> Rate {
        let at = |time: usize| time.checked_sub(1).map_or(Bytes::ZERO, |it| total(&self.trace[it]));
        at(span.end).saturating_sub(at(span.start)) / Duration::from_secs(span.len() as u64)
    }

    /// The reason given for each broker's pace, second by second.
    pub fn reasons(&self, span: Range<usize>) -> impl Iterator<Item = &Reason> {
        self.trace[span].iter().flat_map(|it| it.decision.pacing.values()).map(|it| &it.reason)
    }
}
