//! Reads one cluster's logs for all the flows that cross it, so that a broker gets one request of
//! each kind a second however many flows there are.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};

use super::{
    follow::{Follower, Syncs},
    track::Log,
};
use crate::{
    clock,
    kafka::{Client, Partial, Position, Result},
    model::{BrokerId, Partition, Survey, Topic, Topology},
    units::Bytes,
};

/// Flows poll in step, and this is how long the first waits for the others.
const GATHERING: Duration = Duration::from_millis(20);

/// Clones share their requests.
#[derive(Clone, Debug)]
pub struct Census {
    pub client: Client,
    questions: mpsc::UnboundedSender<Question>,
    syncs: Arc<Mutex<BTreeMap<Topic, Weak<SyncsFollower>>>>,
}

type SyncsFollower = Follower<Arc<Syncs>>;

/// What to read besides each log's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ends {
    /// If not, each log is taken to start at zero.
    pub start: bool,
    pub end: Position,
}

#[derive(Debug)]
pub struct Answer {
    pub logs: BTreeMap<Partition, Log>,
    pub round_trip: Duration,
}

#[derive(Debug)]
struct Question {
    topology: Topology,
    partitions: Vec<Partition>,
    ends: Ends,
    answer: oneshot::Sender<Result<Answer>>,
}

/// What the brokers said to all the questions together.
struct Replies {
    topology: Topology,
    starts: Option<Partial<BTreeMap<Partition, i64>>>,
    ends: Partial<BTreeMap<Partition, i64>>,
    surveys: BTreeMap<BrokerId, Result<Survey>>,
}

impl Census {
    pub fn start(client: Client) -> Self {
        let (questions, asked) = mpsc::unbounded_channel();
        tokio::spawn(gather(client.clone(), asked));
        Self { client, questions, syncs: Arc::default() }
    }

    /// Flows between the same two clusters keep their offset syncs in one topic.
    pub fn syncs(&self, topic: &Topic) -> Arc<SyncsFollower> {
        let mut followers = self.syncs.lock().expect("nothing panics under this lock");
        let known = followers.get(topic).and_then(Weak::upgrade);
        let new = || Arc::new(Follower::start(&self.client, topic, Arc::default()));
        let follower = known.unwrap_or_else(new);
        followers.insert(topic.clone(), Arc::downgrade(&follower));
        follower
    }

    pub async fn read(
        &self,
        topology: Topology,
        partitions: Vec<Partition>,
        ends: Ends,
    ) -> Result<Answer> {
        let (answer, answered) = oneshot::channel();
        let question = Question { topology, partitions, ends, answer };
        self.questions.send(question).expect("its task outlives it");
        answered.await.expect("every question is answered")
    }
}

async fn gather(client: Client, mut asked: mpsc::UnboundedReceiver<Question>) {
    while let Some(first) = asked.recv().await {
        sleep(GATHERING).await;
        let all = [first].into_iter().chain(std::iter::from_fn(|| asked.try_recv().ok()));
        for (ends, questions) in all.into_group_map_by(|question| question.ends) {
            tokio::spawn(answer(client.clone(), ends, questions));
        }
    }
}

async fn answer(client: Client, ends: Ends, questions: Vec<Question>) {
    let asked = clock::now();
    let replies = Replies::read(&client, ends, &questions).await;
    let round_trip = clock::now().since(asked);
    for Question { partitions, answer, .. } in questions {
        let logs = partitions.into_iter().map(|it| replies.log(&it).map(|log| (it, log)));
        _ = answer.send(logs.try_collect().map(|logs| Answer { logs, round_trip }));
    }
}

impl Replies {
    async fn read(client: &Client, wanted: Ends, questions: &[Question]) -> Self {
        let topics = questions.iter().flat_map(|question| question.topology.topics.clone());
        let topology = Topology { topics: topics.collect(), ..Topology::default() };
        let partitions = questions.iter().flat_map(|question| &question.partitions);
        let partitions = partitions.sorted().dedup().cloned().collect_vec();
        let led = partitions.iter().filter_map(|it| Some((topology.leader(it)?, it.clone())));
        let surveys = led.into_group_map().into_iter().map(async |(leader, partitions)| {
            (leader, client.log_dirs(leader, Some(&partitions)).await)
        });
        let offsets = |position| client.offsets(&topology, &partitions, position);
        let (ends, surveys) = tokio::join!(offsets(wanted.end), join_all(surveys.collect_vec()));
        let starts = if wanted.start { Some(offsets(Position::Earliest).await) } else { None };
        Self { topology, starts, ends, surveys: surveys.into_iter().collect() }
    }

    /// A partition that could not be read fails its own flow alone.
    fn log(&self, partition: &Partition) -> Result<Log> {
        let offset = |offsets: &Partial<BTreeMap<_, i64>>| {
            offsets.found.get(partition).copied().ok_or_else(|| offsets.errors[0].clone())
        };
        let (end, start) = (offset(&self.ends)?, self.starts.as_ref().map_or(Ok(0), offset)?);
        let leader = self.topology.leader(partition).expect("it has answered");
        let replica = self.surveys[&leader].as_ref().map_err(Clone::clone)?.replicas.get(partition);
        let size = replica.map_or(Bytes::ZERO, |replica| replica.size);
        Ok(Log { leader, start: start.min(end), end, size })
    }
}
