//! One broker's loop: decides which signal has the say at each step.

use std::time::Duration;

use super::{
    allowance::{Allowance, CONSERVATIVE},
    baseline::Baseline,
    felt::MEMORY,
    lanes::Witnesses,
    sight::Sight,
};
use crate::{
    model::{Headroom, Reason},
    units::{Moment, Rate},
};

const STEP: Duration = Duration::from_millis(950);
/// The burn to steer to. The rest of the budget is for the start, for surprises and probe error.
const SETPOINT: f64 = 0.6;
/// A write waits for two followers, and if both copy, their misses add up.
const CROWDED_SETPOINT: f64 = 0.4;
/// The share of the room under the objective that a mirror may use. One that fills a link has a full
/// buffer, and goes on for seconds after a cut.
const MIRROR_ROOM: f64 = 0.8;
/// A burn this high, for this long, is an emergency.
const EMERGENCY: f64 = 8.0;
const ALARM: Duration = Duration::from_millis(950);
/// Requests answered this soon after a cut were slowed before it.
const SETTLING: Duration = Duration::from_millis(700);
/// A brake that stays on cuts again this often.
const BRAKE_INTERVAL: Duration = Duration::from_secs(10);
/// Signals older than this are missing.
pub const STALE: Duration = Duration::from_secs(5);
/// Delivering no more than this counts as having backed off.
const BACKED_OFF: Rate = Rate::mb_per_second(2.5);
/// How long a rate that is not being used is remembered.
pub const RECALL: Duration = Duration::from_secs(30 * 60);

/// What is known of one broker at one tick.
pub struct Signals<'a> {
    pub now: Moment,
    pub stated: Option<Duration>,
    pub witnesses: Witnesses<'a>,
    pub live: Live,
    pub ingest: Rate,
    /// `None` while nothing in the background crosses the broker.
    pub load: Option<Load>,
    /// Whether several brokers take in copies behind live partitions.
    pub crowded: bool,
    /// Harm that the probe cannot see.
    pub brake: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Live {
    Present,
    Absent,
    Unknown,
}

/// The background traffic through a broker.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    pub delivered: Rate,
    /// The part that mirrors deliver, while one is catching up. Other instances' traffic counts too.
    pub mirrored: Option<Rate>,
    /// What gates that bind are set to deliver. At a low rate, seconds pass between two fetches.
    pub pressing: Rate,
    /// An allowance under this would slow nothing further.
    pub least: Rate,
    /// Whether live partitions wait behind it on a fetcher thread.
    pub shares_thread: bool,
    /// Whether any of it flows into the broker.
    pub inbound: bool,
    /// Whether it was throttled from its first byte.
    pub reined: bool,
    /// Where to start if nothing has been learnt yet.
    pub start: Option<Rate>,
}

#[derive(Clone, Debug, Default)]
pub struct Governor {
    baseline: Baseline,
    allowance: Option<Allowance>,
    stepped: Option<Moment>,
    learnt: Moment,
    loaded: Option<Moment>,
    cut: Option<Moment>,
    /// Since when the burn has been at the level of an emergency.
    alarmed: Option<Moment>,
    /// When signals were last whole.
    sight: Sight,
    /// When the objective was last met, or there was still traffic to back off.
    hopeful: Moment,
    report: Option<Headroom>,
}

impl Governor {
    pub fn tick(&mut self, signals: &Signals) -> Headroom {
        let now = signals.now;
        let elapsed = self.stepped.map_or(STEP, |stepped| now.since(stepped));
        let began = signals.load.is_some() && self.reason() == Reason::Idle;
        let quiet = signals.load.is_none_or(|load| load.delivered <= BACKED_OFF);
        self.baseline.learn_distances(&signals.witnesses, quiet);
        self.watch_for_emergency(signals);
        match &self.report {
            Some(report) if elapsed < STEP && !began && !self.in_emergency(now) => report.clone(),
            _ => {
                self.stepped = Some(now);
                let reason = self.step(signals, began, elapsed.min(STEP * 2));
                let report = self.describe(signals, reason);
                self.report.insert(report).clone()
            }
        }
    }

    fn step(&mut self, signals: &Signals, began: bool, elapsed: Duration) -> Reason {
        let Signals { now, stated, witnesses, .. } = signals;
        let now = *now;
        if signals.load.is_none() || now.since(self.learnt) > STALE {
            let rested = self.loaded.is_none_or(|loaded| now.since(loaded) > MEMORY);
            self.baseline.learn(witnesses, *stated, rested && signals.load.is_none());
            self.learnt = now;
        }
        let Some(load) = signals.load else {
            self.allowance.take_if(|_| self.loaded.is_none_or(|at| now.since(at) > RECALL));
            return Reason::Idle;
        };
        self.loaded = Some(now);
        if began || self.allowance.is_none() {
            (self.sight, self.hopeful) = (Sight(now), now);
            // A transfer may have run unthrottled until now, which says nothing of the allowance.
            let flooded = !load.reined && (load.inbound || self.allowance.is_none());
            self.cut = flooded.then_some(now + SETTLING);
            let start = load.start.unwrap_or(CONSERVATIVE);
            self.allowance.get_or_insert_with(|| Allowance::starting_at(start)).resume(load);
            return Reason::Starting;
        }
        let emergency = self.in_emergency(now);
        let room = load.mirrored.map_or(1.0, |_| MIRROR_ROOM);
        let burn = self.baseline.burn_within(room, witnesses, *stated, self.settled(now, elapsed));
        let spent = burn.map(|burn| burn / self.setpoint(signals));
        let strain = self.baseline.strain(witnesses, *stated, elapsed);
        let excused = self.seek_blame(signals, load);
        let since_cut = self.cut.map_or(Duration::MAX, |cut| now.since(cut));
        let standing = self.reason();
        let allowance = self.allowance.as_mut().expect("set when the load began");
        allowance.observe(load, signals.ingest, strain);

        let urgent = emergency.then_some(Reason::Emergency);
        if let Some(reason) = urgent.or(signals.brake.clone()) {
            if emergency
                || since_cut > BRAKE_INTERVAL
                || (reason != standing && since_cut > STEP * 2)
            {
                allowance.cut();
                self.cut = Some(now);
            }
            return reason;
        }
        let probed = signals.live == Live::Present && witnesses.silent_for() < STALE;
        if !probed && signals.live != Live::Absent {
            allowance.rate =
                self.sight.ease(now, elapsed, allowance.rate, allowance.proven() / 2.0);
            return Reason::Blind;
        }
        self.sight = Sight(now);
        match spent {
            _ if !probed => {
                allowance.open_up();
                Reason::NoLiveTraffic
            }
            Some(spent) => {
                let reason = allowance.steer(spent, elapsed);
                if excused { Reason::External } else { reason }
            }
            None => standing,
        }
    }

    /// Whether the objective is missed for reasons that backing off has been shown not to cure.
    fn seek_blame(&mut self, signals: &Signals, load: Load) -> bool {
        let burn = self.burn(signals, MEMORY / 2);
        let cornered = self.allowance.as_ref().is_some_and(Allowance::is_near_least)
            && (load.delivered <= BACKED_OFF || self.mean_delivered() <= BACKED_OFF);
        if !cornered || burn.is_none_or(|burn| burn <= self.setpoint(signals)) {
            self.hopeful = signals.now;
        } else if signals.now.since(self.hopeful) > MEMORY {
            self.baseline.blame_others(&signals.witnesses, signals.stated);
            self.hopeful = signals.now;
        }
        self.baseline.is_external(signals.stated)
    }

    /// One pause of a broker is no emergency: a cut would not mend it, and would echo.
    fn watch_for_emergency(&mut self, signals: &Signals) {
        let limit = EMERGENCY + 4.0 * self.baseline.foreign_burn();
        let burning = signals.load.is_some()
            && signals.live != Live::Absent
            && self
                .burn(signals, self.settled(signals.now, ALARM / 2))
                .is_some_and(|burn| burn > limit);
        self.alarmed = burning.then(|| self.alarmed.unwrap_or(signals.now));
    }

    fn in_emergency(&self, now: Moment) -> bool {
        self.alarmed.is_some_and(|since| now.since(since) >= ALARM)
    }

    /// The part of the last `span` that shows what the last cut did.
    fn settled(&self, now: Moment, span: Duration) -> Duration {
        self.cut.map_or(span, |cut| span.min(now.since(cut + SETTLING)))
    }

    fn burn(&self, signals: &Signals, over: Duration) -> Option<f64> {
        self.baseline.burn(&signals.witnesses, signals.stated, over)
    }

    fn setpoint(&self, signals: &Signals) -> f64 {
        let own = if signals.crowded { CROWDED_SETPOINT } else { SETPOINT };
        own + 1.25 * self.baseline.foreign_burn()
    }

    fn mean_delivered(&self) -> Rate {
        self.allowance.as_ref().map_or(Rate::ZERO, |allowance| allowance.mean_of_last(10))
    }

    fn reason(&self) -> Reason {
        self.report.as_ref().map_or(Reason::Idle, |report| report.reason.clone())
    }

    fn describe(&self, signals: &Signals, reason: Reason) -> Headroom {
        let allowance = self.allowance.as_ref();
        Headroom {
            objective: self.baseline.objective(signals.stated),
            latency: signals.witnesses.quantiles(STALE, 0.99).map(|(_, p99)| p99).max(),
            burn: self.burn(signals, STALE).unwrap_or(0.0),
            flat_out: allowance.and_then(Allowance::flat_out),
            allowance: allowance.map_or(CONSERVATIVE, |allowance| allowance.rate),
            proven: allowance.map_or(CONSERVATIVE, Allowance::proven),
            delivered: signals.load.map_or(Rate::ZERO, |load| load.delivered),
            ingest: signals.ingest,
            terms: allowance.map(|allowance| allowance.pid.terms).unwrap_or_default(),
            reason,
            guards: Default::default(),
        }
    }
}
