//! The scheduler against a toy cluster, through an actuator that can skip steps and die.

use fastrand::Rng;

use super::*;
use crate::{
    model::{Hold, MoveCounts, Refusal},
    plan::{
        DirChange, Move, drain,
        fixture::{Cluster, ids, own},
        journal::{Cancel, Deadline, Failure, Goal, PlanId, Summary, Terms},
    },
    units::Bytes,
};

const TICK: Duration = Duration::from_millis(250);
const RATE: Rate = Rate::mb_per_second(50.0);

struct World {
    cluster: Cluster,
    view: View,
    plans: Plans,
    plan: Plan,
    policy: Policy,
    room: Room,
    refusals: Vec<Refusal>,
    accepted: Vec<Order>,
    last: PlanStep,
}

impl World {
    fn new(cluster: Cluster, moves: &[Move]) -> Self {
        let submitted = Timestamp::UNIX_EPOCH;
        let plan = Plan {
            id: PlanId::at(submitted),
            goal: Goal::place(&[]),
            terms: Terms { soak: Duration::from_secs(10), ..Terms::default() },
            submitted,
            by: "ann@host".into(),
        };
        let mut view = View::default();
        view.apply(&plan.submission(moves));
        let room = Room { allowed: RATE, delivered: RATE, ..Room::default() };
        let (policy, refusals, accepted, last) = Default::default();
        Self {
            cluster,
            view,
            plans: Plans::new(own()),
            plan,
            policy,
            room,
            refusals,
            accepted,
            last,
        }
    }

    /// Partitions of topic `t` move from brokers 1, 2 and 3 to broker 4, which is to lead them.
    fn onto_fourth(partitions: usize, megabytes: u64) -> Self {
        let placements = [&[1, 2][..], &[2, 3], &[3, 1]].into_iter().cycle().take(partitions);
        let placements: Vec<_> = placements.collect();
        let cluster = Cluster::new(4).with("t", megabytes, &placements);
        let seen = cluster.observe();
        let moves = cluster.placements.iter().map(|(partition, at)| {
            Move::new(partition.clone(), at, vec![BrokerId(4), at.replicas[1]], &seen)
        });
        let moves: Vec<_> = moves.collect();
        Self::new(cluster, &moves)
    }

    fn amend(mut self, change: impl FnOnce(&mut Plan)) -> Self {
        change(&mut self.plan);
        self.view.apply(&self.plan.put(&self.plan));
        self
    }

    fn wall(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH + self.cluster.now.0
    }

    fn decide(&mut self) {
        let gentle = self.last.limits.gentle.values().copied().max();
        self.cluster.pass(TICK, gentle.unwrap_or(RATE));
        let refusals = std::mem::take(&mut self.refusals);
        let accepted = std::mem::take(&mut self.accepted);
        let tick = Tick {
            now: self.cluster.now,
            wall: self.wall(),
            cluster: &ClusterObservation { refusals, accepted, ..self.cluster.observe() },
            view: &self.view,
            policy: &self.policy,
            rooms: &(1..=6).map(|id| (BrokerId(id), self.room)).collect(),
        };
        self.last = self.plans.step(tick).unwrap();
    }

    fn tick(&mut self) {
        self.decide();
        self.view.apply(&self.last.batch);
        self.last.orders.iter().for_each(|order| self.cluster.carry_out(order));
        self.accepted = self.last.orders.clone();
    }

    /// Each step is skipped, only journalled or partly carried out, and now and then the owner dies.
    fn stumble(&mut self, steps: usize, random: &mut Rng) {
        for _ in 0..steps {
            self.decide();
            let reached = random.u8(..4);
            if reached > 0 {
                self.view.apply(&self.last.batch);
            }
            let orders = self.last.orders.iter().filter(|_| reached > 1 && random.bool());
            orders.for_each(|order| self.cluster.carry_out(order));
            if random.u8(..5) == 0 {
                self.plans = Plans::new(own());
            }
        }
    }

    fn run_for(&mut self, seconds: u32) {
        (0..seconds * 4).for_each(|_| self.tick());
    }

    fn finish_watching(&mut self, mut watch: impl FnMut(&Self)) -> Summary {
        for _ in 0..10_000 {
            if let Some(summary) = self.summary() {
                return summary;
            }
            self.tick();
            watch(self);
        }
        panic!("the plan never ended: {:?}", self.last.progress)
    }

    fn finish(&mut self) -> Summary {
        self.finish_watching(|_| {})
    }

    fn summary(&self) -> Option<Summary> {
        self.plan.get::<Summary>(&self.view).unwrap().as_deref().cloned()
    }

    fn progress(&self) -> &PlanProgress {
        self.last.progress.as_ref().unwrap()
    }

    fn replicas(&self, index: i32) -> &[BrokerId] {
        &self.cluster.placements[&Partition::new("t", index)].replicas
    }

    fn led_by_fourth(&self) -> usize {
        self.cluster.placements.values().filter(|at| at.leader == Some(BrokerId(4))).count()
    }

    fn in_flight(&self) -> Partition {
        self.cluster.reassignments.keys().next().unwrap().clone()
    }
}

#[test]
fn copies_follow_each_other_without_a_gap_and_barely_overlap() {
    let mut world = World::onto_fourth(6, 200);
    let mut widths = Vec::new();
    let mut announced = BTreeSet::new();
    let summary = world.finish_watching(|world| {
        assert!(
            world
                .cluster
                .reassignments
                .keys()
                .all(|it| { announced.contains(it) || world.cluster.now.0 == TICK })
        );
        announced.extend(world.last.upcoming.keys().cloned());
        widths.push(world.cluster.reassignments.len());
    });
    let copying = &widths[..widths.iter().rposition(|&width| width > 0).unwrap()];
    assert!(copying.iter().all(|width| (1..=2).contains(width)), "{widths:?}");
    assert!(copying.iter().filter(|&&width| width == 2).count() * 5 < copying.len(), "{widths:?}");
    assert_eq!((summary.moved, summary.copied, world.led_by_fourth()), (6, Bytes::mb(1200), 6));
}

#[test]
fn a_wider_window_and_disjoint_brokers_copy_side_by_side() {
    let mut world = World::onto_fourth(6, 200);
    world.room.window = 3;
    world.run_for(1);
    assert_eq!(world.cluster.reassignments.len(), 3);

    let cluster = Cluster::new(4).with("t", 200, &[&[1], &[1], &[2]]);
    let moves = [cluster.step("t", 0, [3]), cluster.step("t", 1, [4]), cluster.step("t", 2, [4])];
    let mut world = World::new(cluster, &moves);
    world.run_for(1);
    assert_eq!(world.progress().moves.copying, 2);
}

#[test]
fn empty_partitions_go_in_batches_under_a_cap() {
    let mut world = World::onto_fourth(1100, 0);
    world.tick();
    assert_eq!(world.cluster.reassignments.len(), 1000);
}

#[test]
fn a_new_replica_leads_only_after_its_soak_and_live_leaders_change_a_few_at_a_time() {
    let mut world = World::onto_fourth(9, 0);
    world.cluster = world.cluster.live("t");
    world.run_for(10);
    assert_eq!((world.replicas(0), world.led_by_fourth()), (&ids([1, 2, 4])[..], 0));
    world.run_for(1);
    assert_eq!(world.led_by_fourth(), 3);
    world.room.calm = false;
    world.run_for(5);
    assert_eq!(
        (world.led_by_fourth(), &world.progress().hold),
        (3, &Some(Hold::Tense(BrokerId(1))))
    );
    assert!(world.finish().succeeded());
}

/// Six partitions on brokers 1, 2 and 3, to go anywhere.
fn random_plan(random: &mut Rng) -> (World, Vec<Move>) {
    let cluster = Cluster::new(5).with("t", 30, &[&[1, 2, 3][..]; 6]);
    let mut moves: Vec<_> = (0..6).map(|index| cluster.step("t", index, [1, 2, 3, 4, 5])).collect();
    for step in &mut moves {
        random.shuffle(&mut step.to);
        step.to.truncate(random.usize(1..=4));
        let (broker, to) = (step.to[0], "/b".into());
        let from = step.from.contains(&broker).then(|| "/a".into());
        step.dirs.extend(random.bool().then_some(DirChange { broker, from, to }));
    }
    (World::new(cluster, &moves).amend(|plan| plan.terms.soak = TICK * 2), moves)
}

#[test]
fn any_plan_ends_as_written_whenever_the_actuator_skips_or_dies() {
    for seed in 0..40 {
        let random = &mut Rng::with_seed(seed);
        let (mut world, moves) = random_plan(random);
        world.stumble(200, random);
        assert!(world.finish().succeeded(), "seed {seed}");
        for step in moves {
            let at = &world.cluster.placements[&step.partition];
            assert_eq!((&at.replicas, at.leader), (&step.to, Some(step.to[0])), "seed {seed}");
            let first = world.cluster.replicas[&(step.to[0], step.partition)];
            assert_eq!(usize::from(first.dir), step.dirs.len(), "seed {seed}");
        }
    }
}

#[test]
fn a_cancel_at_any_moment_leaves_each_partition_as_it_was_or_as_planned() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let (mut world, moves) = random_plan(random);
        world.stumble(random.usize(..40), random);
        world.view.apply(&world.plan.put(&Cancel { by: "bo@host".into() }));
        world.stumble(30, random);
        world.finish();
        for step in moves {
            let replicas = &world.cluster.placements[&step.partition].replicas;
            assert!([&step.from, &step.to].contains(&replicas), "seed {seed}: {replicas:?}");
        }
        assert!(world.cluster.reassignments.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_move_that_someone_cancels_is_never_resubmitted_even_after_a_restart() {
    let mut world = World::onto_fourth(3, 200);
    world.run_for(1);
    let partition = world.in_flight();
    world.cluster.carry_out(&Order::Cancel { partition: partition.clone() });
    world.plans = Plans::new(own());
    world.run_for(30);
    let pause = Hold::Interference(partition.clone(), Failure::CancelledByOther.to_string());
    assert_eq!((&world.progress().hold, world.progress().moves.waiting), (&Some(pause), 2));

    world.view.apply(&journal::resume(&world.view).unwrap());
    let summary =
        world.finish_watching(|it| assert!(!it.cluster.reassignments.contains_key(&partition)));
    assert_eq!(
        (summary.moved, summary.failures),
        (2, vec![(partition, Failure::CancelledByOther)])
    );
}

#[test]
fn a_move_that_is_cancelled_before_the_cluster_shows_it_stays_cancelled() {
    for restarts in [false, true] {
        let mut world = World::onto_fourth(1, 200);
        world.tick();
        let partition = world.in_flight();
        world.cluster.carry_out(&Order::Cancel { partition: partition.clone() });
        world.tick();
        assert!(world.last.upcoming.contains_key(&partition), "it might only be slow to show");
        if restarts {
            world.plans = Plans::new(own());
        }
        let summary = world.finish_watching(|it| assert!(it.cluster.reassignments.is_empty()));
        assert_eq!(summary.failures, [(partition, Failure::CancelledByOther)]);
    }
}

#[test]
fn a_retargeted_move_pauses_the_plan_and_is_left_alone() {
    let mut world = World::onto_fourth(3, 200);
    world.run_for(1);
    world.cluster.place(&Partition::new("t", 2), ids([2, 1]));
    world.run_for(30);
    let pause =
        Hold::Interference(Partition::new("t", 2), "someone else reassigned it to 2,1".into());
    assert_eq!((&world.progress().hold, world.replicas(2)), (&Some(pause), &ids([2, 1])[..]));
}

#[test]
fn cancelling_restores_copying_and_soaking_partitions() {
    let mut world = World::onto_fourth(3, 200);
    let before = world.cluster.placements.clone();
    world.run_for(6);
    assert_eq!(
        world.progress().moves,
        MoveCounts { waiting: 1, copying: 1, soaking: 1, ..MoveCounts::default() }
    );
    world.view.apply(&world.plan.put(&Cancel { by: "bo@host".into() }));
    let summary = world.finish();
    assert_eq!(
        (summary.not_moved, summary.failures, world.cluster.placements),
        (3, vec![], before)
    );
}

#[test]
fn nothing_starts_while_paused_or_unhealthy_and_the_plan_goes_on_by_itself() {
    let mut world = World::onto_fourth(1, 200);
    let mut expect_hold = |change: fn(&mut World), hold| {
        change(&mut world);
        world.run_for(1);
        assert_eq!((&world.progress().hold, world.progress().moves.waiting), (&Some(hold), 1));
    };
    expect_hold(|it| it.policy.paused = true, Hold::Paused);
    expect_hold(
        |it| it.policy = Policy { hold_new_moves: true, ..Policy::default() },
        Hold::Schedule,
    );
    let disk_full = |it: &mut World| {
        it.policy = Policy::default();
        it.cluster = it.cluster.clone().disk(220);
    };
    expect_hold(disk_full, Hold::DiskFull { broker: BrokerId(4), percent: 85 });
    expect_hold(|it| it.cluster.stop(2), Hold::BrokerDown(BrokerId(2)));
    world.cluster = world.cluster.disk(1000);
    world.cluster.start(2);
    assert!(world.finish().succeeded());
}

#[test]
fn a_deleted_topic_a_lost_target_and_a_refusal_each_end_only_their_move() {
    let cluster = Cluster::new(6).with("t", 200, &[&[1], &[2], &[2]]).with("gone", 200, &[&[3]]);
    let moves = [
        cluster.step("gone", 0, [6]),
        cluster.step("t", 0, [4]),
        cluster.step("t", 1, [5]),
        cluster.step("t", 2, [5]),
    ];
    let mut world = World::new(cluster, &moves).amend(|it| it.terms.give_up_after = TICK * 80);
    world.decide();
    let order = Order::Reassign { partition: Partition::new("t", 1), replicas: ids([2, 5]) };
    world.refusals.push(Refusal { order, cause: "policy".into(), lasting: true });
    world.run_for(1);
    world.cluster.delete("gone");
    world.cluster.stop(4);
    let summary = world.finish();
    let causes: Vec<_> = summary.failures.into_iter().map(|(_, cause)| cause).collect();
    let refused = Failure::Refused("policy".into());
    assert_eq!(causes, [Failure::Deleted, Failure::BrokerLost(BrokerId(4)), refused]);
    assert_eq!([0, 1, 2].map(|index| world.replicas(index)[0].0), [1, 2, 5]);
    assert!(world.cluster.reassignments.is_empty());
}

#[test]
fn a_drain_takes_new_topics_then_flyballs_own_and_ends_at_zero_replicas() {
    let cluster = Cluster::new(3).with("t", 100, &[&[1, 2]]).with("probe", 0, &[&[1, 3]]);
    let brokers = BTreeSet::from([BrokerId(1)]);
    let users = |it: &Partition| !own().contains(&it.topic);
    let moves = drain(&brokers, users, &cluster.observe(), &own(), 85).moves;
    let mut world = World::new(cluster, &moves).amend(|plan| plan.goal = Goal::Drain(brokers));
    world.run_for(1);
    world.cluster = world.cluster.with("new", 100, &[&[2, 1]]);
    let mut order = Vec::new();
    let summary = world.finish_watching(|world| {
        order.extend(world.last.partitions.iter().map(|it| it.topic.to_string()));
    });
    order.dedup();
    assert_eq!(
        (order, summary.succeeded()),
        (["t", "new", "probe"].map(String::from).into(), true)
    );
    assert!(world.cluster.replicas.keys().all(|(broker, _)| broker.0 != 1));
}

#[test]
fn the_eta_is_close_from_a_quarter_in_and_a_missed_deadline_is_told_early() {
    let deadline = Deadline { at: Timestamp::from_second(60).unwrap(), gently: false };
    let mut world = World::onto_fourth(12, 400).amend(|plan| plan.terms.deadline = Some(deadline));
    world.run_for(10);
    assert!(world.progress().late_by(world.wall()).is_some());
    world.run_for(15);
    let mut etas = Vec::new();
    let ended = world.finish_watching(|world| etas.push(world.progress().eta.unwrap())).ended;
    assert!(etas.iter().all(|eta| eta.duration_since(ended).abs().as_secs() < 3), "{etas:?}");
}

#[test]
fn a_gentle_plan_uses_most_of_its_time_and_no_more() {
    let deadline = Deadline { at: Timestamp::from_second(200).unwrap(), gently: true };
    let mut world = World::onto_fourth(6, 200).amend(|plan| plan.terms.deadline = Some(deadline));
    assert!((160..=195).contains(&world.finish().ended.as_second()), "{:?}", world.summary());
}

#[test]
fn only_the_last_plans_are_kept() {
    let mut world = World::onto_fourth(1, 0);
    let summary = world.finish();
    for second in 1..=5 {
        let id = PlanId::at(Timestamp::from_second(second).unwrap());
        world = world.amend(|plan| plan.id = id);
        world.view.apply(&world.plan.put(&summary));
    }
    world.tick();
    assert_eq!(Plan::all(&world.view).unwrap().len(), 5);
    assert!(world.view.all::<journal::Moves>(journal::SCOPE).unwrap().is_empty());
}
