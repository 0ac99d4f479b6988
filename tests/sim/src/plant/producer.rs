//! Producers with `acks=all`. A broker serves one request of a connection at a time, so a producer
//! with five in flight feels several times the delay of one.

use std::{collections::VecDeque, mem};

use fastrand::Rng;
use flyball::{
    model::{BrokerId, Partition},
    units::Bytes,
};

use super::{Answer, Cluster, Latencies, Step, hardware::Route, quota::Bucket};
use crate::Seconds;

/// `max.request.size`.
const MAX_REQUEST: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProducerId(pub(super) usize);

/// What makes a producer send.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Poisson arrivals a second, whatever the cluster does, with five requests in flight.
    OpenLoop(f64),
    /// One record at a time. The function gives the rest after an answer that took so long.
    ClosedLoop(fn(Seconds, &mut Rng) -> Seconds),
    /// Only what it is handed, with one request in flight, as in Kafka Connect.
    Fed,
}

pub struct Producer {
    pub client_id: String,
    pace: Pace,
    logs: Vec<usize>,
    record_size: u64,
    /// Whether a record is scheduled or, in a closed loop, unanswered.
    running: bool,
    /// Its connection to broker 1. The others follow.
    first_connection: usize,
    answers: Vec<Answer>,
}

pub struct Connection {
    pub producer: ProducerId,
    pub bucket: Bucket,
    broker: BrokerId,
    /// Oldest first: those in flight, then those not yet sent.
    records: VecDeque<Record>,
    sent: usize,
    /// The records and bytes of each request in flight.
    requests: VecDeque<(usize, u64)>,
    /// Requests that wait in the broker's socket.
    arrived: usize,
    serving: bool,
    unreplicated: usize,
}

#[derive(Clone, Copy)]
struct Record {
    log: usize,
    bytes: u64,
    due: Seconds,
}

impl Cluster {
    pub fn add_producer(
        &mut self,
        client_id: &str,
        partitions: &[Partition],
        record_size: Bytes,
        pace: Pace,
    ) -> ProducerId {
        let producer = ProducerId(self.producers.len());
        self.producers.push(Producer {
            client_id: client_id.into(),
            pace,
            logs: partitions.iter().map(|partition| self.log_index[partition]).collect(),
            record_size: record_size.0,
            running: false,
            first_connection: self.connections.len(),
            answers: Vec::new(),
        });
        self.connections.extend(self.brokers.ids().map(|broker| Connection {
            producer,
            bucket: Bucket::default(),
            broker,
            records: VecDeque::new(),
            sent: 0,
            requests: VecDeque::new(),
            arrived: 0,
            serving: false,
            unreplicated: 0,
        }));
        self.apply_limits();
        self.set_pace(producer, pace);
        producer
    }

    pub fn set_pace(&mut self, id: ProducerId, pace: Pace) {
        self.producers[id.0].pace = pace;
        if !mem::replace(&mut self.producers[id.0].running, true) {
            self.schedule(self.now, Step::RecordDue(id));
        }
    }

    /// How the records that were due in a span of time fared. Unanswered ones count by their age.
    pub fn latencies(&self, id: ProducerId, from: Seconds, to: Seconds) -> Latencies {
        let answers = &self.producers[id.0].answers;
        let earlier = answers.partition_point(|answer| answer.due + answer.took < from - 1.0);
        let all = answers[earlier..].iter().copied().chain(self.unanswered(id));
        all.filter(|answer| (from..to).contains(&answer.due)).map(|answer| answer.took).collect()
    }

    pub fn take_answers(&mut self, id: ProducerId) -> Vec<Answer> {
        mem::take(&mut self.producers[id.0].answers)
    }

    /// Each with the time it has taken so far.
    pub fn unanswered(&self, id: ProducerId) -> impl Iterator<Item = Answer> {
        let records = self.connections_of(id).flat_map(|connection| &connection.records);
        records.map(|record| Answer { due: record.due, took: self.now - record.due })
    }

    pub(super) fn connections_of(&self, id: ProducerId) -> impl Iterator<Item = &Connection> {
        let first = self.producers[id.0].first_connection;
        self.connections[first..].iter().take_while(move |connection| connection.producer == id)
    }

    pub(super) fn record_due(&mut self, id: ProducerId) {
        match self.producers[id.0].pace {
            Pace::OpenLoop(per_second) if per_second > 0.0 => {
                let next = self.now + self.exponential(1.0 / per_second);
                self.schedule(next, Step::RecordDue(id));
            }
            Pace::ClosedLoop(_) => {}
            Pace::OpenLoop(_) | Pace::Fed => return self.producers[id.0].running = false,
        }
        let Producer { logs, record_size, .. } = &self.producers[id.0];
        let log = logs[self.rng.usize(..logs.len())];
        self.produce(id, log, *record_size);
    }

    pub(super) fn produce(&mut self, id: ProducerId, log: usize, bytes: u64) {
        let leader = self.logs[log].leader;
        let connection = self.producers[id.0].first_connection + leader.0 as usize - 1;
        self.connections[connection].records.push_back(Record { log, bytes, due: self.now });
        self.send(connection);
    }

    pub(super) fn resume_producers(&mut self) {
        (0..self.connections.len()).for_each(|connection| self.send(connection));
    }

    /// Packs everything unsent into one request, if another may be in flight.
    fn send(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        if connection.sent == connection.records.len() || self.now < connection.bucket.muted_until {
            return;
        }
        let pipelined = matches!(self.producers[connection.producer.0].pace, Pace::OpenLoop(_));
        if connection.requests.len() >= if pipelined { 5 } else { 1 } {
            return;
        }
        let most = match &self.producers[connection.producer.0] {
            // A request takes one batch from each partition.
            Producer { pace: Pace::Fed, record_size, logs, .. } => record_size * logs.len() as u64,
            _ => MAX_REQUEST,
        };
        let (mut count, mut bytes) = (0, 0);
        for record in connection.records.range(connection.sent..) {
            if count > 0 && bytes + record.bytes > most {
                break;
            }
            (count, bytes) = (count + 1, bytes + record.bytes);
        }
        connection.sent += count;
        connection.requests.push_back((count, bytes));
        let route = Route(None, Some(connection.broker));
        self.carry(route, bytes, Step::RequestArrived(id));
    }

    pub(super) fn request_arrived(&mut self, id: usize) {
        self.connections[id].arrived += 1;
        self.serve(id);
    }

    fn serve(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        if connection.arrived > 0 && !mem::replace(&mut connection.serving, true) {
            connection.arrived -= 1;
            let broker = &mut self.brokers[connection.broker];
            let written = broker.write(self.now, connection.requests[0].1) + broker.sluggishness;
            let time = written + self.handling();
            self.schedule(time, Step::RequestWritten(id));
        }
    }

    pub(super) fn request_written(&mut self, id: usize) {
        let connection = &mut self.connections[id];
        let (count, bytes) = connection.requests[0];
        connection.bucket.charge(self.now, bytes);
        connection.unreplicated = count;
        for record in connection.records.range(..count) {
            let log = &mut self.logs[record.log];
            log.end += record.bytes;
            log.waiting.push_back((log.end, id));
        }
        for record in 0..count {
            let Some(&Record { log, .. }) = self.connections[id].records.get(record) else { break };
            self.wake_fetchers(log);
            self.acknowledge(log);
        }
    }

    /// Answers the requests whose records the whole ISR now holds.
    pub(super) fn acknowledge(&mut self, index: usize) {
        let log = &mut self.logs[index];
        if log.waiting.is_empty() || !self.brokers[log.leader].up {
            return;
        }
        log.raise_high_watermark();
        let replicated = log.high_watermark;
        while let Some((_, id)) = self.logs[index].waiting.pop_front_if(|it| it.0 <= replicated) {
            self.connections[id].unreplicated -= 1;
            if self.connections[id].unreplicated == 0 {
                self.answer(id);
            }
        }
    }

    fn answer(&mut self, id: usize) {
        let received = self.arrival(Route(Some(self.connections[id].broker), None), 0);
        let connection = &mut self.connections[id];
        let (count, _) = connection.requests.pop_front().expect("a request was being served");
        (connection.sent, connection.serving) = (connection.sent - count, false);
        let (producer_id, oldest) = (connection.producer, connection.records[0].due);
        let producer = &mut self.producers[producer_id.0];
        let dues = connection.records.drain(..count).map(|record| record.due);
        producer.answers.extend(dues.map(|due| Answer { due, took: received - due }));
        match producer.pace {
            Pace::ClosedLoop(rest) => {
                let next = received + rest(received - oldest, &mut self.rng);
                self.schedule(next, Step::RecordDue(producer_id));
            }
            Pace::OpenLoop(_) | Pace::Fed => self.send(id),
        }
        self.serve(id);
    }
}
