//! A course in the simulator.

use std::{ops::Range, time::Duration};

use fastrand::Rng;
use flyball::{
    model::{BrokerId, EntityName, Limit, QuotaEntity, QuotaKind, Side, Write},
    units::{Bytes, Rate},
};
use itertools::Itertools;
use sim::{
    Seconds, brokers,
    plant::{Cluster, Hardware, Mirror, Pace, ProducerId},
    rig::{GIGABIT, RECORD},
    stock::{self, Plan},
    world::World,
};

use super::{
    course::{Course, LIVE_PARTITIONS, MIRROR_INGEST, MIRROR_TASKS, MIRRORED_PARTITIONS},
    venue::{Copy, Felt, Progress, Venue},
};

/// flyball has been watching for this long when a race begins, so a stopped mirror's quotas are at rest.
const START: Seconds = 60.0;
/// Like the lab's, the machine stands still now and then: how often, and for how long at most.
const HICCUPS: (Seconds, Seconds) = (40.0, 0.15);

pub struct Simulated<'a> {
    course: &'a Course,
    rng: Rng,
    world: World,
    peak: ProducerId,
    plan: Plan,
}

impl<'a> Simulated<'a> {
    pub fn new(course: &'a Course, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let hardware = (1..).zip(&course.links).map(|(broker, &link)| Hardware {
            disk: course.disk,
            delay: if broker == course.brokers() { course.delay.as_secs_f64() } else { 0.0 },
            ..Hardware::with_link(link.into())
        });
        let mut home = Cluster::new("home", rng.u64(..), hardware);
        let mut load = |topic, placements: Vec<_>, size, record: Bytes, per_second| {
            let partitions = home.add_partitions(topic, size, placements);
            (home.add_producer(topic, &partitions, record, Pace::OpenLoop(per_second)), partitions)
        };
        let spread = |count| course.spread(count).into_iter().map(brokers).collect_vec();
        let Course { live, peak, cargo, .. } = course;
        let none = Bytes::ZERO;
        let (live, _) = load("live", spread(LIVE_PARTITIONS), none, live.record, live.per_second);
        let record = peak.map_or(RECORD, |peak| peak.record);
        let (peak, _) = load("peak", spread(LIVE_PARTITIONS), none, record, 0.0);
        let homes = cargo.routes.iter().map(|route| brokers([route[0]])).collect();
        let written = cargo.written.bytes_per_second() / 10_000.0;
        let (_, partitions) = load("cargo", homes, cargo.size, Bytes(10_000), written);
        let plan = partitions.into_iter().zip(cargo.routes.iter().copied().map(brokers)).collect();
        let mirror = course.has_mirror().then(|| mirror(course, rng.u64(..), &mut home));
        let mut world = World::new(home, live);
        (world.plant.upstream, world.policy.latency) = (mirror, Some(course.objective));
        Self { course, rng, world, peak, plan }
    }

    fn home(&mut self) -> &mut Cluster {
        &mut self.world.plant.home
    }
}

fn mirror(course: &Course, seed: u64, home: &mut Cluster) -> (Cluster, Mirror) {
    let mut source = Cluster::new("source", seed, [GIGABIT]);
    let each = Bytes(course.backlog.0 / MIRRORED_PARTITIONS);
    let homes = vec![brokers([1]); MIRRORED_PARTITIONS as usize];
    let originals = source.add_partitions("events", each, homes);
    source.add_producer("events", &originals, RECORD, Pace::OpenLoop(MIRROR_INGEST));
    let placements = course.spread(MIRRORED_PARTITIONS as i32).into_iter().map(brokers);
    let copies = home.add_partitions("source.events", Bytes::ZERO, placements);
    let pairs = originals.into_iter().zip(copies).collect_vec();
    let mut mirror = Mirror::start(&mut source, home, &pairs, MIRROR_TASKS);
    mirror.set_batch(home, Bytes(16 << 10));
    (source, Mirror { stopped: true, ..mirror })
}

impl Venue for Simulated<'_> {
    fn reset(&mut self, with_flyball: bool) {
        *self = Self::new(self.course, self.rng.u64(..));
        if !with_flyball {
            self.world.kill();
        }
        self.world.run_for(START);
    }

    fn now(&self) -> Duration {
        Duration::from_secs_f64(self.world.now() - START)
    }

    fn wait(&mut self, span: Duration) {
        if self.rng.f64() < span.as_secs_f64() / HICCUPS.0 {
            let pause = self.rng.f64() * HICCUPS.1;
            self.home().stand_still(pause);
        }
        self.world.run_for(span.as_secs_f64() - 1e-6);
    }

    fn set_peak(&mut self, share: f64) {
        let Some(peak) = self.course.peak else { return };
        let per_second = share * peak.rate.bytes_per_second() / peak.record.0 as f64;
        self.world.plant.home.set_pace(self.peak, Pace::OpenLoop(per_second));
    }

    fn list_cargo(&mut self) {
        stock::set_throttle(&mut self.world.plant.home, &self.plan, Rate::MAX);
    }

    fn throttle(&mut self, broker: i32, rate: Rate) {
        for side in Side::ALL {
            let limit = Limit::Throttle(BrokerId(broker), side.gate());
            self.home().write(&Write::Limit(limit, Some(rate.bytes_per_second() as u64)));
        }
    }

    fn submit(&mut self, partitions: &[usize]) {
        let chosen = self.plan.iter().filter(|(it, _)| partitions.contains(&(it.index as usize)));
        chosen.for_each(|(partition, to)| self.world.plant.home.reassign(partition, to));
    }

    fn hand_over(&mut self) {
        self.world.submit(&self.plan, Duration::ZERO);
    }

    fn start_mirror(&mut self, quota: Option<Rate>) {
        let (_, mirror) = self.world.plant.upstream.as_mut().expect("the course has a mirror");
        mirror.stopped = false;
        for (task, quota) in mirror.tasks.iter().cartesian_product(quota) {
            let client_id = Some(EntityName::Named(task.producer_id.clone()));
            let limit = Limit::Quota(QuotaEntity { user: None, client_id }, QuotaKind::Produce);
            let write = Write::Limit(limit, Some(quota.bytes_per_second() as u64));
            self.world.plant.home.write(&write);
        }
    }

    fn progress(&self) -> Progress {
        let (home, mirror) = (&self.world.plant.home, self.world.plant.upstream.as_ref());
        let copies = self.plan.iter().map(|(partition, route)| Copy {
            copied: home.size(partition, route[1]).unwrap_or_default(),
            in_sync: home.placement(partition).in_sync.contains(&route[1]),
        });
        Progress {
            copies: copies.collect(),
            mirrored: mirror.map_or(Bytes::ZERO, |(_, mirror)| mirror.mirrored(home)),
            mirror_caught_up: mirror.is_some_and(|(from, it)| it.lag(from, home) < Bytes::mb(1)),
        }
    }

    fn felt(&self, span: Range<Duration>, limit: Duration) -> Felt {
        let [from, to] = [span.start, span.end].map(|at| START + at.as_secs_f64());
        let latencies = self.world.plant.home.latencies(self.world.live, from, to);
        Felt { all: latencies.count_over(0.0), slow: latencies.count_over(limit.as_secs_f64()) }
    }

    fn rate_writes(&self) -> usize {
        let brokers = self.world.writes.iter().filter_map(|(_, write)| match write {
            Write::Limit(Limit::Throttle(broker, _), _) => Some(broker),
            _ => None,
        });
        brokers.counts().into_values().max().unwrap_or(0)
    }
}
