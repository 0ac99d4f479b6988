use super::*;
use crate::{
    model::{BrokerId, Partition},
    units::Rate,
};

const BROKER: BrokerId = BrokerId(1);
const LEADER: Limit = Limit::Throttle(BROKER, Gate::Leader);
const FOLLOWER: Limit = Limit::Throttle(BROKER, Gate::Follower);
const PACE: Rate = Rate::mb_per_second(20.0);

/// One broker, one topic, and the journal.
#[derive(Clone, Debug)]
struct World {
    settings: Settings,
    view: View,
}

fn home() -> ClusterId {
    "home".into()
}

/// A move of partition 0 to the broker.
fn moving(earlier: Earlier) -> Desired {
    let wish = |rate| Wish { rate, on_stop: None, earlier };
    Desired {
        limits: [((home(), FOLLOWER), wish(Some(PACE))), ((home(), LEADER), wish(None))].into(),
        listings: [(Partition::new("t", 0), [(Side::Follower, BROKER)].into())].into(),
        ..Desired::default()
    }
}

impl World {
    fn new(rate: Option<u64>, list: Option<&str>) -> Self {
        let lists = [(Side::Leader, None), (Side::Follower, list.map(|l| l.parse().unwrap()))];
        let settings = Settings {
            limits: [(LEADER, None), (FOLLOWER, rate)].into(),
            lists: lists.map(|(side, list)| (("t".into(), side), list)).into(),
            ..Settings::default()
        };
        Self { settings, view: View::default() }
    }

    fn claims(&self) -> Claims {
        Claims::read(&self.view, &Scope::Moves, &home()).unwrap()
    }

    fn round(&self, desired: &Desired) -> Round {
        reconcile(desired, &[(home(), self.settings.clone())].into(), &self.claims())
    }

    /// Carries out each part of a round only if `lands` says so.
    fn step(&mut self, desired: &Desired, mut lands: impl FnMut() -> bool) {
        let Round { writes, mut claim, forget, .. } = self.round(desired);
        writes.into_iter().filter(|_| lands()).for_each(|(_, write)| self.settings.apply(write));
        claim.merge(forget);
        if lands() {
            self.view.apply(&claim);
        }
    }

    fn settle(&mut self, desired: &Desired) {
        (0..4).for_each(|_| self.step(desired, || true));
        let Round { writes, claim, forget, .. } = self.round(desired);
        assert!(writes.is_empty() && claim.is_empty() && forget.is_empty(), "it never rests");
    }

    fn after_the_move(mut self) -> Settings {
        self.settle(&Desired::default());
        assert!(self.claims().is_empty());
        self.settings
    }
}

#[test]
fn nothing_is_written_before_it_is_journalled() {
    let round = World::new(Some(77), Some("5:1")).round(&moving(Earlier::AsFound));
    assert!(round.writes.is_empty() && !round.claim.is_empty() && !round.completes_throttles());
}

#[test]
fn a_hold_leaves_the_follower_rate_in_force() {
    let mut world = World::new(None, None);
    world.settle(&moving(Earlier::AsFound));
    world.settle(&moving(Earlier::AsFound).on_hold());
    assert_eq!(world.settings.limits[&FOLLOWER], Some(signed(PACE)));
}

#[test]
fn a_move_adds_its_entries_to_other_peoples_and_leaves_a_star_alone() {
    for (before, during) in [(None, "0:1"), (Some("5:1"), "0:1,5:1"), (Some("*"), "*")] {
        let mut world = World::new(Some(77), before);
        world.settle(&moving(Earlier::AsFound));
        assert_eq!(world.settings, World::new(Some(signed(PACE)), Some(during)).settings);
    }
}

#[test]
fn everything_returns_whichever_writes_and_commits_are_lost() {
    let starts = itertools::iproduct!([None, Some(77)], [None, Some("5:1"), Some("*")], 0..100);
    for (rate, list, seed) in starts {
        let mut rng = fastrand::Rng::with_seed(seed);
        let start = World::new(rate, list);
        let mut world = start.clone();
        for _ in 0..rng.usize(..20) {
            let desired = if rng.bool() { moving(Earlier::AsFound) } else { Desired::default() };
            world.step(&desired, || rng.u8(..4) > 0);
        }
        assert_eq!(world.after_the_move(), start.settings, "seed {seed}");
    }
}

#[test]
fn a_limit_passes_from_one_scope_to_another_with_its_original() {
    let wanted = Desired { listings: [].into(), ..moving(Earlier::AsFound) };
    let start = World::new(Some(77), None);
    let mut world = start.clone();
    world.settle(&wanted);
    let first = world.claims();
    let mut handover = Batch::default();
    for ((cluster, limit), claim) in &first.limits {
        let name = LimitClaim::name(cluster, limit);
        handover.delete::<LimitClaim>(&Scope::Moves, &name);
        handover.put(&Scope::Flow("first".into()), &name, &**claim);
    }
    world.view.apply(&handover);

    // The heir has always written again by the time that the first scope looks.
    let of_first = |view: &View| Claims::read(view, &Scope::Flow("first".into()), &home()).unwrap();
    world.settle(&wanted);
    let found = [(home(), world.settings.clone())].into();
    let round = reconcile(&Desired::default(), &found, &of_first(&world.view));
    round.writes.into_iter().for_each(|(_, write)| world.settings.apply(write));
    world.view.apply(&round.forget);
    world.settle(&wanted);
    assert!(of_first(&world.view).is_empty());
    assert_eq!(world.after_the_move(), start.settings);
}

#[test]
fn a_submitters_throttle_ends_with_its_move() {
    let mut world = World::new(Some(5), Some("0:1"));
    world.settings.apply(Write::Limit(LEADER, Some(5)));
    world.settle(&moving(Earlier::Was(None)));
    for limit in [LEADER, FOLLOWER] {
        world.settings.apply(Write::Limit(limit, Some(6)));
    }
    world.settle(&moving(Earlier::Was(None)));
    assert_eq!(world.after_the_move(), World::new(None, None).settings);
}

#[test]
fn a_persons_change_during_the_move_replaces_the_original() {
    let mut world = World::new(Some(77), None);
    world.settle(&moving(Earlier::AsFound));
    world.settings.apply(Write::Limit(FOLLOWER, Some(88)));
    world.settle(&moving(Earlier::AsFound));
    assert_eq!(world.settings.limits[&FOLLOWER], Some(signed(PACE)));
    assert_eq!(world.after_the_move(), World::new(Some(88), None).settings);
}

#[test]
fn a_rate_that_flyball_left_behind_is_not_taken_for_an_original() {
    let mut world = World::new(Some(signed(PACE * 2.0)), None);
    world.settle(&moving(Earlier::AsFound));
    assert_eq!(world.after_the_move(), World::new(None, None).settings);
}

#[test]
fn a_claim_outlasts_a_broker_that_cannot_be_read() {
    let mut world = World::new(Some(77), None);
    world.settle(&moving(Earlier::AsFound));
    let held = std::mem::take(&mut world.settings.limits);
    world.settle(&Desired::default());
    world.settings.limits = held;
    assert_eq!(world.after_the_move(), World::new(Some(77), None).settings);
}
