//! What flows ask of one client id's quota.

use std::time::Duration;

use derive_more::Add;
use itertools::Itertools;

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
    /// By broker, in order. `None` is one not yet chosen.
    pub needs: Vec<(Option<BrokerId>, Need)>,
}

#[derive(Clone, Copy, Debug)]
pub enum Role {
    Produce,
    Fetch { backs_up: bool, largest_batch: Bytes },
}

/// What should pass one broker.
#[derive(Clone, Copy, Debug, Default, Add)]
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

/// The quotas that give the busiest broker each part of its need.
#[derive(Clone, Copy, Debug)]
pub struct Levels {
    pub wanted: Rate,
    pub baseline: Rate,
    pub floor: Rate,
    pub safe: Rate,
    /// The largest request to expect.
    pub request: Bytes,
}

impl Claim {
    /// Flows that share a bucket get the sum of their needs.
    pub fn joined(self, other: Option<Self>) -> Self {
        let Some(other) = other else { return self };
        let both =
            self.needs.into_iter().merge_join_by(other.needs, |one, other| one.0.cmp(&other.0));
        let needs = both.map(|either| either.reduce(|one, other| (one.0, one.1 + other.1)));
        Self { mode: self.mode.max(other.mode), needs: needs.collect(), ..self }
    }

    pub fn levels(&self) -> Levels {
        let needs = || self.needs.iter().map(|(_, need)| need);
        let request = needs().map(|need| self.request(need)).max().unwrap_or_default();
        let least = self.unmuting(request, needs().map(|need| need.partitions).max().unwrap_or(0));
        let level = |part: fn(&Need) -> Rate| {
            (needs().map(part).max().unwrap_or_default() * self.slack()).max(least)
        };
        Levels {
            wanted: level(|need| need.wanted),
            baseline: level(|need| need.baseline),
            floor: level(|need| need.floor),
            safe: level(|need| need.safe),
            request,
        }
    }

    fn unmuting(&self, request: Bytes, partitions: u32) -> Rate {
        let (paced, at_rest) = match self.role {
            Role::Produce => (ONE_PRODUCE, ONE_PRODUCE_AT_REST),
            Role::Fetch { .. } => (ONE_FETCH, ONE_FETCH_AT_REST),
        };
        let is_quiet = matches!(self.mode, Mode::Resting | Mode::Stopped | Mode::Blind);
        let largest = self.full_request(if is_quiet { partitions } else { 0 });
        (request / paced).max(largest / at_rest).max(LEAST)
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
