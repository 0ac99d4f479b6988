//! A PID in velocity form, on the logarithm of a rate.
//!
//! The error is the unspent share of the latency budget. It is linear in the burn, so the integral
//! holds the mean burn at the setpoint however bursty the misses are. On the logarithm, one set of
//! gains suits any link, and clamping the rate is all the anti-windup it needs.

use std::time::Duration;

use pid::Pid;

use crate::model::PidTerms;

/// Change in the log of the rate for each unit of error; the integral gain is for each second.
const GAINS: PidTerms = PidTerms { p: 0.003, i: 0.015, d: 0.001 };
/// The worst burn that it sees, as a multiple of the setpoint. Worse is for the emergency cut.
const WORST: f64 = 7.0;
/// Errors this small move nothing.
pub const DEADBAND: f64 = 0.15;

#[derive(Clone, Debug)]
pub struct Velocity {
    pub terms: PidTerms,
    pid: Pid<f64>,
    /// The position form's P and D at the last step.
    last: Option<(f64, f64)>,
}

impl Velocity {
    pub fn new() -> Self {
        let pid = *Pid::new(1.0, f64::MAX).p(GAINS.p, f64::MAX).d(GAINS.d, f64::MAX);
        Self { terms: PidTerms::default(), pid, last: None }
    }

    /// The change in the log of the rate. `spent` is the burn as a share of its setpoint.
    pub fn step(&mut self, spent: f64, elapsed: Duration) -> f64 {
        let spent = if (spent - 1.0).abs() < DEADBAND { 1.0 } else { spent.min(WORST) };
        self.pid.i(GAINS.i * elapsed.as_secs_f64(), f64::MAX).reset_integral_term();
        let output = self.pid.next_control_output(spent);
        // The derivative only brakes.
        let (p, d) = (output.p, output.d.min(0.0));
        let (last_p, last_d) = self.last.replace((p, d)).unwrap_or((p, d));
        self.terms = PidTerms { p: p - last_p, i: output.i, d: d - last_d };
        self.terms.p + self.terms.i + self.terms.d
    }

    /// For when something else has moved the rate.
    pub fn restart(&mut self) {
        self.last = None;
    }
}
