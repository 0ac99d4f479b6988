use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Div},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Rate;

/// An amount of data. Sums saturate, as a broker can report any size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn mb(megabytes: u64) -> Self {
        Self(megabytes * 1_000_000)
    }

    pub const fn mib(mebibytes: u64) -> Self {
        Self(mebibytes << 20)
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    /// How long this much takes at `rate`, if it ever ends.
    pub fn time_at(self, rate: Rate) -> Option<Duration> {
        Duration::try_from_secs_f64(self.0 as f64 / rate.bytes_per_second()).ok()
    }
}

impl Add for Bytes {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Bytes {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl Div<Duration> for Bytes {
    type Output = Rate;

    fn div(self, span: Duration) -> Rate {
        Rate::new(self.0 as f64 / span.as_secs_f64())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&bytesize::ByteSize(self.0).display().si().to_string())
    }
}
