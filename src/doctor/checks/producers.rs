//! A producer's settings against its distance from the cluster.

use std::time::Duration;

use itertools::{Itertools, chain};

use crate::{
    doctor::{
        facts::Facts,
        finding::{Finding, Severity::*},
        measures::Writer,
        producer::{IN_FLIGHT, Producer, USUAL_IN_FLIGHT},
    },
    units::{Bytes, Rate, show_duration},
};

/// A partition should be able to take this much, and twice its ingest.
const LEAST_CEILING: Rate = Rate::mb_per_second(1.0);
/// Larger batches come near a topic's default limit.
const LARGEST_BATCH: Bytes = Bytes(512 << 10);

pub fn check(facts: &Facts) -> impl Iterator<Item = Finding> {
    let check =
        |it: Writer| chain!(throughput(&it), reordering(&it), lingering(&it, facts.objective));
    facts.writers().flat_map(check)
}

fn settings(
    producer: &Producer,
    changes: impl IntoIterator<Item = (&'static str, String)>,
) -> String {
    let lines = changes.into_iter().map(|(key, value)| format!("{}{key}={value}", producer.prefix));
    format!("set {}", lines.format(", "))
}

fn throughput(&Writer { site, producer, trip, busiest }: &Writer) -> Option<Finding> {
    let needed = (busiest.unwrap_or_default() * 2.0).max(LEAST_CEILING);
    let (ceiling, _) = producer.ceilings(trip);
    if ceiling >= needed {
        return None;
    }
    let ingest = busiest.map(|ingest| format!(". Its busiest partition takes in {ingest}"));
    let evidence = format!(
        "{}: a write takes {}, so batch.size={} with {} in flight allows {ceiling} a partition{}",
        producer.name,
        show_duration(trip.network + producer.served(trip)),
        producer.batch.0,
        producer.in_flight,
        ingest.unwrap_or_default()
    );
    let batch =
        Bytes((needed * 4.0 * producer.pace(trip)).0.next_power_of_two()).min(LARGEST_BATCH);
    let overlaps = producer.in_flight < USUAL_IN_FLIGHT && producer.waits_for_all;
    let changes = chain!(
        (batch > producer.batch).then(|| ("batch.size", batch.0.to_string())),
        (producer.request < batch).then(|| ("max.request.size", Bytes::mib(1).0.to_string())),
        overlaps.then(|| (IN_FLIGHT, USUAL_IN_FLIGHT.to_string())),
        (overlaps && !producer.idempotent).then(|| ("enable.idempotence", "true".into())),
        (!producer.compresses).then(|| ("compression.type", "lz4".into())),
    );
    let fix = match changes.collect_vec() {
        changes if changes.is_empty() => "spread the writes over more partitions".into(),
        changes => settings(producer, changes),
    };
    Some(site.finding(Warning, "producer-throughput", evidence, fix))
}

fn reordering(&Writer { site, producer, .. }: &Writer) -> Option<Finding> {
    let Producer { name, in_flight, .. } = producer;
    let evidence = format!(
        "{name}: with {in_flight} requests in flight and no idempotence, a retry reorders records"
    );
    let changes = chain!(
        [("enable.idempotence", "true".into())],
        (!producer.waits_for_all).then(|| ("acks", "all".into())),
        (*in_flight > USUAL_IN_FLIGHT).then(|| (IN_FLIGHT, USUAL_IN_FLIGHT.to_string())),
    );
    (*in_flight > 1 && producer.retries && !producer.idempotent)
        .then(|| site.finding(Warning, "producer-reorders", evidence, settings(producer, changes)))
}

/// The objective is for live traffic, which a mirror's is not.
fn lingering(writer: &Writer, objective: Option<Duration>) -> Option<Finding> {
    let &Writer { site, producer, trip, busiest: None } = writer else { return None };
    let write = trip.network + producer.served(trip);
    let room = objective?.checked_sub(write).filter(|&room| producer.linger > room)?;
    let [linger, write, objective] = [producer.linger, write, objective?].map(show_duration);
    let evidence = format!(
        "{}: a batch that does not fill lingers {linger} before a write of {write}, which is over \
         the objective of {objective}",
        producer.name
    );
    let fix = settings(producer, [("linger.ms", (room.as_millis() / 4).to_string())]);
    Some(site.finding(Warning, "producer-lingers", evidence, fix))
}
