//! Where one cluster's sensors post what they read, and find what the others have.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::sync::Notify;

use crate::{
    model::{BrokerId, ClusterObservation, Lane, Layout, Topic},
    units::Moment,
};

/// What a cluster's sensors cannot see for themselves.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Focus {
    /// Whether a mirror is draining a backlog into or out of it.
    pub mirroring: bool,
    pub mirror_targets: BTreeSet<Topic>,
    /// Topics to read closely: elections and small moves are over before they are ever listed.
    pub awaited: BTreeSet<Topic>,
}

/// The topics whose writes are not live traffic.
#[derive(Clone, Debug, Default)]
pub struct NotLive {
    pub own: BTreeSet<Topic>,
    pub mirror_targets: BTreeSet<Topic>,
}

impl NotLive {
    pub fn contains(&self, topic: &Topic) -> bool {
        self.is_internal(topic) || self.mirror_targets.contains(topic)
    }

    /// flyball itself writes to Kafka's internal topics, by electing and journalling.
    pub fn is_internal(&self, topic: &Topic) -> bool {
        self.own.contains(topic)
            || ["__consumer_offsets", "__transaction_state"].contains(&topic.as_str())
    }
}

#[derive(Clone, Debug)]
pub(super) struct Board {
    posts: Arc<Mutex<Posts>>,
    /// Told when something has changed that should not wait for the next tick.
    pub wake: Arc<Notify>,
    /// Tells the other sensors of the same.
    pub rearranged: Arc<Notify>,
}

#[derive(Debug, Default)]
pub(super) struct Posts {
    pub observation: ClusterObservation,
    /// Whether `observation.layout` has been read yet.
    pub reached: bool,
    /// When each lane's unanswered request was sent.
    pub in_flight: BTreeMap<Lane, Moment>,
    pub mirroring: bool,
    pub awaited: BTreeSet<Topic>,
    /// The probe topic, while a change to it has yet to show.
    pub unarranged: Option<Topic>,
    pub not_live: Arc<NotLive>,
    pub troubles: BTreeMap<Sensor, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sensor {
    Layout,
    Settings,
    Logs(BrokerId),
    ProbeTopic,
    Probe,
}

impl Board {
    pub fn new(own_topics: BTreeSet<Topic>, wake: Arc<Notify>) -> Self {
        let not_live = Arc::new(NotLive { own: own_topics, ..NotLive::default() });
        let posts = Arc::new(Mutex::new(Posts { not_live, ..Posts::default() }));
        Self { posts, wake, rearranged: Arc::default() }
    }

    pub fn posts(&self) -> MutexGuard<'_, Posts> {
        self.posts.lock().expect("no sensor panics")
    }

    pub fn layout(&self) -> Layout {
        self.posts().observation.layout.value.clone()
    }

    /// Keeps a sensor's failure on show until its next success.
    pub fn note<T>(&self, sensor: Sensor, result: Result<T, impl Display>) -> Option<T> {
        let troubles = &mut self.posts().troubles;
        match &result {
            Ok(_) => troubles.remove(&sensor),
            Err(error) => troubles.insert(sensor, format!("{}: {error}", sensor.failure())),
        };
        result.ok()
    }
}

impl Sensor {
    fn failure(self) -> String {
        match self {
            Self::Layout => "cannot read the reassignments".into(),
            Self::Settings => "cannot read the throttles".into(),
            Self::Logs(broker) => format!("cannot read the log sizes of broker {broker}"),
            Self::ProbeTopic => "cannot arrange the probe topic".into(),
            Self::Probe => "cannot probe".into(),
        }
    }
}
