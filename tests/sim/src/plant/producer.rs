//! Producers with `acks=all`. A broker serves one request of a connection at a time, so a producer
//! with five in flight feels several times the delay of one.

use std::{collections::VecDeque, mem, time::Duration};

use flyball::{
    model::{BrokerId, Partition},
    sense::probe,
    units::{Bytes, Rate},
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
    /// One request at a time, to all of its partitions, paced by flyball's own rule.
    Probe { pause: Seconds, acks_all: bool },
    /// Only what it is handed, with one request in flight, as in Kafka Connect.
    Fed,
}

pub struct Producer {
    pub client_id: String,
    pace: Pace,
    logs: Vec<usize>,
    pub record_size: u64,
    /// An event for any other time is from before a change of pace.
    next_due: Seconds,
    follow_up: probe::Pace,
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
            logs: Vec::new(),
            record_size: record_size.0,
            next_due: 0.0,
            follow_up: probe::Pace::default(),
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
        self.set_partitions(producer, partitions);
        self.set_pace(producer, pace);
        producer
    }

    pub fn set_partitions(&mut self, id: ProducerId, partitions: &[Partition]) {
        self.producers[id.0].logs = partitions.iter().map(|it| self.log_index[it]).collect();
    }

    pub fn set_pace(&mut self, id: ProducerId, pace: Pace) {
        self.producers[id.0].pace = pace;
        self.next_record(id, self.now);
    }

    /// What the open-loop producers write to a partition, on average.
    pub fn ingest(&self, partition: &Partition) -> Rate {
        let log = self.log_index[partition];
        let share = |producer: &Producer| match producer.pace {
            Pace::OpenLoop(per_second) if producer.logs.contains(&log) => {
                per_second * producer.record_size as f64 / producer.logs.len() as f64
            }
            _ => 0.0,
        };
        Rate::new(self.producers.iter().map(share).sum())
    }

    /// The same over so short a span, when chance brings few records.
    pub fn least_ingest(&self, partition: &Partition, span: Seconds) -> Rate {
        let log = self.log_index[partition];
        let writers = self.producers.iter().filter(|producer| producer.logs.contains(&log));
        let record = writers.map(|producer| producer.record_size).max().unwrap_or(0);
        let mean = self.ingest(partition).bytes_per_second();
        Rate::new(mean - 2.0 * (mean * record as f64 / span).sqrt())
    }

    /// How the records that were due in a span of time fared. Unanswered ones count by their age.
    pub fn latencies(&self, id: ProducerId, from: Seconds, to: Seconds) -> Latencies {
        let answers = &self.producers[id.0].answers;
        let by = |time| answers.partition_point(|answer| answer.due + answer.took < time);
        let all = answers[by(from - 1.0)..by(to + self.longest_answer + 1.0)]
            .iter()
            .copied()
            .chain(self.unanswered(id));
        all.filter(|answer| (from..to).contains(&answer.due)).map(|answer| answer.took).collect()
    }

    /// The longest that any open-loop producer has waited so far.
    pub fn longest_wait(&self) -> Seconds {
        let is_open =
            |it: &&Connection| matches!(self.producers[it.producer.0].pace, Pace::OpenLoop(_));
        let oldest = self.connections.iter().filter(is_open).filter_map(|it| it.records.front());
        oldest.map(|record| self.now - record.due).fold(self.longest_answer, f64::max)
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

    fn next_record(&mut self, id: ProducerId, due: Seconds) {
        self.producers[id.0].next_due = due;
        self.schedule(due, Step::RecordDue(id));
    }

    pub(super) fn record_due(&mut self, id: ProducerId) {
        let Producer { pace, logs, record_size, next_due, .. } = &self.producers[id.0];
        let bytes = *record_size;
        match *pace {
            _ if *next_due != self.now => {}
            Pace::OpenLoop(per_second) if per_second > 0.0 => {
                let log = logs[self.rng.usize(..logs.len())];
                self.produce(id, &[log], bytes);
                let next = self.now + self.exponential(1.0 / per_second);
                self.next_record(id, next);
            }
            Pace::Probe { .. } if self.unanswered(id).next().is_none() => {
                self.produce(id, &logs.clone(), bytes);
            }
            _ => {}
        }
    }

    /// Hands over a record for each log. They have one leader.
    pub(super) fn produce(&mut self, id: ProducerId, logs: &[usize], bytes: u64) {
        let leader = self.logs[logs[0]].leader;
        let connection = self.producers[id.0].first_connection + leader.0 as usize - 1;
        let records = logs.iter().map(|&log| Record { log, bytes, due: self.now });
        self.connections[connection].records.extend(records);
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
            Producer { pace: Pace::Fed, record_size, logs, .. } => {
                let led = logs.iter().filter(|&&log| self.logs[log].leader == connection.broker);
                record_size * led.count() as u64
            }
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
        if let Pace::Probe { acks_all: false, .. } = self.producers[connection.producer.0].pace {
            return self.answer(id);
        }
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
            Pace::Probe { pause, .. } => {
                let [took, pause] = [received - oldest, pause].map(Duration::from_secs_f64);
                let wait = producer.follow_up.wait(took, pause);
                self.next_record(producer_id, received + wait.as_secs_f64());
            }
            Pace::OpenLoop(_) => {
                self.longest_answer = self.longest_answer.max(received - oldest);
                self.send(id);
            }
            Pace::Fed => self.send(id),
        }
        self.serve(id);
    }
}
