//! flyball's latest writes, which a broker may have yet to show. Pure.
//!
//! A claim is dropped when its setting reads as it was before. So a reading that is taken for
//! current when it is not would leave a throttle behind.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    model::{ClusterId, Desired, Partition, Settings, Write},
    units::Moment,
};

/// How long a healthy broker may go on showing the value from before a write.
const PROPAGATION: Duration = Duration::from_secs(1);
/// The same for one that lags. For a setting that is being given back, such doubt costs only a spare write.
const LAG: Duration = Duration::from_secs(30);

/// By cluster and setting.
#[derive(Debug, Default)]
pub struct Recent(BTreeMap<(ClusterId, String), Trail>);

#[derive(Debug)]
struct Trail {
    last: Write,
    /// The values that were written over, and when.
    replaced: Vec<(Moment, Write)>,
}

impl Recent {
    pub fn wrote(&mut self, now: Moment, cluster: &ClusterId, write: Write, replaced: Write) {
        let key = (cluster.clone(), write.setting());
        let mut earlier = self.0.remove(&key).map(|trail| trail.replaced).unwrap_or_default();
        earlier.push((now, replaced));
        self.0.insert(key, Trail { last: write, replaced: earlier });
    }

    /// Forgets the writes that must have shown by now.
    pub fn expire(&mut self, now: Moment, desired: &Desired) {
        self.0.retain(|(cluster, _), Trail { last, replaced }| {
            let doubt = if is_given_back(cluster, last, desired) { LAG } else { PROPAGATION };
            replaced.retain(|&(at, _)| now.since(at) < doubt);
            !replaced.is_empty()
        });
    }

    /// Puts the last write in place of any value that was written over.
    pub fn correct(&self, found: &mut BTreeMap<ClusterId, Settings>) {
        for ((cluster, _), Trail { last, replaced }) in &self.0 {
            let Some(settings) = found.get_mut(cluster) else { continue };
            let shown = settings.undo(last);
            if replaced.iter().any(|(_, old)| shown.as_ref() == Some(old)) {
                settings.apply(last.clone());
            }
        }
    }

    /// Whether fetcher threads are on their way, so that the next step should not wait for long.
    pub fn is_stepping(&self) -> bool {
        self.0.values().any(|trail| matches!(trail.last, Write::Fetchers(..)))
    }
}

fn is_given_back(cluster: &ClusterId, write: &Write, desired: &Desired) -> bool {
    match write {
        Write::Limit(limit, _) => !desired.limits.contains_key(&(cluster.clone(), limit.clone())),
        Write::List(topic, ..) => {
            let [first, last] = [0, i32::MAX].map(|index| Partition::new(topic.clone(), index));
            desired.listings.range(first..=last).next().is_none()
        }
        // Each step down starts from the number that the broker runs with.
        Write::Fetchers(..) => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Earlier, Gate, Limit, Wish};

    const RATE: Limit = Limit::Throttle(BrokerId(1), Gate::Follower);
    const OURS: Option<u64> = Some(1_100_359);
    const THEIRS: Option<u64> = Some(2_000_000);

    /// What a reading is taken for, some seconds after these changes from one value to another.
    fn believed(
        changes: &[[Option<u64>; 2]],
        seconds: u64,
        desired: &Desired,
        shown: Option<u64>,
    ) -> Option<u64> {
        let (mut recent, cluster) = (Recent::default(), ClusterId::from("A"));
        for change in changes {
            let [from, to] = change.map(|value| Write::Limit(RATE, value));
            recent.wrote(Moment::default(), &cluster, to, from);
        }
        recent.expire(Moment(Duration::from_secs(seconds)), desired);
        let settings = Settings { limits: [(RATE, shown)].into(), ..Settings::default() };
        let mut found = [(cluster.clone(), settings)].into();
        recent.correct(&mut found);
        found[&cluster].limits[&RATE]
    }

    #[test]
    fn a_rate_that_was_deleted_and_soon_written_again_is_not_taken_for_gone() {
        for shown in [OURS, THEIRS] {
            let changes = [[OURS, None], [THEIRS, OURS]];
            assert_eq!(believed(&changes, 0, &Desired::default(), shown), OURS);
        }
    }

    #[test]
    fn a_lagging_broker_does_not_make_a_rate_seem_given_back() {
        assert_eq!(believed(&[[None, OURS]], 5, &Desired::default(), None), OURS);
    }

    #[test]
    fn a_wanted_rate_that_someone_removes_is_soon_missed() {
        let wish = Wish { rate: None, on_stop: None, earlier: Earlier::AsFound };
        let wanted = Desired { limits: [(("A".into(), RATE), wish)].into(), ..Desired::default() };
        assert_eq!(believed(&[[None, OURS]], 0, &wanted, None), OURS);
        assert_eq!(believed(&[[None, OURS]], 1, &wanted, None), None);
    }

    #[test]
    fn someone_elses_new_value_shows_at_once() {
        assert_eq!(believed(&[[None, OURS]], 0, &Desired::default(), THEIRS), THEIRS);
    }
}
