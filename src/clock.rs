//! The one place that reads the monotonic clock.

use std::{sync::LazyLock, time::Instant};

use crate::units::{Moment, Reading};

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn start() -> Instant {
    *START
}

pub fn now() -> Moment {
    Moment(START.elapsed())
}

/// Stamps a value that has just been read.
pub fn stamp<T>(value: T) -> Reading<T> {
    Reading { at: now(), value }
}
