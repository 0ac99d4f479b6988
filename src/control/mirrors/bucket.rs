//! One client id's quota: a single value, which every broker enforces against its own window.
//!
//! A client that is over its quota Q is muted for bytesInWindow / Q - W, and nothing ends a mute
//! early. So every cut is bounded by the bytes measured on the busiest broker.

use std::time::Duration;

use super::{
    claim::{Claim, Levels, Role},
    pacer::Mode,
};
use crate::{
    control::gate::{Shaper, Start, WINDOW},
    model::{BrokerId, ClusterId, QuotaKind},
    sorted::take,
    units::{Bytes, Moment, Rate, Reading},
};

const SECOND: Duration = Duration::from_secs(1);
/// A broker takes a younger window to be this long.
const SHORTEST_WINDOW: Duration = Duration::from_secs(10);
/// How far readings may trail what a broker has charged.
const UNSEEN: Duration = Duration::from_secs(2);
/// How much of the reading before a broker may still be counting.
const LINGERING: f64 = 0.85;
/// The longest mute that a cut may cause.
const CUT_MUTE: Duration = Duration::from_secs(2);
/// Kafka's default `buffer.memory`.
const BUFFER: Bytes = Bytes::mib(32);
/// The most that a cut takes each second from a quota with unused credit: a burst may have filled
/// its window since the last reading.
const PRODUCE_SLEW: f64 = 0.12;
/// Cutting a full window by this share a second mutes for about a second.
const FETCH_SLEW: f64 = 0.03;
/// Request headers count against a quota, and are not seen in the log.
const OVERHEAD: f64 = 1.01;
/// A step in a quota releases or withholds a window's worth of it at once, so steps stay small.
const DEADBAND: f64 = 0.03;
/// A steady quota is lowered once it has been twice too high for this long.
const LOWER_AFTER: Duration = Duration::from_secs(30);
/// A window that is this full holds its client back.
const FULL: f64 = 0.92;
/// Blind, a paced quota holds for this long and then loses this share a second.
const HOLD: Duration = Duration::from_secs(15);
const EASE: f64 = 0.01;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BucketId {
    pub cluster: ClusterId,
    pub kind: QuotaKind,
    pub client_id: String,
}

/// What each broker charged during the `step` up to `at`. `None` is a broker not yet chosen.
#[derive(Debug)]
pub struct Passed {
    pub at: Moment,
    pub step: Duration,
    /// In order.
    pub bytes: Vec<(Option<BrokerId>, Bytes)>,
}

#[derive(Debug, Default)]
pub struct Bucket {
    /// In order.
    windows: Vec<(Option<BrokerId>, Window)>,
    /// Whether its windows hold allowance from being paced.
    was_paced: bool,
    counted_at: Moment,
    /// The mean rate in the fullest window.
    busiest: Rate,
    /// The same at the reading before. A broker may keep a burst a second longer than its mirror here.
    was_busiest: Rate,
    /// What a burst that is under way may add to a window before the next reading shows it.
    surge: Bytes,
    /// The value in force, and when it was last confirmed.
    published: Option<Reading<Rate>>,
    /// The highest value since the last reading. Later cuts may never have reached the brokers.
    held: Rate,
    /// The steady value, and when it was last about right.
    steady: Option<Reading<Rate>>,
    floor: Rate,
    /// Since when more has passed than the value allows, and how much passed then.
    overrun: Option<Reading<Rate>>,
    /// When it last held back a client that was behind.
    pub pressed_at: Option<Moment>,
}

/// One broker's window.
#[derive(Debug)]
struct Window {
    total: Bytes,
    mean: Rate,
    shaper: Shaper,
}

impl Window {
    /// For a client that ran at the rate `before` until `start`.
    fn new(start: Moment, before: Rate) -> Self {
        let mut shaper = Shaper::new(Start::Full);
        shaper.resume(before);
        shaper.record(Reading { at: start, value: Bytes::ZERO });
        Self { total: Bytes::ZERO, mean: Rate::ZERO, shaper }
    }

    /// A cold client bursts through a whole window's worth. To pay that back would mute it.
    fn shape(&mut self, now: Moment, wanted: Rate, request: Bytes) -> Rate {
        let mean = self.mean;
        if self.shaper.delivered(SECOND) > mean.max(wanted) * 2.0 + request / SECOND {
            self.shaper.forfeit();
        }
        let (value, _) = self.shaper.ideal(now, wanted);
        // Nor is an old debt worth a cut once the whole window is under the wanted rate.
        if mean < wanted && value < mean * 0.9 {
            self.shaper.forfeit();
        }
        value
    }
}

impl Bucket {
    pub fn count(&mut self, passed: Passed) {
        // A client that was already running has filled its window. To take that as empty could
        // mute it for a minute.
        let was_unwatched = self.windows.is_empty() && self.published.is_none();
        let start = Moment(passed.at.0.saturating_sub(passed.step));
        // What passed during a gap in the readings may all have come at its end.
        let gap = passed.at.since(self.counted_at);
        let quiet_until =
            (self.published.is_some() && gap > UNSEEN * 2).then(|| Moment(passed.at.0 - SECOND));
        (self.counted_at, self.was_busiest) = (passed.at, self.busiest);
        self.held = self.value().unwrap_or_default();
        if !self.windows.iter().map(|it| it.0).eq(passed.bytes.iter().map(|it| it.0)) {
            for &(broker, bytes) in &passed.bytes {
                if let Err(place) = self.windows.binary_search_by_key(&broker, |it| it.0) {
                    let before = if was_unwatched { bytes / passed.step } else { Rate::ZERO };
                    self.windows.insert(place, (broker, Window::new(start, before)));
                }
            }
        }
        self.surge = Bytes::ZERO;
        let mut charged = passed.bytes.into_iter().peekable();
        for (broker, window) in &mut self.windows {
            let bytes = take(&mut charged, broker).unwrap_or_default();
            if let Some(at) = quiet_until {
                window.shaper.record(Reading { at, value: window.total });
            }
            window.total += Bytes((bytes.0 as f64 * OVERHEAD) as u64);
            window.shaper.record(Reading { at: passed.at, value: window.total });
            window.mean =
                window.shaper.delivered(WINDOW).max(window.shaper.delivered(SHORTEST_WINDOW));
            self.surge =
                self.surge.max((bytes / passed.step).saturating_sub(window.mean * 2.0) * UNSEEN);
        }
        self.busiest = self.windows.iter().map(|(_, window)| window.mean).max().unwrap_or_default();
    }

    /// The value to publish, if any, and the one to leave at a stop.
    pub fn settle(&mut self, now: Moment, claim: &Claim) -> Option<(Rate, Option<Rate>)> {
        let levels = &claim.levels();
        self.pressed_at = self.is_pressed(claim).then_some(now).or(self.pressed_at);
        let gentlest = self.gentlest_cut(now, claim, levels);
        let value = match claim.mode {
            Mode::Boosted => None,
            Mode::Blind => Some(self.eased(now, levels, gentlest)),
            Mode::Paced if now.since(self.counted_at) > SECOND * 2 => {
                Some(self.eased(now, levels, gentlest))
            }
            Mode::Resting | Mode::Stopped | Mode::Loose => {
                Some(self.steady(now, claim.mode, levels).max(gentlest))
            }
            Mode::Paced => {
                Some(self.shaped(now, claim, levels).max(gentlest).max(self.floor(levels.floor)))
            }
        };
        if std::mem::replace(&mut self.was_paced, claim.mode == Mode::Paced) && !self.was_paced {
            self.windows.iter_mut().for_each(|(_, window)| window.shaper.forfeit());
        }
        self.held = self.held.max(value.unwrap_or_default());
        self.published = value.map(|value| Reading { at: now, value });
        // Cuts stay just under what passes, so a small excess has to tell. A cut that bites has one
        // too, but then less and less passes.
        let passing = Reading { at: now, value: self.busiest };
        let lasting = self.overrun.filter(|began| passing.value > began.value * 0.8);
        let seen = claim.mode != Mode::Blind;
        let overrun = seen && value.is_some_and(|value| passing.value > value * 1.1);
        self.overrun = overrun.then(|| lasting.unwrap_or(passing));
        // A flow that is catching up would flood if its quota were taken away.
        let on_stop = levels.safe.max(self.gentlest_cut(now, claim, levels));
        Some((value?, (claim.mode != Mode::Resting).then_some(on_stop)))
    }

    pub fn value(&self) -> Option<Rate> {
        self.published.map(|published| published.value)
    }

    /// Whether it has been overrun for longer than a window could explain.
    pub fn is_ignored(&self, now: Moment) -> bool {
        self.overrun.is_some_and(|began| now.since(began.at) > WINDOW * 3 / 2)
    }

    fn is_pressed(&self, claim: &Claim) -> bool {
        let behind = claim.needs.iter().filter(|(_, need)| need.lagging > 0);
        let next =
            behind.map(|(_, need)| claim.request(need)).max().map(|request| request / WINDOW);
        next.zip(self.value()).is_some_and(|(next, value)| self.busiest + next >= value * FULL)
    }

    /// The lowest value that mutes only briefly.
    fn gentlest_cut(&self, now: Moment, claim: &Claim, levels: &Levels) -> Rate {
        let seen = self.busiest.max(self.was_busiest * LINGERING) * claim.slack() * WINDOW;
        let passing = |unseen: Bytes| (seen + unseen) / (WINDOW + CUT_MUTE);
        let least = match claim.role {
            // A produce request is charged before the quota is looked at, and is not refunded.
            Role::Produce => {
                let may_burst = self.value().is_some_and(|value| self.busiest < value * 0.6);
                let slewed = if may_burst { self.lowered(now, PRODUCE_SLEW) } else { Rate::ZERO };
                passing(levels.request + self.surge).max(slewed)
            }
            // What waits in the producer's buffer was fetched unseen, though within the quota.
            Role::Fetch { .. } => {
                passing(BUFFER).min(self.lowered(now, FETCH_SLEW)).max(passing(Bytes::ZERO))
            }
        };
        least.min(self.value().unwrap_or(Rate::MAX))
    }

    /// The value in force, less `share` of it for each second since it was set.
    fn lowered(&self, now: Moment, share: f64) -> Rate {
        let lower =
            |it: Reading<Rate>| it.value * (1.0 - share).powf(now.since(it.at).as_secs_f64());
        self.published.map_or(Rate::ZERO, lower)
    }

    /// Ingest wavers, and a quota that rests on its floor is not written again each time.
    fn floor(&mut self, floor: Rate) -> Rate {
        if !(0.8..=1.05).contains(&(floor / self.floor)) {
            self.floor = floor;
        }
        self.floor
    }

    fn steady(
        &mut self,
        now: Moment,
        mode: Mode,
        &Levels { wanted, baseline, floor, .. }: &Levels,
    ) -> Rate {
        let needed = match mode {
            Mode::Resting => baseline.max(floor),
            Mode::Stopped => floor,
            _ => wanted.max(floor),
        };
        let kept = self.steady.and_then(|steady| match needed / steady.value {
            _ if floor > steady.value * 1.05 => None,
            1.25.. => None,
            0.5.. => Some(Reading { at: now, ..steady }),
            _ => steady.fresh(now, LOWER_AFTER).map(|_| steady),
        });
        self.steady.insert(kept.unwrap_or(Reading { at: now, value: needed })).value
    }

    fn shaped(&mut self, now: Moment, claim: &Claim, levels: &Levels) -> Rate {
        self.steady = None;
        let mut windows = self.windows.iter_mut().map(|(broker, it)| (*broker, it)).peekable();
        let values = claim.needs.iter().map(|(broker, need)| {
            let window = take(&mut windows, broker);
            let ramp =
                window.map_or(need.wanted, |it| it.shape(now, need.wanted, claim.request(need)));
            // A fetch passes whole or not at all, so the window needs room for one more.
            let room = claim.request(need) / WINDOW;
            match claim.role {
                Role::Produce => ramp,
                Role::Fetch { backs_up: true, .. } => ramp * claim.slack() + room,
                Role::Fetch { backs_up: false, .. } => (ramp + room).min(ramp.max(need.wanted)),
            }
        });
        let value = values.max().unwrap_or_default();
        // Bytes that this quota does not govern must not drag it up after them.
        let ceiling = levels.wanted * 1.5;
        match self.value() {
            Some(standing) if (value / standing - 1.0).abs() < DEADBAND => standing,
            Some(standing) => value.min(standing.max(ceiling)),
            None => value,
        }
    }

    fn eased(&self, now: Moment, &Levels { safe, .. }: &Levels, gentlest: Rate) -> Rate {
        if self.published.is_none() {
            return safe.max(gentlest);
        }
        let blind = now.since(self.counted_at);
        let easing =
            if self.steady.is_some() { Duration::ZERO } else { blind.saturating_sub(HOLD) };
        (self.held * (1.0 - EASE).powf(easing.as_secs_f64())).max(safe).min(self.held)
    }
}
