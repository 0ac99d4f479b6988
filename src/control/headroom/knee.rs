//! The rate at which latency last suffered, and how far to believe that it will again.
//!
//! Harm may be chance: a pause of a broker, or a neighbour's. So a new knee is passed again within
//! seconds. Each time that going for it does harm, the next try waits twice as long. And the
//! longer it has stood, the less one more second's evidence moves the rate.

use std::ops::RangeInclusive;

use crate::units::Rate;

/// Harm under this multiple of the knee is at the same knee.
const SAME: f64 = 1.3;
/// The fast start returns to this share of a knee at once. Beyond, it picks up as calm lasts.
const NEAR: f64 = 0.75;
/// The calm steps after which the fast start is back at full speed. Without the long ones, harm
/// that shows late, as a full page cache does, would be done again and again.
const CAUTION: RangeInclusive<f64> = 4.0..=300.0;
/// No cache hides a low rate. Beyond so many steps, each takes a knee that is this much higher.
const WARRANTED: (f64, Rate) = (24.0, Rate::mb_per_second(0.33));
/// Caution at a knee where nothing more got through.
const SATURATED: f64 = 600.0;
/// What is left of caution after a step.
const FADING: f64 = 0.995;
/// The age in steps at which a step's evidence counts half, and the least that it ever counts.
const YOUTH: f64 = 15.0;
const LEAST_NOVELTY: f64 = 0.1;
/// The weight of a step in the mean burn.
const MEAN_WEIGHT: f64 = 0.025;
/// The most that a step adds to it, so that one pause of a broker soon passes.
const WORST: f64 = 40.0;
/// The most that it reaches, so that a long bad spell is forgotten in under a minute.
const WORST_MEAN: f64 = 2.0;
/// The fast start stays off while the mean burn is over this share of its setpoint.
const THRIFT: f64 = 0.8;

#[derive(Clone, Copy, Debug)]
pub struct Knee {
    rate: Rate,
    /// What may be returned to at once.
    pub known: Rate,
    /// Steps since the last harm, and since the first hereabouts.
    calm: f64,
    age: f64,
    caution: f64,
    mean_spent: f64,
    /// Whether a disk could take no more, which holds whatever the threads.
    pub saturated: bool,
}

impl Knee {
    /// What is known after harm at `rate`.
    pub fn after(earlier: Option<Self>, rate: Rate) -> Self {
        let (known, calm) = (rate * NEAR, 0.0);
        match earlier {
            // Harm that goes on after the rate has fallen says nothing more of where it began.
            Some(earlier) if earlier.calm <= 1.0 => earlier,
            Some(mut earlier) if rate < earlier.rate * SAME => {
                // Any earlier, the fast start had hardly begun, so more caution would not help.
                if earlier.calm > earlier.caution / 2.0 {
                    earlier.grow_cautious();
                }
                Self { rate, known, calm, ..earlier }
            }
            _ => {
                let mean_spent = earlier.map_or(0.0, |earlier| earlier.mean_spent);
                Self {
                    rate,
                    known,
                    calm,
                    age: 0.0,
                    caution: *CAUTION.start(),
                    mean_spent,
                    saturated: false,
                }
            }
        }
    }

    /// What is guessed when live bytes have pushed the rate down. More may be on their way, so the
    /// fast start has to be earned first.
    pub fn crowded(rate: Rate) -> Self {
        Self { mean_spent: 1.0, ..Self::after(None, rate) }
    }

    /// Harm went on while no more than `rate` got through, although more was allowed. A page cache
    /// may have hidden that for a while, and would again.
    pub fn saturate(&mut self, rate: Rate) {
        self.rate = self.rate.min(rate);
        self.known = self.known.min(rate * NEAR);
        self.saturated = true;
    }

    /// After a cut there is much to find out again.
    pub fn confirm(&mut self) {
        self.grow_cautious();
        self.age = self.age.min(YOUTH);
    }

    /// Counts a step. `spent` is its burn as a share of the setpoint.
    pub fn pass(&mut self, spent: f64) {
        self.mean_spent += (spent.min(WORST) - self.mean_spent) * MEAN_WEIGHT;
        self.mean_spent = self.mean_spent.min(WORST_MEAN);
        self.calm += (1.0 - spent).max(0.0);
        self.age += 1.0;
        self.caution = (self.caution * FADING).max(*CAUTION.start());
    }

    /// How much one more step's evidence counts, from 1 down. Like a running mean, the rate then
    /// comes to rest, and its gate needs few writes.
    fn novelty(self) -> f64 {
        (1.0 / (1.0 + self.age / YOUTH)).max(LEAST_NOVELTY)
    }

    /// The share of the PID's gain to use. A budget that is being overspent brings all of it back
    /// for a fall, and leaves none for a rise.
    pub fn gain(self, falling: bool) -> f64 {
        let overspent = self.mean_spent.max(1.0).powi(2);
        match falling {
            true => (self.novelty() * overspent).min(1.0),
            false => self.novelty() * (2.0 - self.mean_spent).clamp(0.0, 1.0),
        }
    }

    /// The share of the fast start to use beyond the known rate: none just after harm, or while
    /// the budget is being spent.
    pub fn boldness(self) -> f64 {
        let unspent = (1.0 - (self.mean_spent / THRIFT).powi(2)).max(0.0);
        let warranted = (self.rate / WARRANTED.1).max(WARRANTED.0);
        let caution = if self.saturated { SATURATED } else { self.caution.min(warranted) };
        (self.calm / caution).powi(3).min(unspent * self.novelty().sqrt())
    }

    /// Whether it has stood for long enough to be worth coming back to.
    pub fn is_tried(self) -> bool {
        self.age >= YOUTH / 2.0
    }

    fn grow_cautious(&mut self) {
        self.caution = (self.caution * 2.0).min(*CAUTION.end());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate::mb_per_second(50.0);

    fn calm_until_bold(knee: &mut Knee) -> usize {
        let mut step = |_: &usize| {
            knee.pass(0.0);
            knee.boldness() >= knee.novelty().sqrt()
        };
        (1..).find(&mut step).unwrap()
    }

    #[test]
    fn each_try_that_does_harm_is_followed_by_a_longer_wait() {
        let mut knee = Knee::after(None, RATE);
        let waits = [(); 3].map(|()| {
            let waited = calm_until_bold(&mut knee);
            knee = Knee::after(Some(knee), RATE);
            waited
        });
        assert!(waits[0] <= 4 && waits[1] > waits[0] && waits[2] > waits[1], "{waits:?}");
        knee.pass(0.0);
        knee.pass(0.0);
        assert_eq!(calm_until_bold(&mut Knee::after(Some(knee), RATE * 2.0)), waits[0]);
    }

    #[test]
    fn a_long_bad_spell_at_a_low_rate_is_soon_forgotten() {
        let mut knee = Knee::after(None, RATE / 20.0);
        for _ in 0..600 {
            knee.pass(100.0);
            knee.confirm();
        }
        (0..60).for_each(|_| knee.pass(0.0));
        assert!(knee.boldness() > 0.25, "{knee:?}");
    }

    #[test]
    fn nothing_is_tried_while_the_budget_is_being_spent() {
        let mut knee = Knee::after(None, RATE);
        (0..600).for_each(|step| knee.pass(if step % 7 == 0 { 7.0 } else { 0.0 }));
        assert_eq!((knee.boldness(), knee.novelty()), (0.0, LEAST_NOVELTY));
    }
}
