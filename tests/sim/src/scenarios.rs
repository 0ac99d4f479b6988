//! Named situations, for the tests to judge and for `examples/trace.rs` to print.

use std::time::Duration;

use flyball::{
    model::BrokerId,
    units::{Bytes, Rate},
};

use crate::{
    Seconds, brokers,
    plant::{Cluster, DiskSpec, Hardware, Mirror, Pace},
    rig::{self, GIGABIT, RECORD},
    stock::{self, Plan},
    world::{Reach, World},
};

/// When the work is submitted. flyball has been running since zero.
pub const START: Seconds = 10.0;
/// When the trouble of a scenario begins and ends.
pub const TROUBLE: (Seconds, Seconds) = (50.0, 110.0);
const HALF_GIGABIT: Hardware = Hardware::with_link(500.0);

pub type Scenario = fn(seed: u64) -> World;

macro_rules! catalogue {
    ($($scenario:ident),*) => {
        pub const ALL: &[(&str, Scenario)] = &[$((stringify!($scenario), $scenario)),*];
    };
}

catalogue!(
    adopted,
    live_writes,
    small_and_live,
    peak,
    lagging_group,
    mirror,
    planned,
    mixed_threads,
    fast_then_shared,
    parked,
    blind,
    external,
    distant,
    floor_conflict,
    slow_disk,
    uneven,
    side_by_side,
    swap,
    long_move,
    overnight
);

/// Three partitions of 400 MB, submitted by the stock tool with a cautious throttle.
pub fn adopted(seed: u64) -> World {
    let mut world = live_cluster(seed, [GIGABIT; 4], 1000.0);
    let plan = rig::add_cargo(&mut world.plant.home, 3, Bytes::mb(400));
    execute(world, plan, 10.0)
}

/// The same, with partitions of three replicas that take 1 MB/s each while they move.
pub fn live_writes(seed: u64) -> World {
    written_cargo(live_cluster(seed, [GIGABIT; 4], 1000.0), Bytes::mb(400), 1.0)
}

/// A plan of partitions that take writes, and that each take a few seconds to copy.
pub fn small_and_live(seed: u64) -> World {
    let mut world = live_cluster(seed, [HALF_GIGABIT; 4], 1000.0);
    world.policy.latency = Some(Duration::from_millis(150));
    let home = &mut world.plant.home;
    let plan = rig::add_cargo(home, 48, Bytes::mb(60));
    let partitions = Vec::from_iter(plan.keys().cloned());
    home.add_producer("cargo", &partitions, Bytes(10_000), Pace::OpenLoop(30.0));
    world.at(START, move |world| world.submit(&plan, Duration::ZERO));
    world
}

/// Live load rises by 40 MB/s in the middle of a move, and leaves again.
pub fn peak(seed: u64) -> World {
    let mut world = live_cluster(seed, [HALF_GIGABIT; 4], 500.0);
    world.policy.latency = Some(Duration::from_millis(150));
    let peak = rig::add_peak_load(&mut world.plant.home);
    for (time, per_second) in [(TROUBLE.0, 400.0), (TROUBLE.1, 0.0)] {
        world.at(time, move |world| world.plant.home.set_pace(peak, Pace::OpenLoop(per_second)));
    }
    let plan = rig::add_cargo(&mut world.plant.home, 1, Bytes::mb(2500));
    execute(world, plan, 10.0)
}

/// A group reads 40 MB/s from the broker that a copy reads from. Producers hardly notice the copy.
pub fn lagging_group(seed: u64) -> World {
    let mut world = live_cluster(seed, [HALF_GIGABIT, GIGABIT, GIGABIT, GIGABIT], 100.0);
    world.policy.latency = Some(Duration::from_secs(1));
    let home = &mut world.plant.home;
    let feed = home.add_partitions("feed", Bytes::ZERO, [brokers([1])]);
    home.add_producer("feed", &feed, Bytes(100_000), Pace::OpenLoop(400.0));
    home.add_group("readers", &feed, 5.0);
    let plan = rig::add_cargo(home, 1, Bytes::mb(1500));
    execute(world, plan, 10.0)
}

/// MirrorMaker returns to a backlog of 400 MB, on links that it could saturate.
pub fn mirror(seed: u64) -> World {
    let mut world = live_cluster(seed, [Hardware::with_link(60.0); 4], 300.0);
    let mut source = Cluster::new("source", seed + 1, [GIGABIT; 2]);
    let topic = rig::add_mirrored_topic(&mut source, &mut world.plant.home, Bytes::mb(50));
    let originals = Vec::from_iter(topic.iter().map(|(original, _)| original.clone()));
    source.add_producer("events", &originals, RECORD, Pace::OpenLoop(150.0));
    let mirror = Mirror::start(&mut source, &mut world.plant.home, &topic, 2);
    world.at(START, |world| world.plant.upstream.iter_mut().for_each(|it| it.1.stopped = false));
    world.mirroring(source, Mirror { stopped: true, ..mirror })
}

/// `flyball move` with twelve partitions of 400 MB.
pub fn planned(seed: u64) -> World {
    submit_twelve(live_cluster(seed, [GIGABIT; 4], 1000.0))
}

/// The same, where the destination follows no live partition of one source.
pub fn mixed_threads(seed: u64) -> World {
    submit_twelve(with_one_free_thread(seed))
}

/// A plan that copies from that source alone, and straight after it one from the others.
pub fn fast_then_shared(seed: u64) -> World {
    let mut world = with_one_free_thread(seed);
    let plan = rig::add_cargo(&mut world.plant.home, 12, Bytes::mb(400));
    let (fast, shared): (Plan, Plan) = plan.into_iter().partition(|(it, _)| it.index % 3 == 0);
    world.at(START, move |world| world.submit(&fast, Duration::ZERO));
    submit_when_free(&mut world, START + 1.0, shared);
    world
}

/// The stock tool submits all twelve at once, and flyball may park them.
pub fn parked(seed: u64) -> World {
    let mut world = live_cluster(seed, [GIGABIT; 4], 1000.0);
    world.policy.park = true;
    let plan = rig::add_cargo(&mut world.plant.home, 12, Bytes::mb(400));
    execute(world, plan, 2.0)
}

/// The probe falls silent in the middle of a move.
pub fn blind(seed: u64) -> World {
    let mut world = steady_move(seed, Bytes::mb(1800));
    world.at(TROUBLE.0, |world| world.reach = Reach::AllButProbe);
    world.at(TROUBLE.1, |world| world.reach = Reach::Everything);
    world
}

/// In the middle of a move the destination turns slow, for a cause of its own, and stays so.
pub fn external(seed: u64) -> World {
    let mut world = steady_move(seed, Bytes::mb(1000));
    world.at(TROUBLE.0, |world| world.plant.home.make_sluggish(BrokerId(4), 0.04));
    world
}

/// Every write to the destination takes 40 ms, and a plan starts together with flyball.
pub fn distant(seed: u64) -> World {
    let mut world = live_cluster(seed, [GIGABIT; 4], 100.0);
    world.plant.home.make_sluggish(BrokerId(4), 0.04);
    let plan = rig::add_cargo(&mut world.plant.home, 1, Bytes::mb(1000));
    world.at(1.0, move |world| world.submit(&plan, Duration::ZERO));
    world
}

/// The moving partitions take writes faster than the objective lets them be copied.
pub fn floor_conflict(seed: u64) -> World {
    let mut world = live_cluster(seed, [HALF_GIGABIT; 4], 300.0);
    world.policy.latency = Some(Duration::from_millis(50));
    written_cargo(world, Bytes::mb(100), 6.0)
}

/// The destination has a disk of 125 MB/s, behind a 10 Gbit/s link and 4 GB of page cache.
pub fn slow_disk(seed: u64) -> World {
    let fast = Hardware::with_link(10_000.0);
    let disk = Some(DiskSpec { rate: Rate::mb_per_second(125.0), cache: Bytes::mb(4000) });
    let mut world = live_cluster(seed, [fast, fast, fast, Hardware { disk, ..fast }], 300.0);
    let plan = rig::add_cargo(&mut world.plant.home, 3, Bytes::mb(8000));
    execute(world, plan, 10.0)
}

/// Broker 4 takes three partitions, and broker 5 takes one over a link a quarter as fast.
pub fn uneven(seed: u64) -> World {
    let hardware = [GIGABIT, GIGABIT, GIGABIT, GIGABIT, Hardware::with_link(250.0)];
    let mut world = live_cluster(seed, hardware, 500.0);
    let mut plan = rig::add_cargo(&mut world.plant.home, 3, Bytes::mb(800));
    let small = world.plant.home.add_partitions("small", Bytes::mb(400), [brokers([1])]);
    plan.extend(small.into_iter().map(|partition| (partition, brokers([5]))));
    execute(world, plan, 5.0)
}

/// Four brokers each take a copy from one of four others, and follow partitions of all four.
pub fn side_by_side(seed: u64) -> World {
    let mut home = Cluster::new("home", seed, [GIGABIT; 8]);
    let placements = itertools::iproduct!(1..=4, 5..=8).map(|(leader, to)| brokers([leader, to]));
    let partitions = home.add_partitions("live", Bytes::ZERO, placements);
    let live = home.add_producer("live", &partitions, RECORD, Pace::OpenLoop(1000.0));
    let cargo = home.add_partitions("cargo", Bytes::mb(5000), (1..=4).map(|from| brokers([from])));
    let plan = cargo.into_iter().zip((5..=8).map(|to| brokers([to]))).collect();
    let mut world = World::new(home, live);
    world.at(START, move |world| world.submit(&plan, Duration::ZERO));
    world
}

/// Two brokers each take a copy from the other, behind live partitions. A third is at rest.
pub fn swap(seed: u64) -> World {
    let mut home = Cluster::new("home", seed, [GIGABIT; 3]);
    let placements = [[1, 2], [2, 1], [1, 3], [3, 1], [2, 3], [3, 2]].map(brokers);
    let partitions = home.add_partitions("live", Bytes::ZERO, placements);
    let live = home.add_producer("live", &partitions, RECORD, Pace::OpenLoop(1000.0));
    let cargo = home.add_partitions("cargo", Bytes::mb(3000), [[1], [2]].map(brokers));
    let plan = cargo.into_iter().zip([[2], [1]].map(brokers)).collect();
    let mut world = World::new(home, live);
    world.at(START, move |world| world.submit(&plan, Duration::ZERO));
    world
}

/// A move of about ten minutes under steady load.
pub fn long_move(seed: u64) -> World {
    steady_move(seed, Bytes::mb(9000))
}

/// A plan that takes about an hour on slow links, while a batch job comes and goes.
pub fn overnight(seed: u64) -> World {
    let mut world = live_cluster(seed, [Hardware::with_link(100.0); 4], 50.0);
    world.policy.latency = Some(Duration::from_millis(500));
    let batch = rig::add_peak_load(&mut world.plant.home);
    for (round, (minute, per_second)) in itertools::iproduct!(0..2, [(10, 60.0), (15, 0.0)]) {
        world.at(Seconds::from(round * 1200 + minute * 60), move |world| {
            world.plant.home.set_pace(batch, Pace::OpenLoop(per_second));
        });
    }
    let plan = rig::add_cargo(&mut world.plant.home, 10, Bytes::mb(1500));
    world.at(START, move |world| world.submit(&plan, Duration::from_secs(60)));
    world
}

/// Healthy brokers with live load, and nothing to move.
pub fn live_cluster(
    seed: u64,
    hardware: impl IntoIterator<Item = Hardware>,
    records_per_second: f64,
) -> World {
    let mut home = Cluster::new("home", seed, hardware);
    let live = rig::add_live_load(&mut home, records_per_second);
    World::new(home, live)
}

fn with_one_free_thread(seed: u64) -> World {
    let mut home = Cluster::new("home", seed, [GIGABIT; 4]);
    let partitions = home.add_partitions("live", Bytes::ZERO, rig::spread(12, 3, 4));
    let live = home.add_producer("live", &partitions, RECORD, Pace::OpenLoop(1000.0));
    World::new(home, live)
}

fn submit_when_free(world: &mut World, time: Seconds, plan: Plan) {
    world.at(time, move |world| match world.has_plan() {
        true => submit_when_free(world, time + 0.5, plan),
        false => world.submit(&plan, Duration::ZERO),
    });
}

fn submit_twelve(mut world: World) -> World {
    let plan = rig::add_cargo(&mut world.plant.home, 12, Bytes::mb(400));
    world.at(START, move |world| world.submit(&plan, Duration::ZERO));
    world
}

fn steady_move(seed: u64, size: Bytes) -> World {
    let mut world = live_cluster(seed, [GIGABIT; 4], 500.0);
    let plan = rig::add_cargo(&mut world.plant.home, 3, size);
    execute(world, plan, 10.0)
}

/// Broker 4 replaces the leader of three partitions that each take `mb_per_second`.
fn written_cargo(mut world: World, size: Bytes, mb_per_second: f64) -> World {
    let home = &mut world.plant.home;
    let cargo = home.add_partitions("cargo", size, rig::spread(3, 3, 3));
    home.add_producer("cargo", &cargo, Bytes(20_000), Pace::OpenLoop(150.0 * mb_per_second));
    let target =
        |partition| [&brokers([4]), &world.plant.home.placement(partition).replicas[1..]].concat();
    let plan = cargo.iter().map(|partition| (partition.clone(), target(partition))).collect();
    execute(world, plan, 10.0)
}

fn execute(mut world: World, plan: Plan, mb_per_second: f64) -> World {
    let throttle = Some(Rate::mb_per_second(mb_per_second));
    world.at(START, move |world| stock::execute(&mut world.plant.home, &plan, throttle));
    world
}
