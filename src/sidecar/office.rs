//! Stands for one scope, and runs its actuator whenever this instance is the owner.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    actuate::{Actuator, Instruction, Standing},
    clock,
    model::{ClusterId, Order, Reassignments, Refusal, Scope},
    state::{Candidate, Election, Journal, Store, Terms},
};

const RETRY: Duration = Duration::from_secs(1);
/// How long a clean stop waits for its last changes. The journal covers whatever is left.
const LAST_ROUND: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub struct Office {
    election: Arc<Election>,
    instruction: watch::Sender<Option<Instruction>>,
    standing: watch::Sender<Standing>,
    task: AbortOnDropHandle<()>,
}

impl Office {
    pub fn open(
        store: Store,
        home: ClusterId,
        scope: Scope,
        candidate: Candidate,
        terms: Terms,
        wake: Arc<Notify>,
    ) -> Self {
        let election = Arc::new(Election::join(&store, scope, candidate, terms));
        let (instruction, told) = watch::channel(None);
        let standing = watch::Sender::new(Standing::default());
        let task = serve(election.clone(), store, home, told, standing.clone(), wake);
        Self { election, instruction, standing, task: AbortOnDropHandle::new(tokio::spawn(task)) }
    }

    pub fn is_active(&self) -> bool {
        self.standing.borrow().active && self.election.lease().is_some()
    }

    pub fn restate(&self, terms: Terms) {
        self.election.restate(terms);
    }

    /// `None` leaves everything as it is.
    pub fn instruct(&self, instruction: Option<Instruction>) {
        self.instruction.send_replace(instruction);
    }

    pub fn writes(&self) -> u64 {
        self.standing.borrow().writes
    }

    pub fn is_contested(&self) -> bool {
        self.is_active() && self.standing.borrow().contested
    }

    pub fn troubles(&self) -> Vec<String> {
        let election = self.election.trouble().map(|error| format!("cannot be elected: {error}"));
        let election = election.into_iter().chain(self.election.disagreement());
        self.standing.borrow().troubles.iter().cloned().chain(election).collect()
    }

    /// Kafka's answers to the orders since the last call.
    pub fn take_answers(&self) -> Vec<Result<Order, Refusal>> {
        let mut answers = Vec::new();
        self.standing.send_modify(|standing| answers.append(&mut standing.answers));
        answers
    }

    /// Leaves what is still running at rates that need no watching, restores the rest, and resigns.
    /// A standby is handed the settings as they are.
    pub async fn close(self, running: &Reassignments) {
        let last = self.instruction.borrow().clone().filter(|_| self.is_active());
        if let Some(Instruction { desired, clients, .. }) = last
            && (desired.parks() || !self.election.has_successor().await)
        {
            let (at, desired) = (clock::now(), desired.on_stop(running));
            self.instruct(Some(Instruction { at, desired, clients, ..Instruction::default() }));
            let mut standing = self.standing.subscribe();
            let settled = standing.wait_for(|standing| standing.settled == Some(at));
            if timeout(LAST_ROUND, settled).await.is_err() {
                tracing::warn!(
                    "stopping before every setting is safe: the next start finishes that"
                );
            }
        }
        self.task.abort();
        _ = self.task.await;
        Arc::into_inner(self.election).expect("its task has ended").resign().await;
    }
}

async fn serve(
    election: Arc<Election>,
    store: Store,
    home: ClusterId,
    mut told: watch::Receiver<Option<Instruction>>,
    standing: watch::Sender<Standing>,
    wake: Arc<Notify>,
) {
    let announce = |active, troubles| {
        standing.send_modify(|standing| (standing.active, standing.troubles) = (active, troubles));
        wake.notify_one();
    };
    loop {
        match Journal::open(&store, election.won().await).await {
            Ok(journal) => {
                announce(true, Vec::new());
                let actuator =
                    Actuator::new(store.clone(), home.clone(), journal, standing.clone());
                actuator.run(&mut told).await;
                announce(false, Vec::new());
            }
            Err(error) => {
                announce(false, vec![format!("cannot open the journal: {error}")]);
                sleep(RETRY).await;
            }
        }
    }
}
