//! Measures produce latency along the paths that live writes take, on flyball's own small topic.

mod lane;
mod once;
mod pace;
mod paths;
mod pool;
mod steward;

use std::{collections::BTreeMap, future::pending, sync::LazyLock, thread, time::Duration};

use tokio::{
    runtime::{Builder, Handle},
    sync::watch,
    time::timeout,
};

pub use self::{
    lane::Assignment,
    once::{floors, round_trip},
    pace::Pace,
    pool::{Changes, MOST_PARTITIONS},
    steward::Steward,
};
use super::board::{Board, Sensor};
use crate::{
    clock,
    kafka::{self, Client, Replicas},
    model::{Lane, Topic},
};

const ROUND: Duration = Duration::from_millis(500);
/// Long enough for a change to the topic to show in the layout.
const SETTLING: Duration = Duration::from_secs(3);

/// Requests are timed on a thread of their own. On the main one, each tick and each large reply
/// would add its milliseconds to them.
static STOPWATCH: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime starts");
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(pending::<()>()));
    handle
});

pub const TOPIC_CONFIGS: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("min.insync.replicas", "1"),
    ("retention.ms", "600000"),
    ("segment.ms", "600000"),
    ("segment.bytes", "1048576"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probing {
    /// Create the topic and keep its partitions where they are needed.
    Arranged,
    /// Use whatever partitions there are.
    AsFound,
}

pub(super) async fn run(client: Client, board: Board, topic: Topic, probing: Probing) {
    let mut steward = Steward::new(topic.clone());
    let mut lanes = BTreeMap::<Lane, watch::Sender<Assignment>>::new();
    let mut next_change = clock::now();
    loop {
        let now = clock::now();
        // The lanes take the same lock, and must not wait for the planning.
        let (cluster, not_live, mirroring) = {
            let posts = board.posts();
            (posts.observation.clone(), posts.not_live.clone(), posts.mirroring)
        };
        let (assignments, changes) = steward.plan(now, &cluster, &not_live, mirroring);
        let size = cluster.layout.value.topology.topics.get(&topic).map(|all| all.len());
        drop(cluster);
        lanes.retain(|lane, _| assignments.contains_key(lane));
        for (lane, assignment) in assignments {
            let sender = lanes.entry(lane).or_insert_with(|| {
                let (sender, told) = watch::channel(assignment.clone());
                STOPWATCH.spawn(lane::probe(client.clone(), board.clone(), lane, told));
                sender
            });
            sender.send_if_modified(|was| std::mem::replace(was, assignment.clone()) != assignment);
        }
        let changing = probing == Probing::Arranged && changes != Changes::default();
        board.posts().unarranged = changing.then(|| topic.clone());
        if changes == Changes::default() {
            board.posts().troubles.remove(&Sensor::ProbeTopic);
        } else if changing && now >= next_change {
            board.note(Sensor::ProbeTopic, change(&client, &topic, size, changes).await);
            next_change = clock::now() + SETTLING;
        }
        _ = timeout(ROUND, board.rearranged.notified()).await;
    }
}

async fn change(
    client: &Client,
    topic: &Topic,
    size: Option<usize>,
    Changes { add, reassign, elect }: Changes,
) -> kafka::Result<()> {
    let targets = reassign.into_iter().map(|(slot, replicas)| (slot, Some(replicas))).collect();
    let reassigned = client.reassign(&targets).await;
    let elected = client.elect_preferred_leaders(&elect).await;
    match size {
        _ if add.is_empty() => {}
        Some(size) => client.create_partitions(topic, size, &add).await?,
        None => _ = client.create_topic(topic, &Replicas::On(add), &TOPIC_CONFIGS).await?,
    }
    reassigned.into_values().chain(elected.into_values()).collect()
}
