//! How long an owner may act without hearing from the group's coordinator.
//!
//! Kafka cannot fence config writes, so the owner has to stop by itself. The coordinator evicts a
//! member a session after its last heartbeat, or a rebalance timeout into a rebalance that it has
//! not joined. Both are counted here from when a request was *sent*, so a delayed answer or a
//! frozen process can only shorten the lease.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use crate::{clock, model::Scope, units::Moment};

pub(super) const SESSION: Duration = Duration::from_secs(10);
/// Longer than a session, so that the lease outlasts a rebalance that waits for a dead standby.
pub(super) const REBALANCE: Duration = Duration::from_secs(30);
/// Left for a write that was sent in the lease's last instant to land.
const MARGIN: Duration = Duration::from_secs(3);

/// The right to govern a scope, for one term of office.
#[derive(Clone, Debug)]
pub struct Lease {
    scope: Scope,
    /// `None` once the term has ended.
    contact: Arc<Mutex<Option<Contact>>>,
}

/// When the last answered requests were sent.
#[derive(Clone, Copy, Debug)]
struct Contact {
    member: Moment,
    /// The last that also found no rebalance under way.
    stable: Moment,
}

impl Lease {
    /// Whether it is safe to write now. Ask just before each write.
    ///
    /// A lease that ran out while the coordinator was away becomes valid again if the coordinator
    /// turns out to have elected nobody else.
    pub fn is_valid(&self) -> bool {
        self.is_valid_at(clock::now())
    }

    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    pub(super) fn begin(scope: Scope, sent: Moment) -> Self {
        Self { scope, contact: Arc::new(Mutex::new(Some(Contact { member: sent, stable: sent }))) }
    }

    /// A request sent at `sent` was accepted as coming from a member.
    pub(super) fn renew(&self, sent: Moment, stable: bool) {
        if let Some(contact) = self.contact().as_mut() {
            contact.member = contact.member.max(sent);
            if stable {
                contact.stable = contact.stable.max(sent);
            }
        }
    }

    pub(super) fn end(&self) {
        *self.contact() = None;
    }

    fn is_valid_at(&self, now: Moment) -> bool {
        self.contact().is_some_and(|Contact { member, stable }| {
            now + MARGIN < (member + SESSION).min(stable + REBALANCE)
        })
    }

    fn contact(&self) -> MutexGuard<'_, Option<Contact>> {
        self.contact.lock().expect("nothing panics under this lock")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(second: u64) -> Moment {
        Moment(Duration::from_secs(second))
    }

    #[test]
    fn it_runs_out_before_the_session_and_can_be_renewed_until_it_ends() {
        let lease = Lease::begin(Scope::Moves, second(0));
        assert!(lease.is_valid_at(second(6)) && !lease.is_valid_at(second(7)));
        lease.renew(second(60), true);
        assert!(lease.is_valid_at(second(61)));
        lease.end();
        lease.renew(second(61), true);
        assert!(!lease.is_valid_at(second(61)));
    }

    #[test]
    fn heartbeats_carry_it_through_a_rebalance_but_not_past_its_timeout() {
        let lease = Lease::begin(Scope::Moves, second(0));
        lease.renew(second(25), false);
        assert!(lease.is_valid_at(second(26)) && !lease.is_valid_at(second(27)));
    }
}
