//! Follows a topic as it grows.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::{
    Client, Code, Connection, Error, Outcomes, Position, Record, Result,
    fetch::{self, Fetched, Positions},
    offsets::leader,
    wire::grouped,
};
use crate::model::{Partition, Topic};

const LONG_POLL: Duration = Duration::from_millis(500);
const MAX_BYTES: i32 = 1 << 20;

/// Reads the committed records of every partition, with one long poll to each leader.
pub struct Tail {
    client: Client,
    topic: Topic,
    positions: Positions,
    /// The partitions whose last fetch reached the end.
    finished: BTreeSet<Partition>,
    /// Empty at first and after a failure, when the leaders must be looked up.
    polls: FuturesUnordered<BoxFuture<'static, (Connection, Outcomes<Fetched>)>>,
}

impl Client {
    /// Follows a topic from its earliest records.
    pub fn tail(&self, topic: Topic) -> Tail {
        self.tail_from(topic, BTreeMap::new())
    }

    /// Like [`Self::tail`], but starts some partitions, given by index, at an offset.
    pub fn tail_from(&self, topic: Topic, offsets: BTreeMap<i32, i64>) -> Tail {
        let at = |(index, offset)| (Partition::new(topic.clone(), index), offset);
        Tail {
            client: self.clone(),
            positions: offsets.into_iter().map(at).collect(),
            topic,
            finished: BTreeSet::new(),
            polls: FuturesUnordered::new(),
        }
    }
}

impl Tail {
    /// The next records, or none if half a second brings nothing. Dropping the call loses nothing.
    ///
    /// After an error, pause and call again: it goes on from where it was, with the new leaders.
    /// Only `OffsetOutOfRange` is different: the log was cut back or made anew, and that partition
    /// starts again from its earliest record.
    pub async fn next(&mut self) -> Result<Vec<Record>> {
        if self.polls.is_empty() {
            self.start().await?;
        }
        let (connection, outcomes) = self.polls.next().await.expect("a topic has a leader to poll");
        let partitions = Vec::from_iter(outcomes.keys().cloned());
        let records = self.advance(outcomes).inspect_err(|_| {
            self.polls.clear();
            self.finished.clear();
        })?;
        self.poll(connection, partitions);
        Ok(records)
    }

    /// Whether the last fetch of every partition reached the end of its committed records.
    pub fn at_end(&self) -> bool {
        !self.finished.is_empty() && self.finished.len() == self.positions.len()
    }

    /// The offset before which everything in a partition has been returned.
    pub fn position(&self, index: i32) -> Option<i64> {
        self.positions.get(&Partition::new(self.topic.clone(), index)).copied()
    }

    async fn start(&mut self) -> Result<()> {
        let topology = self.client.topology_of(std::slice::from_ref(&self.topic)).await?;
        let partitions = Vec::from_iter(topology.partitions().map(|(partition, _)| partition));
        if partitions.is_empty() {
            return Err(Error::unknown(format_args!("topic {}", self.topic)));
        }
        let earliest = self.client.offsets(&topology, &partitions, Position::Earliest).await;
        let resumed = earliest.complete()?.into_iter().map(|(partition, earliest)| {
            let position = self.positions.get(&partition).map_or(earliest, |&at| at.max(earliest));
            (partition, position)
        });
        self.positions = resumed.collect();
        let led = partitions.into_iter().map(|p| Ok((leader(&topology, &p)?, p)));
        for (leader, partitions) in grouped(led.collect::<Result<Vec<_>>>()?) {
            self.poll(self.client.connection(leader), partitions);
        }
        Ok(())
    }

    fn poll(&mut self, mut connection: Connection, partitions: Vec<Partition>) {
        let finished = partitions.iter().all(|partition| self.finished.contains(partition));
        let wait = if finished { LONG_POLL } else { Duration::ZERO };
        let positions = partitions.into_iter().map(|p| (p.clone(), self.positions[&p])).collect();
        let poll = async move {
            let request = fetch::request(&positions, wait, MAX_BYTES);
            let reply = connection.send_waiting(&request, wait).await;
            (connection, fetch::outcomes(&positions, reply))
        };
        self.polls.push(poll.boxed());
    }

    /// Moves on in all of a reply's partitions or in none, so that an error loses no record.
    fn advance(&mut self, outcomes: Outcomes<Fetched>) -> Result<Vec<Record>> {
        let mut fetches = Vec::new();
        for (partition, outcome) in outcomes {
            if outcome.as_ref().is_err_and(|error| error.code() == Some(Code::OffsetOutOfRange)) {
                self.positions.remove(&partition);
            }
            fetches.push((partition, outcome?));
        }
        let mut records = Vec::new();
        for (partition, fetched) in fetches {
            if fetched.next >= fetched.end {
                self.finished.insert(partition.clone());
            } else {
                self.finished.remove(&partition);
            }
            self.positions.insert(partition, fetched.next);
            records.extend(fetched.records);
        }
        Ok(records)
    }
}
