//! The owner's writer, which Kafka fences once another owner has opened its own.

use super::{Batch, Error, Lease, Store, election::group_of, error::Retry};
use crate::kafka::{Code, Producer};

#[derive(Debug)]
pub struct Journal {
    store: Store,
    lease: Lease,
    /// `None` after a commit that failed or was dropped. The next takes a new epoch.
    producer: Option<Producer>,
}

impl Journal {
    /// Fences the earlier owner, and waits until the view holds everything that it committed.
    pub async fn open(store: &Store, lease: Lease) -> Result<Self, Error> {
        let mut journal = Self { store: store.clone(), lease, producer: None };
        let retry = Retry::new();
        while journal.producer.is_none() {
            match journal.take_over().await {
                Ok(producer) => journal.producer = Some(producer),
                Err(error) => retry.after(error).await?,
            }
        }
        Ok(journal)
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Writes a batch, whole or not at all, and waits until the view shows it.
    ///
    /// After an error, the batch may or may not be there. The journal stays usable for as long as
    /// its lease is valid, but the next batch should be made from a fresh view.
    pub async fn commit(&mut self, batch: &Batch) -> Result<(), Error> {
        if batch.is_empty() {
            return Ok(());
        }
        let retry = Retry::new();
        loop {
            match self.attempt(batch).await {
                Ok(offset) => return self.store.reach(offset + 1).await,
                Err(error) if is_fencing(&error) => {
                    return Err(Error::Fenced(self.lease.scope().clone()));
                }
                Err(error) => retry.after(error).await?,
            }
        }
    }

    async fn attempt(&mut self, batch: &Batch) -> Result<i64, Error> {
        self.store.admit(batch)?;
        let producer = match self.producer.take() {
            Some(producer) => producer,
            None => self.take_over().await?,
        };
        self.require_lease()?;
        let (producer, offset) = producer.commit(batch.records().collect()).await?;
        self.producer = Some(producer);
        Ok(offset)
    }

    /// A lease that is still valid afterwards proves that any successor's epoch will be later.
    async fn take_over(&self) -> Result<Producer, Error> {
        let Store { client, partition, .. } = &self.store;
        self.require_lease()?;
        let id = group_of(self.lease.scope());
        let producer = client.transactional_producer(&id, partition.clone()).await?;
        self.store.catch_up().await?;
        self.require_lease()?;
        Ok(producer)
    }

    fn require_lease(&self) -> Result<(), Error> {
        let lapsed = || Error::LeaseLapsed(self.lease.scope().clone());
        self.lease.is_valid().then_some(()).ok_or_else(lapsed)
    }
}

fn is_fencing(error: &Error) -> bool {
    matches!(error, Error::Kafka(error)
        if matches!(error.code(), Some(Code::ProducerFenced | Code::InvalidProducerEpoch)))
}
