//! What flyball's flow sensor would see of a [`Mirror`].

use std::{collections::BTreeMap, sync::Arc};

use flyball::{
    model::{
        ClientId, Flow, FlowObservation, FlowPolicy, FlowProgress, Identity, Lag, Partition,
        RequestSize, Route, Strand, TaskState,
    },
    sense::mirror::Arrivals,
    units::{Bytes, Reading},
};

use crate::{
    moment,
    plant::{Cluster, Mirror},
};

pub struct FlowSensor {
    pub flow: Flow,
    /// Offsets are bytes here.
    arrivals: BTreeMap<Partition, Arrivals>,
}

impl FlowSensor {
    pub fn new(mirror: &Mirror, policy: FlowPolicy) -> Self {
        let identity = |first: &str| {
            let (before, after) =
                first.split_once('0').expect("the first task's id has its number");
            Identity {
                user: None,
                client_id: ClientId::PerTask { before: before.into(), after: after.into() },
            }
        };
        let flow = Flow {
            id: mirror.flow.clone(),
            governed_with: mirror.flow.clone(),
            dedicated: true,
            tasks_max: mirror.tasks.len() as u32,
            producer: identity(&mirror.tasks[0].producer_id),
            consumer: identity(&mirror.tasks[0].consumer_id),
            fetch_only: None,
            produce_size: RequestSize { of_partition: mirror.batch, in_all: Bytes::mib(1) },
            fetch_size: RequestSize { of_partition: Bytes::mib(1), in_all: Bytes::mib(50) },
            policy,
        };
        Self { flow, arrivals: BTreeMap::new() }
    }

    pub fn read(&mut self, mirror: &Mirror, source: &Cluster, target: &Cluster) -> FlowObservation {
        let at = moment(source.now());
        let mut progress = FlowProgress { largest_batch: Bytes::mib(1), ..FlowProgress::default() };
        for (task, assigned) in (0..).zip(&mirror.tasks) {
            for (original, copy) in &assigned.partitions {
                let (end, copied) = (source.high_watermark(original), target.high_watermark(copy));
                let arrivals = self.arrivals.entry(original.clone()).or_default();
                arrivals.record(at, end.0 as i64, Bytes::ZERO);
                let (Ok(arrived) | Err(arrived)) = arrivals.of(copied.0 as i64);
                let lag = Lag {
                    bytes: end.saturating_sub(copied),
                    age: at.since(arrived),
                    ..Lag::default()
                };
                progress.lag.include(lag);
                let from = source.placement(original).replicas[0];
                let route = Route { task, from, to: target.placement(copy).replicas.into() };
                let strand: &mut Strand = progress.strands.entry(route).or_default();
                strand.hold(lag);
                strand.arrived += end;
                strand.mirrored += copied;
                strand.written += copied;
            }
        }
        FlowObservation {
            flow: Arc::new(self.flow.clone()),
            source: source.id.clone(),
            target: target.id.clone(),
            target_topics: Arc::new(mirror.partitions().map(|it| it.1.topic.clone()).collect()),
            tasks: vec![TaskState::Running; mirror.tasks.len()],
            progress: Some(Reading { at, value: Arc::new(progress) }),
            trouble: None,
            worker: None,
        }
    }
}
