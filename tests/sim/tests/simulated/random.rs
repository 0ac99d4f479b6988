//! Random clusters, loads and faults. `SEEDS=5000..6000` runs other seeds than the usual ones.

use std::{env, ops::Range, panic, sync::Mutex, thread};

use sim::chaos::Chaos;

const USUAL: Range<u64> = 0..300;
/// Those beyond the usual ones.
const ONCE_FAILED: &[u64] = &[
    309, 316, 332, 341, 343, 354, 372, 404, 414, 450, 499, 631, 662, 703, 757, 798, 825, 1065,
    1107, 1163, 1164, 1395, 2688, 2732, 2955, 2967, 2974, 3175, 3480, 4497, 4822, 4942, 5288, 5891,
    6180, 6235, 6913, 7048, 7796, 9291, 10216, 11172, 11337, 12117, 14242, 14388, 15465, 15537,
    15953, 17792, 17821, 20099, 20994, 29309, 29446, 35018, 35827, 37068, 39488, 41501, 41801,
    43003, 45732, 49182, 51988, 54370, 54895, 55900, 59574, 62202, 64341, 65138, 68318, 75416,
    79635, 82216, 84745, 86263, 87747, 92021, 96321, 97398, 99593,
];

fn seeds() -> Range<u64> {
    let Ok(range) = env::var("SEEDS") else { return USUAL };
    let ends = range.split_once("..").and_then(|(from, to)| from.parse().ok().zip(to.parse().ok()));
    let (from, to) = ends.expect("SEEDS is a range such as 0..100");
    from..to
}

fn breaks_a_promise(&seed: &u64) -> bool {
    let failed = panic::catch_unwind(|| Chaos::new(seed).run()).is_err();
    if failed {
        eprintln!("replay it with: cargo run -p sim --example trace -- random {seed}");
    }
    failed
}

/// Runs them on every core.
fn assert_all_pass(seeds: impl Iterator<Item = u64> + Send) {
    let seeds = Mutex::new(seeds);
    let work = || {
        let drawn = std::iter::from_fn(|| seeds.lock().unwrap().next());
        Vec::from_iter(drawn.filter(breaks_a_promise))
    };
    let failed = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        Vec::from_iter(workers.into_iter().flat_map(|worker| worker.join().unwrap()))
    });
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

#[test]
fn seeds_that_once_failed_pass() {
    assert_all_pass(ONCE_FAILED.iter().copied());
}

#[test]
fn the_promises_hold_whatever_happens() {
    assert_all_pass(seeds());
}
