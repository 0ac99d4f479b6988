//! The situations that flyball and its rivals are timed in.

use std::{iter, time::Duration};

use fastrand::Rng;
use flyball::units::{Bytes, Rate};
use lab::BrokerId;
use sim::plant::DiskSpec;

use crate::trial::SECOND;

pub const LIVE_PARTITIONS: i32 = 12;
pub const MIRRORED_PARTITIONS: u64 = 15;
pub const MIRROR_TASKS: usize = 2;
/// What keeps coming to a mirrored topic: 2 kB records a second.
pub const MIRROR_INGEST: f64 = 100.0;
pub const RPO: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Course {
    pub name: String,
    /// Each broker's link in Mbit/s.
    pub links: Vec<u32>,
    /// One way, to and from the last broker.
    pub delay: Duration,
    /// Every broker's. Only the simulator has disks.
    pub disk: Option<DiskSpec>,
    pub live: Live,
    pub peak: Option<Peak>,
    pub objective: Duration,
    pub cargo: Cargo,
    /// What MirrorMaker 2 has to catch up on, from another cluster.
    pub backlog: Bytes,
}

/// The producer whose latency is judged.
#[derive(Clone, Copy, Debug)]
pub struct Live {
    pub per_second: f64,
    pub record: Bytes,
    /// The simulator's producers do not linger.
    pub linger: Duration,
}

/// More live bytes, on another topic, for a quarter of each period.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    pub rate: Rate,
    pub record: Bytes,
    pub rise: Duration,
    pub period: Duration,
}

/// Partitions of one replica that each get a second.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cargo {
    pub routes: Vec<[BrokerId; 2]>,
    pub size: Bytes,
    /// Live writes to all of them together.
    pub written: Rate,
}

impl Course {
    pub fn named() -> Vec<Self> {
        let (steady, day_and_night) = (Self::steady(), Self::day_and_night());
        let mirror = Self::mirror();
        let sudden = day_and_night.peak.map(|peak| Peak { rise: Duration::ZERO, ..peak });
        let uneven = [[1, 4], [2, 3], [2, 4], [1, 4], [2, 4]].repeat(2);
        vec![
            Self { name: "loose".into(), objective: SECOND, ..steady.clone() },
            Self {
                name: "uneven".into(),
                links: vec![1000, 1000, 250, 1000],
                peak: None,
                cargo: Cargo { routes: uneven, ..steady.cargo.clone() },
                ..day_and_night.clone()
            },
            Self {
                name: "together".into(),
                peak: None,
                cargo: Cargo { routes: vec![[1, 3], [2, 3]], ..Cargo::of(2, Bytes::mb(80)) },
                backlog: Bytes::mb(160),
                // One fetch of a move takes 140 ms on these links, and its floor is one a second.
                objective: SECOND * 2 / 5,
                ..mirror.clone()
            },
            Self { name: "sudden-peak".into(), peak: sudden, ..day_and_night.clone() },
            Self {
                name: "ten-minutes".into(),
                links: vec![100; 4],
                live: Live { per_second: 300.0, ..steady.live },
                objective: SECOND * 4 / 5,
                cargo: Cargo::of(12, Bytes::mb(460)),
                ..steady.clone()
            },
            steady,
            day_and_night,
            mirror,
        ]
    }

    fn steady() -> Self {
        Self {
            name: "steady".into(),
            links: vec![1000; 4],
            delay: Duration::ZERO,
            disk: None,
            live: Live { per_second: 1000.0, record: Bytes(2000), linger: Duration::ZERO },
            peak: None,
            objective: Duration::from_millis(100),
            cargo: Cargo::of(12, Bytes::mb(400)),
            backlog: Bytes::ZERO,
        }
    }

    fn day_and_night() -> Self {
        let steady = Self::steady();
        let (rate, record) = (Rate::mb_per_second(40.0), Bytes(100_000));
        Self {
            name: "day-and-night".into(),
            links: vec![500; 4],
            live: Live { per_second: 500.0, ..steady.live },
            peak: Some(Peak { rate, record, rise: SECOND * 10, period: SECOND * 140 }),
            objective: Duration::from_millis(150),
            ..steady
        }
    }

    /// MirrorMaker 2 tops out near 14 MB/s on two cores, so its links are slower than that.
    fn mirror() -> Self {
        let day_and_night = Self::day_and_night();
        let (rate, record) = (Rate::mb_per_second(3.0), Bytes(10_000));
        Self {
            name: "mirror".into(),
            links: vec![60; 3],
            live: Live { per_second: 200.0, ..day_and_night.live },
            peak: day_and_night.peak.map(|peak| Peak { rate, record, ..peak }),
            cargo: Cargo::default(),
            backlog: Bytes::mb(600),
            ..day_and_night
        }
    }

    /// The cargo takes about a minute at the link's speed, and no more memory than the lab has.
    pub fn drawn(seed: u64, simulated: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        let on_disk = simulated && rng.usize(..8) == 0;
        let link = if on_disk { 10_000 } else { pick(&mut rng, [100, 200, 500, 1000]) };
        // The lab's delay line is a program, which cannot carry a fast link.
        let delay = if link <= 200 { pick(&mut rng, [0, 0, 1, 2]) } else { 0 };
        let speed = Rate::mb_per_second(f64::from(link.min(1000)) / 8.0);
        let record = Bytes(pick(&mut rng, [200, 2000, 10_000]));
        let per_second = f64::from(pick(&mut rng, [100, 300, 1000]));
        let per_second = per_second.min(speed.bytes_per_second() * 0.05 / record.0 as f64);
        let linger = Duration::from_millis(pick(&mut rng, [0, 5, 20]));
        let partitions = pick(&mut rng, [3, 6, 12, 48]);
        let size = speed * (SECOND * if on_disk { 240 } else { 45 } / partitions as u32);
        let written = speed * pick(&mut rng, [0.0, 0.0, 0.005, 0.02]);
        // From a third of what an unthrottled copy costs a busy producer, to well over it.
        let fetch = Bytes::mib(1).time_at(speed).expect("the link has a speed");
        let objective = SECOND / 20 + fetch * pick(&mut rng, [3, 6, 10, 25]);
        let cache = Bytes::mb(pick(&mut rng, [1000, 4000, 8000]));
        Self {
            name: format!("drawn-{seed}"),
            links: vec![link; 4],
            delay: Duration::from_millis(delay),
            disk: on_disk.then_some(DiskSpec { rate: Bytes::mib(125) / SECOND, cache }),
            live: Live { per_second, record, linger },
            peak: None,
            objective: Duration::from_millis(objective.as_millis() as u64),
            cargo: Cargo { written, ..Cargo::of(partitions, size) },
            backlog: Bytes::ZERO,
        }
    }

    pub fn brokers(&self) -> BrokerId {
        self.links.len() as BrokerId
    }

    pub fn link(&self, broker: BrokerId) -> Rate {
        Rate::mb_per_second(f64::from(self.links[broker as usize - 1]) / 8.0)
    }

    pub fn fastest_link(&self) -> Rate {
        (1..=self.brokers()).map(|broker| self.link(broker)).max().unwrap_or_default()
    }

    /// `count` placements of three replicas, dealt in turn.
    pub fn spread(&self, count: i32) -> Vec<[BrokerId; 3]> {
        (0..count).map(|first| [0, 1, 2].map(|rank| (first + rank) % self.brokers() + 1)).collect()
    }

    pub fn has_mirror(&self) -> bool {
        self.backlog > Bytes::ZERO
    }
}

impl Peak {
    /// It begins `lead` into each period.
    pub fn share(&self, at: Duration, lead: Duration) -> f64 {
        let Some(since) = at.checked_sub(lead) else { return 0.0 };
        let into = Duration::from_secs_f64(since.as_secs_f64() % self.period.as_secs_f64());
        match into {
            _ if into >= self.period / 4 => 0.0,
            _ if into >= self.rise => 1.0,
            _ => into.div_duration_f64(self.rise).max(0.01),
        }
    }
}

impl Cargo {
    /// From brokers 1 to 3 in turn, to broker 4.
    fn of(partitions: usize, size: Bytes) -> Self {
        let routes = iter::zip([1, 2, 3].into_iter().cycle(), iter::repeat_n(4, partitions));
        Self { routes: routes.map(Into::into).collect(), size, written: Rate::ZERO }
    }
}

fn pick<T, const N: usize>(rng: &mut Rng, from: [T; N]) -> T {
    rng.choice(from).expect("there is something to pick")
}
