//! How far live consumer groups trail the log.
//!
//! Each round reads the groups that have waited longest, up to a budget, with one request to each
//! coordinator and leader. A large cluster is therefore read less often, not harder.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    clock,
    kafka::{Client, Group, Partial, Position},
    model::{GroupId, GroupLag, Offsets, Partition, Topic, Topology},
    units::{Moment, Reading},
};

const BUSY_ROUND: Duration = Duration::from_secs(1);
/// Shares no factor with the usual commit intervals, so readings fall all over their sawtooth.
const IDLE_ROUND: Duration = Duration::from_secs(7);
const PARTITIONS_A_ROUND: usize = 10_000;
/// What a group counts as at least, and before its partitions are known.
const LEAST_PARTITIONS: usize = 10;

pub type Lags = BTreeMap<GroupId, Reading<Arc<GroupLag>>>;

/// What the sensor needs to be told about its cluster.
#[derive(Clone, Debug, Default)]
pub struct Focus {
    /// Whether background traffic is running. Otherwise only a baseline is kept.
    pub copying: bool,
    pub topology: Arc<Topology>,
    /// Topics whose readers are not live traffic, such as those that a mirror fills.
    pub ignored: BTreeSet<Topic>,
}

/// Reads one cluster's groups in the background, until it is dropped.
#[derive(Debug)]
pub struct GroupSensor {
    focus: watch::Sender<Focus>,
    lags: watch::Receiver<Lags>,
}

impl GroupSensor {
    pub fn start(client: Client, wanted: impl Fn(&str) -> bool + Send + 'static) -> Self {
        let (focus, told) = watch::channel(Focus::default());
        let (published, lags) = watch::channel(Lags::new());
        let reader = Reader { client, asked: BTreeMap::new(), lags: published };
        tokio::spawn(reader.run(told, wanted));
        Self { focus, lags }
    }

    pub fn focus(&self, focus: Focus) {
        self.focus.send_replace(focus);
    }

    pub fn latest(&self) -> Lags {
        self.lags.borrow().clone()
    }
}

struct Reader {
    client: Client,
    /// The live groups, and when each last had its turn.
    asked: BTreeMap<GroupId, Option<Moment>>,
    lags: watch::Sender<Lags>,
}

impl Reader {
    async fn run(mut self, mut told: watch::Receiver<Focus>, wanted: impl Fn(&str) -> bool) {
        let mut next_listing = Instant::now();
        let known = |focus: &Focus| !focus.topology.brokers.is_empty();
        while let Ok(focus) = told.wait_for(known).await.map(|focus| focus.clone())
            && !self.lags.is_closed()
        {
            let started = Instant::now();
            if started >= next_listing {
                next_listing = started + IDLE_ROUND;
                let groups = found(self.client.groups().await).into_iter().filter(is_consuming);
                self.keep(groups.map(|group| group.id).filter(|id| wanted(id.as_str())));
            }
            self.read(&focus).await;
            sleep_until(started + BUSY_ROUND).await;
            let _ = timeout_at(started + IDLE_ROUND, told.wait_for(|focus| focus.copying)).await;
        }
    }

    fn keep(&mut self, live: impl Iterator<Item = GroupId>) {
        let last_turn = |id: &GroupId| self.asked.get(id).copied().flatten();
        self.asked = live.map(|id| (id.clone(), last_turn(&id))).collect();
        self.lags.send_modify(|lags| lags.retain(|id, _| self.asked.contains_key(id)));
    }

    async fn read(&mut self, focus: &Focus) {
        let due = due(&self.asked, &self.lags.borrow());
        self.asked.extend(due.iter().map(|id| (id.clone(), Some(clock::now()))));

        let commits = found(self.client.committed_offsets(&due).await);
        let leader = |partition: &Partition| focus.topology.leader(partition);
        let read = commits.values().flat_map(BTreeMap::keys).unique();
        let read = read.filter(|p| leader(p).is_some() && !focus.ignored.contains(&p.topic));
        let read = read.cloned().collect_vec();
        let ends = found(self.client.offsets(&focus.topology, &read, Position::Latest).await);

        let offsets = |(partition, committed): (Partition, i64)| {
            let (committed, end) = (committed.try_into().ok()?, *ends.get(&partition)?);
            let offsets =
                Offsets { leader: leader(&partition)?, committed, end: end.try_into().ok()? };
            Some((partition, offsets))
        };
        let readings = commits.into_iter().map(|(id, commits)| {
            let partitions = commits.into_iter().filter_map(offsets).collect();
            (id, clock::stamp(Arc::new(GroupLag { partitions })))
        });
        self.lags.send_modify(|lags| lags.extend(readings));
    }
}

/// The groups that have waited longest, as far as one round's budget goes.
fn due(asked: &BTreeMap<GroupId, Option<Moment>>, lags: &Lags) -> Vec<GroupId> {
    let mut spent = 0;
    let waiting = asked.iter().sorted_by_key(|&(_, at)| at).map(|(id, _)| id);
    let affordable = waiting.take_while_inclusive(|&id| {
        spent += lags.get(id).map_or(0, |lag| lag.value.partitions.len()).max(LEAST_PARTITIONS);
        spent < PARTITIONS_A_ROUND
    });
    affordable.cloned().collect()
}

/// This leaves out Connect's groups and flyball's own, which have other protocols.
fn is_consuming(group: &Group) -> bool {
    matches!(&*group.protocol_type, "consumer" | "streams")
        && !matches!(&*group.state, "Empty" | "Dead")
}

/// What could not be read goes stale, which is all that the controller needs to know.
fn found<T>(read: Partial<T>) -> T {
    if let Some(error) = read.errors.first() {
        tracing::debug!(%error, "cannot read all consumer lag");
    }
    read.found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_groups_are_read_in_turns_of_bounded_size() {
        let ids = (0..5000).map(|index| GroupId::from(&*index.to_string()));
        let mut asked: BTreeMap<_, _> = ids.map(|id| (id, None)).collect();
        for round in 0..5 {
            let due = due(&asked, &Lags::new());
            assert_eq!(due.len(), PARTITIONS_A_ROUND / LEAST_PARTITIONS);
            asked.extend(due.into_iter().map(|id| (id, Some(Moment(BUSY_ROUND * round)))));
        }
        assert!(asked.values().all(Option::is_some));
    }
}
