//! The mirror controller against Kafka's quota arithmetic, under an allowance that the test sets.

use std::{collections::BTreeMap, time::Duration};

use flyball::{
    control::{
        budget::{self, Resource},
        mirrors::Mirrors,
    },
    model::*,
    state::View,
    units::{Bytes, Rate},
};
use sim::{
    flows::FlowSensor,
    moment,
    plant::{Cluster, Hardware, Mirror, Pace, ProducerId, SWEEP},
    rig::spread,
};

const RECORD: Bytes = Bytes(10_000);

struct World {
    source: Cluster,
    target: Cluster,
    flows: Vec<(Mirror, FlowSensor, ProducerId)>,
    mirrors: Mirrors,
    view: View,
    allowance: Rate,
    /// Whether the sensors' readings reach the controller.
    sighted: bool,
    observation: Observation,
    in_force: BTreeMap<(ClusterId, Limit), Wish>,
    writes: usize,
    reports: Vec<FlowReport>,
    /// Whether a quota has ever been said not to bite.
    was_ignored: bool,
}

fn mb(per_second: f64) -> Rate {
    Rate::mb_per_second(per_second)
}

impl World {
    fn new(brokers: usize, target_mbit: f64, allowance: f64) -> Self {
        Self::seeded(1, brokers, target_mbit, allowance)
    }

    fn seeded(seed: u64, brokers: usize, target_mbit: f64, allowance: f64) -> Self {
        Self {
            source: Cluster::new("A", seed, vec![Hardware::with_link(200.0); brokers]),
            target: Cluster::new("B", seed + 1, vec![Hardware::with_link(target_mbit); brokers]),
            flows: Vec::new(),
            mirrors: Mirrors::default(),
            view: View::default(),
            allowance: mb(allowance),
            sighted: true,
            observation: Observation::default(),
            in_force: BTreeMap::new(),
            writes: 0,
            reports: Vec::new(),
            was_ignored: false,
        }
    }

    /// Adds a flow of four partitions and two tasks, whose producer writes to the first `busy`.
    fn flow(&mut self, name: &str, busy: usize, ingest: f64, policy: FlowPolicy) -> &mut Flow {
        let placements =
            || spread(4, 1, self.source.live_brokers().len() as i32).collect::<Vec<_>>();
        let (here, there) = (placements(), placements());
        let originals = self.source.add_partitions(name, Bytes::ZERO, here);
        let copies = self.target.add_partitions(name, Bytes::ZERO, there);
        let producer = self.source.add_producer(name, &originals[..busy], RECORD, pace(ingest));
        let pairs = Vec::from_iter(originals.into_iter().zip(copies));
        let mirror = Mirror::named(name, &mut self.source, &mut self.target, &pairs, 2);
        let sensor = FlowSensor::new(&mirror, policy);
        self.flows.push((mirror, sensor, producer));
        &mut self.flows.last_mut().unwrap().1.flow
    }

    /// Returns the first flow's MB in each second.
    fn run(&mut self, seconds: usize) -> Vec<f64> {
        (0..seconds).map(|_| self.second().0 as f64 / 1e6).collect()
    }

    fn second(&mut self) -> Bytes {
        let before = self.flows[0].0.mirrored(&self.target);
        self.flows.iter_mut().filter(|_| self.sighted).for_each(|(mirror, sensor, _)| {
            let seen = sensor.read(mirror, &self.source, &self.target);
            self.observation.flows.insert(mirror.flow.clone(), seen);
        });
        for sweep in 0..(1.0 / SWEEP) as usize {
            // About four ticks a second, the first some time after the reading.
            if sweep % 12 == 8 {
                self.tick();
            }
            self.source.run_for(SWEEP);
            self.target.run_for(SWEEP);
            self.flows.iter_mut().for_each(|it| it.0.pump(&mut self.source, &mut self.target));
        }
        self.flows[0].0.mirrored(&self.target).saturating_sub(before)
    }

    fn tick(&mut self) {
        self.observation.now = moment(self.source.now());
        self.mirrors.observe(&self.observation, &[("B".into(), self.view.clone())].into());
        let brokers =
            self.mirrors.loads().into_keys().map(|it| (Resource::Broker(it), self.allowance));
        let capacity = brokers.chain(self.mirrors.links()).collect();
        let grants = budget::divide(&capacity, &self.mirrors.demands());
        let outcome = self.mirrors.decide(&grants, &BTreeMap::new());
        outcome.journal.values().for_each(|batch| self.view.apply(batch));
        self.reports = outcome.reports.into_values().collect();
        let mut concerns = self.reports.iter().flat_map(|report| &report.concerns);
        self.was_ignored |= concerns.any(|concern| matches!(concern, Concern::QuotaIgnored(_)));
        self.enforce(outcome.desired.into_values().flat_map(|it| it.limits).collect());
    }

    fn enforce(&mut self, wishes: BTreeMap<(ClusterId, Limit), Wish>) {
        let old = std::mem::replace(&mut self.in_force, wishes);
        for key @ (cluster, limit) in old.keys().chain(self.in_force.keys()) {
            let rate = self.in_force.get(key).and_then(|wish| wish.rate);
            let cluster =
                if *cluster == self.source.id { &mut self.source } else { &mut self.target };
            let value = rate.map(|rate| rate.bytes_per_second() as u64);
            if cluster.configs().limits.get(limit).copied() != value {
                cluster.write(&Write::Limit(limit.clone(), value));
                self.writes += 1;
            }
        }
    }

    fn outage(&mut self, seconds: usize) {
        self.flows[0].0.stopped = true;
        self.run(seconds);
        assert_eq!(self.reports[0].diagnosis, Diagnosis::Stalled);
        self.flows[0].0.stopped = false;
    }

    fn age(&self, flow: usize) -> f64 {
        self.reports[flow].lag.unwrap().age.as_secs_f64()
    }

    #[track_caller]
    fn assert_never_muted_for_long(&self) {
        assert!(!self.was_ignored, "a quota that bites was said not to");
        for (mirror, ..) in &self.flows {
            let mute = mirror.longest_mute(&self.source, &self.target);
            assert!(mute < 5.0, "{} was muted for {mute} s", mirror.flow);
        }
    }
}

fn pace(mb_per_second: f64) -> Pace {
    Pace::OpenLoop(mb(mb_per_second).bytes_per_second() / RECORD.0 as f64)
}

#[track_caller]
fn assert_mean(seconds: &[f64], expected: f64) {
    let mean = seconds.iter().sum::<f64>() / seconds.len() as f64;
    assert!((mean / expected - 1.0).abs() < 0.15, "{mean} and not {expected}: {seconds:.1?}");
}

#[test]
fn a_backlog_drains_evenly_at_the_allowance_and_the_quotas_come_to_rest() {
    for brokers in [1, 2] {
        let mut world = World::new(brokers, 200.0, 4.0 / brokers as f64);
        world.flow("t", 4, 0.5, FlowPolicy::default());
        world.run(60);
        let baseline = world.reports[0].allowed;
        world.outage(600);
        let drain = world.run(70);
        assert_mean(&drain[15..], 4.0);
        assert!(drain[15..].windows(2).all(|mb| mb[0] + mb[1] < 14.0), "it echoes: {drain:.1?}");
        assert!(world.reports[0].quota_confirmed && world.reports[0].eta.is_some());

        world.run(120);
        assert_eq!(world.reports[0].diagnosis, Diagnosis::CaughtUp);
        assert!(world.reports[0].allowed < baseline * 1.2);
        let writes = world.writes;
        world.run(300);
        assert_eq!(world.writes, writes);
        world.assert_never_muted_for_long();
    }
}

#[test]
fn a_tripled_ingest_is_followed_even_with_no_allowance() {
    let mut world = World::new(1, 200.0, 0.0);
    world.flow("t", 4, 1.0, FlowPolicy::default());
    world.run(60);
    world.source.set_pace(world.flows[0].2, pace(3.0));
    for _ in 0..120 {
        world.run(1);
        assert!(world.age(0) < 10.0, "{:?}", world.reports[0]);
    }
    world.assert_never_muted_for_long();
}

#[test]
fn a_deep_cut_takes_effect_at_once_and_mutes_only_briefly() {
    let mut world = World::new(1, 200.0, 20.0);
    world.flow("t", 4, 1.0, FlowPolicy::default());
    world.run(10);
    world.outage(900);
    assert_mean(&world.run(30)[20..], 20.0);
    world.allowance = mb(2.0);
    let cut = world.run(60);
    assert!(cut[2..12].iter().sum::<f64>() < 50.0, "{cut:.1?}");
    assert_mean(&cut[25..], 2.0);
    world.assert_never_muted_for_long();
}

#[test]
fn a_flow_with_no_producer_quota_is_paced_by_its_fetches() {
    let mut world = World::new(1, 200.0, 4.0);
    world.flow("t", 4, 1.0, FlowPolicy::default()).fetch_only = Some(FetchOnly::DropsRecords);
    world.run(10);
    world.outage(300);
    assert_mean(&world.run(70)[20..], 4.0);
    assert!(world.target.configs().limits.is_empty());
    world.assert_never_muted_for_long();
}

#[test]
fn the_one_busy_task_gets_the_whole_allowance() {
    let mut world = World::new(1, 200.0, 4.0);
    world.flow("t", 1, 1.0, FlowPolicy::default());
    world.run(10);
    world.outage(300);
    assert_mean(&world.run(60)[15..], 4.0);
}

#[test]
fn on_a_small_link_the_critical_flow_keeps_up_and_the_bulk_one_still_moves() {
    (1..=5).for_each(share_a_small_link);
}

fn share_a_small_link(seed: u64) {
    let link = Some(Link { name: "wan".into(), capacity: mb(3.0) });
    let policy = |priority| FlowPolicy { priority, link: link.clone(), ..FlowPolicy::default() };
    let mut world = World::seeded(seed, 1, 200.0, 100.0);
    world.flow("bulk", 4, 3.0, policy(Priority::Bulk));
    world.flow("critical", 4, 2.0, policy(Priority::Critical));
    assert_mean(&world.run(120)[40..], 0.8);
    assert_eq!(world.reports[0].diagnosis, Diagnosis::LinkBudget);
    assert!(world.age(1) < 3.0);
    world.source.set_pace(world.flows[1].2, pace(4.0));
    assert!(world.run(160)[60..].chunks(5).all(|mb| (0.1..3.0).contains(&mb.iter().sum::<f64>())));
    assert!(world.age(1) < 3.0);
    world.assert_never_muted_for_long();
}

#[test]
fn a_slow_target_is_not_answered_with_an_ever_larger_quota() {
    let mut world = World::new(1, 16.0, 1000.0);
    world.flow("t", 4, 3.0, FlowPolicy::default());
    world.run(300);
    let report = &world.reports[0];
    assert!(matches!(report.diagnosis, Diagnosis::TooFewTasks | Diagnosis::ProduceLegSlow));
    assert!(report.allowed < mb(5.0) && report.terms == PidTerms::default(), "{report:?}");
}

#[test]
fn a_flow_whose_quota_is_on_its_way_up_is_not_called_slow() {
    for fetch_only in [None, Some(FetchOnly::DropsRecords)] {
        let mut world = World::new(1, 200.0, 0.0);
        world.flow("t", 4, 0.3, FlowPolicy::default()).fetch_only = fetch_only;
        world.run(10);
        world.outage(1800);
        for second in 0..60 {
            world.allowance = mb((0.5 * 1.12f64.powi(second)).min(12.0));
            world.run(1);
            let report = &world.reports[0];
            assert!(
                second < 3 || report.diagnosis == Diagnosis::CatchingUp,
                "{second}: {report:?}"
            );
        }
    }
}

#[test]
fn a_target_that_turns_slow_is_named_within_half_a_minute() {
    let mut world = World::new(1, 16.0, 1000.0);
    world.flow("t", 4, 1.0, FlowPolicy::default());
    world.run(30);
    world.source.set_pace(world.flows[0].2, pace(6.0));
    world.run(25);
    let report = &world.reports[0];
    assert_eq!(report.diagnosis, Diagnosis::TooFewTasks, "{report:?}");
}

#[test]
fn a_deadline_within_the_rpo_is_met_without_haste() {
    let (rpo, catch_up_within) = (Duration::from_hours(1), Some(Duration::from_secs(400)));
    let mut world = World::new(1, 200.0, 20.0);
    world.flow("t", 4, 1.0, FlowPolicy { rpo, catch_up_within, ..FlowPolicy::default() });
    world.run(10);
    world.outage(200);
    let drain = world.run(200);
    assert_mean(&drain[15..100], 2.2);
    assert_eq!(world.reports[0].diagnosis, Diagnosis::CaughtUp);
}

#[test]
fn blind_it_holds_then_eases_to_the_floor_and_never_speeds_up() {
    let mut world = World::new(1, 200.0, 5.0);
    world.flow("t", 4, 1.0, FlowPolicy::default());
    world.run(10);
    world.outage(900);
    world.run(30);
    (world.sighted, world.allowance) = (false, mb(50.0));
    let blind = world.run(240);
    assert_eq!(world.reports[0].diagnosis, Diagnosis::Unknown);
    assert!(blind[..22].iter().sum::<f64>() < 22.0 * 6.0, "{blind:.1?}");
    assert_mean(&blind[190..], 1.1);
    world.assert_never_muted_for_long();
}

#[test]
fn a_quota_that_matches_no_client_is_reported() {
    let mut world = World::new(1, 200.0, 2.0);
    let flow = world.flow("t", 4, 1.0, FlowPolicy::default());
    let wrong = ClientId::PerTask { before: "nobody-".into(), after: String::new() };
    (flow.producer.client_id, flow.consumer.client_id) = (wrong.clone(), wrong);
    world.run(10);
    world.outage(900);
    world.run(25);
    let FlowReport { concerns, quota_confirmed, .. } = &world.reports[0];
    assert!(concerns.iter().any(|it| matches!(it, Concern::QuotaIgnored(_))), "{concerns:?}");
    assert!(!quota_confirmed);
}

#[test]
fn so_is_a_producer_quota_whose_flow_only_the_fetch_quota_holds() {
    let mut world = World::new(1, 200.0, 4.0);
    let flow = world.flow("t", 4, 1.0, FlowPolicy::default());
    flow.producer.client_id = ClientId::PerTask { before: "nobody-".into(), after: String::new() };
    world.run(10);
    world.outage(900);
    world.run(90);
    assert!(world.was_ignored, "{:?}", world.reports[0]);
}
