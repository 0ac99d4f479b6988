//! Brokers as machines: a link each way, a disk behind a page cache, and a JVM that pauses.

use std::ops::{Index, IndexMut};

use flyball::{
    model::BrokerId,
    units::{Bytes, Rate},
};

use super::{Cluster, Event, SWEEP, Step, quota::Throttle};
use crate::Seconds;

/// What one connection has on the wire at a time: Kafka's default socket buffers.
const SOCKET_WINDOW: u64 = 128 << 10;
/// The share of a link that headers leave for payload.
const PAYLOAD: f64 = 0.95;
/// The mean time that threads take to hand a message on.
const HANDLING: Seconds = 0.000_4;
const MEAN_PAUSE: Seconds = 0.008;
const TIME_BETWEEN_PAUSES: Seconds = 1.5;
/// How long the kernel holds writers back each time dirty pages reach their limit.
const WRITEBACK_STALL: Seconds = 0.3;

#[derive(Clone, Copy, Debug)]
pub struct Hardware {
    pub link_mbit: f64,
    /// One way, to and from anywhere.
    pub delay: Seconds,
    /// `None` keeps logs in memory.
    pub disk: Option<DiskSpec>,
    /// `num.replica.fetchers`.
    pub fetcher_threads: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct DiskSpec {
    pub rate: Rate,
    /// How much may be dirty, and how much of a log's tail is read from memory.
    pub cache: Bytes,
}

impl Hardware {
    pub const fn with_link(link_mbit: f64) -> Self {
        Self { link_mbit, delay: 0.0, disk: None, fetcher_threads: 1 }
    }
}

pub struct Broker {
    pub up: bool,
    pub fetcher_threads: u32,
    pub leader_gate: Throttle,
    pub follower_gate: Throttle,
    /// Added to every produce request, whatever the load.
    pub sluggishness: Seconds,
    /// The bytes that its adding replicas have fetched.
    pub copied: u64,
    delay: Seconds,
    inbound: Pipe,
    outbound: Pipe,
    disk: Option<Disk>,
}

pub struct Brokers(Vec<Broker>);

/// Sender and receiver. `None` is a client, whose own link is never the limit.
#[derive(Clone, Copy)]
pub struct Route(pub Option<BrokerId>, pub Option<BrokerId>);

/// First come, first served at a fixed rate.
struct Pipe {
    bytes_per_second: f64,
    free_at: Seconds,
}

struct Disk {
    /// Its queue is the dirty pages.
    device: Pipe,
    /// Reads overtake dirty pages, so they queue apart.
    reads: Pipe,
    cache: u64,
    stalled_until: Seconds,
}

impl Pipe {
    fn new(bytes_per_second: f64) -> Self {
        Self { bytes_per_second, free_at: 0.0 }
    }

    /// When the last of `bytes` is through.
    fn pass(&mut self, now: Seconds, bytes: u64) -> Seconds {
        self.free_at = self.free_at.max(now) + bytes as f64 / self.bytes_per_second;
        self.free_at
    }
}

impl Broker {
    fn new(hardware: Hardware) -> Self {
        let link = hardware.link_mbit * 1e6 / 8.0 * PAYLOAD;
        Self {
            up: true,
            fetcher_threads: hardware.fetcher_threads,
            leader_gate: Throttle::default(),
            follower_gate: Throttle::default(),
            sluggishness: 0.0,
            copied: 0,
            delay: hardware.delay,
            inbound: Pipe::new(link),
            outbound: Pipe::new(link),
            disk: hardware.disk.map(|spec| Disk {
                device: Pipe::new(spec.rate.bytes_per_second()),
                reads: Pipe::new(spec.rate.bytes_per_second()),
                cache: spec.cache.0,
                stalled_until: 0.0,
            }),
        }
    }

    fn pause_until(&mut self, end: Seconds) {
        for pipe in [&mut self.inbound, &mut self.outbound] {
            pipe.free_at = pipe.free_at.max(end);
        }
    }

    /// When a write returns: at once, until the cache is full.
    pub fn write(&mut self, now: Seconds, bytes: u64) -> Seconds {
        let Some(disk) = &mut self.disk else { return now };
        let fits_at =
            disk.device.pass(now, bytes) - disk.cache as f64 / disk.device.bytes_per_second;
        if fits_at > disk.stalled_until.max(now) {
            disk.stalled_until = fits_at + WRITEBACK_STALL;
        }
        disk.stalled_until.max(now)
    }

    /// When a read that starts `behind` bytes from the end of its log returns.
    pub fn read(&mut self, now: Seconds, bytes: u64, behind: u64) -> Seconds {
        let Some(disk) = self.disk.as_mut().filter(|disk| behind > disk.cache) else { return now };
        disk.device.pass(now, bytes);
        disk.reads.pass(now, bytes)
    }
}

impl Brokers {
    pub fn new(hardware: impl IntoIterator<Item = Hardware>) -> Self {
        Self(hardware.into_iter().map(Broker::new).collect())
    }

    pub fn ids(&self) -> impl Iterator<Item = BrokerId> + use<> {
        (1..=self.0.len() as i32).map(BrokerId)
    }
}

impl Index<BrokerId> for Brokers {
    type Output = Broker;

    fn index(&self, id: BrokerId) -> &Broker {
        &self.0[id.0 as usize - 1]
    }
}

impl IndexMut<BrokerId> for Brokers {
    fn index_mut(&mut self, id: BrokerId) -> &mut Broker {
        &mut self.0[id.0 as usize - 1]
    }
}

impl Cluster {
    /// Sends a message one socket window at a time, so that connections share a link in turns.
    pub(super) fn carry(&mut self, route: Route, bytes: u64, then: Step) {
        if bytes > SOCKET_WINDOW {
            let acknowledged = self.now + 2.0 * self.delay(route);
            let through = self.occupy(route, SOCKET_WINDOW).max(acknowledged);
            self.agenda.add(through, Event::Carry(route, bytes - SOCKET_WINDOW, then));
        } else {
            let arrival = self.arrival(route, bytes);
            self.schedule(arrival, then);
        }
    }

    pub(super) fn carry_at(&mut self, time: Seconds, route: Route, bytes: u64, then: Step) {
        if time > self.now {
            self.agenda.add(time, Event::Carry(route, bytes, then));
        } else {
            self.carry(route, bytes, then);
        }
    }

    /// When a short message that is sent now has been received.
    pub(super) fn arrival(&mut self, route: Route, bytes: u64) -> Seconds {
        self.occupy(route, bytes) + self.delay(route) + self.handling()
    }

    fn delay(&self, Route(from, to): Route) -> Seconds {
        from.into_iter().chain(to).map(|broker| self.brokers[broker].delay).sum()
    }

    pub(super) fn handling(&mut self) -> Seconds {
        2.0 * HANDLING * self.rng.f64()
    }

    fn occupy(&mut self, Route(from, to): Route, bytes: u64) -> Seconds {
        let now = self.now;
        let sent = from.map_or(now, |broker| self.brokers[broker].outbound.pass(now, bytes));
        let received = to.map_or(now, |broker| self.brokers[broker].inbound.pass(now, bytes));
        sent.max(received)
    }

    pub(super) fn collect_garbage(&mut self) {
        for id in self.brokers.ids() {
            if self.rng.f64() < SWEEP / TIME_BETWEEN_PAUSES {
                let end = self.now + self.exponential(MEAN_PAUSE);
                self.brokers[id].pause_until(end);
            }
        }
    }

    /// Every broker pauses, as when they share a machine that does.
    pub fn stand_still(&mut self, span: Seconds) {
        self.brokers.0.iter_mut().for_each(|broker| broker.pause_until(self.now + span));
    }
}
