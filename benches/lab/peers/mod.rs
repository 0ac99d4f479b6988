//! flyball and its rivals, one after another over the same courses.

mod backlog;
mod chart;
mod course;
mod race;
mod real;
mod rival;
mod simulated;
mod standings;
mod sweep;
mod venue;

use std::{fs, path::Path};

use clap::{Parser, ValueEnum};
use itertools::Itertools;
use lab::{ClusterSpec, Lab, Link, MB};

use self::{
    course::Course, race::Outcome, real::Real, rival::Rival, simulated::Simulated,
    standings::Standings,
};
use crate::{
    machine::Theft,
    stage::Stage,
    trial::{self, SECOND, megabytes},
};

/// Times flyball and its rivals, and writes a table and charts into `target/tmp/peers`.
#[derive(Parser)]
pub struct Options {
    /// The named courses to run. With none, and nothing drawn, all are.
    courses: Vec<String>,
    /// Also runs this many courses that are drawn at random.
    #[arg(long, default_value_t = 0)]
    drawn: u64,
    /// The seed of the first of those.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Uses the simulator in place of Kafka.
    #[arg(long)]
    simulated: bool,
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Who runs beside flyball. With no value, nobody does.
    #[arg(long, num_args = 0.., value_delimiter = ',', default_value = "fixed,throttle,unlimited,laws")]
    against: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Field {
    /// The best safe fixed pair of rate and batch size, or the best safe quota.
    Fixed,
    /// The best safe `--throttle`.
    Throttle,
    Unlimited,
    /// The laws of other tools.
    Laws,
}

pub fn run(options: &Options) {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    fs::create_dir_all(&folder).expect("the target folder is writable");
    let (mut stage, mut stocked, mut all) = (None, None, Vec::new());
    for course in options.courses() {
        let theft = Theft::from_now();
        let standings = if options.simulated {
            Standings::of(&course, &mut Simulated::new(&course, options.seed), options)
        } else if course.has_mirror() {
            stage = None;
            Standings::of(
                &course,
                &mut Real::set(&two_clusters(&course), &course, &mut None),
                options,
            )
        } else {
            let stage = stage.get_or_insert_with(|| Stage::start(MB, SECOND * 150));
            // Each course brings its own.
            stage.live.set_rate(0.0);
            stage.ballast = None;
            Standings::of(&course, &mut Real::set(&stage.lab, &course, &mut stocked), options)
        };
        if !options.simulated || options.drawn == 0 {
            println!("{}", standings.table());
        } else {
            let (speed, slow) =
                (standings.entries[0].speed(), standings.entries[0].typical().worst_phase);
            let ratio = standings.best_fixed().map_or(f64::NAN, |it| standings.ratio_to(it));
            println!("{}: {speed}, {:.2}% slow, {ratio:.2}x", course.name, slow * 100.0);
        }
        if !options.simulated {
            println!("The host withheld {:.1}% of the processors' time.\n", 100.0 * theft.share());
        }
        let write = |name: &str, text| fs::write(folder.join(name), text).expect("it is writable");
        write(&format!("{}.svg", course.name), chart::svg(&standings));
        write(&format!("{}.md", course.name), standings.table());
        all.push(standings);
    }
    println!("{}\nThe tables and charts are in {}.", summary(&all), folder.display());
}

fn two_clusters(course: &Course) -> Lab {
    let source = ClusterSpec::brokers(1).link(Link::Mbit(1000));
    Lab::builder().cluster(source).cluster(ClusterSpec::brokers(course.brokers())).start()
}

fn summary(all: &[Standings]) -> String {
    let safe = all.iter().filter(|standings| standings.entries[0].is_safe()).count();
    let ratio = |it: &Standings| Some((it.ratio_to(it.best_fixed()?), it.course.name.clone()));
    let ratios = all.iter().filter_map(ratio).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let mut summary = format!("flyball was safe on {safe} of {} courses.", all.len());
    if let Some((worst, name)) = ratios.first() {
        let (tenth, median) = (ratios[ratios.len() / 10].0, ratios[ratios.len() / 2].0);
        summary += &format!(
            " A fixed setting was on {}. To the best, flyball's speed was {median:.2}x at the median, \
             {tenth:.2}x at the lowest tenth and {worst:.2}x at worst, on {name}.",
            ratios.len(),
        );
    }
    summary
}

impl Options {
    fn courses(&self) -> Vec<Course> {
        let known = Course::named();
        let find = |name: &String| {
            let names = known.iter().map(|course| &course.name).join(", ");
            let found = known.iter().find(|course| course.name == *name).cloned();
            found.unwrap_or_else(|| panic!("the courses are: {names}"))
        };
        let drawn = (self.seed..).take(self.drawn as usize);
        let drawn = drawn.map(|seed| Course::drawn(seed, self.simulated));
        let asked = self.courses.iter().map(find).chain(drawn).collect_vec();
        let mut courses = if asked.is_empty() { known } else { asked };
        // The others share one cluster, which takes minutes to warm up.
        courses.sort_by_key(Course::has_mirror);
        courses
    }

    fn tell(&self, course: &Course, rival: Rival, outcome: &Outcome) {
        if !self.simulated || trial::tracing() {
            let Outcome { speed, took, slow, worst_phase, .. } = outcome;
            let (slow, worst) = (slow * 100.0, worst_phase * 100.0);
            println!(
                "{}, {rival}: {speed} for {took:.0?}, {slow:.2}% slow, {worst:.2}% in the worst phase",
                course.name
            );
        }
        if trial::tracing() && rival == Rival::Flyball {
            println!("{course:?}");
            let seconds = outcome.totals.iter().tuple_windows().zip(&outcome.seconds[1..]);
            let seconds = seconds.map(|((before, after), felt)| {
                let copied = megabytes(after.saturating_sub(*before).0 as f64);
                let slow = felt.share() * 100.0;
                if slow > 0.0 { format!("{copied:.0}({slow:.0}%)") } else { format!("{copied:.0}") }
            });
            println!("MB and slow requests each second: {}", seconds.format(" "));
        }
    }
}
