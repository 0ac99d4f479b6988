//! One owner for each scope, elected through a Kafka group.

use std::time::Duration;

use itertools::Itertools;
use tokio::{sync::watch, task::JoinHandle, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Candidate, Error, Lease, Preference, Store, Terms,
    ballot::{Ballot, Role},
    campaign::{Campaign, Standing},
    error::Retry,
};
use crate::{clock, kafka, model::Scope};

/// A coordinator that is starting or moving is away for less than this.
const PASSING: Duration = Duration::from_secs(5);

/// A candidacy, which lasts until it is resigned or dropped.
#[derive(Debug)]
pub struct Election {
    store: Store,
    scope: Scope,
    terms: watch::Sender<Terms>,
    standing: watch::Receiver<Standing>,
    campaign: JoinHandle<()>,
    stop: DropGuard,
}

/// The instances that stand for a scope. A killed one is listed until its session runs out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Roster {
    pub owner: Option<Candidate>,
    pub standbys: Vec<Candidate>,
}

impl Election {
    pub fn join(store: &Store, scope: Scope, candidate: Candidate, terms: Terms) -> Self {
        let (published, standing) = watch::channel(Standing::default());
        let (terms, stated) = watch::channel(terms);
        let stop = CancellationToken::new();
        let campaign =
            Campaign::new(store.client.clone(), scope.clone(), candidate, stated, published);
        Self {
            store: store.clone(),
            scope,
            terms,
            standing,
            campaign: tokio::spawn(campaign.run(stop.clone())),
            stop: stop.drop_guard(),
        }
    }

    /// Tells the other candidates, if the terms have changed. An owner stays the owner.
    pub fn restate(&self, terms: Terms) {
        self.terms.send_if_modified(|stated| std::mem::replace(stated, terms) != *stated);
    }

    /// The lease, if this instance is the owner and may write now.
    pub fn lease(&self) -> Option<Lease> {
        self.standing.borrow().lease.clone().filter(Lease::is_valid)
    }

    /// Waits until [`Self::lease`] has one.
    pub async fn won(&self) -> Lease {
        let mut standing = self.standing.clone();
        loop {
            if let Some(lease) = self.lease() {
                return lease;
            }
            standing.changed().await.expect("the campaign outlives its election");
        }
    }

    /// Why the group's coordinator cannot be heard from, if it cannot.
    pub fn trouble(&self) -> Option<kafka::Error> {
        let (since, error) = self.standing.borrow().trouble.clone()?;
        (error.needs_operator() || clock::now().since(since) > PASSING).then_some(error)
    }

    /// What the candidates would do differently. One of them reports it for all.
    pub fn disagreement(&self) -> Option<String> {
        let difference = self.standing.borrow().disagreement.clone()?;
        Some(format!("instances disagree about {}: {difference}", self.scope))
    }

    /// Whether a full sidecar is known to be standing by.
    pub async fn has_successor(&self) -> bool {
        let roster = timeout(Duration::from_secs(1), self.store.roster(&self.scope)).await;
        let standbys = roster.into_iter().flatten().flat_map(|roster| roster.standbys);
        standbys.map(|standby| standby.preference).contains(&Preference::Full)
    }

    /// Ends the lease and leaves, so that a standby takes over at once. Finish writing first.
    pub async fn resign(self) {
        drop(self.stop);
        self.campaign.await.expect("the campaign does not panic");
    }
}

impl Store {
    /// Who stands for a scope, without joining them. Waits for an election that is under way.
    pub async fn roster(&self, scope: &Scope) -> Result<Roster, Error> {
        let retry = Retry::new();
        let members = loop {
            match self.client.members(&group_of(scope)).await {
                Ok(members) => break members,
                Err(error) => retry.after(error).await?,
            }
        };
        let mut roster = Roster::default();
        for member in members {
            let Some(Ballot { candidate, .. }) = Ballot::decode(&member.metadata) else { continue };
            match Role::decode(&member.assignment) {
                Role::Owner => roster.owner = Some(candidate),
                Role::Standby => roster.standbys.push(candidate),
            }
        }
        Ok(roster)
    }

    /// The name of the scope's owner, as [`Self::roster`] finds it.
    pub async fn owner(&self, scope: &Scope) -> Result<Option<String>, Error> {
        Ok(self.roster(scope).await?.owner.map(|owner| owner.name))
    }
}

/// Starts every group and transactional id, so that one ACL covers each kind.
pub const GROUP_PREFIX: &str = "flyball.";

/// A scope's group id, which is also its transactional id.
pub(super) fn group_of(scope: &Scope) -> String {
    match scope {
        Scope::Moves => format!("{GROUP_PREFIX}moves"),
        Scope::Flow(flow) => format!("{GROUP_PREFIX}flow.{flow}"),
    }
}
