//! Finds MirrorMaker 2 flows and measures their lag, without JMX.
//!
//! MM2 commits no group offsets. Its place in a partition is its last offset sync, plus what the
//! target has gained since. The age of that place is read from flyball's own history of the
//! source's end offsets, so no two clocks have to agree.

mod arrivals;
mod census;
mod connect;
mod discovery;
mod flows;
mod follow;
mod ledger;
mod poll;
mod scrape;
mod tasks;
mod track;
mod worker;

use std::{sync::Arc, time::Duration};

pub use arrivals::Arrivals;
pub use census::Census;
pub use connect::{Connect, json};
pub use discovery::{Discovery, DiscoveryError};
pub use flows::{Flows, Found};
use tokio::{sync::watch, time::sleep_until};

use self::{follow::Follower, poll::Poller, tasks::TaskLog};
use crate::{
    clock,
    config::Runtime,
    model::{FlowId, FlowObservation, FlowProgress, Lag},
    units::Reading,
};

const PERIOD: Duration = Duration::from_secs(1);
/// Flows that are in step take turns once they have more partitions than this together,
/// but never so many that a reading goes stale.
const PARTITIONS_A_PERIOD: usize = 5000;
const MOST_TURNS: usize = 3;
/// How often to read again what changes without a sign: files, and the partitions of tasks.
const REREAD: Duration = Duration::from_secs(10);

/// Measures one flow until it is dropped. It has to be started anew if its clusters or their
/// topics' names change.
pub async fn watch_flow(
    mut found: Found,
    flows: watch::Receiver<Flows>,
    (source, target): (Census, Census),
    observations: watch::Sender<Option<FlowObservation>>,
) {
    let mut poller = Poller::new(source.clone(), target.clone());
    let definition = found.definition.clone();
    let syncs_home = if definition.naming.syncs_at_target { &target } else { &source };
    let syncs = syncs_home.syncs(&definition.naming.syncs);
    let (source, target) = (source.client, target.client);
    let task_logs = match &definition.runtime {
        Runtime::Connect => None,
        Runtime::Dedicated { configs, statuses } => Some([configs, statuses].map(|topic| {
            Follower::start(&target, topic, TaskLog::new(definition.connector_name()))
        })),
    };
    let mut scraper = scrape::Scraper::default();
    let mut progress = None::<Reading<Arc<FlowProgress>>>;
    loop {
        found = flows.borrow().found.get(&definition.flow.id).cloned().unwrap_or(found);
        let (turn, partitions) = place_among(&flows.borrow(), &definition.flow.id);
        let reading = async {
            if let Some([configs, statuses]) = &task_logs {
                let Some(tasks) = tasks::from_logs(configs, statuses)? else { return Ok(None) };
                found.tasks = Arc::new(tasks);
            }
            let Some(syncs) = syncs.read(Clone::clone)? else { return Ok(None) };
            poller.poll(&found, &syncs, partitions).await
        };
        let trouble = match reading.await {
            Ok(reading) => {
                progress = reading.or(progress);
                found.trouble.clone()
            }
            Err(error) => Some(format!("cannot measure its lag: {error}")),
        };
        let in_step = progress.as_ref().is_some_and(|it| it.value.lag.age <= Lag::IN_STEP);
        let turns =
            if in_step { (1 + partitions / PARTITIONS_A_PERIOD).min(MOST_TURNS) } else { 1 };
        observations.send_replace(Some(FlowObservation {
            flow: Arc::new(found.definition.flow.clone()),
            source: source.cluster_id().clone(),
            target: target.cluster_id().clone(),
            target_topics: poller.target_topics(),
            tasks: found.tasks.iter().map(|task| task.state).collect(),
            progress: progress.clone(),
            trouble,
            worker: scraper.latest(&found, poller.target_topics()),
        }));
        // Flows that poll at the same instant share their requests.
        let (period, offset) = (PERIOD * turns as u32, PERIOD * (turn % turns) as u32);
        sleep_until(clock::next_multiple_after(offset, period)).await;
    }
}

/// A flow's number, and how many partitions all flows have.
fn place_among(flows: &Flows, id: &FlowId) -> (usize, usize) {
    let tasks = flows.found.values().flat_map(|found| found.tasks.iter());
    (
        flows.found.keys().take_while(|other| *other < id).count(),
        tasks.map(|task| task.partitions.len()).sum(),
    )
}
