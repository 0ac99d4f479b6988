use tokio::{sync::watch, time::timeout};

use super::{
    Batch, Error, Fault, View,
    error::{PATIENCE, Retry},
    follower::{Follower, Snapshot},
    topic,
};
use crate::{
    kafka::{self, Client, Compression, Position},
    model::{Partition, Topic},
};

/// One cluster's state topic, followed for as long as a clone of this exists.
#[derive(Clone, Debug)]
pub struct Store {
    pub(super) client: Client,
    pub(super) partition: Partition,
    latest: watch::Receiver<Result<Snapshot, Fault>>,
}

impl Store {
    /// Reads the topic to its end. Without `create`, an absent topic is read as an empty one.
    pub async fn open(client: Client, topic: Topic, create: bool) -> Result<Self, Error> {
        let retry = Retry::new();
        while create && let Err(error) = topic::ensure(&client, &topic).await {
            retry.after(error).await?;
        }
        let mut follower = Follower::new(client.clone(), topic.clone());
        let first = loop {
            match follower.read_to_end().await {
                Ok(first) => break first?,
                Err(error) => retry.after(error).await?,
            }
        };
        let (published, latest) = watch::channel(Ok(first));
        tokio::spawn(follower.run(published));
        let store = Self { client, partition: Partition::new(topic, 0), latest };
        if create {
            store.reach(0).await?;
        }
        Ok(store)
    }

    /// The latest snapshot. It stands still while the topic has no leader.
    pub fn view(&self) -> Result<View, Fault> {
        self.latest.borrow().clone().map(|snapshot| snapshot.view)
    }

    /// Waits until the view may differ from what it was when this last returned.
    pub async fn changed(&mut self) {
        self.latest.changed().await.expect("the follower outlives its stores");
    }

    /// Writes a batch, whole or not at all, and waits until the view shows it.
    ///
    /// This is for records that anyone may write. An owner's go through its [`super::Journal`].
    pub async fn write(&self, batch: &Batch) -> Result<(), Error> {
        if batch.is_empty() {
            return Ok(());
        }
        let records = batch.records().map(|(key, value)| (Some(key), value));
        let encoded = kafka::Batch::compressed(records, None, Compression::Zstd)?;
        let retry = Retry::new();
        loop {
            self.admit(batch)?;
            match self.client.produce(&self.partition, encoded.clone()).await {
                Ok(offset) => return self.reach(offset + 1).await,
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Waits until the view holds everything that had been written when this was called.
    pub async fn catch_up(&self) -> Result<(), Error> {
        if self.latest.borrow().as_ref().is_ok_and(|snapshot| snapshot.position.is_none()) {
            return Ok(());
        }
        let retry = Retry::new();
        loop {
            self.view()?;
            match self.end().await {
                Ok(end) => return self.reach(end).await,
                Err(error) => retry.after(error).await?,
            }
        }
    }

    /// Fails unless the batch would go to the topic that was read, and destroy nothing unread.
    pub(super) fn admit(&self, batch: &Batch) -> Result<(), Error> {
        let snapshot = self.latest.borrow().clone()?;
        snapshot.position.ok_or_else(|| Error::Absent(self.partition.topic.clone()))?;
        Ok(batch.check(&snapshot.view)?)
    }

    /// Waits until the view holds what was committed before `offset`. A batch is read whole.
    pub(super) async fn reach(&self, offset: i64) -> Result<(), Error> {
        let mut latest = self.latest.clone();
        let reached = latest.wait_for(|state| {
            state.as_ref().ok().is_none_or(|snapshot| snapshot.position >= Some(offset))
        });
        let in_time = timeout(PATIENCE, reached).await.is_ok();
        self.view()?;
        in_time.then_some(()).ok_or_else(|| Error::Behind(self.partition.topic.clone()))
    }

    async fn end(&self) -> kafka::Result<i64> {
        let topology = self.client.topology_of(std::slice::from_ref(&self.partition.topic)).await?;
        let partitions = std::slice::from_ref(&self.partition);
        let ends = self.client.offsets(&topology, partitions, Position::Latest).await;
        Ok(ends.complete()?[&self.partition])
    }
}
