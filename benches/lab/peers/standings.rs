//! Runs the field over one course, and sums up.

use std::{fmt::Write, time::Duration};

use flyball::units::Rate;
use itertools::Itertools;

use super::{
    Field, Options,
    course::Course,
    race::{self, Distance, Outcome},
    rival::Rival,
    sweep::{self, Sweep},
    venue::Venue,
};
use crate::trial::megabytes;

const TOOLS: [Rival; 4] =
    [Rival::Topicctl, Rival::Autothrottle, Rival::CruiseControl, Rival::Confluent];
/// How many rungs a swept setting goes down if its runs turn out unsafe.
const SECOND_CHANCES: usize = 6;

pub struct Standings {
    pub course: Course,
    /// flyball is first.
    pub entries: Vec<Entry>,
}

pub struct Entry {
    pub rival: Rival,
    pub runs: Vec<Outcome>,
}

impl Standings {
    pub fn of(course: &Course, venue: &mut dyn Venue, options: &Options) -> Self {
        let flyball = Entry::run(course, Rival::Flyball, venue, options);
        let rivals = Self::rivals(course, flyball.speed(), venue, options);
        Self { course: course.clone(), entries: [flyball].into_iter().chain(rivals).collect() }
    }

    /// flyball's `speed` tells the sweeps where to begin.
    fn rivals(
        course: &Course,
        speed: Rate,
        venue: &mut dyn Venue,
        options: &Options,
    ) -> Vec<Entry> {
        let guess = if course.peak.is_some() { speed / 2.0 } else { speed };
        let tell = |rival: Rival, outcome: &Outcome| options.tell(course, rival, outcome);
        let mut entries = Vec::new();
        let (moves, mirrors) = (!course.cargo.routes.is_empty(), course.has_mirror());
        let (mut sweep, mut rivals) = (Sweep { course, venue, tell: &tell }, Vec::new());
        let runs = |field| options.against.contains(&field);
        if runs(Field::Fixed) && moves != mirrors {
            rivals.extend(if moves {
                sweep.best_pair(guess)
            } else {
                sweep.best_rate(guess, Rival::Quota)
            });
        }
        if runs(Field::Throttle) && !mirrors {
            rivals.extend(sweep.best_rate(guess / 1.5, |rate| Rival::Stock(Some(rate))));
        }
        rivals.extend(runs(Field::Unlimited).then_some(Rival::Stock(None)));
        rivals.extend(TOOLS.into_iter().filter(|_| runs(Field::Laws) && !mirrors));
        for rival in rivals {
            let mut entry = Entry::run(course, rival, venue, options);
            for _ in 0..SECOND_CHANCES {
                let Some(lower) = sweep::step_down(entry.rival).filter(|_| !entry.is_safe()) else {
                    break;
                };
                entry = Entry::run(course, lower, venue, options);
            }
            entries.push(entry);
        }
        entries
    }

    /// The best safe fixed pair, or for a mirror the best safe fixed quota.
    pub fn best_fixed(&self) -> Option<&Entry> {
        let is_fixed = |entry: &&Entry| matches!(entry.rival, Rival::Pair(..) | Rival::Quota(_));
        self.entries.iter().find(is_fixed).filter(|entry| entry.is_safe())
    }

    pub fn ratio_to(&self, entry: &Entry) -> f64 {
        self.entries[0].speed() / entry.speed()
    }

    pub fn table(&self) -> String {
        let mut table = format!(
            "### {}\n\n| | MB/s | Slow requests, % | In the worst phase | Safe runs | flyball is |\n{}|\n",
            self.course.name,
            "|---".repeat(6),
        );
        for entry in &self.entries {
            let safe = entry.runs.iter().filter(|run| run.is_safe()).count();
            let partly = if entry.runs.iter().all(|run| run.finished) { "" } else { " †" };
            _ = writeln!(
                table,
                "| {} | {}{partly} | {} | {} | {safe} of {} | {:.2}x |",
                entry.rival,
                entry.spread(1, |run| Some(megabytes(run.speed.bytes_per_second()))),
                entry.spread(2, |run| Some(run.slow * 100.0)),
                entry.spread(2, |run| Some(run.worst_phase * 100.0)),
                entry.runs.len(),
                self.ratio_to(entry),
            );
        }
        format!("{table}\n{}\n", self.remarks().join(" "))
    }

    fn remarks(&self) -> Vec<String> {
        let flyball = &self.entries[0];
        let seconds = |what: &str, of: &dyn Fn(&Outcome) -> Option<Duration>| {
            format!("{what}: {} s.", flyball.spread(0, |run| Some(of(run)?.as_secs_f64())))
        };
        let start = self.best_fixed().filter(|_| self.course.peak.is_none()).map(|fixed| {
            seconds("To 80% of the fixed rate", &|run| run.time_to(fixed.speed() * 0.8))
        });
        let peak =
            self.course.peak.map(|_| seconds("Within a peak's budget after", &|it| it.peak_mended));
        let mirror =
            self.course.has_mirror().then(|| seconds("Mirror in step after", &|it| it.mirror_took));
        let writes = flyball.spread(0, |run| Some(run.writes_a_minute));
        let always = [
            seconds("flyball took", &|run| Some(run.took)),
            format!("Rate writes a minute: {writes}."),
        ];
        always.into_iter().chain([start, peak, mirror].into_iter().flatten()).collect()
    }
}

impl Entry {
    fn run(course: &Course, rival: Rival, venue: &mut dyn Venue, options: &Options) -> Self {
        let whole = rival == Rival::Flyball || options.simulated;
        let runs = (0..options.runs).map(|_| {
            let distance = if whole { Distance::Whole } else { Distance::Part };
            let outcome = race::run(course, rival, distance, venue);
            options.tell(course, rival, &outcome);
            outcome
        });
        Self { rival, runs: runs.collect() }
    }

    /// The run of median speed.
    pub fn typical(&self) -> &Outcome {
        self.runs.iter().sorted_by_key(|run| run.speed).collect_vec()[self.runs.len() / 2]
    }

    pub fn speed(&self) -> Rate {
        self.typical().speed
    }

    pub fn is_safe(&self) -> bool {
        self.runs.iter().filter(|run| run.is_safe()).count() * 2 > self.runs.len()
    }

    /// The median and the range.
    fn spread(&self, digits: usize, of: impl Fn(&Outcome) -> Option<f64>) -> String {
        let values = self.runs.iter().map(|run| of(run).unwrap_or(f64::INFINITY));
        let values = values.sorted_by(f64::total_cmp).collect_vec();
        let median = values[values.len() / 2];
        match values[..] {
            [least, .., most] => format!("{median:.digits$} ({least:.digits$} to {most:.digits$})"),
            _ => format!("{median:.digits$}"),
        }
    }
}
