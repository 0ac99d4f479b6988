//! Decisions that need no broker. How quotas deliver is tested in the simulator.

use std::{sync::Arc, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;

use super::{Outcome, *};
use crate::{
    control::budget,
    model::*,
    units::{Bytes, Reading},
};

/// Flows of one task and four partitions, into cluster B, where no broker has room to spare.
#[derive(Default)]
struct Bench {
    mirrors: Mirrors,
    view: View,
    observation: Observation,
}

impl Bench {
    fn with(flows: impl IntoIterator<Item = Flow>) -> Self {
        let mut bench = Self::default();
        for flow in flows {
            let seen = FlowObservation {
                source: flow.id.as_str().into(),
                target: "B".into(),
                target_topics: Arc::default(),
                tasks: vec![TaskState::Running],
                progress: Some(Reading::default()),
                trouble: None,
                worker: None,
                flow: Arc::new(flow),
            };
            bench.observation.flows.insert(seen.flow.id.clone(), seen);
        }
        bench
    }

    fn first(&mut self) -> &mut FlowObservation {
        self.observation.flows.values_mut().next().unwrap()
    }

    fn progress(&mut self) -> &mut FlowProgress {
        Arc::make_mut(&mut self.first().progress.as_mut().unwrap().value)
    }

    /// Each second, every flow takes in and mirrors so many MB, and writes twice what it mirrors.
    fn run(&mut self, seconds: u64, ingest: u64, mirrored: u64) -> Outcome {
        (0..seconds).map(|_| self.second(ingest, mirrored)).fold(Outcome::default(), |_, last| last)
    }

    fn second(&mut self, ingest: u64, mirrored: u64) -> Outcome {
        self.observation.now = self.observation.now + Duration::from_secs(1);
        self.observation.wall += Duration::from_secs(1);
        for reading in self.observation.flows.values_mut().flat_map(|seen| &mut seen.progress) {
            reading.at = self.observation.now;
            let progress = Arc::make_mut(&mut reading.value);
            let route = Route { task: 0, from: BrokerId(1), to: [BrokerId(1)].into() };
            let strand = progress.strands.entry(route).or_default();
            strand.arrived += Bytes::mb(ingest);
            strand.mirrored += Bytes::mb(mirrored);
            strand.written += Bytes::mb(mirrored * 2);
            let bytes = strand.arrived.saturating_sub(strand.mirrored);
            (strand.partitions, strand.lagging, strand.backlog) =
                (4, 4 * bytes.0.min(1) as u32, bytes);
            progress.lag =
                Lag { bytes, age: Duration::from_secs(bytes.0 / 1_000_000), ..Lag::default() };
        }
        self.mirrors.observe(&self.observation, &[("B".into(), self.view.clone())].into());
        let full =
            self.mirrors.loads().into_keys().map(|node| (Resource::Broker(node), Rate::ZERO));
        let grants = budget::divide(&full.collect(), &self.mirrors.demands());
        let outcome = self.mirrors.decide(&grants, &BTreeMap::new());
        outcome.journal.values().for_each(|batch| self.view.apply(batch));
        outcome
    }
}

fn flow(policy: FlowPolicy) -> Flow {
    Flow { policy, ..Flow::example("A") }
}

fn report(outcome: &Outcome) -> &FlowReport {
    outcome.reports.values().next().unwrap()
}

/// Every wish for this client id.
fn wishes(outcome: &Outcome, client: &str) -> Vec<Wish> {
    let limits = outcome.desired.values().flat_map(|desired| &desired.limits);
    limits.filter(|((_, limit), _)| limit.to_string().ends_with(client)).map(|it| *it.1).collect()
}

#[track_caller]
fn assert_quota(outcome: &Outcome, client: &str, mb_per_second: f64) {
    let rate = wishes(outcome, client).into_iter().exactly_one().unwrap().rate.unwrap();
    assert!((rate / Rate::mb_per_second(mb_per_second) - 1.0).abs() < 0.1, "{client} has {rate}");
}

#[test]
fn nothing_is_decided_until_the_ingest_is_known() {
    let mut bench = Bench::with([Flow::example("A")]);
    assert!(bench.run(1, 2, 2).desired.is_empty());
    assert_eq!(bench.run(1, 2, 2).desired.len(), 1);
}

#[test]
fn resting_quotas_allow_for_compression_and_cover_tasks_to_come() {
    let outcome = Bench::with([Flow::example("A")]).run(30, 2, 2);
    assert_quota(&outcome, "A|0|consumer", 2.0 * 1.5 * 1.25);
    assert_quota(&outcome, "producer-0", 4.0 * 1.5);
    assert_quota(&outcome, "producer-3", 1.0);
    assert!(wishes(&outcome, "producer-4").is_empty(), "there are only four partitions");
    assert_eq!(wishes(&outcome, "producer-0")[0].on_stop, None);
}

#[test]
fn the_peak_outlives_the_instance_for_a_week() {
    let mut bench = Bench::with([Flow::example("A")]);
    bench.run(30, 10, 10);
    bench.mirrors = Mirrors::default();
    assert_quota(&bench.run(30, 1, 1), "producer-0", 30.0);
    bench.observation.wall += Duration::from_hours(8 * 24);
    assert_quota(&bench.run(60, 1, 1), "producer-0", 3.0);
}

#[test]
fn flows_that_share_a_producer_id_get_one_quota_for_both() {
    let second = Flow { governed_with: "A".into(), ..Flow::example("C") };
    let outcome = Bench::with([Flow::example("A"), second]).run(30, 2, 2);
    assert_quota(&outcome, "producer-0", 12.0);
    assert_eq!(outcome.desired.len(), 1);
    let by = "producer.override.client.id=A".into();
    assert_eq!(report(&outcome).concerns, [Concern::SharedQuota { with: "C".into(), by }]);
}

#[test]
fn a_boost_lifts_every_quota_until_it_expires() {
    let mut bench = Bench::with([Flow::example("A")]);
    let boost = Boost { until: Timestamp::from_second(20).unwrap() };
    bench.view.apply(Batch::default().put(&Scope::Flow("A".into()), "A", &boost));
    assert_eq!(bench.run(19, 2, 2).desired.into_values().collect_vec(), [Desired::default()]);
    assert_quota(&bench.run(1, 2, 2), "producer-0", 6.0);
}

#[test]
fn near_retention_a_bulk_flow_wins_over_live_traffic_and_its_own_cap() {
    let max_rate = Rate::mb_per_second(1.0);
    let mut bench = Bench::with([flow(FlowPolicy {
        priority: Priority::Bulk,
        max_rate,
        ..FlowPolicy::default()
    })]);
    bench.progress().rescue = Rate::mb_per_second(5.0);
    assert_eq!(report(&bench.run(30, 2, 0)).allowed, FlowPolicy::default().min_rate);
    bench.progress().retention_left = Some(Duration::from_secs(12));
    let outcome = bench.run(1, 2, 0);
    assert!(report(&outcome).allowed >= Rate::mb_per_second(7.0));
    assert!(report(&outcome).concerns.contains(&Concern::RetentionNear));
    assert!(wishes(&outcome, "producer-0")[0].on_stop >= Some(Rate::mb_per_second(7.0)));
}

#[test]
fn tasks_are_raised_only_on_request_after_the_journal_and_are_put_back() {
    assert!(Bench::with([Flow::example("A")]).run(60, 4, 1).tasks_max.is_empty());

    let mut bench =
        Bench::with([flow(FlowPolicy { raise_tasks_to: Some(16), ..FlowPolicy::default() })]);
    let raised =
        |bench: &Bench| bench.view.get::<RaisedTasks>(&Scope::Flow("A".into()), "A").unwrap();
    while raised(&bench).is_none() {
        assert!(bench.run(1, 4, 1).tasks_max.is_empty() && bench.observation.now.0.as_secs() < 60);
    }
    assert_eq!(bench.run(1, 4, 1).tasks_max, [("A".into(), 4)].into());
    Arc::make_mut(&mut bench.first().flow).tasks_max = 4;
    bench.mirrors = Mirrors::default();
    assert!(bench.run(5, 4, 1).tasks_max.is_empty());
    assert_eq!(bench.run(30, 4, 50).tasks_max, [("A".into(), 1)].into());
    Arc::make_mut(&mut bench.first().flow).tasks_max = 1;
    assert!(bench.run(1, 4, 4).tasks_max.is_empty() && raised(&bench).is_none());
}

#[test]
fn the_slow_part_of_a_flow_that_does_not_use_its_quota_is_named() {
    let millis = Duration::from_millis;
    let worker = |in_producer: u64| {
        let (record_age, replication_latency) =
            (Some(millis(9000)), Some(millis(9000 + in_producer)));
        Some(Ok(WorkerMetrics { record_age, replication_latency, ..WorkerMetrics::default() }))
    };
    for (source, target, worker, expected) in [
        (2, 80, None, Diagnosis::ProduceLegSlow),
        (80, 2, None, Diagnosis::ConsumeLegSlow),
        (2, 3, None, Diagnosis::TooFewTasks),
        (80, 2, worker(5000), Diagnosis::ProduceLegSlow),
        (2, 80, worker(90), Diagnosis::TooFewTasks),
    ] {
        let mut bench = Bench::with([Flow::example("A")]);
        bench.first().worker = worker;
        bench.progress().source.round_trip = millis(source);
        bench.progress().target.round_trip = millis(target);
        assert_eq!(report(&bench.run(25, 4, 1)).diagnosis, expected);
    }
}

#[test]
fn an_idle_flow_has_stalled_once_several_heartbeats_are_missing() {
    for (interval, patience) in [(1, 15), (60, 180)] {
        let mut bench = Bench::with([Flow::example("A")]);
        let interval = Duration::from_secs(interval);
        bench.progress().heartbeat = Some(Heartbeat { last: Moment::default(), interval });
        assert_eq!(report(&bench.run(patience, 0, 0)).diagnosis, Diagnosis::CaughtUp);
        assert_eq!(report(&bench.run(1, 0, 0)).diagnosis, Diagnosis::Stalled);
    }
}

#[test]
fn a_flow_that_is_capped_under_its_ingest_is_not_said_to_catch_up() {
    let max_rate = Rate::mb_per_second(1.0);
    let mut bench = Bench::with([flow(FlowPolicy { max_rate, ..FlowPolicy::default() })]);
    assert_eq!(report(&bench.run(30, 4, 1)).diagnosis, Diagnosis::Capped);
}

#[test]
fn tasks_that_a_new_topic_would_start_are_covered() {
    let outcome = Bench::with([Flow { tasks_max: 6, ..Flow::example("A") }]).run(30, 2, 2);
    assert_eq!(["producer-5", "producer-6"].map(|id| wishes(&outcome, id).len()), [1, 0]);
}

#[test]
fn with_a_backlog_tasks_to_come_get_parts_of_the_floor_and_not_of_the_peak() {
    let (priority, min_rate) = (Priority::Bulk, Rate::mb_per_second(0.4));
    let outcome = Bench::with([flow(FlowPolicy { priority, min_rate, ..FlowPolicy::default() })])
        .run(90, 5, 1);
    assert_quota(&outcome, "producer-3", 0.4 * 2.0 / 4.0);
}
