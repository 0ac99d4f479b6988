//! Random clusters, loads and faults. `SEEDS=5000..6000` runs other seeds than the usual ones.

use std::{env, ops::Range, panic};

use sim::chaos::Chaos;

fn seeds() -> Range<u64> {
    let Ok(range) = env::var("SEEDS") else { return 0..16 };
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

#[test]
fn the_promises_hold_whatever_happens() {
    let failed: Vec<_> = seeds().filter(breaks_a_promise).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
