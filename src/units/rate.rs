use std::{
    cmp::Ordering,
    fmt,
    iter::Sum,
    ops::{Add, AddAssign, Div, Mul},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::Bytes;

/// Bytes per second: always finite and never negative, so it has a total order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "f64")]
pub struct Rate(f64);

impl Rate {
    pub const ZERO: Self = Self(0.0);
    /// Far above any link; stands for "no limit".
    pub const MAX: Self = Self(1e15);

    /// Saturates, and takes NaN as zero.
    pub const fn new(bytes_per_second: f64) -> Self {
        if bytes_per_second > 0.0 { Self(bytes_per_second.min(Self::MAX.0)) } else { Self::ZERO }
    }

    pub const fn mb_per_second(megabytes: f64) -> Self {
        Self::new(megabytes * 1e6)
    }

    pub const fn bytes_per_second(self) -> f64 {
        self.0
    }

    pub fn distance(self, other: Self) -> Self {
        Self((self.0 - other.0).abs())
    }

    pub fn saturating_sub(self, other: Self) -> Self {
        Self::new(self.0 - other.0)
    }
}

impl From<f64> for Rate {
    fn from(bytes_per_second: f64) -> Self {
        Self::new(bytes_per_second)
    }
}

impl Eq for Rate {}

impl Ord for Rate {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

impl PartialOrd for Rate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Add for Rate {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.0 + other.0)
    }
}

impl AddAssign for Rate {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Rate {
    fn sum<I: Iterator<Item = Self>>(rates: I) -> Self {
        rates.fold(Self::ZERO, Add::add)
    }
}

impl Mul<f64> for Rate {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self::new(self.0 * factor)
    }
}

impl Mul<Duration> for Rate {
    type Output = Bytes;

    fn mul(self, span: Duration) -> Bytes {
        Bytes((self.0 * span.as_secs_f64()) as u64)
    }
}

impl Div<f64> for Rate {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        Self::new(self.0 / divisor)
    }
}

/// The ratio of two rates. A divisor under one byte a second counts as one, so it is finite.
impl Div for Rate {
    type Output = f64;

    fn div(self, other: Self) -> f64 {
        self.0 / other.0.max(1.0)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}/s", Bytes(self.0 as u64)))
    }
}
