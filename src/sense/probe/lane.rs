//! Times requests on one lane, over a connection of its own.

use std::time::Duration;

use itertools::Itertools;
use tokio::{sync::watch, time::timeout};

use super::pace::{Pace, Ration};
use crate::{
    clock,
    kafka::{self, Acks, Batch, Client, Code, Connection},
    model::{Lane, Outcome, Partition, Timing},
    sense::board::{Board, Sensor},
};

/// Each request goes to all of the partitions, as a busy producer's would.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub partitions: Vec<Partition>,
    /// After a quick request.
    pub pause: Duration,
    /// The least time between requests, on average.
    pub spacing: Duration,
}

const RETRY: Duration = Duration::from_millis(250);

/// Runs until its assignment's sender is dropped.
pub async fn probe(
    client: Client,
    board: Board,
    lane: Lane,
    mut told: watch::Receiver<Assignment>,
) {
    let mut connection = client.connection(lane.leader);
    let (mut pace, mut ration) = (Pace::default(), Ration::default());
    // A partition's first write opens files, and waits for its follower to notice it.
    let mut warmed = Vec::new();
    while told.has_changed().is_ok() {
        let Assignment { partitions, pause, spacing } = told.borrow_and_update().clone();
        let warm = warmed == partitions;
        let connected = connection.ready().await;
        let sent = clock::now();
        if warm {
            board.posts().in_flight.insert(lane, sent);
        }
        let result = match connected {
            Ok(()) => request(&mut connection, lane, &partitions).await,
            Err(error) => Err(error),
        };
        let took = clock::now().since(sent);
        tracing::trace!(?lane, ?took, ?result, "probed");
        let outcome = match &result {
            Ok(()) => warm.then_some(Outcome::Acknowledged),
            Err(error) => live_traffic_suffers(error).then_some(Outcome::Failed),
        };
        board.note(
            Sensor::Probe,
            result.as_ref().or_else(|e| if e.needs_operator() { Err(e) } else { Ok(&()) }),
        );
        {
            let mut posts = board.posts();
            posts.in_flight.remove(&lane);
            let timings = posts.observation.probes.entry(lane).or_default();
            timings.extend(outcome.map(|outcome| Timing { sent, took, outcome }));
        }
        if result.is_err() {
            _ = timeout(pause.max(RETRY), told.changed()).await;
        } else if !warm {
            warmed = partitions;
        } else {
            let wait = pace.wait(took, pause).max(ration.spend(clock::now(), spacing));
            if !wait.is_zero() {
                _ = timeout(wait, told.changed()).await;
            }
        }
    }
}

pub(super) async fn request(
    connection: &mut Connection,
    lane: Lane,
    to: &[Partition],
) -> kafka::Result<()> {
    let batch = Batch::new([(None, Some("flyball".into()))], None)?;
    let batches = to.iter().map(|partition| (partition.clone(), batch.clone())).collect_vec();
    let acks = if lane.follower.is_some() { Acks::All } else { Acks::Leader };
    connection.produce(&batches, acks).await?.into_values().try_for_each(|offset| offset.map(drop))
}

/// A leader that has moved or an ACL that is missing is the probe's own problem.
fn live_traffic_suffers(error: &kafka::Error) -> bool {
    let struggling = [Code::RequestTimedOut, Code::KafkaStorageError];
    !error.needs_operator() && error.code().is_none_or(|code| struggling.contains(&code))
}
