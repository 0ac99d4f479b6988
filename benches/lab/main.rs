//! Measures flyball on real Kafka, judged by Kafka's Java producer.
//!
//! `cargo bench --bench lab -- NAME...` runs the named scenarios in that order, and no name runs
//! them all. `-- peers --help` tells of the comparison with other tools. With `LAB_TRACE=1` each copy is also printed second by second, with flyball's log.

mod adopt;
mod demo;
mod machine;
mod mirrors;
mod peers;
mod plans;
mod soak;
mod stage;
mod surge;
mod takeover;
mod trial;
mod window;

use std::process::ExitCode;

use clap::Parser;
use itertools::Itertools;
use lab::Mode::{Dedicated, Distributed};

use self::{Scenario::*, machine::Theft, stage::Stage, trial::SECOND};

enum Scenario {
    /// Runs on the standard cluster, which takes minutes to warm up and so is shared.
    Staged(fn(&Stage)),
    Apart(fn()),
}

const SCENARIOS: &[(&str, Scenario)] = &[
    ("adopt", Staged(adopt::stock_move)),
    ("live-writes", Staged(adopt::live_writes)),
    ("stock-alone", Staged(adopt::stock_alone)),
    ("surge", Staged(surge::live_load)),
    ("move", Staged(|stage| window::own_plan(stage, &[]))),
    ("fetchers", Staged(|stage| window::own_plan(stage, &["--raise-fetchers-to", "8"]))),
    ("park", Staged(window::parked)),
    ("lagging-group", Apart(surge::lagging_group)),
    ("drain", Apart(plans::drain)),
    ("tiny-partitions", Apart(plans::tiny_partitions)),
    ("mirror-backlog", Apart(mirrors::drain::backlog)),
    ("mirror-outage", Apart(|| mirrors::drain::outage(Dedicated))),
    ("connect-outage", Apart(|| mirrors::drain::outage(Distributed))),
    ("mirror-incidents", Apart(|| mirrors::incidents::run(Dedicated))),
    ("connect-incidents", Apart(|| mirrors::incidents::run(Distributed))),
    ("connect-budget", Apart(mirrors::budget::run)),
    ("takeover", Apart(takeover::run)),
    ("soak", Apart(soak::run)),
    ("demo", Apart(demo::run)),
];

fn main() -> ExitCode {
    let names = SCENARIOS.iter().map(|&(name, _)| name.to_owned()).collect_vec();
    // Cargo adds `--bench`.
    let asked = std::env::args().skip(1).filter(|arg| arg != "--bench").collect_vec();
    if asked.first().is_some_and(|name| name == "peers") {
        peers::run(&peers::Options::parse_from(asked));
        return ExitCode::SUCCESS;
    }
    let find = |name: &String| SCENARIOS.iter().find(|(known, _)| known == name);
    let chosen: Option<Vec<_>> =
        if asked.is_empty() { &names } else { &asked }.iter().map(find).collect();
    let Some(chosen) = chosen else {
        eprintln!("the scenarios are: {}", names.join(", "));
        return ExitCode::from(2);
    };
    let mut stage = None;
    for (name, scenario) in chosen {
        println!("== {name}");
        let theft = Theft::from_now();
        match scenario {
            Staged(run) => {
                run(stage.get_or_insert_with(|| Stage::start(400 * lab::MB, SECOND * 150)))
            }
            Apart(run) => {
                stage = None;
                run();
            }
        }
        println!("the machine's host withheld {:.1}% of its processor time", 100.0 * theft.share());
    }
    ExitCode::SUCCESS
}
