//! Runs rounds of reconciliation for one scope, beside the tick loop, for one term of office.
//!
//! Commits to the journal run in the background, so that a slow state topic never delays a change
//! that the journal already covers, such as unlisting a replica.

use std::{sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Claims, Clients, orders, reconcile, settings::Ledger};
use crate::{
    clock, kafka,
    model::{ClusterId, Desired, Order, Refusal},
    state::{self, Batch, Fault, Journal, Lease, Store},
    units::Moment,
};

/// Settings are checked this often when nothing asks for it sooner.
const PATROL: Duration = Duration::from_secs(1);
/// A write that timed out may still land for this long, so its claim must stay.
const DOUBT: Duration = Duration::from_secs(10);

/// One scope's part of a decision.
#[derive(Clone, Debug, Default)]
pub struct Instruction {
    /// When the view that it was decided on was taken.
    pub at: Moment,
    pub desired: Desired,
    pub journal: Batch,
    pub clients: Clients,
}

/// How the actuator is getting on.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub active: bool,
    /// The time of the last instruction that was found to be wholly in force.
    pub settled: Option<Moment>,
    pub writes: u64,
    /// Whether someone else keeps changing a setting.
    pub contested: bool,
    pub troubles: Vec<String>,
    /// Kafka's answers to orders, until they are taken.
    pub answers: Vec<Result<Order, Refusal>>,
}

pub struct Actuator {
    store: Store,
    home: ClusterId,
    lease: Lease,
    standing: watch::Sender<Standing>,
    ledger: Ledger,
    /// Away while a commit runs.
    journal: Option<Journal>,
    commit: Option<Commit>,
    committed: Moment,
    /// When Kafka last answered an order.
    answered: Moment,
    journal_trouble: Option<String>,
    doubt_until: Instant,
    /// The records and orders to see to next. Unlike settings, they are not to be skipped halfway.
    records: Batch,
    orders: Vec<Order>,
    /// What the last round worked from, if it listed any replicas.
    last: Option<(Claims, Arc<Instruction>)>,
}

struct Commit {
    task: AbortOnDropHandle<(Journal, Result<(), state::Error>)>,
    forget: Batch,
    has_records: bool,
}

impl Actuator {
    pub fn new(
        store: Store,
        home: ClusterId,
        journal: Journal,
        standing: watch::Sender<Standing>,
    ) -> Self {
        Self {
            store,
            home,
            lease: journal.lease().clone(),
            standing,
            ledger: Ledger::default(),
            journal: Some(journal),
            commit: None,
            committed: clock::now(),
            answered: Moment::default(),
            journal_trouble: None,
            doubt_until: Instant::now(),
            records: Batch::default(),
            orders: Vec::new(),
            last: None,
        }
    }

    /// Follows the newest instruction until the lease ends.
    pub async fn run(mut self, told: &mut watch::Receiver<Option<Instruction>>) {
        let mut current: Option<Arc<Instruction>> = None;
        let mut patrol = Instant::now() + PATROL;
        told.mark_unchanged();
        while self.lease.is_valid() {
            let committing =
                OptionFuture::from(self.commit.as_mut().map(|commit| &mut commit.task));
            let due = tokio::select! {
                biased;
                Some(ended) = committing => self.end_commit(ended.expect("a commit does not panic")),
                () = sleep_until(patrol) => true,
                Ok(()) = told.changed() => {
                    let next = told.borrow_and_update().clone();
                    self.take_on(&mut current, next)
                }
            };
            if due {
                // Scopes that patrol together share one reading of the quotas.
                patrol = clock::next_multiple_of(PATROL);
                let troubles = match (self.claims(), &current) {
                    (Ok(claims), Some(instruction)) => self.round(claims, instruction).await,
                    (claims, _) => {
                        self.hold().await;
                        Vec::from_iter(claims.err().map(|fault| fault.to_string()))
                    }
                };
                if self.ledger.recent.is_stepping() {
                    patrol = Instant::now() + PATROL / 5;
                }
                let troubles = troubles.into_iter().chain(self.journal_trouble.clone());
                let fight = self.ledger.contest.alert();
                self.standing.send_modify(|standing| {
                    standing.contested = fight.is_some();
                    standing.troubles = troubles.chain(fight).collect();
                });
            }
        }
    }

    /// Returns whether there is anything new to do.
    fn take_on(
        &mut self,
        current: &mut Option<Arc<Instruction>>,
        mut next: Option<Instruction>,
    ) -> bool {
        if let Some(next) = &mut next {
            let errand =
                (std::mem::take(&mut next.journal), std::mem::take(&mut next.desired.orders));
            // Records and orders from a view that lacked the last records would repeat or undo them.
            if next.at >= self.committed && !self.commit.as_ref().is_some_and(|c| c.has_records) {
                (self.records, self.orders) = errand;
                // One that repeats an accepted order would bring back a move cancelled since.
                self.orders.retain(|_| next.at > self.answered);
            }
        }
        let changed = current.as_ref().map(|i| &i.desired) != next.as_ref().map(|i| &i.desired);
        *current = next.map(Arc::new);
        changed || !self.records.is_empty() || !self.orders.is_empty()
    }

    fn claims(&self) -> Result<Claims, Fault> {
        let mut view = self.store.view()?;
        self.commit.iter().for_each(|commit| view.apply(&commit.forget));
        Claims::read(&view, self.lease.scope(), &self.home)
    }

    /// Opens the leader gates, under the last claims that could be read. Then writes no more.
    async fn hold(&mut self) {
        let Some((claims, instruction)) = &self.last else { return };
        let (desired, clients) = (instruction.desired.on_hold(), &instruction.clients);
        let (found, unread) = self.ledger.read(clients, claims, &desired).await;
        let writes = reconcile(&desired, &found, claims).writes;
        if self.lease.is_valid()
            && self.ledger.write(clients, &found, writes).await.is_empty()
            && unread.iter().all(is_dead_broker)
        {
            self.last = None;
        }
    }

    async fn round(&mut self, claims: Claims, instruction: &Arc<Instruction>) -> Vec<String> {
        let Instruction { at, desired, clients, .. } = &**instruction;
        let (found, unread) = self.ledger.read(clients, &claims, desired).await;
        let mut round = reconcile(desired, &found, &claims);
        self.last = (!desired.listings.is_empty()).then(|| (claims, instruction.clone()));
        if !self.lease.is_valid() {
            return Vec::new();
        }
        let needed = round.writes.len();
        self.ledger.hold_back(&found, &mut round.writes);
        let count = round.writes.len();
        let failed = self.ledger.write(clients, &found, std::mem::take(&mut round.writes)).await;
        if failed.iter().any(|error| !error.needs_operator()) {
            self.doubt_until = Instant::now() + DOUBT;
        }
        if Instant::now() < self.doubt_until {
            round.forget = Batch::default();
        }
        let settled = needed == 0 && round.claim.is_empty() && round.forget.is_empty();
        let settled = (settled && self.commit.is_none()).then_some(*at);
        self.standing.send_modify(|standing| {
            standing.writes += (count - failed.len()) as u64;
            standing.settled = settled.or(standing.settled);
        });

        let recorded =
            self.records.is_empty() && !self.commit.as_ref().is_some_and(|c| c.has_records);
        let throttled = round.completes_throttles() && failed.is_empty() && count == needed;
        self.begin_commit(round.claim, round.forget);
        if let Some(client) = clients.get(&self.home).filter(|_| recorded && self.lease.is_valid())
        {
            // Cancelling is how an operator gets out of trouble, so it waits for no throttle.
            let due = self
                .orders
                .extract_if(.., |order| throttled || matches!(order, Order::Cancel { .. }));
            let answers = orders::carry_out(client, due.collect()).await;
            if !answers.is_empty() {
                self.answered = clock::now();
                self.standing.send_modify(|standing| standing.answers.extend(answers));
            }
        }
        let unread = unread.iter().filter(|error| !is_dead_broker(error));
        let unread = unread.map(|error| format!("cannot read a setting: {error}"));
        let failed = failed.iter().map(|error| format!("cannot change a setting: {error}"));
        unread.chain(failed).unique().take(5).collect()
    }

    fn begin_commit(&mut self, mut batch: Batch, forget: Batch) {
        let has_records = !self.records.is_empty();
        let needed = has_records || !batch.is_empty() || !forget.is_empty();
        let Some(mut journal) = self.journal.take_if(|_| needed) else { return };
        batch.merge(forget.clone());
        batch.merge(std::mem::take(&mut self.records));
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let result = journal.commit(&batch).await;
            (journal, result)
        }));
        self.commit = Some(Commit { task, forget, has_records });
    }

    /// Returns whether it succeeded. If not, the next attempt waits for the patrol.
    fn end_commit(&mut self, (journal, result): (Journal, Result<(), state::Error>)) -> bool {
        self.journal = Some(journal);
        if self.commit.take().is_some_and(|commit| commit.has_records) {
            self.committed = clock::now();
            self.orders.retain(|_| result.is_ok());
        }
        self.journal_trouble =
            result.err().map(|error| format!("cannot write the journal: {error}"));
        self.journal_trouble.is_none()
    }
}

/// Its claims wait for its return, which needs no alert: it may have been retired.
fn is_dead_broker(error: &kafka::Error) -> bool {
    matches!(error, kafka::Error::NoBroker(_))
}
