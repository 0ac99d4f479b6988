//! Carries out a plan's orders, a batch of each kind at a time.

use std::collections::BTreeMap;

use crate::{
    kafka::{self, Client, Code},
    model::{BrokerId, Order, Refusal},
};

/// Kafka's answers to an order that can never succeed.
const LASTING: [Code; 4] = [
    Code::InvalidReplicaAssignment,
    Code::InvalidReplicationFactor,
    Code::PolicyViolation,
    Code::LogDirNotFound,
];

pub async fn carry_out(client: &Client, orders: Vec<Order>) -> Vec<Result<Order, Refusal>> {
    let mut dirs = BTreeMap::<BrokerId, BTreeMap<_, _>>::new();
    let (mut targets, mut elections) = (BTreeMap::new(), Vec::new());
    for order in orders.iter().cloned() {
        tracing::debug!(?order, "carrying out");
        match order {
            Order::Reassign { partition, replicas } => {
                _ = targets.insert(partition, Some(replicas))
            }
            Order::Cancel { partition } => _ = targets.insert(partition, None),
            Order::ElectPreferredLeader { partition } => elections.push(partition),
            Order::MoveToDir { partition, broker, dir } => {
                dirs.entry(broker).or_default().insert(partition, dir);
            }
        }
    }
    // Directories come first, so that a new replica is created in the right one.
    let mut shifted = BTreeMap::new();
    for (broker, targets) in dirs {
        shifted.insert(broker, client.move_to_dirs(broker, &targets).await);
    }
    let reassigned = client.reassign(&targets).await;
    let elected = client.elect_preferred_leaders(&elections).await;
    let answers = orders.into_iter().map(|order| {
        let outcome = match &order {
            Order::Reassign { partition, .. } | Order::Cancel { partition } => {
                reassigned.get(partition)
            }
            Order::ElectPreferredLeader { partition } => elected.get(partition),
            Order::MoveToDir { partition, broker, .. } => shifted[broker].get(partition),
        };
        // The broker remembers the directory for when the replica arrives.
        let noted = |error: &&kafka::Error| error.code() == Some(Code::ReplicaNotAvailable);
        match outcome.and_then(|outcome| outcome.as_ref().err()).filter(|error| !noted(error)) {
            Some(error) => Err(refusal(error, order)),
            None => Ok(order),
        }
    });
    answers.collect()
}

fn refusal(error: &kafka::Error, order: Order) -> Refusal {
    let lasting = error.needs_operator() || error.code().is_some_and(|c| LASTING.contains(&c));
    Refusal { order, cause: error.to_string(), lasting }
}
