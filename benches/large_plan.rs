//! How long flyball takes over very large plans, on a made-up cluster. It fails past the targets.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use flyball::{
    config::Config,
    control::plans::{Plans, Tick},
    model::*,
    plan::{
        self, Move,
        journal::{Goal, Plan, PlanId, Terms},
    },
    state::View,
    units::{Bytes, Moment, Reading},
};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

const BROKERS: i32 = 60;
const TOPICS: i32 = 1000;
const PARTITIONS_EACH: i32 = 100;

fn main() {
    let mut cluster = cluster();
    let text = plan_text(&cluster);

    let start = Instant::now();
    let draft = plan::check(plan::read(&text).unwrap(), &cluster, &BTreeMap::new(), 85);
    let order = plan::order(&draft.moves.iter().collect_vec(), &cluster);
    let checking = start.elapsed();
    assert_eq!((order.len(), draft.findings.len()), (100_000, 0));
    println!("read, check and order 100,000 partitions: {checking:.0?}");

    let steps = step_times(&mut cluster, &draft.moves[..20_000]);
    let (median, longest) = (steps[steps.len() / 2], steps[steps.len() - 1]);
    println!("one step of a 20,000-move plan: median {median:.1?}, longest {longest:.1?}");

    assert!(checking < Duration::from_secs(2));
    assert!(longest < Duration::from_millis(250), "steps would fall behind the polls");
}

/// Every tenth partition is live.
fn cluster() -> ClusterObservation {
    let mut random = fastrand::Rng::with_seed(1);
    let mut topology = Topology::default();
    let mut surveys = BTreeMap::new();
    for id in (0..BROKERS).map(BrokerId) {
        topology.brokers.insert(id, Broker { rack: Some(format!("rack-{}", id.0 % 3)) });
        let disk = Some(Disk { total: Bytes::mb(20_000_000), usable: Bytes::mb(15_000_000) });
        let dirs = vec![LogDir { path: "/data".into(), disk }];
        surveys.insert(id, Survey { dirs, ..Survey::default() });
    }
    for number in 0..TOPICS {
        let topic = Topic::from(format!("company.events.{number}").as_str());
        let placements = (0..PARTITIONS_EACH).map(|index| {
            let first = random.i32(0..BROKERS);
            let replicas = (0..3).map(|rank| BrokerId((first + rank) % BROKERS)).collect_vec();
            let size = Bytes::mb(random.u64(..2000));
            for broker in &replicas {
                let replica = Replica { size, live: index % 10 == 0, ..Replica::default() };
                let survey = surveys.get_mut(broker).unwrap();
                survey.replicas.insert(Partition::new(topic.clone(), index), replica);
            }
            Placement { leader: Some(replicas[0]), in_sync: replicas.clone(), replicas }
        });
        topology.topics.insert(topic.clone(), placements.collect());
    }
    let at = Moment::default();
    ClusterObservation {
        layout: Reading { at, value: Layout { topology: Arc::new(topology), ..Layout::default() } },
        surveys: surveys
            .into_iter()
            .map(|(id, it)| (id, Reading { at, value: it.into() }))
            .collect(),
        ..ClusterObservation::default()
    }
}

/// Each partition's first replica goes to another broker of its rack.
fn plan_text(cluster: &ClusterObservation) -> String {
    let entries = cluster.layout.value.topology.partitions().map(|(partition, placement)| {
        let mut replicas = placement.replicas.clone();
        replicas[0].0 = (replicas[0].0 + 3 * (1 + partition.index % 10)) % BROKERS;
        json!({"topic": partition.topic, "partition": partition.index, "replicas": replicas})
    });
    json!({"version": 1, "partitions": entries.collect_vec()}).to_string()
}

/// A minute of steps, shortest first.
fn step_times(cluster: &mut ClusterObservation, moves: &[Move]) -> Vec<Duration> {
    let wall = Timestamp::UNIX_EPOCH;
    let (id, goal, terms) = (PlanId::at(wall), Goal::place(&[]), Terms::default());
    let mut view = View::default();
    view.apply(&Plan { id, goal, terms, submitted: wall, by: "bench".into() }.submission(moves));
    let mut plans = Plans::new(Config::default().own_topics());
    let (policy, rooms) = (&Policy::default(), &BTreeMap::new());
    let times = (0..240).map(|poll| {
        let now = Moment(Duration::from_millis(250) * poll);
        cluster.layout.at = now;
        let start = Instant::now();
        let step = plans.step(Tick { now, wall, cluster, view: &view, policy, rooms }).unwrap();
        let took = start.elapsed();
        assert!(!step.orders.is_empty());
        view.apply(&step.batch);
        took
    });
    times.sorted().collect()
}
