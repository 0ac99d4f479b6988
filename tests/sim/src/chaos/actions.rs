//! What can happen. Each action says what it did, or nothing if it cannot happen now.

use std::time::Duration;

use flyball::{
    model::{Side, Write},
    units::{Bytes, Rate},
};
use itertools::Itertools;
use jiff::SignedDuration;

use super::{CARGO, Chaos, pick};
use crate::{
    Seconds,
    plant::Pace,
    stock::{self, Plan},
    world::Reach,
};

pub type Action = fn(&mut Chaos) -> Option<String>;

pub const ACTIONS: [(Action, usize); 15] = [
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
        // Entries that go before flyball has read them leave their rates without an owner.
        let now = self.world.now();
        if self.throttled_at.last().is_some_and(|at| now - at < 1.0) {
            self.away.push((now, now));
        }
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
        let per_second = pick(&mut self.rng, [0.0, 20.0, 60.0]);
        self.world.plant.home.set_pace(self.peak, Pace::OpenLoop(per_second));
        Some(format!("the peak load is {per_second} records/s"))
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

    fn all_up(&self) -> bool {
        self.world.plant.home.live_brokers().len() == self.brokers.len()
    }
}

fn show(plan: &Plan) -> String {
    plan.iter().map(|(partition, to)| format!("{partition} to {}", to.iter().join(","))).join("; ")
}
