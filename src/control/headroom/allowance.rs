//! One broker's allowance: the PID's steps, and the safeguards around them.

use std::{collections::VecDeque, ops::RangeInclusive, time::Duration};

use super::{
    Load,
    knee::Knee,
    regime::{Memory, Regime},
    stride::{Strain, Stride},
    velocity::{DEADBAND, Velocity},
};
use crate::{
    control::gate::WINDOW,
    model::{FlatOut, Reason},
    units::Rate,
};

/// Where a broker starts when nothing is known of it, and what it eases to when blind.
pub const CONSERVATIVE: Rate = Rate::mb_per_second(2.0);
pub const LEAST: Rate = Rate::mb_per_second(0.2);
const NEAR_LEAST: f64 = 2.0;

/// The most that the log of the rate falls in a step, and rises in a step of the fast start.
const SLEW_DOWN: f64 = 0.2;
const SLEW_UP: f64 = 0.5;
/// The share of its rate on a thread of its own at which a copy goes on behind live partitions.
const ONTO_SHARED: f64 = 0.5;
/// The safe rate falls as about this power of its share of all bytes.
const CROWDING: f64 = 2.0;
/// A mirror that had less than this share of the rate leaves it to the copies when it has caught up.
const SLIGHT: f64 = 0.1;
/// A rate that falls to this share under harm, with no cut, has met a disk behind its cache.
const COLLAPSE: f64 = 0.75;
/// The allowance leads what is really delivered by at most this factor.
const LEAD: f64 = 1.7;
/// Under this rate, fetches are too far apart to tell from a step's bytes whether the limit binds.
const SPARSE: Rate = Rate::mb_per_second(8.0);
/// A transfer's first steps set no knee: creating replicas costs latency at any rate.
const OPENING: usize = 5;
/// Steps of traffic that say what is in use during a lull, when harm is not the transfer's.
const LULL: usize = 20;
/// What a cut leaves of the delivered rate.
const CUT: f64 = 0.35;
/// Steps that a rate must hold to be proven: a page cache hides disk overload for 30 to 60 s.
const PROOF: usize = 60;
/// So beyond what a small cloud disk takes, the rate leads the proven one by only this factor,
/// and a cut is put down to a disk.
const ANY_DISK: Rate = Rate::mb_per_second(130.0);
const UNPROVEN: f64 = 1.25;

#[derive(Clone, Debug)]
pub struct Allowance {
    pub rate: Rate,
    pub pid: Velocity,
    regime: Option<Regime>,
    least: Rate,
    pressing: Rate,
    /// What mirrors that were behind delivered at the last step.
    mirrored: Option<Rate>,
    /// The present regime's. It outlasts the transfer.
    knee: Option<Knee>,
    memory: Memory,
    steps_over: f64,
    stride: Stride,
    /// What each recent step delivered, newest first.
    delivered: VecDeque<Rate>,
}

impl Allowance {
    pub fn starting_at(rate: Rate) -> Self {
        Self {
            rate: rate.max(LEAST),
            pid: Velocity::new(),
            regime: None,
            least: LEAST,
            pressing: Rate::ZERO,
            mirrored: None,
            knee: None,
            steps_over: 0.0,
            memory: Memory::default(),
            stride: Stride::default(),
            delivered: VecDeque::new(),
        }
    }

    /// Traffic is back after a pause. With no harm on record, it may begin where it is told to.
    pub fn resume(&mut self, load: Load) {
        if let Some(start) = load.start.filter(|_| self.knee.is_none()) {
            self.rate = self.rate.max(start);
        }
        self.delivered.push_front(self.rate.min(self.recent()));
    }

    /// Takes in a step's traffic.
    pub fn observe(&mut self, load: Load, ingest: Rate, strain: Strain) {
        self.least = load.least.max(LEAST);
        self.pressing = load.pressing.min(SPARSE);
        self.delivered.push_front(load.delivered);
        self.delivered.truncate(PROOF);
        self.stride.observe(strain, self.most_of_last(2));
        let Load { shares_thread, mirrored, .. } = load;
        let regime = Regime { shares_thread, ingest, has_mirror: mirrored.is_some() };
        let before = *self.regime.get_or_insert(regime);
        if !before.is_like(regime, self.rate) {
            self.change_regime(before, regime);
        }
        if let (Some(freed), None) = (std::mem::replace(&mut self.mirrored, mirrored), mirrored)
            && shares_thread
        {
            self.withhold(freed);
        }
        self.rate = self.rate.max(self.least);
    }

    /// What a mirror's small requests could use, a copy's large fetches have yet to earn.
    fn withhold(&mut self, freed: Rate) {
        if freed > self.rate * SLIGHT {
            self.rate = self.in_use().saturating_sub(freed);
            self.knee = Some(Knee::crowded(self.rate));
            self.stride.change_thread();
        }
    }

    /// Live bytes that arrive push background bytes out at once.
    fn change_regime(&mut self, before: Regime, after: Regime) {
        if let Some(mut knee) = self.knee.filter(|knee| knee.is_tried()) {
            knee.known = self.in_use();
            self.memory.keep(before, knee);
        }
        let lasting = self.knee.filter(|it| it.saturated && before.has_load_like(after, self.rate));
        (self.regime, self.knee) = (Some(after), lasting.or_else(|| self.memory.take(after)));
        if after.shares_thread && !before.shares_thread {
            self.rate = self.rate.min((self.recent() * ONTO_SHARED).max(CONSERVATIVE));
            self.delivered.clear();
            self.stride.change_thread();
        } else if after.shares_thread == before.shares_thread && after.ingest > before.ingest {
            // A transfer that has stalled would otherwise be left with nothing.
            let used = self.in_use().max(self.rate.min(CONSERVATIVE));
            let room = (used + before.ingest) / (used + after.ingest);
            self.rate = used * room.powf(CROWDING).max(0.5);
            self.knee.get_or_insert(Knee::crowded(self.rate));
        }
    }

    /// One step of the PID. `spent` is the burn as a share of its setpoint.
    pub fn steer(&mut self, spent: f64, elapsed: Duration) -> Reason {
        let change = self.pid.step(spent, elapsed);
        self.knee.iter_mut().for_each(|knee| knee.pass(spent));
        let gain = self.knee.map_or(1.0, |knee| knee.gain(spent > 1.0));
        if spent > 1.0 + DEADBAND {
            self.back_off(change, gain);
            return Reason::Steering;
        }
        self.steps_over = 0.0;
        let eagerness = (1.0 - spent).clamp(0.0, self.stride.eagerness());
        let boldness = eagerness * self.knee.map_or(1.0, Knee::boldness);
        let faster = |share: f64| self.rate * (SLEW_UP * self.stride.haste() * share).exp();
        let known = self.knee.map_or(Rate::ZERO, |knee| knee.known);
        let furthest = self.stride.furthest(self.mean_of_last(2).max(self.pressing));
        let fast = faster(eagerness).min(known).max(faster(boldness)).min(furthest);
        let steered = self.rate * (change.max(0.0) * gain).exp();
        let reason = if fast > steered * 1.05 { Reason::Starting } else { Reason::Steering };
        let daring = if self.rate < known { eagerness } else { boldness };
        let provable = (self.mean_of_last(PROOF) * UNPROVEN).max(ANY_DISK);
        if self.raise(fast.max(steered).min(provable), daring) {
            reason
        } else {
            Reason::NotBinding
        }
    }

    fn back_off(&mut self, change: f64, gain: f64) {
        // Harm that lasts is likelier to be flyball's than harm that passes.
        self.steps_over += 1.0;
        self.note_knee(self.in_use());
        let urgency = self.steps_over * (gain * self.steps_over).min(1.0);
        let lowered = self.in_use() * (change * urgency).clamp(-SLEW_DOWN, 0.0).exp();
        self.rate = lowered.max(*self.even(0.0).start()).min(self.rate).max(self.least);
    }

    /// Raises the rate as fast as it is used, for a broker with no live traffic.
    pub fn open_up(&mut self) {
        self.raise(self.rate * SLEW_UP.exp(), 1.0);
    }

    pub fn cut(&mut self) {
        self.steps_over += 1.0;
        self.note_knee(self.in_use());
        if self.in_use() > ANY_DISK {
            let passed = self.most_of_last(1).clamp(self.in_use() / 2.0, self.in_use());
            self.knee.iter_mut().for_each(|knee| knee.saturate(passed));
        }
        let telling = !self.is_near_least();
        self.knee.iter_mut().filter(|_| telling).for_each(Knee::confirm);
        self.rate = (self.in_use() * CUT).max(self.least);
        self.pid.restart();
    }

    /// Whether lowering it further could hardly help. On a slow link, that is a very low rate.
    pub fn is_near_least(&self) -> bool {
        self.rate <= self.least * NEAR_LEAST
    }

    pub fn flat_out(&self) -> Option<FlatOut> {
        self.stride.flat_out()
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
            let (passed, before) = (self.most_of_last(2), self.most_of_last(OPENING));
            let knee = self.knee.insert(Knee::after(self.knee, background));
            if self.steps_over > 1.0 && passed > SPARSE && passed < self.rate.min(before) * COLLAPSE
            {
                knee.saturate(passed);
            }
        }
    }

    fn most_of_last(&self, steps: usize) -> Rate {
        self.delivered.iter().take(steps).copied().max().unwrap_or(self.rate)
    }

    /// Returns whether the allowance is what binds. If not, raising it would only wind it up.
    fn raise(&mut self, to: Rate, boldness: f64) -> bool {
        let ceiling =
            (self.recent() * LEAD.powf(self.stride.haste())).min(*self.even(boldness).end());
        let binding = self.rate < ceiling;
        self.rate = to.min(ceiling).max(self.rate);
        binding
    }

    fn even(&self, boldness: f64) -> RangeInclusive<Rate> {
        if !self.regime.is_some_and(|regime| regime.shares_thread) {
            return Rate::ZERO..=Rate::MAX;
        }
        let mean = self.mean_of_last(self.delivered.len().clamp(1, WINDOW.as_secs() as usize));
        self.stride.even(mean, boldness)
    }

    /// The most delivered lately. One step alone may have caught a pause between fetches.
    fn recent(&self) -> Rate {
        self.most_of_last(3).max(self.pressing)
    }

    /// The part of the allowance that matters: lowering the rest would change nothing.
    fn in_use(&self) -> Rate {
        self.rate.min(self.recent().max(self.mean_of_last(LULL)) * 1.05)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate::mb_per_second(6.0);
    const LIVE: Rate = Rate::mb_per_second(0.4);

    /// The rate after two steps, each of the mirrors' part of the traffic and the live bytes.
    fn after(steps: [(Option<Rate>, Rate); 2]) -> Rate {
        let mut allowance = Allowance::starting_at(RATE);
        for (mirrored, ingest) in steps {
            let load = Load { delivered: RATE, mirrored, shares_thread: true, ..Load::default() };
            allowance.observe(load, ingest, Strain::default());
        }
        allowance.rate
    }

    #[test]
    fn a_copy_on_a_shared_thread_does_not_inherit_a_mirrors_rate() {
        assert_eq!(after([(Some(RATE * 0.75), LIVE), (None, LIVE)]), RATE * 0.25);
        assert_eq!(after([(Some(RATE * 0.05), LIVE), (None, LIVE)]), RATE);
    }

    #[test]
    fn live_bytes_that_rise_while_a_mirror_is_stalled_leave_it_a_rate_to_start_from() {
        let mut allowance = Allowance::starting_at(RATE);
        let load = Load { mirrored: Some(Rate::ZERO), ..Load::default() };
        for ingest in [LIVE, LIVE * 2.0] {
            allowance.observe(load, ingest, Strain::default());
        }
        assert!((CONSERVATIVE / 2.0..CONSERVATIVE).contains(&allowance.rate), "{}", allowance.rate);
    }

    #[test]
    fn a_mirror_makes_way_for_a_rise_in_live_bytes_that_is_noise_to_a_copy() {
        assert!(after([(Some(RATE), LIVE), (Some(RATE), LIVE * 2.0)]) < RATE * 0.9);
        assert_eq!(after([(None, LIVE), (None, LIVE * 2.0)]), RATE);
    }
}
