//! A MirrorMaker 2 flow: each task hands what its consumer reads to its producer.

use flyball::{
    model::{FlowId, Partition},
    units::Bytes,
};

use super::{Cluster, ConsumerId, Pace, ProducerId};
use crate::Seconds;

/// `buffer.memory`: a task stops reading while its producer holds this much.
const BUFFER: u64 = 32 << 20;
/// The size of the batches handed to the producer, unless it is set.
const BATCH: Bytes = Bytes(64 << 10);

pub struct Mirror {
    pub flow: FlowId,
    pub tasks: Vec<Task>,
    /// A stopped mirror reads nothing.
    pub stopped: bool,
    pub batch: Bytes,
}

pub struct Task {
    pub consumer_id: String,
    pub producer_id: String,
    /// Each source partition and its copy.
    pub partitions: Vec<(Partition, Partition)>,
    consumer: ConsumerId,
    producer: ProducerId,
    /// For each partition, the target's log and the bytes handed over for it.
    handed_over: Vec<(usize, u64)>,
}

impl Mirror {
    /// Deals the partitions round-robin, and names clients as dedicated MirrorMaker does.
    pub fn start(
        source: &mut Cluster,
        target: &mut Cluster,
        partitions: &[(Partition, Partition)],
        tasks: usize,
    ) -> Self {
        Self::named("MirrorSourceConnector", source, target, partitions, tasks)
    }

    /// Under Connect, a flow goes by its connector's name.
    pub fn named(
        name: &str,
        source: &mut Cluster,
        target: &mut Cluster,
        partitions: &[(Partition, Partition)],
        tasks: usize,
    ) -> Self {
        let flow = format!("{}->{}", source.id, target.id);
        let start_task = |task: usize| {
            let partitions: Vec<_> = partitions.iter().skip(task).step_by(tasks).cloned().collect();
            let (from, to): (Vec<_>, Vec<_>) = partitions.iter().cloned().unzip();
            let consumer_id = format!("{flow}|{name}-{task}|replication-consumer");
            let producer_id = format!("connector-producer-{name}-{task}");
            Task {
                consumer: source.add_consumer(&consumer_id, &from),
                producer: target.add_producer(&producer_id, &to, BATCH, Pace::Fed),
                handed_over: to.iter().map(|copy| (target.log_index[copy], 0)).collect(),
                consumer_id,
                producer_id,
                partitions,
            }
        };
        Self {
            tasks: (0..tasks).map(start_task).collect(),
            flow: name.into(),
            stopped: false,
            batch: BATCH,
        }
    }

    /// `batch.size`.
    pub fn set_batch(&mut self, target: &mut Cluster, batch: Bytes) {
        self.batch = batch;
        self.tasks.iter().for_each(|task| target.producers[task.producer.0].record_size = batch.0);
    }

    /// To be called every [`SWEEP`](super::SWEEP), with both clusters at the same time.
    pub fn pump(&mut self, source: &mut Cluster, target: &mut Cluster) {
        for task in &mut self.tasks {
            let consumer = source.consumer(task.consumer);
            let mut buffered = 0;
            for (cursor, (log, handed)) in consumer.cursors.iter().zip(&mut task.handed_over) {
                while *handed < cursor.position {
                    let bytes = self.batch.0.min(cursor.position - *handed);
                    target.produce(task.producer, &[*log], bytes);
                    *handed += bytes;
                }
                buffered += *handed - target.logs[*log].high_watermark;
            }
            consumer.paused = self.stopped || buffered >= BUFFER;
            target.take_answers(task.producer);
        }
    }

    pub fn partitions(&self) -> impl Iterator<Item = &(Partition, Partition)> {
        self.tasks.iter().flat_map(|task| &task.partitions)
    }

    pub fn mirrored(&self, target: &Cluster) -> Bytes {
        self.partitions().map(|(_, copy)| target.high_watermark(copy)).sum()
    }

    pub fn lag(&self, source: &Cluster, target: &Cluster) -> Bytes {
        let written: Bytes = self.partitions().map(|(from, _)| source.high_watermark(from)).sum();
        written.saturating_sub(self.mirrored(target))
    }

    /// The longest that a quota has told any of its clients to wait.
    pub fn longest_mute(&self, source: &Cluster, target: &Cluster) -> Seconds {
        let buckets = self.tasks.iter().flat_map(|task| {
            let sessions = source.sessions.iter().filter(|it| it.consumer == task.consumer);
            let connections = target.connections_of(task.producer);
            sessions.map(|it| &it.bucket).chain(connections.map(|it| &it.bucket))
        });
        buckets.map(|bucket| bucket.longest_mute).fold(0.0, f64::max)
    }
}
