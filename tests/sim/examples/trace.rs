//! Prints a line for each second of a scenario: `cargo run -p sim --example trace -- peak [SEED]`.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use flyball::model::{Reason, Write};
use itertools::Itertools;
use sim::{chaos::Chaos, scenarios, world::World};

const A_DAY: f64 = 86_400.0;

fn main() -> ExitCode {
    let mut args = env::args().skip(1);
    let name = args.next().unwrap_or_default();
    let seed = args.next().map_or(Ok(1), |seed| seed.parse());
    let scenario = scenarios::ALL.iter().find(|(known, _)| *known == name);
    let kept = match (scenario, seed) {
        (Some((_, scenario)), Ok(seed)) => {
            let mut world = scenario(seed);
            let kept = keeps_promises(|| world.run(A_DAY));
            print_trace(&world);
            kept
        }
        (None, Ok(seed)) if name == "random" => {
            let mut chaos = Chaos::new(seed);
            let kept = keeps_promises(|| chaos.run());
            print_trace(&chaos.world);
            chaos.world.writes.iter().for_each(|(at, write)| println!("{at:.2} s: {write:?}"));
            chaos.story.iter().for_each(|line| println!("{line}"));
            kept
        }
        _ => {
            let names = scenarios::ALL.iter().map(|(name, _)| name).join(", ");
            eprintln!("usage: trace SCENARIO [SEED]\nscenarios: {names}, random");
            return ExitCode::from(2);
        }
    };
    if kept { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What led up to a broken promise is worth printing too.
fn keeps_promises(run: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(run)).is_ok()
}

fn print_trace(world: &World) {
    println!("second   MB/s  p99 ms  slow  writes | broker: allowed, burn, copies/window, reason");
    (0..world.trace.len()).for_each(|second| println!("{}", line(world, second)));
    let span = world.working();
    let (speed, slow) = (world.speed(span.clone()), world.slow_share(span.clone()) * 100.0);
    let rates = world.writes.iter().filter(|(_, write)| matches!(write, Write::Limit(..)));
    println!("{} s at {speed}, {slow:.2}% slow, {} rate writes", span.len(), rates.count());
}

fn line(world: &World, second: usize) -> String {
    let span = || second..second + 1;
    let decision = &world.trace[second].decision;
    let busy = decision.headroom.iter().filter(|(_, it)| it.reason != Reason::Idle);
    let brokers = busy.map(|(node, headroom)| {
        let pacing =
            decision.pacing.get(&node.broker).filter(|_| node.cluster == world.plant.home.id);
        let allowed = pacing.map_or(headroom.allowance, |it| it.allowed).bytes_per_second() / 1e6;
        let copies = pacing.map_or("-".into(), |it| format!("{}/{}", it.copying, it.window));
        let reason = pacing.map_or(&headroom.reason, |it| &it.reason);
        format!(
            "{}: {allowed:5.1} {:4.1} {copies} {:<12}",
            node.broker,
            headroom.burn,
            format!("{reason:?}")
        )
    });
    format!(
        "{second:6} {:6.1} {:7.0} {:4.0}% {:7} | {}",
        world.speed(span()).bytes_per_second() / 1e6,
        world.latencies(span()).p99() * 1e3,
        world.slow_share(span()) * 100.0,
        world.writes.iter().filter(|(at, _)| *at as usize == second).count(),
        brokers.format(" | "),
    )
}
