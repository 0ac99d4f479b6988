//! Keeps a [`View`] in step with the state topic.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{Fault, View, error::PAUSE, topic::TOMBSTONE_LIFE};
use crate::{
    kafka::{self, Client, Code, Tail},
    model::Topic,
};

/// How often to make sure that the name still means the same topic.
const IDENTITY_INTERVAL: Duration = Duration::from_secs(2);

/// The topic up to an offset.
#[derive(Clone, Debug, Default)]
pub(super) struct Snapshot {
    pub view: View,
    /// The view holds every committed record before this. `None` while there is no topic.
    pub position: Option<i64>,
}

pub(super) struct Follower {
    client: Client,
    topic: Topic,
    tail: Tail,
    view: View,
    /// The topic's id, from when it was first seen.
    id: Option<u128>,
    /// When the id was last found to be the same. `None` asks for another look.
    identified: Option<Instant>,
    last_read: Instant,
    cut_back: bool,
}

impl Follower {
    pub fn new(client: Client, topic: Topic) -> Self {
        Self {
            tail: client.tail(topic.clone()),
            client,
            topic,
            view: View::default(),
            id: None,
            identified: None,
            last_read: Instant::now(),
            cut_back: false,
        }
    }

    /// Follows the topic for as long as anyone is watching.
    pub async fn run(mut self, published: watch::Sender<Result<Snapshot, Fault>>) {
        while !published.is_closed() {
            let next = match self.read_to_end().await {
                Ok(next) => next,
                Err(error) if error.needs_operator() => Err(Fault::Unreadable(error.to_string())),
                // The last snapshot stands while a leader is replaced.
                Err(error) => {
                    tracing::debug!(%error, "cannot read the state topic");
                    sleep(PAUSE).await;
                    continue;
                }
            };
            let position = |state: &Result<Snapshot, _>| {
                state.as_ref().map(|snapshot| snapshot.position).map_err(Fault::clone)
            };
            let following = matches!(position(&next), Ok(Some(_)));
            if position(&next) != position(&published.borrow()) {
                drop(published.send_replace(next));
            }
            if !following {
                sleep(IDENTITY_INTERVAL / 2).await;
            }
        }
    }

    /// Waits a moment for news. Only the end of the topic is a whole state: compaction has taken
    /// records out of every earlier one.
    pub async fn read_to_end(&mut self) -> kafka::Result<Result<Snapshot, Fault>> {
        loop {
            if self.identified.is_none_or(|at| at.elapsed() > IDENTITY_INTERVAL) {
                match (self.id, self.client.topic_id(&self.topic).await?) {
                    (None, None) => return Ok(Ok(Snapshot::default())),
                    (known, found) if self.cut_back || known.is_some() && known != found => {
                        return Ok(Err(Fault::Lost(self.topic.clone())));
                    }
                    (_, found) => (self.id, self.identified) = (found, Some(Instant::now())),
                }
            }
            self.read().await.inspect_err(|error| {
                self.identified = None;
                self.cut_back |= error.code() == Some(Code::OffsetOutOfRange);
            })?;
            if self.tail.at_end() {
                let (view, position) = (self.view.clone(), self.tail.position(0));
                return Ok(Ok(Snapshot { view, position }));
            }
        }
    }

    async fn read(&mut self) -> kafka::Result<()> {
        if self.last_read.elapsed() > TOMBSTONE_LIFE / 2 {
            // Deletes that were missed may have been compacted away by now.
            (self.view, self.tail) = (View::default(), self.client.tail(self.topic.clone()));
        }
        for record in self.tail.next().await? {
            self.view.ingest(&record.key.unwrap_or_default(), record.value.as_deref());
        }
        self.last_read = Instant::now();
        Ok(())
    }
}
