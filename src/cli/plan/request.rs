//! Turns what the operator asked for into checked and ordered moves.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
    time::Duration,
};

use futures_util::future::try_join_all;
use itertools::Itertools;

use crate::{
    cli::Failure,
    clock,
    config::{Config, file},
    kafka::{self, Client},
    model::{BrokerId, ClusterObservation, Layout, Partition, Survey, Topic},
    plan::{self, Draft, Finding, MAX_PLAN_SIZE, PlanFile, journal::Goal},
    report::printable,
};

const WARNINGS_SHOWN: usize = 20;

pub enum Request {
    Place(PlanFile),
    Drain(BTreeSet<BrokerId>),
    Fill(BTreeSet<BrokerId>),
}

impl Request {
    pub fn goal(&self) -> Goal {
        match self {
            Self::Place(file) => Goal::place(&file.assignments),
            Self::Drain(brokers) => Goal::Drain(brokers.clone()),
            Self::Fill(brokers) => Goal::Fill(brokers.clone()),
        }
    }

    /// The faults that need no cluster to be seen.
    pub fn check_alone(&self) -> Result<(), Failure> {
        match self {
            Self::Place(file) => refuse_faults(&file.findings),
            _ => Ok(()),
        }
    }

    /// Prints the warnings, and fails on any fault. `None` if there is nothing to do.
    pub async fn draft(self, client: &Client, config: &Config) -> Result<Option<Draft>, Failure> {
        let cluster = inspect(client, config.dry_run).await.map_err(Failure::failed)?;
        let (own, disk) = (config.own_topics(), config.max_disk_use);
        let mut left_for_later = 0;
        let mut draft = match self {
            Self::Place(file) => {
                let min_in_sync = min_in_sync(client, &file).await.map_err(Failure::failed)?;
                plan::check(file, &cluster, &min_in_sync, disk)
            }
            Self::Drain(brokers) => {
                left_for_later = cluster.layout.value.topology.replicas_on(&brokers);
                plan::drain(
                    &brokers,
                    |it: &Partition| !own.contains(&it.topic),
                    &cluster,
                    &own,
                    disk,
                )
            }
            Self::Fill(brokers) => plan::fill(&brokers, &cluster, &own, disk),
        };
        judge(&draft.findings)?;
        let order = plan::order(&draft.moves.iter().collect_vec(), &cluster);
        draft.moves = order.into_iter().map(|position| draft.moves[position].clone()).collect();
        Ok((!draft.moves.is_empty() || left_for_later > 0).then_some(draft))
    }
}

pub fn read_file(path: &Path) -> Result<PlanFile, Failure> {
    let path = if path == "-" { Path::new("/dev/stdin") } else { path };
    let text = file::read_text(path, MAX_PLAN_SIZE).map_err(Failure::bad_input)?;
    plan::read(&text).map_err(|error| Failure::bad_input(format!("{}: {error}", path.display())))
}

/// Prints the warnings, and fails with every fault.
pub fn judge(findings: &[Finding]) -> Result<(), Failure> {
    let mut warnings = findings.iter().filter(|finding| !finding.is_fault());
    for warning in warnings.by_ref().take(WARNINGS_SHOWN) {
        eprintln!("warning: {}", printable(&warning.to_string()));
    }
    if let more @ 1.. = warnings.count() {
        eprintln!("warning: and {more} more");
    }
    refuse_faults(findings)
}

fn refuse_faults(findings: &[Finding]) -> Result<(), Failure> {
    let faults = findings.iter().filter(|finding| finding.is_fault());
    let lines = faults.map(|fault| printable(&fault.to_string())).join("\n  ");
    if lines.is_empty() {
        return Ok(());
    }
    Err(Failure::bad_input(format!("the plan cannot run, and nothing was changed:\n  {lines}")))
}

/// The scheduler orders the moves again as it goes, so only a dry run waits to see what is live.
async fn inspect(client: &Client, find_live: bool) -> kafka::Result<ClusterObservation> {
    const THREADS: &str = "num.replica.fetchers";
    let topology = client.topology().await?;
    let reassignments = client.reassignments().await?;
    let brokers = topology.brokers.keys().map(async |&broker| {
        let threads = client.broker_configs(broker, &[THREADS]).await?;
        let threads = threads.get(THREADS).and_then(|count| count.parse().ok()).unwrap_or(1);
        let survey = clock::stamp(Arc::new(survey(client, broker, find_live).await?));
        Ok::<_, kafka::Error>(((broker, threads), (broker, survey)))
    });
    let (fetcher_threads, surveys) = try_join_all(brokers).await?.into_iter().unzip();
    let layout = Layout {
        topology: Arc::new(topology),
        reassignments: Arc::new(reassignments),
        fetcher_threads: Arc::new(fetcher_threads),
        ..Layout::default()
    };
    Ok(ClusterObservation { layout: clock::stamp(layout), surveys, ..Default::default() })
}

async fn survey(client: &Client, broker: BrokerId, find_live: bool) -> kafka::Result<Survey> {
    let mut survey = client.log_dirs(broker, None).await?;
    if find_live {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let later = client.log_dirs(broker, None).await?.replicas;
        for (partition, replica) in &mut survey.replicas {
            replica.live = later.get(partition).is_some_and(|later| later.size > replica.size);
        }
    }
    Ok(survey)
}

async fn min_in_sync(client: &Client, file: &PlanFile) -> kafka::Result<BTreeMap<Topic, usize>> {
    const KEY: &str = "min.insync.replicas";
    let topics =
        file.assignments.iter().map(|it| it.partition.topic.clone()).unique().collect_vec();
    let configs = client.topic_configs(&topics, &[KEY]).await.complete()?.into_iter();
    Ok(configs.filter_map(|(topic, it)| Some((topic, it.get(KEY)?.parse().ok()?))).collect())
}
