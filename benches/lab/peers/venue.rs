//! What a race needs of a cluster, real or simulated.

use std::{ops::Range, time::Duration};

use flyball::units::{Bytes, Rate};
use lab::BrokerId;

/// A cluster that is set up for one course. Time counts from [`Venue::reset`].
pub trait Venue {
    /// Takes back all that the last race did, and waits until the brokers have forgotten it.
    fn reset(&mut self, with_flyball: bool);
    fn now(&self) -> Duration;
    fn wait(&mut self, span: Duration);
    /// The share of the course's peak that is written from now on.
    fn set_peak(&mut self, share: f64);

    /// Lists the whole cargo, as the stock tool does.
    fn list_cargo(&mut self);
    fn throttle(&mut self, broker: BrokerId, rate: Rate);
    fn submit(&mut self, partitions: &[usize]);
    /// `flyball move`, with the whole cargo.
    fn hand_over(&mut self);
    /// Lets the mirror at its backlog, perhaps with this producer quota for each of its tasks.
    fn start_mirror(&mut self, quota: Option<Rate>);

    fn progress(&self) -> Progress;
    fn felt(&self, span: Range<Duration>, limit: Duration) -> Felt;
    /// How often flyball has changed the rates of the broker that it changed most.
    fn rate_writes(&self) -> usize;
}

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub copies: Vec<Copy>,
    pub mirrored: Bytes,
    pub mirror_caught_up: bool,
}

/// One partition of the cargo.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copy {
    pub copied: Bytes,
    pub in_sync: bool,
}

/// Live requests, and how many of them took longer than a limit.
#[derive(Clone, Copy, Debug, Default, derive_more::Add, derive_more::Sum)]
pub struct Felt {
    pub all: usize,
    pub slow: usize,
}

impl Felt {
    pub fn share(self) -> f64 {
        self.slow as f64 / self.all.max(1) as f64
    }
}
