//! One flow's rate.
//!
//! The lag's derivative is ingest minus delivery. Its setpoint is zero for a flow that keeps up,
//! and else the drain that the budget grants. The grant is fed forward, and a PID on the
//! derivative adds what quotas fail to deliver, or takes off what they let through. It has no D
//! term: MM2 fetches in lumps, and a second derivative of lag is only noise.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use pid::Pid;

use super::{
    bucket::{BucketId, Passed},
    gauge::{DELIVERY_SPAN, Gauge, blend, weight},
    records::Records,
    spread::Spread,
};
use crate::{
    control::budget::{Demand, Grant, Rank, Resource},
    model::{Flow, FlowObservation, Headroom, Lag, Node, Observation, PidTerms, Priority, Reason},
    state::View,
    units::{Bytes, Moment, Rate},
};

/// A reading older than this is not steered by.
const STALE: Duration = Duration::from_secs(5);
/// The age at which a flow counts as behind. It is back in step at [`Lag::IN_STEP`].
const BEHIND: Duration = Duration::from_secs(4);
/// A smaller backlog is one fetch, and not worth pacing.
const WORTH_PACING: Bytes = Bytes::mib(1);
/// A floor is this far above ingest, so that lag shrinks even there.
const OUTRUN: f64 = 1.1;
/// A flow that delivers less than this share of its grant is held back by something else.
const BINDING: f64 = 0.75;
const UNBOUND_AFTER: Duration = Duration::from_secs(10);
pub const STALLED_AFTER: Duration = Duration::from_secs(10);
/// The gains, for an error in units of the grant, and the most that they may change it by.
const KP: f64 = 0.2;
const KI_PER_SECOND: f64 = 0.05;
const MOST_TRIM: f64 = 0.4;

#[derive(Debug)]
pub struct Pacer {
    pub(super) seen: FlowObservation,
    pub(super) now: Moment,
    pub(super) wall: Timestamp,
    pub(super) gauge: Gauge,
    pub(super) spread: Spread,
    pub(super) records: Records,
    pub(super) behind_since: Option<Moment>,
    pub(super) grant: Grant,
    /// The most that its brokers have carried for long enough to be left unattended.
    pub(super) proven: Rate,
    /// Whether live traffic is what limits the broker that limits this flow.
    pub(super) yielding: bool,
    pub(super) terms: PidTerms,
    pub(super) quota_confirmed: bool,
    pid: Pid<f64>,
    /// The grant, smoothed as delivery is, so that the two can be compared.
    expected: Rate,
    /// When it last delivered about what it was granted, or had no need to.
    bound_at: Moment,
    /// When it last delivered something else than its grant.
    astray_at: Moment,
}

/// How a flow's quotas are set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    /// Steady at the baseline.
    Resting,
    /// Steady at the floor, so that MM2 comes back with as small a burst as is safe.
    Stopped,
    /// Steady at the grant, as something else holds the flow back.
    Loose,
    /// Shaped every tick to deliver the grant.
    Paced,
    Blind,
    Boosted,
}

impl Pacer {
    pub fn new(seen: FlowObservation) -> Self {
        Self {
            seen,
            now: Moment::default(),
            wall: Timestamp::default(),
            gauge: Gauge::default(),
            spread: Spread::default(),
            records: Records::default(),
            behind_since: None,
            grant: Grant { rate: Rate::ZERO, limited_by: None },
            proven: Rate::ZERO,
            yielding: false,
            terms: PidTerms::default(),
            quota_confirmed: false,
            pid: *Pid::new(1.0, MOST_TRIM).p(KP, MOST_TRIM),
            expected: Rate::ZERO,
            bound_at: Moment::default(),
            astray_at: Moment::default(),
        }
    }

    pub fn flow(&self) -> &Flow {
        &self.seen.flow
    }

    /// Returns the bytes that have passed each of its quotas since the last reading.
    pub fn observe(
        &mut self,
        observation: &Observation,
        seen: &FlowObservation,
        view: Option<&View>,
    ) -> BTreeMap<BucketId, Passed> {
        (self.now, self.wall, self.seen) = (observation.now, observation.wall, seen.clone());
        self.records.read(view, &seen.flow);
        let step = seen.progress.as_ref().and_then(|reading| self.gauge.read(reading));
        let threshold = self.behind_since.map_or(BEHIND, |_| Lag::IN_STEP);
        let behind = self.gauge.lag().age > threshold;
        self.behind_since = behind.then(|| self.behind_since.unwrap_or(self.now));
        let Some(step) = step else { return BTreeMap::new() };
        self.spread = Spread::of(&self.gauge, seen);
        self.records.note_ingest(self.wall, self.gauge.ingest);
        self.steer(step);
        self.passed(step)
    }

    fn steer(&mut self, step: Duration) {
        self.expected = blend(self.expected, self.grant.rate, weight(step, DELIVERY_SPAN));
        let attained = self.gauge.delivered / self.expected;
        let paced = self.mode() == Mode::Paced;
        if attained >= BINDING || !self.has_backlog() || self.is_stalled() {
            self.bound_at = self.now;
        }
        // Further off, the cause is a change of grant or another limit, and trim would wind up.
        let on_course = paced && (BINDING..1.0 / BINDING).contains(&attained);
        if !on_course {
            self.astray_at = self.now;
        }
        self.quota_confirmed |= self.now.since(self.astray_at) > UNBOUND_AFTER;
        if on_course {
            self.pid.i(KI_PER_SECOND * step.min(STALE).as_secs_f64(), MOST_TRIM);
            let output = self.pid.next_control_output(attained);
            self.terms = PidTerms { p: output.p, i: output.i, d: 0.0 };
        } else {
            self.pid.reset_integral_term();
            self.terms = PidTerms::default();
        }
    }

    /// Whether its rates are known, or it needs none.
    pub fn is_ready(&self) -> bool {
        self.records.is_readable() && (self.records.has_ingest() || self.mode() == Mode::Boosted)
    }

    pub fn is_blind(&self) -> bool {
        self.gauge.last.as_ref().and_then(|last| last.fresh(self.now, STALE)).is_none()
    }

    pub fn is_stalled(&self) -> bool {
        self.gauge.standstill() >= STALLED_AFTER
    }

    pub fn is_unbound(&self) -> bool {
        self.now.since(self.bound_at) >= UNBOUND_AFTER
    }

    pub fn has_backlog(&self) -> bool {
        self.behind_since.is_some() && self.gauge.lag().bytes > WORTH_PACING
    }

    pub fn mode(&self) -> Mode {
        if self.records.boosted_until(self.wall).is_some() {
            Mode::Boosted
        } else if self.is_blind() {
            Mode::Blind
        } else if self.has_backlog() && self.now.since(self.gauge.active_at) >= STALLED_AFTER {
            Mode::Stopped
        } else if self.is_unbound() {
            Mode::Loose
        } else if self.has_backlog() || self.grant.rate < self.gauge.ingest {
            Mode::Paced
        } else {
            Mode::Resting
        }
    }

    /// What it gets whatever live traffic feels.
    pub fn floor(&self) -> Rate {
        let policy = &self.flow().policy;
        let Some(progress) = self.gauge.progress() else { return policy.min_rate };
        let keeping_up = (self.gauge.ingest * OUTRUN + progress.rescue).max(policy.min_rate);
        match (progress.retention_left, policy.priority) {
            (Some(_), _) => keeping_up,
            (None, Priority::Bulk) => policy.min_rate,
            (None, _) => keeping_up.min(policy.max_rate),
        }
    }

    fn wanted(&self) -> Rate {
        let keeping_up = self.gauge.ingest * OUTRUN;
        // Asking for little more than it uses leaves the rest to others, and leaves no windup.
        let within_reach = self.gauge.reach * 1.5 + Rate::mb_per_second(0.5);
        let wanted = match self.time_left() {
            _ if !self.has_backlog() => keeping_up,
            Some(left) if self.gauge.lag().age <= self.flow().policy.rpo && !left.is_zero() => {
                within_reach.min(keeping_up + self.gauge.lag().bytes / left.mul_f64(0.8))
            }
            _ => within_reach,
        };
        wanted.max(keeping_up).min(self.flow().policy.max_rate).max(self.floor())
    }

    /// Until `catch-up-within` runs out.
    pub fn time_left(&self) -> Option<Duration> {
        Some((self.behind_since? + self.flow().policy.catch_up_within?).since(self.now))
    }

    pub fn demand(&self) -> Demand {
        let policy = &self.flow().policy;
        let rank = match policy.priority {
            Priority::Critical => Rank::CriticalMirror,
            Priority::Normal => Rank::Mirror,
            Priority::Bulk => Rank::BulkMirror,
        };
        let (floor, wanted) = match self.mode() {
            Mode::Boosted => (self.gauge.delivered, self.gauge.delivered),
            _ => (self.floor(), self.wanted()),
        };
        let brokers = self.shares_by_node(wanted);
        let link = policy.link.iter().map(|link| (Resource::Link(link.name.clone()), 1.0));
        let shares =
            brokers.map(|(node, share)| (Resource::Broker(node.clone()), share)).chain(link);
        Demand { rank, floor, wanted, shares: shares.collect() }
    }

    pub fn accept(&mut self, grant: &Grant, headroom: &BTreeMap<Node, Headroom>) {
        self.grant = grant.clone();
        let shares = self.shares_by_node(grant.rate);
        let room = shares.filter_map(|(node, share)| Some(headroom.get(node)?.proven / share));
        self.proven = room.min().unwrap_or_default();
        let tightest = match &grant.limited_by {
            Some(Resource::Broker(node)) => headroom.get(node),
            _ => None,
        };
        self.yielding = tightest.is_some_and(|headroom| {
            use Reason::*;
            matches!(headroom.reason, Steering | Emergency | ConsumerLag(_) | IsrShrank | External)
                || matches!(headroom.reason, Guard(_) | GuardExceeded(_))
        });
    }

    /// The rate to set quotas for, so that the grant is delivered.
    pub fn asked(&self) -> Rate {
        let trim = (self.terms.p + self.terms.i).clamp(-MOST_TRIM, MOST_TRIM);
        self.grant.rate * (1.0 + trim)
    }

    /// Where it rests. It would do for a week without flyball.
    pub fn baseline(&self) -> Rate {
        let policy = &self.flow().policy;
        let link = policy.link.as_ref().map_or(Rate::MAX, |link| link.capacity);
        let roomy = (self.records.weekly_peak() * policy.margin).max(self.proven);
        roomy.min(link).min(policy.max_rate).max(self.floor())
    }
}
