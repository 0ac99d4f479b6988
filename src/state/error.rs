use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Fault;
use crate::{
    kafka::{self, Code},
    model::{Scope, Topic},
};

/// Long enough for Kafka to replace a leader or coordinator that was killed.
pub(super) const PATIENCE: Duration = Duration::from_secs(25);
pub(super) const PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
    #[error(transparent)]
    Fault(#[from] Fault),
    #[error("the topic {0} cannot hold flyball's state: {1}")]
    Unfit(Topic, String),
    #[error("the state topic {0} does not exist")]
    Absent(Topic),
    #[error("could not read the state topic {0} to its end in time")]
    Behind(Topic),
    #[error("fenced: another instance has taken over the journal of {0}")]
    Fenced(Scope),
    #[error("this instance's lease on {0} has run out")]
    LeaseLapsed(Scope),
}

/// Paces the attempts at one operation.
pub(super) struct Retry {
    deadline: Instant,
}

impl Retry {
    pub fn new() -> Self {
        Self { deadline: Instant::now() + PATIENCE }
    }

    /// Pauses if another attempt may do better, and otherwise gives the error back.
    pub async fn after(&self, error: impl Into<Error>) -> Result<(), Error> {
        match error.into() {
            Error::Kafka(error) if may_pass(&error) && Instant::now() < self.deadline => {
                tracing::debug!(%error, "trying again");
                sleep(PAUSE).await;
                Ok(())
            }
            error => Err(error),
        }
    }
}

fn may_pass(error: &kafka::Error) -> bool {
    use Code::*;
    let hopeless = [
        MessageTooLarge,
        RecordListTooLarge,
        InvalidRecord,
        InvalidConfig,
        InvalidTopicException,
        InvalidTransactionTimeout,
        PolicyViolation,
    ];
    !error.needs_operator() && error.code().is_none_or(|code| !hopeless.contains(&code))
}
