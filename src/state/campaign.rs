//! The task that keeps a candidate in its group, and its lease in step with the coordinator.

use std::{convert::Infallible, time::Duration};

use tokio::{
    select,
    sync::watch,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Candidate, Lease, Terms,
    ballot::{Ballot, Role, assign, disagreement},
    election::group_of,
    error::PAUSE,
    lease::{REBALANCE, SESSION},
};
use crate::{
    clock,
    kafka::{Client, Code, Connection, Coordinated, Error, Membership, Protocol, Result},
    model::Scope,
    units::Moment,
};

const PROTOCOL: Protocol =
    Protocol { kind: "flyball", name: "owner-v1", session: SESSION, rebalance: REBALANCE };
/// Also the longest that a standby takes to hear of a vacancy.
const HEARTBEAT: Duration = Duration::from_millis(750);
/// Left for a displaced owner's last writes to land before its successor is elected.
const DRAIN: Duration = Duration::from_secs(1);
/// A stop does not wait longer than this for an absent coordinator.
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct Standing {
    /// Present from winning until the term ends, valid or not. It is the claim to be incumbent.
    pub lease: Option<Lease>,
    /// Since when the coordinator has not been heard from, and the latest reason.
    pub trouble: Option<(Moment, Error)>,
    pub disagreement: Option<String>,
}

pub(super) struct Campaign {
    client: Client,
    scope: Scope,
    candidate: Candidate,
    terms: watch::Receiver<Terms>,
    membership: Membership,
    /// Whether this member holds the assignment of the generation that it knows.
    assigned: bool,
    standing: watch::Sender<Standing>,
}

impl Campaign {
    pub fn new(
        client: Client,
        scope: Scope,
        candidate: Candidate,
        terms: watch::Receiver<Terms>,
        standing: watch::Sender<Standing>,
    ) -> Self {
        let membership = Membership::new(group_of(&scope), PROTOCOL);
        Self { client, scope, candidate, terms, membership, assigned: false, standing }
    }

    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.persist()).await;
        self.end_term();
        if !matches!(timeout(FAREWELL, self.client.leave_group(&self.membership)).await, Ok(Ok(())))
        {
            tracing::warn!(scope = %self.scope, "could not resign: a standby must wait {SESSION:?}");
        }
    }

    async fn persist(&mut self) -> Infallible {
        loop {
            let Err(error) = self.take_part().await;
            match error.code() {
                Some(Code::RebalanceInProgress | Code::IllegalGeneration) => self.assigned = false,
                Some(Code::UnknownMemberId) => {
                    self.end_term();
                    self.membership.forget();
                    self.assigned = false;
                }
                _ => {
                    let pause = if error.needs_operator() { HEARTBEAT } else { PAUSE };
                    tracing::debug!(scope = %self.scope, %error, "cannot take part in the election");
                    self.standing.send_modify(|Standing { trouble, .. }| {
                        let since = trouble.take().map_or_else(clock::now, |(since, _)| since);
                        *trouble = Some((since, error));
                    });
                    sleep(pause).await;
                }
            }
        }
    }

    async fn take_part(&mut self) -> Result<Infallible> {
        let broker = self.client.coordinator(Coordinated::Group, self.membership.group()).await?;
        let mut coordinator = self.client.connection(broker);
        loop {
            while !self.assigned || self.terms.has_changed().is_ok_and(|changed| changed) {
                self.rebalance(&mut coordinator).await?;
            }
            let sent = clock::now();
            coordinator.heartbeat(&self.membership).await?;
            self.confirm(sent);
            sleep(HEARTBEAT).await;
        }
    }

    async fn rebalance(&mut self, coordinator: &mut Connection) -> Result<()> {
        self.assigned = false;
        let lease = self.standing.borrow().lease.clone();
        let (candidate, terms) = (self.candidate.clone(), self.terms.borrow_and_update().clone());
        let ballot = Ballot { candidate, incumbent: lease.is_some(), terms };
        let mut side = self.client.connection(coordinator.broker());

        let before = self.membership.clone();
        let members = select! {
            members = coordinator.join_group(&mut self.membership, ballot.encode()) => members?,
            error = keep_alive(&mut side, &before, lease.as_ref()) => return Err(error),
        };
        self.standing.send_modify(|standing| standing.disagreement = disagreement(&members));
        let sent = clock::now();
        let assignment = select! {
            assignment = coordinator.sync_group(&self.membership, assign(members)) => assignment?,
            error = keep_alive(&mut side, &self.membership, lease.as_ref()) => return Err(error),
        };

        match (Role::decode(&assignment), lease) {
            (Role::Standby, Some(_)) => {
                self.end_term();
                sleep(DRAIN).await;
                return Ok(());
            }
            (Role::Owner, None) => {
                let lease = Lease::begin(self.scope.clone(), sent);
                self.standing.send_modify(|standing| standing.lease = Some(lease));
            }
            (Role::Owner, Some(_)) | (Role::Standby, None) => {}
        }
        self.assigned = true;
        self.confirm(sent);
        Ok(())
    }

    /// A request sent at `sent` found this member's assignment in force.
    fn confirm(&self, sent: Moment) {
        self.standing.send_modify(|standing| {
            standing.lease.iter().for_each(|lease| lease.renew(sent, true));
            standing.trouble = None;
        });
    }

    fn end_term(&self) {
        self.standing.send_modify(|standing| standing.lease.take().iter().for_each(Lease::end));
    }
}

/// Heartbeats beside a request that the coordinator holds, as it does for a whole session when a
/// member has died. This carries the lease through, and notices if the coordinator is gone.
async fn keep_alive(
    side: &mut Connection,
    membership: &Membership,
    lease: Option<&Lease>,
) -> Error {
    loop {
        sleep(HEARTBEAT).await;
        let sent = clock::now();
        match side.heartbeat(membership).await.map_err(|error| (error.code(), error)) {
            Ok(()) | Err((Some(Code::RebalanceInProgress), _)) => {
                lease.iter().for_each(|lease| lease.renew(sent, false));
            }
            // The request that is being held is about to say what these mean.
            Err((Some(Code::IllegalGeneration | Code::UnknownMemberId), _)) => {}
            Err((_, error)) => return error,
        }
    }
}
