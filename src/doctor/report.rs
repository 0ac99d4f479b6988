//! What `flyball doctor` prints. Its JSON is public: add fields, and never change one.

use std::{fmt, time::Duration};

use serde::Serialize;

use super::{
    checks,
    facts::{Facts, Site},
    finding::{Finding, Severity},
    measures::{Floor, Writer},
};
use crate::{
    model::{BrokerId, ClusterId, Lane},
    report::{Table, printable, show_seconds},
    units::{Bytes, Rate},
};

/// The findings of one check that the text shows.
const SHOWN: usize = 6;

#[derive(Debug, Serialize)]
pub struct Report {
    clusters: Vec<Cluster>,
    producers: Vec<Throughput>,
    findings: Vec<Finding>,
    not_checked: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Cluster {
    id: ClusterId,
    brokers: Vec<Broker>,
    rack_pairs: Vec<RackPair>,
}

#[derive(Debug, Serialize)]
struct Broker {
    id: BrokerId,
    rack: Option<String>,
    leaders: usize,
    fetch_memory: Option<Bytes>,
    round_trip_seconds: Option<f64>,
    acks_one_seconds: Option<f64>,
    /// With its slowest follower.
    acks_all_seconds: Option<f64>,
}

#[derive(Debug, Serialize)]
struct RackPair {
    leader: String,
    follower: String,
    acks_one_seconds: f64,
    acks_all_seconds: f64,
}

/// The most bytes a second that a producer can send, after compression.
#[derive(Debug, Serialize)]
struct Throughput {
    producer: String,
    per_partition: Rate,
    per_broker: Rate,
    compresses: bool,
}

impl Report {
    pub fn new(facts: &Facts) -> Self {
        Self {
            clusters: facts.sites.values().map(Cluster::new).collect(),
            producers: facts.writers().map(Throughput::new).collect(),
            findings: checks::examine(facts),
            not_checked: facts.gaps.iter().cloned().chain(checks::blind_spots(facts)).collect(),
        }
    }

    pub fn serious(&self) -> usize {
        self.count(Severity::Serious)
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|finding| finding.severity == severity).count()
    }
}

impl Cluster {
    fn new(site: &Site) -> Self {
        let threads = site.fetcher_threads();
        let leaders = site.leaders();
        let brokers = site.topology().brokers.iter().map(|(&id, broker)| {
            let led = site.floors().filter(|floor| floor.leader == id);
            let alone = site.writes.get(&Lane { leader: id, follower: None });
            Broker {
                id,
                rack: broker.rack.clone(),
                leaders: leaders.get(&id).copied().unwrap_or_default(),
                fetch_memory: threads.get(&id).and_then(|threads| site.fetch_memory(id, threads)),
                round_trip_seconds: site.round_trips.get(&id).map(Duration::as_secs_f64),
                acks_one_seconds: alone.map(Duration::as_secs_f64),
                acks_all_seconds: led.map(|floor| floor.acks_all).max().map(|it| it.as_secs_f64()),
            }
        });
        let pair = |((leader, follower), floor): ((&str, &str), Floor)| RackPair {
            leader: leader.into(),
            follower: follower.into(),
            acks_one_seconds: floor.acks_one.as_secs_f64(),
            acks_all_seconds: floor.acks_all.as_secs_f64(),
        };
        let rack_pairs = site.rack_floors().into_iter().map(pair).collect();
        Self { id: site.id.clone(), brokers: brokers.collect(), rack_pairs }
    }
}

impl Throughput {
    fn new(Writer { producer, trip, .. }: Writer) -> Self {
        let (per_partition, per_broker) = producer.ceilings(trip);
        Self {
            producer: producer.name.clone(),
            per_partition,
            per_broker,
            compresses: producer.compresses,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.clusters.iter().try_for_each(|cluster| cluster.fmt(f))?;
        if !self.producers.is_empty() {
            let mut table = Table::default();
            table.row(&[&"PRODUCER", &"MOST TO A PARTITION", &"MOST TO A BROKER", &"COMPRESSED"]);
            for Throughput { producer, per_partition, per_broker, compresses } in &self.producers {
                table.row(&[
                    producer,
                    per_partition,
                    per_broker,
                    &if *compresses { "yes" } else { "no" },
                ]);
            }
            writeln!(f, "{table}")?;
        }
        for alike in self.findings.chunk_by(|a, b| (a.severity, a.check) == (b.severity, b.check)) {
            self.write_alike(f, alike)?;
        }
        self.not_checked
            .iter()
            .try_for_each(|gap| writeln!(f, "not checked: {}", printable(gap)))?;
        let [serious, warnings, notes] =
            [Severity::Serious, Severity::Warning, Severity::Note].map(|it| self.count(it));
        write!(f, "serious: {serious}, warnings: {warnings}, notes: {notes}")
    }
}

impl Report {
    fn write_alike(&self, f: &mut fmt::Formatter<'_>, alike: &[Finding]) -> fmt::Result {
        for Finding { severity, check, cluster, evidence, fix } in alike.iter().take(SHOWN) {
            let place = if self.clusters.len() > 1 {
                format!(" in cluster {cluster}")
            } else {
                String::new()
            };
            let [place, evidence, fix] = [&place, evidence, fix].map(|text| printable(text));
            writeln!(f, "{severity}: {check}{place}\n  {evidence}\n  fix: {fix}\n")?;
        }
        match alike.len().saturating_sub(SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "and {more} more of {}: --json lists them all\n", alike[0].check),
        }
    }
}

impl fmt::Display for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds: Option<f64>| seconds.map_or("-".into(), show_seconds);
        let mut table = Table::default();
        table.row(&[
            &"BROKER",
            &"RACK",
            &"LEADERS",
            &"FETCH MEMORY",
            &"ROUND TRIP",
            &"ACKS=1",
            &"ACKS=ALL",
        ]);
        for broker in &self.brokers {
            table.row(&[
                &broker.id,
                &broker.rack.as_deref().unwrap_or("-"),
                &broker.leaders,
                &broker.fetch_memory.map_or("-".into(), |memory| memory.to_string()),
                &time(broker.round_trip_seconds),
                &time(broker.acks_one_seconds),
                &time(broker.acks_all_seconds),
            ]);
        }
        writeln!(f, "cluster {}\n{table}", printable(self.id.as_str()))?;
        if self.rack_pairs.is_empty() {
            return Ok(());
        }
        let mut table = Table::default();
        table.row(&[&"LEADER'S RACK", &"FOLLOWER'S RACK", &"ACKS=1", &"ACKS=ALL"]);
        for RackPair { leader, follower, acks_one_seconds, acks_all_seconds } in &self.rack_pairs {
            table.row(&[
                leader,
                follower,
                &show_seconds(*acks_one_seconds),
                &show_seconds(*acks_all_seconds),
            ]);
        }
        writeln!(f, "{table}")
    }
}
