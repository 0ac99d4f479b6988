//! Fetcher threads. Each has one fetch in flight, which live and moving partitions share.

use flyball::model::BrokerId;

use super::{Cluster, Event, Step, hardware::Route};
use crate::Seconds;

/// `replica.fetch.max.bytes`, and a consumer's `max.partition.fetch.bytes`.
pub const PARTITION_QUANTUM: u64 = 1 << 20;
/// `replica.fetch.response.max.bytes`.
const RESPONSE_QUANTUM: u64 = 10 << 20;
/// `replica.fetch.wait.max.ms`.
const FETCH_WAIT: Seconds = 0.5;
/// `replica.fetch.backoff.ms`.
const BACKOFF: Seconds = 1.0;
/// `replica.lag.time.max.ms`.
const MAX_LAG: Seconds = 30.0;
/// The leader gate counts this much of every response, so a rate of 1 keeps it shut.
const ENVELOPE: u64 = 17;
/// The round trip through the controller that follows an ISR change.
const CONTROLLER_DELAY: Seconds = 0.02;

pub struct Fetcher {
    follower: BrokerId,
    source: BrokerId,
    thread: u32,
    /// A log moves to the back when it yields data, so that a full response starves none.
    logs: Vec<usize>,
    parts: Vec<Part>,
    state: State,
}

/// One partition in the fetch that is in flight.
struct Part {
    log: usize,
    bytes: u64,
    high_watermark: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    OnTheWire,
    /// The leader has nothing to send, and holds the fetch until data comes or time is up.
    Parked(Seconds),
    /// The follower had nothing it may ask for.
    Asleep(Seconds),
}

impl Cluster {
    /// Builds a fetch at the follower, and handles it at the leader.
    pub(super) fn fetch(&mut self, id: usize) {
        let now = self.now;
        let Fetcher { follower, logs, parts, state, .. } = &mut self.fetchers[id];
        let (follower, gate) = (*follower, &mut self.brokers[*follower].follower_gate);
        parts.clear();
        for &index in logs.iter() {
            let log = &mut self.logs[index];
            let (end, high_watermark, moving) = (log.end, log.high_watermark, log.is_moving());
            let replica = log.replica_mut(follower).expect("a fetcher's logs have its replica");
            if replica.follower_listed && !replica.knows_it_is_in_sync && gate.is_shut(now) {
                continue;
            }
            replica.note_fetch(now, end);
            if !replica.in_isr && replica.end >= high_watermark {
                (replica.in_isr, replica.caught_up_at) = (true, now);
                if moving {
                    let complete = Event::Run(Step::CompleteMove(index));
                    self.agenda.add(now + CONTROLLER_DELAY, complete);
                }
            }
            parts.push(Part { log: index, bytes: 0, high_watermark });
        }
        if parts.is_empty() {
            *state = State::Asleep(now + BACKOFF);
            return;
        }
        *state = State::Parked(now + FETCH_WAIT);
        for part in 0..parts.len() {
            self.acknowledge(self.fetchers[id].parts[part].log);
        }
        self.respond(id);
    }

    pub(super) fn wake_fetchers(&mut self, log: usize) {
        for replica in 0..self.logs[log].replicas.len() {
            if let Some(fetcher) = self.logs[log].replicas[replica].fetcher {
                self.respond(fetcher);
            }
        }
    }

    /// Answers a parked fetch, if there is data for it or its time is up.
    fn respond(&mut self, id: usize) {
        let now = self.now;
        let Fetcher { follower, source, parts, state, .. } = &mut self.fetchers[id];
        let State::Parked(deadline) = *state else { return };
        let leader = &mut self.brokers[*source];
        let (mut total, mut counted, mut read_at) = (0, ENVELOPE, now);
        for part in parts.iter_mut() {
            let log = &self.logs[part.log];
            let Some(replica) = log.replica(*follower).filter(|it| it.fetcher == Some(id)) else {
                continue;
            };
            part.high_watermark = log.high_watermark;
            let behind = log.end - replica.end;
            let listed = behind > 0 && log.replica(*source).is_some_and(|it| it.leader_listed);
            if listed && !replica.in_isr && leader.leader_gate.is_shut(now) {
                continue;
            }
            part.bytes = behind.min(PARTITION_QUANTUM).min(RESPONSE_QUANTUM - total);
            read_at = read_at.max(leader.read(now, part.bytes, behind));
            total += part.bytes;
            counted += if listed { part.bytes } else { 0 };
        }
        if total > 0 || now >= deadline {
            leader.leader_gate.record(now, counted);
            *state = State::OnTheWire;
            let route = Route(Some(*source), Some(*follower));
            self.carry_at(read_at, route, total, Step::Fetched(id));
        }
    }

    pub(super) fn fetched(&mut self, id: usize) {
        let now = self.now;
        let Fetcher { follower, source, logs, parts, .. } = &mut self.fetchers[id];
        let broker = &mut self.brokers[*follower];
        let mut written_at = now;
        for part in parts.iter() {
            let log = &mut self.logs[part.log];
            let (end, adding) = (log.end, log.adding.contains(follower));
            let Some(replica) = log.replica_mut(*follower).filter(|it| it.fetcher == Some(id))
            else {
                continue;
            };
            replica.end = end.min(replica.end + part.bytes);
            replica.knows_it_is_in_sync = replica.end >= part.high_watermark;
            if part.bytes > 0 {
                if replica.follower_listed {
                    broker.follower_gate.record(now, part.bytes);
                }
                broker.copied += if adding { part.bytes } else { 0 };
                written_at = broker.write(now, part.bytes);
                logs.retain(|&log| log != part.log);
                logs.push(part.log);
            }
        }
        let route = Route(Some(*follower), Some(*source));
        self.carry_at(written_at, route, 0, Step::Fetch(id));
    }

    pub(super) fn time_out_fetchers(&mut self) {
        for id in 0..self.fetchers.len() {
            match self.fetchers[id].state {
                State::Parked(deadline) if deadline <= self.now => self.respond(id),
                State::Asleep(deadline) if deadline <= self.now => self.fetch(id),
                _ => {}
            }
        }
    }

    pub(super) fn shrink_isrs(&mut self) {
        for index in 0..self.logs.len() {
            let log = &mut self.logs[index];
            for replica in log.replicas.iter_mut().filter(|it| it.broker != log.leader) {
                replica.in_isr &=
                    replica.confirmed == log.end || self.now - replica.caught_up_at <= MAX_LAG;
            }
            self.acknowledge(index);
        }
        self.schedule(self.now + MAX_LAG / 2.0, Step::ShrinkIsrs);
    }

    /// A new leader epoch voids a log's part in the fetches in flight, and ends their wait.
    pub(super) fn fence_fetches(&mut self, log: usize) {
        for fetcher in &mut self.fetchers {
            let asked = fetcher.parts.extract_if(.., |part| part.log == log).count() > 0;
            if let (true, State::Parked(deadline)) = (asked, &mut fetcher.state) {
                *deadline = self.now;
            }
        }
    }

    /// Puts each live follower of a log on its thread, after its leader or replicas changed.
    pub(super) fn assign_fetchers(&mut self, index: usize) {
        let source = self.logs[index].leader;
        let mut threads = Vec::new();
        for follower in self.logs[index].brokers() {
            let fetches =
                follower != source && self.brokers[follower].up && self.brokers[source].up;
            let thread = fetches.then(|| self.fetcher_for(index, follower, source));
            self.logs[index].replica_mut(follower).expect("just listed").fetcher = thread;
            threads.extend(thread);
        }
        for (id, fetcher) in self.fetchers.iter_mut().enumerate() {
            fetcher.logs.retain(|&log| log != index);
            if threads.contains(&id) {
                fetcher.logs.push(index);
                if let State::Asleep(deadline) = &mut fetcher.state {
                    *deadline = self.now;
                }
            }
        }
    }

    fn fetcher_for(&mut self, log: usize, follower: BrokerId, source: BrokerId) -> usize {
        let thread =
            self.logs[log].partition.fetcher_thread(self.brokers[follower].fetcher_threads);
        let key = (follower, source, thread);
        let known = self.fetchers.iter().position(|it| (it.follower, it.source, it.thread) == key);
        known.unwrap_or_else(|| {
            let (logs, parts, state) = (Vec::new(), Vec::new(), State::Asleep(self.now));
            self.fetchers.push(Fetcher { follower, source, thread, logs, parts, state });
            self.fetchers.len() - 1
        })
    }
}
