//! The one place that reads the monotonic clock.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use crate::units::{Moment, Reading};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Tasks that wait for the same period wake together.
pub fn next_multiple_of(period: Duration) -> tokio::time::Instant {
    next_multiple_after(Duration::ZERO, period)
}

/// The same, with each multiple put off by `offset`.
pub fn next_multiple_after(offset: Duration, period: Duration) -> tokio::time::Instant {
    let periods = START.elapsed().saturating_sub(offset).div_duration_f64(period).floor() + 1.0;
    (*START + offset + period.mul_f64(periods)).into()
}

/// The processor time that this thread has used.
pub fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

pub fn now() -> Moment {
    Moment(START.elapsed())
}

/// Stamps a value that has just been read.
pub fn stamp<T>(value: T) -> Reading<T> {
    Reading { at: now(), value }
}
