//! Wall-clock intervals, and waiting for conditions.

use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer};

/// A stretch of wall-clock time, which Rust and the referee share.
pub type Interval = Range<SystemTime>;

/// How long to wait for something that should happen soon, allowing for a starved machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

const POLL: Duration = Duration::from_millis(100);

/// Polls until `condition` holds, for at most [`PATIENCE`].
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    wait_until_within(PATIENCE, what, condition);
}

/// Polls until `condition` holds, for at most `limit`.
#[track_caller]
pub fn wait_until_within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(limit, what, || condition().then_some(()));
}

/// Polls until `attempt` gives a value, for at most `limit`.
#[track_caller]
pub fn wait_for<T>(limit: Duration, what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(started.elapsed() < limit, "waited {limit:?} in vain until {what}");
        sleep(POLL);
    }
}

pub(crate) fn to_micros(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).expect("a time after 1970").as_micros() as u64
}

pub(crate) fn from_micros<'de, D: Deserializer<'de>>(micros: D) -> Result<SystemTime, D::Error> {
    Ok(UNIX_EPOCH + Duration::from_micros(u64::deserialize(micros)?))
}
