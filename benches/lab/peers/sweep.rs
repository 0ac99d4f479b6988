//! Finds the best safe fixed setting, with hindsight.

use flyball::units::Rate;

use super::{
    course::Course,
    race::{self, Distance, Outcome},
    rival::Rival,
    venue::Venue,
};

/// Rates are tried on a ladder that goes down from the link's speed by this factor a rung.
const RUNG: f64 = 1.1;
const RUNGS: i32 = 48;
const BATCHES: [usize; 5] = [1, 2, 3, 6, 12];

pub struct Sweep<'a> {
    pub course: &'a Course,
    pub venue: &'a mut dyn Venue,
    pub tell: &'a dyn Fn(Rival, &Outcome),
}

impl Sweep<'_> {
    pub fn best_rate(&mut self, guess: Rate, rival: impl Fn(Rate) -> Rival) -> Option<Rival> {
        self.search(guess, RUNGS, &rival).map(|(rung, _)| rival(self.rate(rung)))
    }

    /// A larger batch does more harm at any rate, so it is tried only for as long as that pays.
    pub fn best_pair(&mut self, guess: Rate) -> Option<Rival> {
        let mut best = None::<(Rival, Rate)>;
        for batch in BATCHES.into_iter().filter(|&it| it <= self.course.cargo.routes.len()) {
            let pair = |rate| Rival::Pair(rate, batch);
            let beats = |rung: &i32| best.is_none_or(|(_, speed)| self.rate(*rung) > speed * 1.03);
            let Some(lowest) = (0..RUNGS).take_while(beats).last() else { break };
            if best.is_some() && self.try_out(pair(self.rate(lowest))).is_none() {
                break;
            }
            let found = self.search(guess, lowest + 1, &pair);
            let faster = |&(_, speed): &(_, Rate)| best.is_none_or(|(_, best)| speed > best);
            let Some((rung, speed)) = found.filter(faster) else { break };
            best = Some((pair(self.rate(rung)), speed));
        }
        best.map(|(pair, _)| pair)
    }

    /// The highest safe rung above `end`, and its speed. It looks outwards from `guess`, in
    /// growing strides, and then bisects.
    fn search(
        &mut self,
        guess: Rate,
        mut end: i32,
        rival: &impl Fn(Rate) -> Rival,
    ) -> Option<(i32, Rate)> {
        let (mut start, mut stride, mut best) = (0, 2, None);
        let mut rung = (0..end).find(|&rung| self.rate(rung) <= guess).unwrap_or(end - 1);
        while start < end {
            if !(start..end).contains(&rung) {
                rung = (start + end) / 2;
            }
            match self.try_out(rival(self.rate(rung))) {
                Some(speed) => (end, best, rung) = (rung, Some((rung, speed)), rung - stride),
                None => (start, rung) = (rung + 1, rung + stride),
            }
            stride *= 2;
        }
        best
    }

    /// Its speed, if it is safe.
    fn try_out(&mut self, rival: Rival) -> Option<Rate> {
        let outcome = race::run(self.course, rival, Distance::Trial, self.venue);
        (self.tell)(rival, &outcome);
        outcome.is_safe().then_some(outcome.speed)
    }

    fn rate(&self, rung: i32) -> Rate {
        let top = self.course.disk.map_or(self.course.fastest_link(), |disk| disk.rate * 4.0);
        top / RUNG.powi(rung)
    }
}

/// The same setting one rung lower, for when its longer runs turn out unsafe.
pub fn step_down(rival: Rival) -> Option<Rival> {
    match rival {
        Rival::Stock(Some(rate)) => Some(Rival::Stock(Some(rate / RUNG))),
        Rival::Pair(rate, batch) => Some(Rival::Pair(rate / RUNG, batch)),
        Rival::Quota(rate) => Some(Rival::Quota(rate / RUNG)),
        _ => None,
    }
}
