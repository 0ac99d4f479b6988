//! Follows the moves closely, and the rest of the cluster's layout at a pace that suits its size.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::time::{Instant, sleep};

use super::{
    board::{Board, Sensor},
    refills::Refills,
};
use crate::{
    clock,
    kafka::{self, Client},
    model::{
        BrokerId, FETCHER_THREADS, Gate, Layout, Limit, Partition, Reassignment, Topic, Topology,
    },
};

/// A quarter of the second in which a move must be adopted, plus this much for each move.
const POLL: (Duration, Duration) = (Duration::from_millis(250), Duration::from_micros(50));
/// Everything is read again after a second, plus this much for each partition.
const REFRESH: (Duration, Duration) = (Duration::from_secs(1), Duration::from_micros(200));
/// A reply takes 200 bytes of memory for each partition, so a larger cluster is read in parts.
const PARTITIONS_AT_ONCE: usize = 20_000;
const THREADS_REFRESH: Duration = Duration::from_secs(10);
/// A broker that is slower than this does not hold up news of the others.
const BROKER_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn follow(client: Client, board: Board, pace_refills: bool) {
    let (refresh_due, threads_due) = (Instant::now(), Instant::now());
    let (brokers, refills) = (Vec::new(), pace_refills.then(Refills::default));
    let mut reader =
        Reader { client, board: board.clone(), brokers, refills, refresh_due, threads_due };
    loop {
        let before = board.layout();
        let read = reader.read(before.clone()).await;
        let moves = before.reassignments.len();
        if let Some(layout) = board.note(Sensor::Layout, read) {
            let urgent = differs_for_moves(&before, &layout);
            let mut posts = board.posts();
            posts.observation.layout = clock::stamp(layout);
            if !std::mem::replace(&mut posts.reached, true) || urgent {
                board.rearranged.notify_waiters();
                board.wake.notify_one();
            }
        }
        sleep(POLL.0 + POLL.1 * moves as u32).await;
    }
}

fn differs_for_moves(before: &Layout, after: &Layout) -> bool {
    let moved = |p: &Partition| before.topology.placement(p) != after.topology.placement(p);
    before.reassignments != after.reassignments || after.reassignments.keys().any(moved)
}

struct Reader {
    client: Client,
    board: Board,
    /// The live brokers at the last full reading.
    brokers: Vec<BrokerId>,
    refills: Option<Refills>,
    refresh_due: Instant,
    threads_due: Instant,
}

impl Reader {
    /// The order matters: tools write throttles before they submit, so a move that is listed has
    /// its throttles by the time those are read.
    async fn read(&mut self, mut layout: Layout) -> kafka::Result<Layout> {
        let mut listed = self.client.reassignments().await?;
        let before = layout.reassignments.clone();
        // A broker that comes or goes changes ISRs all over the cluster.
        let whole = self.refresh_due <= Instant::now() || self.client.brokers() != self.brokers;
        let mut rearranged = Vec::new();
        if whole {
            self.read_everything(&mut layout).await?;
        } else {
            let mut topics = self.board.posts().awaited.clone();
            topics.extend(self.board.posts().unarranged.clone());
            topics.extend(topics_of(listed.keys().chain(before.keys())));
            rearranged = self.read_topics(&mut layout.topology, &Vec::from_iter(topics)).await?;
        }
        if let Some(refills) = &mut self.refills {
            let not_live = self.board.posts().not_live.clone();
            let mut found = refills.find(&self.client, &layout.topology, &not_live).await;
            found.retain(|partition, _| !listed.contains_key(partition));
            layout.refills = Arc::new(found.keys().cloned().collect());
            listed.append(&mut found);
        }
        layout.reassignments = Arc::new(listed);

        let unsettled = |&(partition, moving): &(&Partition, &Reassignment)| {
            before.get(partition) != Some(moving)
                || moving.adding.iter().any(|&to| !layout.is_throttled(partition, to))
        };
        let unsettled = layout.reassignments.iter().filter(unsettled).collect_vec();
        // A move that was over before it was listed has left its throttles all the same.
        let touched = unsettled.iter().map(|&(partition, it)| (partition, &it.replicas));
        let touched =
            touched.chain(rearranged.iter().map(|(partition, holders)| (partition, holders)));
        let brokers = touched.clone().flat_map(|(_, holders)| holders).copied().collect();
        let topics = topics_of(touched.map(|(partition, _)| partition));
        if !whole && !topics.is_empty() {
            self.read_throttles(&mut layout, brokers, &topics).await;
        }
        Ok(layout)
    }

    /// Returns the partitions whose replicas have changed, with the old and the new.
    async fn read_topics(
        &self,
        topology: &mut Arc<Topology>,
        topics: &[Topic],
    ) -> kafka::Result<Vec<(Partition, Vec<BrokerId>)>> {
        if topics.is_empty() {
            return Ok(Vec::new());
        }
        let mut read = self.client.topology_of(topics).await?;
        let rearranged = read.partitions().filter_map(|(partition, now)| {
            let was = topology.placement(&partition).filter(|was| was.replicas != now.replicas)?;
            Some((partition, [&was.replicas[..], &now.replicas].concat()))
        });
        let rearranged = rearranged.collect();
        for topic in topics {
            match read.topics.remove(topic) {
                same if same.as_ref() == topology.topics.get(topic) => {}
                Some(now) => _ = Arc::make_mut(topology).topics.insert(topic.clone(), now),
                None => _ = Arc::make_mut(topology).topics.remove(topic),
            }
        }
        if read.brokers != topology.brokers {
            Arc::make_mut(topology).brokers = read.brokers;
        }
        Ok(rearranged)
    }

    async fn read_everything(&mut self, layout: &mut Layout) -> kafka::Result<()> {
        let topology = self.read_topology(&layout.topology).await?;
        self.refresh_due = Instant::now() + REFRESH.0 + REFRESH.1 * topology.size() as u32;
        self.brokers = self.client.brokers();
        self.refills.iter_mut().for_each(Refills::forget);
        let brokers: BTreeSet<_> = topology.brokers.keys().copied().collect();
        let topics = topology.topics.keys().cloned().collect_vec();
        Arc::make_mut(&mut layout.throttles)
            .lists
            .retain(|(topic, _), _| topology.topics.contains_key(topic));
        if topology != *layout.topology {
            layout.topology = Arc::new(topology);
        }
        // They may be raised for a move, and the probe has to follow.
        if self.threads_due <= Instant::now() || !layout.reassignments.is_empty() {
            self.threads_due = Instant::now() + THREADS_REFRESH;
            self.read_threads(layout, &brokers).await;
        }
        self.read_throttles(layout, brokers, &topics).await;
        Ok(())
    }

    async fn read_topology(&self, known: &Topology) -> kafka::Result<Topology> {
        let parts = known.size() / PARTITIONS_AT_ONCE;
        if parts == 0 {
            return Ok(self.client.topology().await?.sharing(known));
        }
        // Kafka cannot list just the names, but a new topic shows in its brokers' logs.
        let mut names = self.board.posts().observation.unplaced_topics();
        names.extend(known.topics.keys().cloned());
        let (names, mut whole) = (Vec::from_iter(names), Topology::default());
        for part in names.chunks(names.len().div_ceil(parts + 1)) {
            let mut read = self.client.visible_topology_of(part).await?.sharing(known);
            whole.topics.append(&mut read.topics);
            whole.brokers = read.brokers;
        }
        Ok(whole)
    }

    async fn read_throttles(
        &self,
        layout: &mut Layout,
        brokers: BTreeSet<BrokerId>,
        topics: &[Topic],
    ) {
        let live = brokers.into_iter().filter(|id| layout.topology.brokers.contains_key(id));
        let limits = live.flat_map(|id| Gate::ALL.map(|gate| Limit::Throttle(id, gate)));
        let client = self.client.with_timeout(BROKER_TIMEOUT);
        let read = client.read_settings(&limits.collect_vec(), topics).await;
        self.board.note(Sensor::Settings, read.errors.first().map_or(Ok(()), Err));
        let throttles = Arc::make_mut(&mut layout.throttles);
        throttles.limits.extend(read.found.limits);
        throttles.lists.extend(read.found.lists);
        throttles.lists.retain(|_, list| list.is_some());
    }

    /// A broker that does not answer keeps its last known count.
    async fn read_threads(&self, layout: &mut Layout, brokers: &BTreeSet<BrokerId>) {
        let client = &self.client.with_timeout(BROKER_TIMEOUT);
        let reads = brokers.iter().map(async |&broker| {
            let configs = client.broker_configs(broker, &[FETCHER_THREADS]).await.ok()?;
            Some((broker, configs.get(FETCHER_THREADS)?.parse::<u32>().ok()?))
        });
        let counts = join_all(reads).await;
        Arc::make_mut(&mut layout.fetcher_threads).extend(counts.into_iter().flatten());
    }
}

fn topics_of<'a>(partitions: impl Iterator<Item = &'a Partition>) -> Vec<Topic> {
    partitions.map(|partition| &partition.topic).sorted().dedup().cloned().collect()
}
