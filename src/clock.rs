//! The one place that reads the monotonic clock.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use crate::units::{Moment, Reading};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Tasks that wait for the same period wake together.
pub fn next_multiple_of(period: Duration) -> tokio::time::Instant {
    let periods = START.elapsed().div_duration_f64(period).floor() + 1.0;
    (*START + period.mul_f64(periods)).into()
}

pub fn now() -> Moment {
    Moment(START.elapsed())
}

/// Stamps a value that has just been read.
pub fn stamp<T>(value: T) -> Reading<T> {
    Reading { at: now(), value }
}
