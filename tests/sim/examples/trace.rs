//! Prints one line for each second of a scenario: `cargo run -p sim --example trace -- peak [SEED]`.

use std::{
    env,
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use flyball::model::{Reason, Write};
use itertools::Itertools;
use sim::{scenarios, world::World};

const A_DAY: f64 = 86_400.0;

fn main() -> ExitCode {
    let mut args = env::args().skip(1);
    let (name, seed) =
        (args.next().unwrap_or_default(), args.next().map_or(Ok(1), |it| it.parse()));
    let scenario = scenarios::ALL.iter().find(|(known, _)| *known == name);
    let (Some((_, scenario)), Ok(seed)) = (scenario, seed) else {
        let names = scenarios::ALL.iter().map(|(name, _)| name).join(", ");
        eprintln!("usage: trace SCENARIO [SEED]\nscenarios: {names}");
        return ExitCode::from(2);
    };
    let mut world = scenario(seed);
    // What led up to a broken promise is worth printing too.
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| world.run(A_DAY)));
    println!(
        "second   MB/s  p99 ms  slow  writes | broker: allowed MB/s, burn, copies/window, reason"
    );
    (0..world.trace.len()).for_each(|second| println!("{}", line(&world, second)));
    let span = world.working();
    let (speed, slow) = (world.speed(span.clone()), world.slow_share(span.clone()) * 100.0);
    let rates = world.writes.iter().filter(|(_, write)| matches!(write, Write::Limit(..)));
    println!("{name}: {} s at {speed}, {slow:.2}% slow, {} rate writes", span.len(), rates.count());
    ExitCode::from(u8::from(outcome.is_err()))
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
