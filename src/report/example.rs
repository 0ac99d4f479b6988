//! A status for the tests of this module: broker 1 copies, and broker 2 is idle.

use std::time::Duration;

use jiff::Timestamp;

use super::{Duty, Instance, Role, Status};
use crate::{
    model::*,
    plan::journal::{Goal, Plan, PlanId, Summary, Terms},
    units::{Bytes, Rate, Unit},
};

pub fn status(reason: Reason) -> Status {
    let node = |broker| Node { cluster: "east".into(), broker: BrokerId(broker) };
    let disk = GuardReport {
        value: Some(0.6),
        limit: 0.8,
        unit: Unit::Ratio,
        allowed: Some(Rate::mb_per_second(70.0)),
    };
    let headroom = |reason| Headroom {
        flat_out: None,
        objective: Objective { latency: Duration::from_millis(100), derived: false },
        latency: Some(Duration::from_millis(42)),
        burn: 0.25,
        allowance: Rate::mb_per_second(60.0),
        proven: Rate::mb_per_second(30.0),
        delivered: Rate::mb_per_second(48.0),
        ingest: Rate::mb_per_second(1.0),
        terms: PidTerms { p: 0.1, i: 0.2, d: f64::NAN },
        reason,
        guards: [("disk".into(), disk)].into(),
    };
    let pacing = Pacing {
        copying: 1,
        parked: 3,
        window: 1,
        allowed: Rate::mb_per_second(50.0),
        delivered: Rate::mb_per_second(48.0),
        inbound: Throughput {
            allowed: Rate::mb_per_second(50.0),
            delivered: Rate::mb_per_second(48.0),
        },
        floor: Rate::mb_per_second(2.0),
        remaining: Bytes::mb(960),
        reason,
    };
    let mut decision = Decision::default();
    decision.headroom.insert(node(1), headroom(Reason::Steering));
    decision.headroom.insert(node(2), headroom(Reason::Idle));
    decision.pacing.insert(BrokerId(1), pacing);
    decision.flows.insert("A->B".into(), flow());
    let at = Timestamp::UNIX_EPOCH;
    decision.plan = Some(PlanProgress {
        id: "19700101-000000.000".into(),
        goal: "drain broker 2".into(),
        by: "ada@desk".into(),
        moves: MoveCounts { done: 1, copying: 1, waiting: 2, ..MoveCounts::default() },
        copied: Bytes::mb(640),
        remaining: Bytes::mb(960),
        rate: Rate::mb_per_second(48.0),
        eta: Some(at + Duration::from_secs(80)),
        deadline: Some(at + Duration::from_secs(60)),
        latency: None,
        max_rate: None,
        hold: Some(Hold::Paused),
    });
    let instance = Instance {
        name: "one".into(),
        address: Some("desk:9469".into()),
        ready: true,
        duties: vec![Duty { cluster: "east".into(), scope: Scope::Moves, role: Role::Active }],
        overrides: vec![Override { action: Action::Pause, by: "ada@desk".into(), at, until: None }],
        alerts: vec!["broker 3 does not answer".into()],
        config_writes: 7,
    };
    Status::new(at, instance, &decision)
}

/// The journal's side of that status's plan, and its end.
pub fn plan() -> (Plan, Summary) {
    let submitted = Timestamp::UNIX_EPOCH;
    let (id, goal) = (PlanId::at(submitted), Goal::Drain([BrokerId(2)].into()));
    let summary = Summary {
        ended: submitted + Duration::from_secs(100),
        moved: 4,
        copied: Bytes::mb(1600),
        not_moved: 0,
        failures: Vec::new(),
        cancelled_by: None,
        stranded: 0,
    };
    (Plan { id, goal, terms: Terms::default(), submitted, by: "ada@desk".into() }, summary)
}

fn flow() -> FlowReport {
    let some = |seconds| Some(Duration::from_secs(seconds));
    let lag =
        Lag { records: 60_000, bytes: Bytes::mb(120), age: Duration::from_secs(95), growth: -3e6 };
    FlowReport {
        scope: Scope::Flow("A->B".into()),
        diagnosis: Diagnosis::HeldBack,
        concerns: vec![Concern::RetentionNear, Concern::RpoMissed],
        priority: Priority::Normal,
        rpo: Duration::from_secs(60),
        lag: Some(lag),
        critical_lag: Some(lag),
        worst_topics: vec![("orders".into(), lag)],
        eta: some(40),
        tasks: 2,
        ingest: Rate::mb_per_second(1.0),
        delivered: Rate::mb_per_second(4.0),
        allowed: Rate::mb_per_second(4.2),
        floor: Rate::mb_per_second(2.5),
        terms: PidTerms::default(),
        expansion: 1.0,
        quotas: Vec::new(),
        quota_confirmed: true,
        boosted_until: None,
        retention_left: some(85),
        lost_records: 0,
        heartbeat_age: some(1),
        clock_skew: Some(jiff::SignedDuration::ZERO),
        worker: Some(WorkerMetrics {
            replication_latency: some(95),
            record_age: some(90),
            byte_rate: Rate::mb_per_second(4.0),
            record_rate: 2000.0,
            produce_throttle: some(0),
            fetch_throttle: some(0),
        }),
    }
}
