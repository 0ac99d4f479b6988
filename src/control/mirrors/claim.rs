//! What flows ask of one client id's quota.

use std::{collections::BTreeMap, time::Duration};

use derive_more::AddAssign;

use super::pacer::Mode;
use crate::{
    model::{BrokerId, QuotaEntity, RequestSize},
    units::{Bytes, Rate},
};

/// No quota is lower: it passes a default producer batch every second.
const LEAST: Rate = Rate::mb_per_second(0.02);
/// A quota must pass one request in this long. The mute that follows can be some seconds longer.
const ONE_PRODUCE: Duration = Duration::from_secs(1);
const ONE_FETCH: Duration = Duration::from_secs(2);
/// At rest it must pass the largest request too, as a backlog can come while flyball is away. A
/// quiet producer bursts through its window, and each mute is then longer than the one before.
const ONE_PRODUCE_AT_REST: Duration = Duration::from_millis(800);
const ONE_FETCH_AT_REST: Duration = Duration::from_secs(4);
/// A fetch quota that only backs up a producer quota is this much looser, so that one binds.
const BACKUP_SLACK: f64 = 1.25;

#[derive(Clone, Debug)]
pub struct Claim {
    pub entity: QuotaEntity,
    pub role: Role,
    pub size: RequestSize,
    pub mode: Mode,
    pub needs: BTreeMap<Option<BrokerId>, Need>,
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Produce,
    Fetch { backs_up: bool, largest_batch: Bytes },
}

/// What should pass one broker.
#[derive(Clone, Copy, Debug, Default, AddAssign)]
pub struct Need {
    pub wanted: Rate,
    pub baseline: Rate,
    pub floor: Rate,
    /// A rate that can be left unattended.
    pub safe: Rate,
    pub partitions: u32,
    pub lagging: u32,
    pub backlog: Bytes,
}

impl Claim {
    /// Flows that share a bucket get the sum of their needs.
    pub fn joined(mut self, other: Option<Self>) -> Self {
        let Some(other) = other else { return self };
        self.mode = self.mode.max(other.mode);
        for (broker, need) in other.needs {
            *self.needs.entry(broker).or_default() += need;
        }
        self
    }

    /// The quota that gives the busiest broker this part of its need.
    pub fn value_for(&self, part: fn(&Need) -> Rate) -> Rate {
        let value = |need| (part(need) * self.slack()).max(self.unmuting(need));
        self.needs.values().map(value).fold(LEAST, Rate::max)
    }

    fn unmuting(&self, need: &Need) -> Rate {
        let (paced, at_rest) = match self.role {
            Role::Produce => (ONE_PRODUCE, ONE_PRODUCE_AT_REST),
            Role::Fetch { .. } => (ONE_FETCH, ONE_FETCH_AT_REST),
        };
        let is_quiet = matches!(self.mode, Mode::Resting | Mode::Stopped | Mode::Blind);
        let partitions = if is_quiet { need.partitions } else { 0 };
        (self.request(need) / paced).max(self.full_request(partitions) / at_rest)
    }

    fn full_request(&self, partitions: u32) -> Bytes {
        Bytes(self.size.of_partition.0.saturating_mul(partitions.into())).min(self.size.in_all)
    }

    pub fn slack(&self) -> f64 {
        if matches!(self.role, Role::Fetch { backs_up: true, .. }) { BACKUP_SLACK } else { 1.0 }
    }

    /// The largest request to expect.
    pub fn request(&self, need: &Need) -> Bytes {
        let expected = self.full_request(need.lagging).min(need.backlog);
        match self.role {
            Role::Produce => expected,
            // A batch that is larger than the whole window would be refused for ever.
            Role::Fetch { largest_batch, .. } => expected.max(largest_batch),
        }
    }
}
