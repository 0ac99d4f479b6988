//! flyball's behaviour in the named scenarios. Every run also checks the promises at every tick.

use std::ops::Range;

use flyball::{
    model::{BrokerId, Diagnosis, Gate, Limit, Reason, Write},
    units::{Bytes, Rate},
};
use itertools::Itertools;
use sim::{
    plant::{Configs, Hardware},
    rig::GIGABIT,
    scenarios::{self, START, Scenario, TROUBLE},
    world::World,
};

/// A p99 objective lets this share of requests be slow.
const BUDGET: f64 = 0.01;
const A_DAY: f64 = 86_400.0;
const BEGINS: usize = TROUBLE.0 as usize;
const ENDS: usize = TROUBLE.1 as usize;

fn mb(per_second: f64) -> Rate {
    Rate::mb_per_second(per_second)
}

/// Runs a scenario to its end, where no throttle may be left.
fn governed(scenario: Scenario) -> World {
    let mut world = scenario(1);
    world.run(A_DAY);
    assert_eq!(*world.plant.home.configs(), Configs::default());
    world
}

/// Runs it with no flyball, and with every throttle lifted as soon as the work begins.
fn unthrottled(scenario: Scenario) -> World {
    let mut world = scenario(1).without_flyball();
    world.at(START, |world| {
        for limit in world.plant.home.configs().limits.clone().into_keys() {
            world.plant.home.write(&Write::Limit(limit, None));
        }
    });
    world.run(A_DAY);
    world
}

#[track_caller]
fn assert_safe_and_faster_than(world: &World, least: Rate) {
    let (slow, speed) = (world.slow_share(world.working()), world.speed(world.working()));
    assert!(slow <= BUDGET && speed >= least, "{:.2}% slow at {speed}", slow * 100.0);
}

#[track_caller]
fn assert_hurts(world: &World) {
    let slow = world.slow_share(world.working());
    assert!(slow > 5.0 * BUDGET, "only {:.2}% slow", slow * 100.0);
}

fn first_second(world: &World, reason: impl Fn(&Reason) -> bool) -> usize {
    let gives = |&second: &usize| world.reasons(second..second + 1).any(&reason);
    world.working().find(gives).expect("the reason is given")
}

fn writes_in(world: &World, span: Range<usize>) -> impl Iterator<Item = &Write> {
    world.writes.iter().filter(move |(at, _)| span.contains(&(*at as usize))).map(|(_, it)| it)
}

/// Of the gate that is rewritten most.
fn writes_a_minute(world: &World) -> f64 {
    let gates = writes_in(world, world.working()).filter_map(|write| match write {
        Write::Limit(Limit::Throttle(broker, gate), _) => Some((broker, *gate as u8)),
        _ => None,
    });
    let most = gates.counts().into_values().max().unwrap_or(0);
    most as f64 * 60.0 / world.working().len() as f64
}

#[test]
fn an_adopted_move_outruns_its_submitters_throttle_within_the_objective() {
    assert_safe_and_faster_than(&governed(scenarios::adopted), mb(30.0));
    assert_hurts(&unthrottled(scenarios::adopted));
}

#[test]
fn partitions_that_take_writes_finish_and_no_write_stalls() {
    let world = governed(scenarios::live_writes);
    assert_safe_and_faster_than(&world, mb(30.0));
    assert!(world.plant.home.longest_wait() < 1.0);
    assert_hurts(&unthrottled(scenarios::live_writes));
}

#[test]
fn the_end_of_one_live_partitions_move_does_not_open_the_gate_for_the_next() {
    let world = governed(scenarios::small_and_live);
    assert_safe_and_faster_than(&world, mb(15.0));
    let rates = writes_in(&world, world.working()).filter_map(|write| match write {
        Write::Limit(Limit::Throttle(BrokerId(4), Gate::Follower), rate) => *rate,
        _ => None,
    });
    assert!(rates.max() < Some(Bytes::mb(60).0));
}

#[test]
fn the_copy_makes_way_for_a_peak_and_comes_back() {
    let world = governed(scenarios::peak);
    let before = world.speed(BEGINS - 10..BEGINS);
    assert!(world.speed(BEGINS + 3..BEGINS + 8) < before / 2.0);
    assert!(world.speed(ENDS + 20..ENDS + 30) > before * 0.6);
    assert_safe_and_faster_than(&world, mb(13.0));
}

#[test]
fn the_copy_makes_way_for_a_consumer_group_that_falls_behind() {
    let world = governed(scenarios::lagging_group);
    let cut = first_second(&world, |reason| matches!(reason, Reason::ConsumerLag(_)));
    assert!(cut < START as usize + 30);
    assert!(world.speed(cut + 2..cut + 8) < world.speed(cut - 4..cut) * 0.6);
}

#[test]
fn after_its_opening_burst_a_mirrors_backlog_drains_within_the_objective_and_lag_stays_flat() {
    let mut world = scenarios::mirror(1);
    world.run(A_DAY);
    // Kafka lets a client that was quiet send 11 s of its quota at once, and that echoes once.
    let drain = START as usize + 12..world.working().end;
    let (slow, speed) = (world.slow_share(drain.clone()), world.speed(drain.clone()));
    assert!(slow <= BUDGET && speed > mb(1.0), "{:.2}% slow at {speed}", slow * 100.0);
    world.run_for(40.0);
    assert!(world.trace[drain.end..].iter().all(|second| second.mirror_lag < Bytes::mb(3)));
    let last = &world.trace.last().unwrap().decision;
    assert_eq!(last.flows.values().map(|flow| flow.diagnosis).collect_vec(), [Diagnosis::CaughtUp]);
    assert_hurts(&unthrottled(scenarios::mirror));
}

#[test]
fn a_plan_gets_a_window_and_so_a_speed_that_no_rate_alone_could() {
    assert_safe_and_faster_than(&governed(scenarios::planned), mb(45.0));
}

#[test]
fn a_copy_behind_live_partitions_waits_until_a_fast_one_has_left_the_gates_window() {
    let world = governed(scenarios::fast_then_shared);
    let rested = first_second(&world, |reason| *reason == Reason::Resting);
    assert!(world.speed(rested - 9..rested - 5) > mb(90.0));
    assert_eq!(world.speed(rested + 1..rested + 6), Rate::ZERO);
    assert!(world.speed(rested + 15..rested + 20) > mb(35.0));
    assert_safe_and_faster_than(&world, mb(42.0));
}

#[test]
fn within_one_plan_the_shared_threads_go_first_and_need_no_pause() {
    let world = governed(scenarios::mixed_threads);
    assert!(!world.reasons(world.working()).contains(&Reason::Resting));
    assert_safe_and_faster_than(&world, mb(54.0));
}

#[test]
fn the_eta_is_near_although_the_last_copies_are_faster() {
    let world = governed(scenarios::mixed_threads);
    let span = world.working();
    let plans = world.trace[span.clone()].iter().filter_map(|it| it.decision.plan.as_ref());
    let etas = plans.filter(|plan| plan.copied.0 * 3 >= plan.remaining.0).map(|plan| plan.eta);
    let errors = etas.map(|eta| eta.unwrap().as_second().abs_diff(span.end as i64));
    let worst = errors.max().unwrap();
    assert!(worst as f64 <= span.len() as f64 * 0.2, "{worst} s off in {span:?}");
}

#[test]
fn parking_gives_other_peoples_moves_a_window() {
    assert_safe_and_faster_than(&governed(scenarios::parked), mb(38.0));
    assert_hurts(&unthrottled(scenarios::parked));
}

#[test]
fn without_a_probe_the_rate_holds_then_eases_then_recovers() {
    let world = governed(scenarios::blind);
    let before = world.speed(BEGINS - 10..BEGINS);
    assert!(world.reasons(BEGINS + 10..ENDS).all(|reason| *reason == Reason::Blind));
    assert!(world.speed(BEGINS..BEGINS + 10) > before * 0.7);
    assert!(world.speed(ENDS - 10..ENDS) < before * 0.7);
    assert!(world.speed(ENDS + 15..ENDS + 25) > world.speed(ENDS - 10..ENDS));
}

#[test]
fn slowness_from_elsewhere_is_reported_as_such_and_the_copy_still_ends() {
    let world = governed(scenarios::external);
    let blamed = first_second(&world, |reason| *reason == Reason::External);
    assert!(blamed > BEGINS && world.speed(blamed - 10..blamed) < mb(5.0));
    assert!(world.working().end < blamed + 600);
}

#[test]
fn a_distant_broker_that_was_never_seen_idle_is_held_back_only_for_seconds() {
    let world = governed(scenarios::distant);
    // One cut lets the probe see that the distance is not the copy's doing.
    let later = world.working().start + 6..world.working().end;
    assert!(!world.reasons(later).contains(&Reason::Emergency));
    assert!(world.speed(world.working()) > mb(20.0), "{}", world.speed(world.working()));
}

#[test]
fn ingest_that_the_objective_cannot_carry_is_outrun_and_reported() {
    let world = governed(scenarios::floor_conflict);
    assert!(world.reasons(world.working()).contains(&Reason::FloorConflict));
}

#[test]
fn parked_moves_that_take_writes_finish_alone_after_a_clean_stop() {
    let mut world = scenarios::floor_conflict(1);
    world.policy.park = true;
    world.at(START + 5.0, World::stop);
    world.run(1000.0);
    assert!(world.trace[START as usize + 3].decision.pacing[&BrokerId(4)].parked > 0);
    assert!(!world.is_governed());
}

#[test]
fn a_slow_disk_is_found_behind_its_page_cache() {
    assert_safe_and_faster_than(&governed(scenarios::slow_disk), mb(100.0));
    assert_hurts(&unthrottled(scenarios::slow_disk));
}

#[test]
fn a_slow_destination_does_not_hold_back_a_fast_one() {
    let world = governed(scenarios::uneven);
    assert_safe_and_faster_than(&world, mb(25.0));
    let speed_to = |broker| world.rate_of(30..50, |second| second.copied[&BrokerId(broker)]);
    assert!(speed_to(4) > speed_to(5) * 1.5, "{} and {}", speed_to(4), speed_to(5));
}

#[test]
fn copies_to_several_brokers_share_the_budget_of_a_producer_that_waits_for_them_all() {
    assert_safe_and_faster_than(&governed(scenarios::side_by_side), mb(150.0));
}

#[test]
fn brokers_that_copy_from_each_other_do_not_each_blame_the_other() {
    assert_safe_and_faster_than(&governed(scenarios::swap), mb(30.0));
}

#[test]
fn a_long_move_leaves_its_rates_alone_at_most_ticks() {
    let world = governed(scenarios::long_move);
    assert_safe_and_faster_than(&world, mb(38.0));
    assert!(writes_a_minute(&world) < 60.0, "{}", writes_a_minute(&world));
}

#[test]
fn nothing_is_written_while_nothing_moves() {
    let mut world =
        scenarios::live_cluster(1, [GIGABIT, GIGABIT, Hardware::with_link(100.0)], 200.0);
    world.run_for(120.0);
    assert_eq!((world.writes.len(), world.journal.scopes().count()), (0, 0));
}

#[test]
fn an_overnight_plan_ends_with_live_traffic_unharmed() {
    assert_safe_and_faster_than(&governed(scenarios::overnight), mb(3.0));
}
