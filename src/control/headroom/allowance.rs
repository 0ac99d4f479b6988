//! The PID on one broker's allowance, and the safeguards around it.
//!
//! The error is the unspent share of the latency budget. It is linear in the burn, so the integral
//! holds the mean burn at the setpoint however bursty the misses are. The PID runs in velocity
//! form on the logarithm of the rate, so one set of gains suits any link, and clamping the rate is
//! all the anti-windup it needs.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use pid::Pid;

use super::Load;
use crate::{
    model::{PidTerms, Reason},
    units::Rate,
};

/// Where a broker starts when nothing is known of it, and what it eases to when blind.
pub const CONSERVATIVE: Rate = Rate::mb_per_second(2.0);
const LEAST: Rate = Rate::mb_per_second(0.2);
const NEAR_LEAST: f64 = 2.0;

/// Change in the log of the rate for each unit of error; the integral gain is for each second.
const GAINS: PidTerms = PidTerms { p: 0.003, i: 0.02, d: 0.001 };
/// The worst error that the PID sees. Anything worse is for the emergency cut.
const WORST_ERROR: f64 = -6.0;
/// Errors this small move nothing.
const DEADBAND: f64 = 0.15;
/// The most that the log of the rate falls in a step, and rises in a step of the fast start.
const SLEW_DOWN: f64 = 0.2;
const SLEW_UP: f64 = 0.5;
/// The fast start slows down as the burn nears this share of the setpoint.
const FAST_UNTIL: f64 = 1.0;
/// It also slows down over this last share of the way to the objective.
const WARY: f64 = 0.6;
/// The fast start returns to this share of the knee at once. Beyond, it picks up as calm lasts.
const NEAR_KNEE: f64 = 0.75;
/// Up to this multiple of the knee, it runs at no more than this share of its speed.
const FAR_FROM_KNEE: f64 = 1.5;
const CAREFUL: f64 = 0.1;
/// The calm steps after which it is back at full speed: at first, and after many cuts. Harm that
/// shows late, as a full page cache does, would otherwise be done again and again.
const CAUTION: RangeInclusive<f64> = 10.0..=300.0;
/// The allowance leads what is really delivered by at most this factor.
const LEAD: f64 = 1.7;
/// Under this rate, fetches are too far apart to tell from a step's bytes whether the limit binds.
const SPARSE: Rate = Rate::mb_per_second(8.0);
/// A transfer's first steps set no knee: creating replicas costs latency at any rate.
const OPENING: usize = 5;
/// The weight of a step in the mean burn, which holds the fast start back once the budget is spent.
const MEAN_WEIGHT: f64 = 0.05;
/// Steps of traffic that say what is in use during a lull, when harm is not the transfer's.
const LULL: usize = 20;
/// What a cut leaves of the delivered rate.
const CUT: f64 = 0.35;
/// Steps that a rate must hold to be proven: a page cache hides disk overload for 30 to 60 s.
const PROOF: usize = 60;

#[derive(Clone, Debug)]
pub struct Allowance {
    pub rate: Rate,
    pub terms: PidTerms,
    shared_thread: bool,
    least: Rate,
    pressing: Rate,
    pid: Pid<f64>,
    /// The position form's P and D at the last step.
    last: Option<(f64, f64)>,
    /// Live plus background bytes when latency last suffered. It outlasts the transfer.
    knee: Option<Rate>,
    /// Steps since then.
    calm: f64,
    caution: f64,
    steps_over: f64,
    mean_spent: f64,
    /// The live bytes that the rate was last fitted to.
    ingest: Option<Rate>,
    /// What each recent step delivered, newest first.
    delivered: VecDeque<Rate>,
}

impl Allowance {
    pub fn starting_at(rate: Rate) -> Self {
        let mut pid = Pid::new(1.0, f64::MAX);
        pid.p(GAINS.p, f64::MAX).d(GAINS.d, f64::MAX);
        let (terms, delivered) = Default::default();
        Self {
            rate: rate.max(LEAST),
            terms,
            pid,
            last: None,
            shared_thread: false,
            least: LEAST,
            pressing: Rate::ZERO,
            knee: None,
            calm: 0.0,
            steps_over: 0.0,
            mean_spent: 0.0,
            caution: CAUTION.start() / 2.0,
            ingest: None,
            delivered,
        }
    }

    /// Traffic is back after a pause. With no harm on record, it may begin where it is told to.
    pub fn resume(&mut self, load: Load) {
        if let Some(start) = load.start.filter(|_| self.knee.is_none()) {
            self.rate = self.rate.max(start);
        }
        self.delivered.push_front(self.rate.min(self.recent()));
    }

    /// What was safe so far may not be from now on.
    pub fn restart_at(&mut self, rate: Rate) {
        self.rate = self.rate.min(rate);
        (self.knee, self.calm) = (Some(self.load(self.rate)), 0.0);
    }

    /// Takes in a step's traffic. Live bytes that arrive push background bytes out at once.
    pub fn observe(&mut self, load: Load, ingest: Rate) {
        // The knee of a shared thread says nothing of what the link and the disk can take.
        if std::mem::replace(&mut self.shared_thread, load.shares_thread) && !load.shares_thread {
            (self.knee, self.mean_spent) = (None, 0.0);
        }
        self.least = load.least.max(LEAST);
        self.rate = self.rate.max(self.least);
        self.pressing = load.pressing.min(SPARSE);
        self.delivered.push_front(load.delivered);
        self.delivered.truncate(PROOF);
        let fitted = *self.ingest.get_or_insert(ingest);
        let noise = fitted * 0.2 + self.rate * 0.1;
        if ingest > fitted + noise {
            let rest = self.rate.saturating_sub(ingest.saturating_sub(fitted));
            self.rate = rest.max(self.rate / 2.0).max(self.least);
            self.ingest = Some(ingest);
        } else if ingest + noise < fitted {
            self.ingest = Some(ingest);
        }
    }

    /// One step of the PID. `spent` is the burn as a share of its setpoint.
    /// `closeness` is the share of the way to the objective that p99 has gone. It moves before the
    /// burn does, and so slows the fast start in time.
    pub fn steer(&mut self, spent: f64, closeness: f64, elapsed: Duration) -> Reason {
        let change = self.pid_step(spent, elapsed);
        self.caution = (self.caution * 0.995).max(CAUTION.start() / 2.0);
        if self.knee.is_some() {
            self.mean_spent += (spent.min(1.0 - WORST_ERROR) - self.mean_spent) * MEAN_WEIGHT;
        }
        let over = spent > 1.0 + DEADBAND;
        self.steps_over = if over { self.steps_over + 1.0 } else { 0.0 };
        if over {
            // Harm that lasts is likelier to be flyball's than harm that passes.
            let change = change * self.steps_over;
            self.note_knee(self.in_use());
            self.rate = (self.in_use() * change.clamp(-SLEW_DOWN, 0.0).exp()).max(self.least);
            return Reason::Steering;
        }
        let eagerness = (1.0 - spent / FAST_UNTIL).max(0.0);
        let unspent = (1.0 - self.mean_spent.powi(2)).max(0.0);
        self.calm += eagerness;
        let eagerness = eagerness.min((1.0 - closeness) / WARY).max(0.0);
        let fast = |confidence: f64| self.rate * (SLEW_UP * eagerness * confidence).exp();
        let fast = self.knee.map_or(fast(1.0), |knee| {
            let known = (knee * NEAR_KNEE).saturating_sub(self.load(Rate::ZERO));
            let beyond = self.load(self.rate) / knee > FAR_FROM_KNEE;
            let boldness = if beyond { 1.0 } else { CAREFUL };
            let caution = self.caution.max(*CAUTION.start());
            fast(1.0).min(known).max(fast((self.calm / caution).powi(3).min(unspent * boldness)))
        });
        let steered = self.rate * change.max(0.0).exp();
        let reason = if fast > steered * 1.05 { Reason::Starting } else { Reason::Steering };
        if self.raise(fast.max(steered)) { reason } else { Reason::NotBinding }
    }

    /// Raises the rate as fast as it is used, for a broker with no live traffic.
    pub fn open_up(&mut self) {
        self.raise(self.rate * SLEW_UP.exp());
    }

    pub fn cut(&mut self) {
        // Repeated cuts say that the last seconds were not what did the harm.
        let steps = (self.caution as usize / 2).clamp(1, self.delivered.len().max(1));
        self.note_knee(self.in_use().min(self.mean_of_last(steps) * 1.2));
        self.caution = (self.caution * 2.0).min(*CAUTION.end());
        self.rate = (self.in_use() * CUT).max(self.least);
        self.last = None;
    }

    /// Drifts down to a rate that needs no watching.
    pub fn ease(&mut self) {
        self.rate = (self.rate * 0.95).max(CONSERVATIVE.max(self.proven() / 2.0).min(self.rate));
    }

    /// Whether lowering it further could hardly help. On a slow link, that is a very low rate.
    pub fn is_near_least(&self) -> bool {
        self.rate <= self.least * NEAR_LEAST
    }

    pub fn proven(&self) -> Rate {
        self.mean_of_last(PROOF).max(CONSERVATIVE).min(self.rate)
    }

    /// Steps from before the first count as having delivered nothing.
    pub fn mean_of_last(&self, steps: usize) -> Rate {
        self.delivered.iter().take(steps).copied().sum::<Rate>() / steps as f64
    }

    fn note_knee(&mut self, background: Rate) {
        // Harm that goes on after the rate has fallen says nothing more of where it began.
        let fresh = self.knee.is_none() || self.calm > 1.0;
        if fresh && (self.delivered.len() > OPENING || background > SPARSE * 2.0) {
            (self.knee, self.calm) = (Some(self.load(background)), 0.0);
        }
    }

    /// Returns whether the allowance is what binds. If not, raising it would only wind it up.
    fn raise(&mut self, to: Rate) -> bool {
        let ceiling = self.recent() * LEAD;
        let binding = self.rate < ceiling;
        self.rate = to.min(ceiling).max(self.rate);
        binding
    }

    fn pid_step(&mut self, spent: f64, elapsed: Duration) -> f64 {
        let spent = if (spent - 1.0).abs() < DEADBAND { 1.0 } else { spent.min(1.0 - WORST_ERROR) };
        self.pid.i(GAINS.i * elapsed.as_secs_f64(), f64::MAX).reset_integral_term();
        let output = self.pid.next_control_output(spent);
        // The derivative only brakes.
        let (p, d) = (output.p, output.d.min(0.0));
        let (last_p, last_d) = self.last.replace((p, d)).unwrap_or((p, d));
        self.terms = PidTerms { p: p - last_p, i: output.i, d: d - last_d };
        self.terms.p + self.terms.i + self.terms.d
    }

    /// The most delivered lately. One step alone may have caught a pause between fetches.
    fn recent(&self) -> Rate {
        self.delivered.iter().take(3).copied().max().unwrap_or(self.rate).max(self.pressing)
    }

    /// The part of the allowance that matters: lowering the rest would change nothing.
    fn in_use(&self) -> Rate {
        self.rate.min(self.recent().max(self.mean_of_last(LULL)) * 1.05)
    }

    fn load(&self, background: Rate) -> Rate {
        background + self.ingest.unwrap_or_default()
    }
}
