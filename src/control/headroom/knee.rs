//! The load at which latency last suffered, and how far to believe that it will again.
//!
//! Harm may be chance: a pause of a broker, or a neighbour's. So a new knee is passed again within
//! seconds. Each time that going for it does harm, the next try waits twice as long.

use std::ops::RangeInclusive;

use crate::units::Rate;

/// Harm under this multiple of the knee is at the same knee.
const SAME: f64 = 1.3;
/// The calm steps after which the fast start is back at full speed. Without the long ones, harm
/// that shows late, as a full page cache does, would be done again and again.
const CAUTION: RangeInclusive<f64> = 4.0..=300.0;
/// What is left of caution after a step.
const FADING: f64 = 0.995;

#[derive(Clone, Copy, Debug)]
pub struct Knee {
    /// Live plus background bytes.
    pub load: Rate,
    /// Steps since the harm.
    calm: f64,
    caution: f64,
}

impl Knee {
    /// What is known after harm at `load`.
    pub fn after(known: Option<Self>, load: Rate) -> Self {
        match known {
            // Harm that goes on after the rate has fallen says nothing more of where it began.
            Some(known) if known.calm <= 1.0 => known,
            Some(mut known) if load < known.load * SAME => {
                // Any earlier, the fast start had hardly begun, so more caution would not help.
                if known.calm > known.caution / 2.0 {
                    known.confirm();
                }
                Self { load, calm: 0.0, ..known }
            }
            _ => Self { load, calm: 0.0, caution: *CAUTION.start() },
        }
    }

    pub fn confirm(&mut self) {
        self.caution = (self.caution * 2.0).min(*CAUTION.end());
    }

    pub fn doubt(&mut self) {
        self.caution = *CAUTION.start();
    }

    /// Counts a step without harm, in the share that it was calm.
    pub fn pass(&mut self, calm: f64) {
        self.calm += calm;
        self.caution = (self.caution * FADING).max(*CAUTION.start());
    }

    /// From 0 just after harm to 1 once it is to be forgotten, and beyond.
    pub fn confidence(self) -> f64 {
        (self.calm / self.caution).powi(3)
    }

    /// How far back the cause of the next harm may lie.
    pub fn suspect_steps(self) -> usize {
        self.caution as usize / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOAD: Rate = Rate::mb_per_second(50.0);

    fn calm_until_confident(knee: &mut Knee) -> usize {
        let mut step = |_: &usize| {
            knee.pass(1.0);
            knee.confidence() >= 1.0
        };
        (1..).find(&mut step).unwrap()
    }

    #[test]
    fn each_try_that_does_harm_is_followed_by_a_longer_wait() {
        let mut knee = Knee::after(None, LOAD);
        let waits = [(); 3].map(|()| {
            let waited = calm_until_confident(&mut knee);
            knee = Knee::after(Some(knee), LOAD);
            waited
        });
        assert_eq!(waits, [4, 8, 15]);
        knee.pass(2.0);
        assert_eq!(calm_until_confident(&mut Knee::after(Some(knee), LOAD * 2.0)), 4);
    }

    #[test]
    fn a_bad_spell_is_forgotten_soon_after_it_ends() {
        let mut knee = Knee::after(None, LOAD);
        for _ in 0..100 {
            (0..3).for_each(|_| knee.pass(1.0));
            knee = Knee::after(Some(knee), LOAD);
        }
        assert!(calm_until_confident(&mut knee) <= 12);
    }
}
