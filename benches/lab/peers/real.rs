//! A course on real Kafka, judged by Kafka's Java producer.

use std::{
    ops::Range,
    thread::sleep,
    time::{Duration, SystemTime},
};

use flyball::{
    control::gate::WINDOW,
    units::{Bytes, Rate},
};
use itertools::Itertools;
use lab::{
    BrokerId, Cluster, Flyball, FlyballCommand, Lab, Link, Load, LoadSpec, MB, PATIENCE, Plan,
    Resource,
};

use super::{
    backlog::Backlog,
    course::{Cargo, Course, LIVE_PARTITIONS},
    venue::{Copy, Felt, Progress, Venue},
};
use crate::{
    machine::Ballast,
    trial::{self, FLYBALL, SECOND},
};

const CARGO: &str = "cargo";
const SIDES: [&str; 2] = ["leader", "follower"];
/// Live topics would otherwise fill the memory that the logs are kept in.
const SHORT_LIVED: [(&str, &str); 2] = [("retention.ms", "5000"), ("segment.ms", "20000")];

pub struct Real<'a> {
    course: &'a Course,
    lab: &'a Lab,
    /// The lab's last cluster. A mirror's source is its first.
    kafka: &'a Cluster,
    live: Load,
    peak: Option<(Load, f64)>,
    backlog: Option<Backlog<'a>>,
    began: SystemTime,
    /// The sidecar, and then the command that hands it the plan.
    flyballs: Vec<Flyball>,
    _writes: Option<Load>,
    _ballast: Ballast,
}

impl<'a> Real<'a> {
    /// `stocked` is what the last course left on the cluster, which takes a while to replace.
    pub fn set(lab: &'a Lab, course: &'a Course, stocked: &mut Option<Cargo>) -> Self {
        let (kafka, Course { live, peak, cargo, .. }) = (lab.clusters().last().unwrap(), course);
        let load = |topic, per_second, record: Bytes, linger| {
            let spec = LoadSpec::new(topic, per_second).record_bytes(record.0 as usize);
            kafka.produce(spec.linger(linger))
        };
        for topic in ["judged", "peak"] {
            if !kafka.topics().iter().any(|it| it == topic) {
                kafka.create_topic_with(topic, &course.spread(LIVE_PARTITIONS), &SHORT_LIVED);
            }
        }
        if stocked.take_if(|it| it != cargo || it.written > Rate::ZERO).is_some() {
            kafka.delete_topic(CARGO);
        }
        if stocked.is_none() && !cargo.routes.is_empty() {
            *stocked = Some(cargo.clone());
            kafka.create_topic(CARGO, &cargo.routes.iter().map(|it| [it[0]]).collect_vec());
            kafka.fill(CARGO, cargo.size.0);
        }
        (1..).zip(&course.links).for_each(|(id, &link)| kafka.set_link(id, Link::Mbit(link)));
        if !course.delay.is_zero() {
            kafka.make_distant(course.brokers(), course.delay);
        }
        let written = cargo.written.bytes_per_second() / 10_000.0;
        let at_peak = peak.map_or(Bytes::ZERO, |peak| peak.rate * 3.0 * (SECOND * 30));
        let room = cargo.size.0 * cargo.routes.len() as u64 + at_peak.0 + 500 * MB;
        Self {
            live: load("judged", live.per_second, live.record, live.linger),
            peak: peak.map(|peak| (load("peak", 0.0, peak.record, Duration::ZERO), 0.0)),
            _writes: (written > 0.0).then(|| load(CARGO, written, Bytes(10_000), Duration::ZERO)),
            backlog: course.has_mirror().then(|| Backlog::start(lab, course)),
            _ballast: Ballast::of(lab, room),
            began: SystemTime::now(),
            flyballs: Vec::new(),
            course,
            lab,
            kafka,
        }
    }

    fn plan(&self, partitions: impl IntoIterator<Item = usize>, replicas: usize) -> Plan {
        let routes = &self.course.cargo.routes;
        let with = |plan: Plan, at: usize| plan.with(CARGO, at as i32, &routes[at][..replicas]);
        partitions.into_iter().fold(Plan::new(), with)
    }

    fn all(&self) -> Range<usize> {
        0..self.course.cargo.routes.len()
    }

    fn flyball(&self, words: &[&str]) -> FlyballCommand<'_> {
        self.lab.flyball(FLYBALL).args(words).on(self.kafka)
    }

    fn take_back(&mut self) {
        let mirror = self.backlog.iter().flat_map(Backlog::flags).collect_vec();
        if let Some(sidecar) = self.flyballs.first() {
            self.flyballs[1..].iter().for_each(|plan| _ = plan.wait_for_exit(PATIENCE));
            trial::stop(sidecar);
            // A mirror that is not quite at rest keeps its quotas.
            if !mirror.is_empty() {
                self.flyball(&["release"]).args(mirror).succeed();
                self.flyball(&["resume"]).succeed();
            }
        }
        self.flyballs.clear();
        if !self.all().is_empty() {
            self.kafka.cancel_reassignments();
            self.kafka.reassign(&self.plan(self.all(), 1));
        }
        for key in self.kafka.throttles().keys() {
            match key.split(' ').collect_vec()[..] {
                ["broker", id, key] => {
                    self.kafka.meddle(Resource::Broker(id.parse().unwrap()), key, None);
                }
                ["topic", topic, key] => self.kafka.meddle(Resource::Topic(topic), key, None),
                _ => {}
            }
        }
    }
}

impl Venue for Real<'_> {
    fn reset(&mut self, with_flyball: bool) {
        let ended = SystemTime::now();
        self.take_back();
        self.backlog.iter_mut().for_each(Backlog::build_up);
        if with_flyball {
            let objective = format!("{}ms", self.course.objective.as_millis());
            let run = self.flyball(&["run", "--latency", &objective]);
            let run = run.args(self.backlog.iter().flat_map(Backlog::flags));
            let sidecar = run.env("RUST_LOG", "info,flyball::actuate=debug").listening().start();
            sidecar.wait_until_ready();
            self.flyballs.push(sidecar);
            sleep(SECOND * 10);
        }
        sleep(WINDOW.saturating_sub(ended.elapsed().unwrap_or_default()));
        self.began = SystemTime::now();
    }

    fn now(&self) -> Duration {
        self.began.elapsed().unwrap_or_default()
    }

    fn wait(&mut self, span: Duration) {
        // A plan that was refused would leave the race waiting for an hour.
        for ended in self.flyballs.iter().filter(|flyball| !flyball.is_running()) {
            assert!(ended.wait_for_exit(PATIENCE).success(), "{}", ended.log());
        }
        sleep(span);
    }

    fn set_peak(&mut self, share: f64) {
        let Some(((load, standing), peak)) = self.peak.as_mut().zip(self.course.peak) else {
            return;
        };
        if std::mem::replace(standing, share) != share {
            load.set_rate(share * peak.rate.bytes_per_second() / peak.record.0 as f64);
        }
    }

    fn list_cargo(&mut self) {
        for (end, side) in SIDES.into_iter().enumerate() {
            let routes = self.course.cargo.routes.iter().enumerate();
            let list = routes.map(|(index, route)| format!("{index}:{}", route[end])).join(",");
            let key = format!("{side}.replication.throttled.replicas");
            self.kafka.meddle(Resource::Topic(CARGO), &key, Some(&list));
        }
    }

    fn throttle(&mut self, broker: BrokerId, rate: Rate) {
        let value = format!("{:.0}", rate.bytes_per_second());
        for side in SIDES {
            let key = format!("{side}.replication.throttled.rate");
            self.kafka.meddle(Resource::Broker(broker), &key, Some(&value));
        }
    }

    fn submit(&mut self, partitions: &[usize]) {
        self.kafka.reassign(&self.plan(partitions.iter().copied(), 2));
    }

    fn hand_over(&mut self) {
        // The soak begins when a replica is in sync, and so holds up nothing that is timed.
        let command = self.flyball(&["move", "-", "--soak", "1s", "--max-disk-use", "100%"]);
        self.flyballs.push(command.stdin(self.plan(self.all(), 2).to_json()).start());
    }

    fn start_mirror(&mut self, quota: Option<Rate>) {
        self.backlog.as_ref().expect("the course has a mirror").release(quota);
    }

    fn progress(&self) -> Progress {
        let routes = &self.course.cargo.routes;
        let mut copies = vec![Copy::default(); routes.len()];
        for destination in routes.iter().map(|route| route[1]).unique() {
            for log in self.kafka.logs(destination).into_iter().filter(|log| log.topic == CARGO) {
                copies[log.partition as usize].copied = Bytes(log.bytes);
            }
        }
        let is_ending = |copy: &Copy| copy.copied >= self.course.cargo.size;
        if copies.iter().any(is_ending) {
            let partitions = self.kafka.partitions(CARGO);
            copies.iter_mut().zip(partitions).for_each(|(it, at)| it.in_sync = at.isr.len() == 2);
        }
        Progress { copies, ..self.backlog.as_ref().map(Backlog::progress).unwrap_or_default() }
    }

    fn felt(&self, span: Range<Duration>, limit: Duration) -> Felt {
        let latencies = self.live.latencies(self.began + span.start..self.began + span.end);
        let slow = latencies.requests().iter().filter(|request| request.latency > limit).count();
        Felt { all: latencies.requests().len(), slow }
    }

    fn rate_writes(&self) -> usize {
        let log = self.flyballs.first().map(|sidecar| sidecar.log()).unwrap_or_default();
        let brokers =
            log.split("write=Limit(Throttle(").skip(1).filter_map(|it| it.split_once(','));
        brokers.counts_by(|(broker, _)| broker).into_values().max().unwrap_or(0)
    }
}

impl Drop for Real<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        self.take_back();
        self._writes = None;
        self.kafka.make_near(self.course.brokers());
    }
}
