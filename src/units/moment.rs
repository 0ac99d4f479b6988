use std::{ops::Add, time::Duration};

/// A point on this process's monotonic clock, counted from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Duration);

impl Moment {
    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.saturating_sub(earlier.0)
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0 + span)
    }
}

/// A value and when it was true.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading<T> {
    pub at: Moment,
    pub value: T,
}

impl<T> Reading<T> {
    /// The value, unless it is older than `limit`.
    pub fn fresh(&self, now: Moment, limit: Duration) -> Option<&T> {
        (now.since(self.at) <= limit).then_some(&self.value)
    }
}
