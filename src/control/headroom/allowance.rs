//! The PID on one broker's allowance, and the safeguards around it.
//!
//! The error is the unspent share of the latency budget. It is linear in the burn, so the integral
//! holds the mean burn at the setpoint however bursty the misses are. The PID runs in velocity
//! form on the logarithm of the rate, so one set of gains suits any link, and clamping the rate is
//! all the anti-windup it needs.

use std::{collections::VecDeque, time::Duration};

use pid::Pid;

use crate::{
    model::{PidTerms, Reason},
    units::Rate,
};

/// Where a broker starts when nothing is known of it, and what it eases to when blind.
pub const CONSERVATIVE: Rate = Rate::mb_per_second(2.0);
const LEAST: Rate = Rate::mb_per_second(0.2);

/// Change in the log of the rate for each unit of error; the integral gain is for each second.
const GAINS: PidTerms = PidTerms { p: 0.01, i: 0.03, d: 0.002 };
/// The worst error that the PID sees. Anything worse is for the emergency cut.
const WORST_ERROR: f64 = -8.0;
/// Errors this small move nothing.
const DEADBAND: f64 = 0.15;
/// The most that the log of the rate falls in a step, and rises in a step of the fast start.
const SLEW_DOWN: f64 = 0.25;
const SLEW_UP: f64 = 0.5;
/// The fast start slows down as the burn nears this share of the setpoint.
const FAST_UNTIL: f64 = 0.5;
/// Between these shares of the knee, only the PID raises the rate.
const NEAR_KNEE: std::ops::Range<f64> = 0.8..1.2;
/// The allowance leads what is really delivered by at most this factor.
const LEAD: f64 = 1.7;
/// What a cut leaves of the delivered rate.
const CUT: f64 = 0.4;
/// Steps that a rate must hold to be proven: a page cache hides disk overload for 30 to 60 s.
const PROOF: usize = 60;

#[derive(Clone, Debug)]
pub struct Allowance {
    pub rate: Rate,
    pub terms: PidTerms,
    pid: Pid<f64>,
    /// The position form's P and D at the last step.
    last: Option<(f64, f64)>,
    /// Live plus background bytes when latency last suffered. It outlasts the transfer.
    knee: Option<Rate>,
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
        Self { rate: rate.max(LEAST), terms, pid, last: None, knee: None, ingest: None, delivered }
    }

    /// Takes in a step's traffic. Live bytes that arrive push background bytes out at once.
    pub fn observe(&mut self, delivered: Rate, ingest: Rate) {
        self.delivered.push_front(delivered);
        self.delivered.truncate(PROOF);
        let fitted = *self.ingest.get_or_insert(ingest);
        let noise = fitted * 0.2 + self.rate * 0.1;
        if ingest > fitted + noise {
            let rest = self.rate.saturating_sub(ingest.saturating_sub(fitted));
            self.rate = rest.max(self.rate / 2.0).max(LEAST);
            self.ingest = Some(ingest);
        } else if ingest + noise < fitted {
            self.ingest = Some(ingest);
        }
    }

    /// One step of the PID. `spent` is the burn as a share of its setpoint.
    pub fn steer(&mut self, spent: f64, elapsed: Duration) -> Reason {
        let change = self.pid_step(spent, elapsed);
        if spent > 1.0 {
            self.knee = Some(self.load(self.in_use()));
        }
        if change < 0.0 && spent > 1.0 {
            self.rate = (self.in_use() * change.max(-SLEW_DOWN).exp()).max(LEAST);
            return Reason::Steering;
        }
        let near_knee =
            self.knee.is_some_and(|knee| NEAR_KNEE.contains(&(self.load(self.rate) / knee)));
        let fast = if near_knee { 0.0 } else { SLEW_UP * (1.0 - spent / FAST_UNTIL) };
        let reason = if fast > change.max(0.0) { Reason::Starting } else { Reason::Steering };
        self.raise(change.max(fast), reason)
    }

    /// Raises the rate as fast as it is used, for a broker with no live traffic.
    pub fn open_up(&mut self) {
        self.raise(SLEW_UP, Reason::NoLiveTraffic);
    }

    pub fn cut(&mut self) {
        self.knee = Some(self.load(self.in_use()));
        self.rate = (self.in_use().min(self.recent()) * CUT).max(LEAST);
        self.last = None;
    }

    /// Drifts down to a rate that needs no watching.
    pub fn ease(&mut self) {
        self.rate = (self.rate * 0.95).max(CONSERVATIVE.max(self.proven() / 2.0).min(self.rate));
    }

    pub fn proven(&self) -> Rate {
        self.mean_of_last(PROOF).max(CONSERVATIVE).min(self.rate)
    }

    /// Steps from before the first count as having delivered nothing.
    pub fn mean_of_last(&self, steps: usize) -> Rate {
        self.delivered.iter().take(steps).copied().sum::<Rate>() / steps as f64
    }

    fn raise(&mut self, change: f64, reason: Reason) -> Reason {
        let mut raised = self.rate * change.exp();
        if let Some(knee) = self.knee.filter(|&knee| self.load(self.rate) < knee * NEAR_KNEE.start)
        {
            raised = raised.min((knee * 0.85).saturating_sub(self.load(Rate::ZERO)));
        }
        let ceiling = self.recent() * LEAD;
        let binding = self.rate < ceiling;
        self.rate = raised.min(ceiling.max(self.rate)).max(LEAST);
        if binding { reason } else { Reason::NotBinding }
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
        self.delivered.iter().take(3).copied().max().unwrap_or(self.rate)
    }

    /// The part of the allowance that matters: lowering the rest would change nothing.
    fn in_use(&self) -> Rate {
        self.rate.min(self.recent() * 1.1)
    }

    fn load(&self, background: Rate) -> Rate {
        background + self.ingest.unwrap_or_default()
    }
}
