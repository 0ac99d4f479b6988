//! The PID on one broker's allowance, and the safeguards around it.
//!
//! The error is the unspent share of the latency budget. It is linear in the burn, so the integral
//! holds the mean burn at the setpoint however bursty the misses are. The PID runs in velocity
//! form on the logarithm of the rate, so one set of gains suits any link, and clamping the rate is
//! all the anti-windup it needs.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use pid::Pid;

use super::{Load, knee::Knee};
use crate::{
    control::gate::WINDOW,
    model::{PidTerms, Reason},
    units::Rate,
};

/// Where a broker starts when nothing is known of it, and what it eases to when blind.
pub const CONSERVATIVE: Rate = Rate::mb_per_second(2.0);
pub const LEAST: Rate = Rate::mb_per_second(0.2);
const NEAR_LEAST: f64 = 2.0;

/// Change in the log of the rate for each unit of error; the integral gain is for each second.
const GAINS: PidTerms = PidTerms { p: 0.003, i: 0.015, d: 0.001 };
/// The worst error that the PID sees. Anything worse is for the emergency cut.
const WORST_ERROR: f64 = -6.0;
/// Errors this small move nothing.
const DEADBAND: f64 = 0.15;
/// The most that the log of the rate falls in a step, and rises in a step of the fast start.
const SLEW_DOWN: f64 = 0.2;
const SLEW_UP: f64 = 0.5;
/// The fast start slows down as the burn nears the setpoint, and over this last share of the way to
/// the objective.
const WARY: f64 = 0.5;
/// The fast start returns to this share of the knee at once. Beyond, it picks up as calm lasts.
const NEAR_KNEE: f64 = 0.75;
/// The share of its rate on a thread of its own at which a copy goes on behind live partitions.
pub const ONTO_SHARED: f64 = 0.5;
/// The allowance leads what is really delivered by at most this factor.
const LEAD: f64 = 1.7;
/// What a rate differs by from the mean of the gate's window comes out in bursts, now or a window
/// later. Short of a cut, one on a shared thread strays by no more than this share, or this rate.
const STRAY: (f64, Rate) = (0.075, Rate::mb_per_second(5.0));
/// The fast start may stray up to this many times further, as a rise that lasts does not echo.
const BOLD_STRAY: f64 = 2.4;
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
    shared_thread: Option<bool>,
    least: Rate,
    pressing: Rate,
    pid: Pid<f64>,
    /// The position form's P and D at the last step.
    last: Option<(f64, f64)>,
    /// It outlasts the transfer.
    knee: Option<Knee>,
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
            shared_thread: None,
            least: LEAST,
            pressing: Rate::ZERO,
            knee: None,
            steps_over: 0.0,
            mean_spent: 0.0,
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

    /// Takes in a step's traffic. Live bytes that arrive push background bytes out at once.
    pub fn observe(&mut self, load: Load, ingest: Rate) {
        // A shared thread has one knee, and the link and the disk have another.
        if self.shared_thread.replace(load.shares_thread) == Some(!load.shares_thread) {
            (self.knee, self.mean_spent) = (None, 0.0);
            if load.shares_thread {
                self.rate = self.rate.min((self.recent() * ONTO_SHARED).max(CONSERVATIVE));
                self.delivered.clear();
                return;
            }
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
            // Harm under a load that has left is no reason to be slow in coming back.
            self.mean_spent = 0.0;
            self.knee.iter_mut().for_each(Knee::doubt);
            self.ingest = Some(ingest);
        }
    }

    /// One step of the PID. `spent` is the burn as a share of its setpoint.
    /// `closeness` is the share of the way to the objective that p99 has gone. It moves before the
    /// burn does, and so slows the fast start in time.
    pub fn steer(&mut self, spent: f64, closeness: f64, elapsed: Duration) -> Reason {
        let change = self.pid_step(spent, elapsed);
        if self.knee.is_some() {
            self.mean_spent += (spent.min(1.0 - WORST_ERROR) - self.mean_spent) * MEAN_WEIGHT;
        }
        if spent > 1.0 + DEADBAND {
            self.back_off(change);
            return Reason::Steering;
        }
        self.steps_over = 0.0;
        let calm = (1.0 - spent).max(0.0);
        self.knee.iter_mut().for_each(|knee| knee.pass(calm));
        let eagerness = calm.min((1.0 - closeness) / WARY).max(0.0);
        let unspent = (1.0 - self.mean_spent.powi(2)).max(0.0);
        let boldness = eagerness * self.knee.map_or(1.0, |knee| knee.confidence().min(unspent));
        let faster = |share: f64| self.rate * (SLEW_UP * share).exp();
        let knee = self.knee.map_or(Rate::ZERO, |knee| knee.load);
        let known = (knee * NEAR_KNEE).saturating_sub(self.load(Rate::ZERO));
        let fast = faster(eagerness).min(known).max(faster(boldness));
        let steered = self.rate * change.max(0.0).exp();
        let reason = if fast > steered * 1.05 { Reason::Starting } else { Reason::Steering };
        if self.raise(fast.max(steered), boldness) { reason } else { Reason::NotBinding }
    }

    fn back_off(&mut self, change: f64) {
        // Harm that lasts is likelier to be flyball's than harm that passes.
        self.steps_over += 1.0;
        self.note_knee(self.in_use());
        let lowered = self.in_use() * (change * self.steps_over).clamp(-SLEW_DOWN, 0.0).exp();
        self.rate = lowered.max(*self.even(0.0).start()).min(self.rate).max(self.least);
    }

    /// Raises the rate as fast as it is used, for a broker with no live traffic.
    pub fn open_up(&mut self) {
        self.raise(self.rate * SLEW_UP.exp(), 1.0);
    }

    pub fn cut(&mut self) {
        // Repeated cuts say that the last seconds were not what did the harm.
        let steps = self.knee.map_or(1, Knee::suspect_steps).min(self.delivered.len()).max(1);
        self.note_knee(self.in_use().min(self.mean_of_last(steps) * 1.2));
        let telling = !self.is_near_least();
        self.knee.iter_mut().filter(|_| telling).for_each(Knee::confirm);
        self.rate = (self.in_use() * CUT).max(self.least);
        self.last = None;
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
        // Near the least rate, harm is an echo or someone else's.
        let opened = self.delivered.len() > OPENING || background > SPARSE * 2.0;
        if opened && (self.knee.is_none() || !self.is_near_least()) {
            self.knee = Some(Knee::after(self.knee, self.load(background)));
        }
    }

    /// Returns whether the allowance is what binds. If not, raising it would only wind it up.
    fn raise(&mut self, to: Rate, boldness: f64) -> bool {
        let ceiling = (self.recent() * LEAD).min(*self.even(boldness).end());
        let binding = self.rate < ceiling;
        self.rate = to.min(ceiling).max(self.rate);
        binding
    }

    /// The rates that a gate can deliver without bursts that a shared thread would feel.
    fn even(&self, boldness: f64) -> RangeInclusive<Rate> {
        if self.shared_thread != Some(true) {
            return Rate::ZERO..=Rate::MAX;
        }
        let mean = self.mean_of_last(self.delivered.len().clamp(1, WINDOW.as_secs() as usize));
        let stray = (mean * STRAY.0).max(STRAY.1);
        mean.saturating_sub(stray)..=mean + stray * (1.0 + BOLD_STRAY * boldness)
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
