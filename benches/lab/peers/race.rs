//! One rival's run over one course, and the verdict on it.

use std::time::Duration;

use flyball::{
    control::gate::WINDOW,
    units::{Bytes, Rate},
};
use itertools::Itertools;

use super::{
    course::{Course, Peak},
    rival::{Rival, Runner},
    venue::{Felt, Progress, Venue},
};
use crate::trial::SECOND;

const STEP: Duration = Duration::from_millis(100);
/// The share of live requests that may miss the objective, in all and in any one phase of load.
const BUDGET: f64 = 0.01;
const PHASE_BUDGET: f64 = 0.015;
/// A throttle repeats itself every 11 s, so this much shows what a fixed setting does.
const SAMPLE: Duration = Duration::from_secs(25);
const LONGEST: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Distance {
    /// A sample, or one peak. It is given up once it is sure to be unsafe.
    Trial,
    /// Three of a throttle's windows, or a whole period of load. The rest is taken to go on at the same pace.
    Part,
    Whole,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub speed: Rate,
    pub took: Duration,
    pub finished: bool,
    pub slow: f64,
    pub worst_phase: f64,
    /// The bytes so far, at the end of each second.
    pub totals: Vec<Bytes>,
    pub seconds: Vec<Felt>,
    /// From the start of the first peak to the first five seconds in a row within the budget.
    pub peak_mended: Option<Duration>,
    pub mirror_took: Option<Duration>,
    pub writes_a_minute: f64,
}

struct Race<'a> {
    course: &'a Course,
    distance: Distance,
    venue: &'a mut dyn Venue,
    /// When the first peak begins.
    lead: Duration,
    totals: Vec<Bytes>,
    mirror_took: Option<Duration>,
}

pub fn run(course: &Course, rival: Rival, distance: Distance, venue: &mut dyn Venue) -> Outcome {
    venue.reset(rival == Rival::Flyball);
    let lead = match (course.peak, distance) {
        (Some(peak), Distance::Part | Distance::Whole) => peak.period * 3 / 8,
        // A quota opens with a burst, which a short phase would judge too harshly.
        (Some(peak), Distance::Trial) if course.has_mirror() => peak.period * 3 / 8,
        _ => SAMPLE / 2,
    };
    let mut runner = Runner::start(rival, course, venue);
    let mut race = Race { course, distance, venue, lead, totals: Vec::new(), mirror_took: None };
    loop {
        let (now, progress) = (race.venue.now(), race.venue.progress());
        if race.is_over(now, &progress) {
            race.venue.set_peak(0.0);
            return race.outcome(now, &progress);
        }
        runner.step(race.venue, &progress);
        course.peak.inspect(|peak| race.venue.set_peak(peak.share(now, lead)));
        race.venue.wait(STEP);
    }
}

impl Race<'_> {
    fn is_over(&mut self, now: Duration, progress: &Progress) -> bool {
        if progress.mirror_caught_up {
            self.mirror_took.get_or_insert(now);
        }
        let mut hopeless = false;
        while self.totals.len() < now.as_secs() as usize {
            self.totals.push(self.total(progress));
            hopeless |= self.distance == Distance::Trial && self.is_sure_to_be_unsafe(now);
        }
        hopeless || self.is_done(progress) || now >= self.limit()
    }

    fn is_done(&self, progress: &Progress) -> bool {
        progress.copies.iter().all(|copy| copy.in_sync)
            && self.mirror_took.is_some() == self.course.has_mirror()
    }

    fn limit(&self) -> Duration {
        match (self.distance, self.course.peak) {
            // A page cache hides harm for longer than any sample.
            _ if self.course.disk.is_some() => LONGEST,
            (Distance::Whole, _) => LONGEST,
            (Distance::Part, Some(peak)) => peak.period,
            (Distance::Part, None) => WINDOW * 3,
            (Distance::Trial, Some(peak)) => self.lead + peak.period / 4,
            (Distance::Trial, None) => SAMPLE,
        }
    }

    fn is_sure_to_be_unsafe(&self, now: Duration) -> bool {
        let answered = now.saturating_sub(SECOND);
        let slow = || self.venue.felt(Duration::ZERO..answered, self.course.objective).slow as f64;
        let all = self.course.live.per_second * self.limit().as_secs_f64();
        now.as_secs().is_multiple_of(4) && slow() > all * PHASE_BUDGET
    }

    fn total(&self, progress: &Progress) -> Bytes {
        let copied = progress.copies.iter().map(|copy| copy.copied.min(self.course.cargo.size));
        copied.sum::<Bytes>() + progress.mirrored
    }

    fn outcome(self, took: Duration, progress: &Progress) -> Outcome {
        let second =
            |at| self.venue.felt(SECOND * at..took.min(SECOND * (at + 1)), self.course.objective);
        let seconds = (0..took.as_secs_f64().ceil() as u32).map(second).collect_vec();
        let in_peak = |at: usize| {
            let middle = SECOND * at as u32 + SECOND / 2;
            self.course.peak.is_some_and(|peak| peak.share(middle, self.lead) > 0.0)
        };
        let phases = seconds.iter().copied().enumerate().chunk_by(|&(at, _)| in_peak(at));
        let phases = phases.into_iter().map(|(_, phase)| phase.map(|(_, felt)| felt).sum());
        let phases: Vec<Felt> = phases.collect();
        // The run's end can cut a phase short. It is then too small to judge.
        let judged = phases.iter().filter(|it| it.all as f64 >= self.course.live.per_second * 10.0);
        let slow = match (&phases[..], self.distance) {
            ([quiet, peak, ..], Distance::Trial) => quiet.share() * 0.75 + peak.share() * 0.25,
            _ => phases.iter().copied().sum::<Felt>().share(),
        };
        Outcome {
            speed: self.speed(took, progress),
            took,
            finished: self.is_done(progress),
            slow,
            worst_phase: judged.map(|phase| phase.share()).fold(slow, f64::max),
            peak_mended: self.course.peak.and_then(|peak| self.mended(peak, &seconds)),
            mirror_took: self.mirror_took,
            writes_a_minute: self.venue.rate_writes() as f64 * 60.0 / took.as_secs_f64(),
            totals: self.totals,
            seconds,
        }
    }

    /// A plan is as slow as the destination that has the largest share of its cargo left.
    fn speed(&self, took: Duration, progress: &Progress) -> Rate {
        let cargo = &self.course.cargo;
        let copies = cargo.routes.iter().map(|route| route[1]).zip(&progress.copies);
        let done = copies.into_group_map().into_values().map(|copies| {
            let copied: Bytes = copies.iter().map(|it| it.copied.min(cargo.size)).sum();
            copied.0 as f64 / (cargo.size.0 * copies.len() as u64) as f64
        });
        let all = Bytes(cargo.size.0 * cargo.routes.len() as u64);
        all / took * done.fold(1.0, f64::min) + progress.mirrored / took
    }

    fn mended(&self, peak: Peak, seconds: &[Felt]) -> Option<Duration> {
        let during = seconds.iter().skip(self.lead.as_secs() as usize);
        let during = during.take(peak.period.as_secs() as usize / 4).copied().collect_vec();
        let calm = |run: &[Felt]| run.iter().copied().sum::<Felt>().share() <= BUDGET;
        during.windows(5).position(calm).map(|second| SECOND * second as u32)
    }
}

impl Outcome {
    pub fn is_safe(&self) -> bool {
        self.slow <= BUDGET && self.worst_phase <= PHASE_BUDGET
    }

    /// When it first kept up `rate` for three seconds, counted to the first of them.
    pub fn time_to(&self, rate: Rate) -> Option<Duration> {
        let reached = |run: &[Bytes]| run[3].saturating_sub(run[0]) / (SECOND * 3) >= rate;
        self.totals.windows(4).position(reached).map(|second| SECOND * (second as u32 + 1))
    }
}
