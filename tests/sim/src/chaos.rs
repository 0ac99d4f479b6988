//! A random cluster, in which random things go wrong while other people move partitions about.
//! Then the faults heal, and every move has to end and every setting has to be as it was.

use std::{collections::BTreeSet, time::Duration};

use fastrand::Rng;
use flyball::{
    actuate::Claims,
    model::{BrokerId, Limit, Partition, ReplicaList, Scope, Side, Topic, Write},
    plan::journal::{self, Moves, Phase, Phases},
    state::claims::is_signed,
    units::{Bytes, Rate},
};
use itertools::Itertools;
use jiff::SignedDuration;

use crate::{
    Seconds,
    plant::{Cluster, Configs, DiskSpec, Hardware, Mirror, Pace, ProducerId},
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

type Action = fn(&mut Chaos) -> Option<String>;

const ACTIONS: [(Action, usize); 15] = [
    (Chaos::execute, 4),
    (Chaos::cruise_control, 2),
    (Chaos::flyball_move, 2),
    (Chaos::verify, 1),
    (Chaos::cancel, 1),
    (Chaos::kill, 3),
    (Chaos::stop, 1),
    (Chaos::stop_broker, 1),
    (Chaos::set_back, 2),
    (Chaos::elect, 1),
    (Chaos::cut_off, 1),
    (Chaos::change_load, 1),
    (Chaos::strip_lists, 1),
    (Chaos::jump_clock, 1),
    (Chaos::stop_mirror, 2),
];

impl Chaos {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let hardware = (0..rng.usize(4..=5)).map(|_| hardware(&mut rng)).collect_vec();
        let mut world = scenarios::live_cluster(seed, hardware.clone(), rng.u32(20..200).into());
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

    fn add_cargo(&mut self, topic: &str) {
        let (width, size) = (self.rng.usize(1..=3), Bytes::mb(pick(&mut self.rng, [0, 5, 30, 80])));
        let placements = (0..self.rng.usize(1..=5)).map(|_| self.some_brokers(width)).collect_vec();
        let per_second = if width > 1 { pick(&mut self.rng, [0.0, 5.0, 100.0]) } else { 0.0 };
        self.tell(format!("{topic} has {size} on each of {placements:?}, {per_second} records/s"));
        let home = &mut self.world.plant.home;
        let partitions = home.add_partitions(topic, size, placements);
        home.add_producer(topic, &partitions, Bytes(10_000), Pace::OpenLoop(per_second));
        self.cargo.extend(partitions);
    }

    fn add_mirror(&mut self, seed: u64) {
        let (backlog, per_second) = (Bytes::mb(self.rng.u64(..8)), self.rng.u32(5..50).into());
        let (home, mut source) =
            (&mut self.world.plant.home, Cluster::new("source", seed, [rig::GIGABIT]));
        let topic = rig::add_mirrored_topic(&mut source, home, backlog);
        let originals = topic.iter().map(|(original, _)| original.clone()).collect_vec();
        source.add_producer("events", &originals, Bytes(10_000), Pace::OpenLoop(per_second));
        let mirror = Mirror::start(&mut source, home, &topic, self.rng.usize(1..=3));
        self.world.plant.upstream = Some((source, mirror));
        self.tell(format!(
            "a mirror is {backlog} behind on each partition, {per_second} records/s"
        ));
    }

    /// Perhaps rates on some brokers, and lists that are not for any move.
    fn add_earlier_throttles(&mut self) {
        let some = ReplicaList::Entries([(0, BrokerId(1)), (1, BrokerId(2))].into());
        let lists = [("live", some), ("live", ReplicaList::All), (CARGO[0], ReplicaList::All)];
        let list = lists.into_iter().nth(self.rng.usize(..8));
        let count = pick(&mut self.rng, [0, 0, 2, 4]);
        let mut writes = Vec::new();
        for side in Side::ALL {
            writes.extend(
                list.clone().map(|(topic, list)| Write::List(topic.into(), side, Some(list))),
            );
            let limits = self.brokers[..count].iter().map(|&it| Limit::Throttle(it, side.gate()));
            writes.extend(limits.map(|limit| Write::Limit(limit, Some(70_000_000))));
        }
        writes.iter().for_each(|write| _ = self.world.plant.home.write(write));
        self.original = self.world.plant.home.configs().clone();
        self.tell(format!("{:?}", self.original));
    }

    fn some_brokers(&mut self, count: usize) -> Vec<BrokerId> {
        self.rng.shuffle(&mut self.brokers);
        self.brokers[..count].to_vec()
    }

    /// New places for some partitions that are at rest. Tools refuse while a broker is down.
    fn draw_plan(&mut self) -> Option<Plan> {
        if !self.world.has_plan() {
            self.reserved.clear();
        }
        let moving = self.world.plant.home.reassignments();
        let mut plan = Plan::new();
        for partition in self.cargo.clone() {
            let width = self.world.plant.home.placement(&partition).replicas.len();
            if !moving.contains_key(&partition)
                && !self.reserved.contains(&partition)
                && self.rng.bool()
            {
                plan.insert(partition, self.some_brokers(width));
            }
        }
        // Throttles for a topic in which nothing moves are not a move's.
        let home = &self.world.plant.home;
        let moved =
            plan.iter().filter(|(partition, to)| home.placement(partition).replicas != **to);
        let topics = moved.map(|(partition, _)| partition.topic.clone()).collect_vec();
        plan.retain(|partition, _| topics.contains(&partition.topic));
        let plan = Some(plan).filter(|plan| !plan.is_empty() && self.all_up())?;
        self.world.promises.cancelled.retain(|partition| !plan.contains_key(partition));
        self.world.promises.plan(plan.keys().cloned());
        self.targets.extend(plan.clone());
        Some(plan)
    }

    fn draw_throttle(&mut self) -> Option<Rate> {
        let throttle = pick(&mut self.rng, [None, Some(3.0), Some(10.0), Some(40.0)]);
        self.throttled_at.extend(throttle.map(|_| self.world.now()));
        self.world.promises.foreign_entries |= throttle.is_some() && self.was_away();
        throttle.map(Rate::mb_per_second)
    }

    fn was_away(&self) -> bool {
        let lately = |gap: &(Seconds, Seconds)| self.world.now() - gap.1 < NOTICE;
        !self.world.is_governed() || self.away.last().is_some_and(lately)
    }

    fn all_up(&self) -> bool {
        self.world.plant.home.live_brokers().len() == self.brokers.len()
    }
}

/// What can happen. Each says what it did, or nothing if it cannot happen now.
impl Chaos {
    fn execute(&mut self) -> Option<String> {
        self.stock_plan = self.draw_plan()?;
        let throttle = self.draw_throttle();
        stock::execute(&mut self.world.plant.home, &self.stock_plan, throttle);
        Some(format!("--execute --additional --throttle {throttle:?}: {}", show(&self.stock_plan)))
    }

    fn cruise_control(&mut self) -> Option<String> {
        if self.batch.is_some() || self.world.plant.home.is_moving() {
            return None;
        }
        let (plan, throttle) = (self.draw_plan()?, self.draw_throttle());
        throttle.inspect(|&rate| stock::set_throttle(&mut self.world.plant.home, &plan, rate));
        let delay = 2.0 * self.rng.f64();
        self.pass(delay);
        stock::execute(&mut self.world.plant.home, &plan, None);
        let done = format!(
            "Cruise Control submits at {throttle:?}, set {delay:.1} s ago: {}",
            show(&plan)
        );
        self.throttled_at.extend(throttle.map(|_| self.world.now()));
        self.batch = throttle.map(|_| plan);
        Some(done)
    }

    fn flyball_move(&mut self) -> Option<String> {
        let plan = if self.world.has_plan() { None } else { self.draw_plan() }?;
        self.reserved.extend(plan.keys().cloned());
        self.world.submit(&plan, Duration::from_secs(self.rng.u64(..4)));
        Some(format!("flyball move: {}", show(&plan)))
    }

    fn verify(&mut self) -> Option<String> {
        self.cleared |= !self.world.plant.home.is_moving();
        stock::verify(&mut self.world.plant.home, &self.stock_plan);
        Some("--verify".into())
    }

    fn cancel(&mut self) -> Option<String> {
        let moving = self.world.plant.home.reassignments().into_keys();
        let moving = moving.filter(|partition| self.cargo.contains(partition)).collect_vec();
        let partition = self.rng.choice(moving)?;
        let plan = Plan::from([self.targets.remove_entry(&partition)?]);
        stock::cancel(&mut self.world.plant.home, &plan);
        if !self.was_away() || !self.being_submitted().contains(&partition) {
            self.world.promises.cancelled.insert(partition.clone());
        }
        self.cleared = true;
        Some(format!("--cancel {partition}"))
    }

    fn kill(&mut self) -> Option<String> {
        let effects = self.rng.usize(..12);
        self.world.fuse = Some(effects);
        Some(format!("flyball will be killed after {effects} more effects"))
    }

    fn stop(&mut self) -> Option<String> {
        (self.world.reach != Reach::Nothing).then(|| self.world.stop())?;
        Some("flyball is asked to stop".into())
    }

    /// Only where that takes no written partition offline.
    fn stop_broker(&mut self) -> Option<String> {
        let (broker, span) = (self.some_brokers(1)[0], self.rng.u32(2..15));
        let mirroring = self.world.plant.upstream.is_some();
        let home = &mut self.world.plant.home;
        let needed = home.topology().partitions().any(|(partition, placement)| {
            placement.in_sync == [broker]
                && (placement.replicas.len() > 1
                    || mirroring
                    || home.ingest(&partition) > Rate::ZERO)
        });
        (!needed && home.live_brokers().len() == self.brokers.len())
            .then(|| home.stop_broker(broker))?;
        // What it was told just before cannot be read from it now.
        self.away.push((self.world.now(), self.world.now()));
        let back = self.world.now() + Seconds::from(span);
        self.world.at(back, move |world| world.plant.home.start_broker(broker));
        Some(format!("broker {broker} stops for {span} s"))
    }

    fn set_back(&mut self) -> Option<String> {
        let home = &mut self.world.plant.home;
        let (partition, moving) = self.rng.choice(home.reassignments())?;
        let followers = home.placement(&partition).in_sync_followers().collect_vec();
        let follower = moving.originals().find(|broker| followers.contains(broker))?;
        home.set_back(&partition, follower, Bytes::mb(30));
        Some(format!("broker {follower} leaves the ISR of {partition}"))
    }

    fn elect(&mut self) -> Option<String> {
        let home = &mut self.world.plant.home;
        home.topology()
            .partitions()
            .for_each(|(partition, _)| home.elect_preferred_leader(&partition));
        Some("preferred leaders are elected".into())
    }

    fn cut_off(&mut self) -> Option<String> {
        let (reach, span) =
            (pick(&mut self.rng, [Reach::AllButProbe, Reach::Nothing]), self.rng.u32(2..15));
        (self.world.reach == Reach::Everything).then(|| self.world.reach = reach)?;
        self.world
            .at(self.world.now() + Seconds::from(span), |world| world.reach = Reach::Everything);
        Some(format!("flyball reaches {reach:?} for {span} s"))
    }

    fn strip_lists(&mut self) -> Option<String> {
        let topic = pick(&mut self.rng, CARGO);
        for side in Side::ALL {
            self.world.plant.home.write(&Write::List(topic.into(), side, None));
        }
        self.cleared = true;
        Some(format!("an operator strips the lists of {topic}"))
    }

    fn jump_clock(&mut self) -> Option<String> {
        let error = SignedDuration::from_hours(self.rng.i64(-300..300));
        self.world.set_clock(error);
        Some(format!("flyball's wall clock is off by {error:#}"))
    }

    fn stop_mirror(&mut self) -> Option<String> {
        let span = self.rng.u32(2..25);
        self.world.plant.upstream.as_mut()?.1.stopped = true;
        self.world.at(self.world.now() + Seconds::from(span), |world| {
            world.plant.upstream.iter_mut().for_each(|(_, mirror)| mirror.stopped = false);
        });
        Some(format!("the mirror stops for {span} s"))
    }

    fn change_load(&mut self) -> Option<String> {
        let per_second = pick(&mut self.rng, [0.0, 30.0, 80.0]);
        self.world.plant.home.set_pace(self.peak, Pace::OpenLoop(per_second));
        Some(format!("the peak load is {per_second} records/s"))
    }
}

/// The verdict.
impl Chaos {
    fn check_placements(&self) {
        for (partition, target) in &self.targets {
            let placement = self.world.plant.home.placement(partition);
            assert_eq!(&placement.replicas, target, "{partition} did not end on its target");
        }
    }

    /// A mirror that has caught up keeps its quotas for as long as flyball runs.
    fn check_quotas(&mut self) {
        if self.world.plant.upstream.is_none() {
            return;
        }
        self.world.stop();
        self.world.run_for(NOTICE);
        for cluster in self.world.plant.clusters() {
            let left = cluster.configs().limits.keys().find(|it| matches!(it, Limit::Quota(..)));
            assert_eq!(left, None, "promise 1: a quota is left");
        }
    }

    /// What tools did to the earlier settings is not held against flyball, unless it saw it happen.
    fn check_settings(&self) {
        let home = &self.world.plant.home;
        let claims =
            Claims::read(&self.world.journal, &Scope::Moves, &home.id).expect("flyball wrote them");
        assert!(claims.is_empty(), "still journalled: {}", claims.describe().join(", "));
        let near = |&at: &Seconds| {
            self.away.iter().any(|gap| (gap.0 - NOTICE..gap.1 + NOTICE).contains(&at))
        };
        let unseen = self.throttled_at.iter().any(near);
        let (before, after) = (&self.original, home.configs());
        let limits = before.limits.keys().chain(after.limits.keys());
        for limit in limits.filter(|limit| matches!(limit, Limit::Throttle(..))) {
            let (was, is) = (before.limits.get(limit), after.limits.get(limit));
            let excused = is.map_or(self.cleared || unseen, |&value| unseen && !is_signed(value));
            assert!(is == was || excused, "promise 1: {limit} was {was:?}, and is {is:?}");
        }
        for key @ (topic, side) in before.lists.keys().chain(after.lists.keys()) {
            let (was, is) = (before.lists.get(key), after.lists.get(key));
            let overwritten = is.is_none() && (self.cleared || !self.throttled_at.is_empty());
            let excused = CARGO.map(Topic::from).contains(topic) && (unseen || overwritten);
            assert!(
                is == was || excused,
                "promise 1: {side} of {topic} was {was:?}, and is {is:?}"
            );
        }
    }
}

fn hardware(rng: &mut Rng) -> Hardware {
    let slow_disk = DiskSpec { rate: Rate::mb_per_second(30.0), cache: Bytes::mb(100) };
    Hardware {
        link_mbit: pick(rng, [200.0, 500.0, 1000.0]),
        delay: 0.0,
        disk: (rng.usize(..8) == 0).then_some(slow_disk),
        fetcher_threads: pick(rng, [1, 1, 1, 2]),
    }
}

fn pick<I: IntoIterator<IntoIter: ExactSizeIterator>>(rng: &mut Rng, from: I) -> I::Item {
    rng.choice(from).expect("there is something to pick")
}

fn show(plan: &Plan) -> String {
    plan.iter().map(|(partition, to)| format!("{partition} to {}", to.iter().join(","))).join("; ")
}
