//! A random cluster, in which random things go wrong while other people move partitions about.
//! Then the faults heal, and every move has to end and every setting has to be as it was.

mod actions;
mod setup;
mod verdict;

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use flyball::{
    model::{BrokerId, Partition},
    plan::journal::{self, Moves, Phase, Phases},
    units::Rate,
};
use itertools::Itertools;

use self::{actions::ACTIONS, setup::hardware};
use crate::{
    Seconds,
    plant::{Configs, ProducerId},
    rig, scenarios,
    stock::{self, Plan},
    world::{Reach, World},
};

/// When things begin to happen, and when they stop.
const STORM: (Seconds, Seconds) = (4.0, 40.0);
const PATIENCE: Seconds = 2000.0;
/// How long flyball has to watch before and after a tool writes, to know what the tool did.
const NOTICE: Seconds = 3.0;
const CARGO: [&str; 2] = ["apples", "pears"];

pub struct Chaos {
    pub world: World,
    /// What was done, for the report of a failure.
    pub story: Vec<String>,
    rng: Rng,
    brokers: Vec<BrokerId>,
    cargo: Vec<Partition>,
    peak: ProducerId,
    original: Configs,
    /// Where each partition should end.
    targets: Plan,
    /// The partitions of flyball's plan, which other people submit no move for.
    reserved: BTreeSet<Partition>,
    /// The stock tool's last plan, and the batch that Cruise Control waits for.
    stock_plan: Plan,
    batch: Option<Plan>,
    /// When tools set throttles, and when flyball was dead or cut off.
    throttled_at: Vec<Seconds>,
    away: Vec<(Seconds, Seconds)>,
    /// Whether a tool has deleted settings, flyball's or not.
    cleared: bool,
}

impl Chaos {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let hardware = (0..rng.usize(4..=5)).map(|_| hardware(&mut rng)).collect_vec();
        let mut world = scenarios::live_cluster(seed, hardware.clone(), rng.u32(5..60).into());
        world.policy.latency =
            pick(&mut rng, [None, Some(150), Some(500)]).map(Duration::from_millis);
        world.policy.max_rate = pick(&mut rng, [None, None, Some(Rate::mb_per_second(15.0))]);
        world.policy.park = rng.usize(..3) == 0;
        let mut chaos = Self {
            story: vec![format!("{hardware:?}"), format!("{:?}", world.policy)],
            brokers: world.plant.home.live_brokers(),
            peak: rig::add_peak_load(&mut world.plant.home),
            cargo: Vec::new(),
            original: Configs::default(),
            targets: Plan::new(),
            reserved: BTreeSet::new(),
            stock_plan: Plan::new(),
            batch: None,
            throttled_at: Vec::new(),
            away: Vec::new(),
            cleared: false,
            world,
            rng,
        };
        CARGO.into_iter().for_each(|topic| chaos.add_cargo(topic));
        chaos.add_earlier_throttles();
        if chaos.rng.usize(..5) == 0 {
            chaos.add_mirror(seed);
        }
        chaos
    }

    /// Panics if a promise is broken.
    pub fn run(&mut self) {
        self.pass(STORM.0);
        let actions =
            ACTIONS.iter().flat_map(|&(action, weight)| vec![action; weight]).collect_vec();
        while self.world.now() < STORM.1 {
            if let Some(done) = pick(&mut self.rng, &actions)(self) {
                self.tell(done);
                let pause = 5.0 * self.rng.f64().powi(2);
                self.pass(pause);
            }
        }
        self.world.fuse = None;
        self.pass(20.0);
        let resume = journal::resume(&self.world.journal).expect("flyball wrote the journal");
        self.world.journal.apply(&resume);
        self.world.run(PATIENCE);
        self.check_placements();
        self.check_settings();
        self.check_quotas();
    }

    fn tell(&mut self, what: String) {
        self.story.push(format!("{:.2} s: {what}", self.world.now()));
    }

    /// Lets time pass, in which flyball is restarted and Cruise Control clears up after its batch.
    fn pass(&mut self, span: Seconds) {
        let end = self.world.now() + span;
        while self.world.now() < end {
            let from = self.world.now();
            self.world.run_for(0.1);
            let (now, moving) = (self.world.now(), self.world.plant.home.reassignments());
            if !self.world.is_governed() || self.world.reach == Reach::Nothing {
                self.away.push((from, now));
                // Entries that flyball did not see arrive are not its to remove.
                let unseen = self.throttled_at.last().is_some_and(|at| now - at < NOTICE);
                self.world.promises.foreign_entries |= unseen || !self.original.lists.is_empty();
            }
            if !self.world.is_governed() {
                // An owner that died between submitting and journalling that left no trace.
                let unrecorded = self.being_submitted();
                self.world.promises.cancelled.retain(|it| !unrecorded.contains(it));
            }
            if !self.world.is_governed() && (from > STORM.1 || self.rng.usize(..20) == 0) {
                self.world.start();
                self.tell("flyball starts".into());
            }
            if let Some(batch) = self.batch.take_if(|it| !it.keys().any(|p| moving.contains_key(p)))
            {
                stock::clear_throttle(&mut self.world.plant.home, &batch);
                self.cleared = true;
                self.tell("Cruise Control clears its throttle".into());
            }
        }
    }

    /// The partitions of flyball's plan that the journal shows as about to be submitted.
    fn being_submitted(&self) -> BTreeSet<Partition> {
        let view = &self.world.journal;
        let mut partitions = BTreeSet::new();
        for (name, phases) in view.all::<Phases>(journal::SCOPE).expect("flyball wrote them") {
            let moves = view.get::<Moves>(journal::SCOPE, &name).ok().flatten();
            let steps = moves.iter().flat_map(|moves| &moves.0).zip(&phases.0);
            let starting = steps.filter(|(_, phase)| **phase == Phase::Starting);
            partitions.extend(starting.map(|(step, _)| step.partition.clone()));
        }
        partitions
    }

    fn some_brokers(&mut self, count: usize) -> Vec<BrokerId> {
        self.rng.shuffle(&mut self.brokers);
        self.brokers[..count].to_vec()
    }

    fn was_away(&self) -> bool {
        let lately = |gap: &(Seconds, Seconds)| self.world.now() - gap.1 < NOTICE;
        !self.world.is_governed() || self.away.last().is_some_and(lately)
    }
}

fn pick<I: IntoIterator<IntoIter: ExactSizeIterator>>(rng: &mut Rng, from: I) -> I::Item {
    rng.choice(from).expect("there is something to pick")
}
