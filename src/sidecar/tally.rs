//! What the instance counts of its own work.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use itertools::Itertools;

use crate::{
    model::{BrokerId, ClusterObservation},
    units::{Bytes, Moment, Reading},
};

const TICKS_KEPT: Duration = Duration::from_secs(30);
/// Less is one fetch, which a throttle would have let through as well.
const WORTH_LOGGING: Bytes = Bytes::mib(1);

#[derive(Debug, Default)]
pub struct Tally {
    ticks: VecDeque<Reading<Duration>>,
    /// What moves have copied with no throttle on them, since the start.
    pub unthrottled: Bytes,
    /// The sensors' own total, which starts again with each term of office.
    last_seen: Bytes,
    logged: Bytes,
    /// What moves have copied, since the start.
    pub copied: Bytes,
    /// Each broker's own total of that, which starts again too.
    last_copied: BTreeMap<BrokerId, Bytes>,
}

impl Tally {
    pub fn ticked(&mut self, at: Moment, took: Duration) {
        self.ticks.push_back(Reading { at, value: took });
        while self.ticks.pop_front_if(|tick| tick.fresh(at, TICKS_KEPT).is_none()).is_some() {}
    }

    pub fn tick_p99(&self) -> Duration {
        let mut longest_first = self.ticks.iter().map(|tick| tick.value).sorted().rev();
        longest_first.nth(self.ticks.len() / 100).unwrap_or_default()
    }

    /// Logs once for each batch of moves, when it has ended.
    pub fn watch_moves(&mut self, cluster: &ClusterObservation) {
        for (&broker, read) in &cluster.progress {
            let total = read.value.received.values().copied().sum::<Bytes>() + read.value.shuffled;
            self.copied +=
                total.saturating_sub(self.last_copied.insert(broker, total).unwrap_or_default());
        }
        let seen = cluster.progress.values().map(|read| read.value.unthrottled).sum();
        self.unthrottled +=
            Bytes::saturating_sub(seen, std::mem::replace(&mut self.last_seen, seen));
        let news = self.unthrottled.saturating_sub(self.logged);
        if news > WORTH_LOGGING && cluster.layout.value.reassignments.is_empty() {
            tracing::warn!(
                "about {news} of the last moves ran unthrottled: \
                 submit them with a throttle, or with `flyball move`"
            );
            self.logged = self.unthrottled;
        }
    }
}
