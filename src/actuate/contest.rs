//! Notices when someone else keeps changing a setting, and then mends it less often. Pure.
//!
//! Each config write is a record in the cluster's metadata log, which every broker replays. Two
//! tools that each put a setting right at once would fill it.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    model::{ClusterId, ReplicaList, Settings, Side, Write},
    state::claims::is_signed,
    units::Moment,
};

/// This many mends of one setting, with no long calm between two, are a fight.
const FIGHT: u32 = 5;
const CALM: Duration = Duration::from_secs(30);
/// The time between two mends in a fight.
const PAUSE: Duration = Duration::from_secs(10);

#[derive(Debug, Default)]
pub struct Contest {
    /// By cluster and name, the settings that flyball has written and still holds.
    written: BTreeMap<(ClusterId, String), History>,
    /// Settings that are fought over are mended together, so that all are in force at once.
    next_mend: Moment,
}

#[derive(Debug)]
struct History {
    last: Write,
    mends: u32,
    mended: Moment,
}

impl Contest {
    /// Takes in what a round has read.
    pub fn review(&mut self, now: Moment, found: &BTreeMap<ClusterId, Settings>) {
        self.written.retain(|(cluster, _), history| {
            if now.since(history.mended) > CALM {
                history.mends = 0;
            }
            found.get(cluster).is_some_and(|settings| settings.undo(&history.last).is_some())
        });
    }

    /// Whether `write` may replace `found` now. Letting a replica off a leader list never waits.
    pub fn allows(&self, now: Moment, cluster: &ClusterId, write: &Write, found: &Write) -> bool {
        let history = self.written.get(&(cluster.clone(), write.setting()));
        let fought = history.is_some_and(|it| it.mends >= FIGHT && it.was_undone(found));
        !fought || now >= self.next_mend || unlists_a_leader(write, found)
    }

    pub fn wrote(&mut self, now: Moment, cluster: &ClusterId, write: &Write, replaced: &Write) {
        let new = || History { last: replaced.clone(), mends: 0, mended: now };
        let history = self.written.entry((cluster.clone(), write.setting())).or_insert_with(new);
        if history.was_undone(replaced) {
            (history.mends, history.mended) = (history.mends + 1, now);
            if history.mends >= FIGHT && now >= self.next_mend {
                self.next_mend = now + PAUSE;
            }
        }
        history.last = write.clone();
    }

    pub fn alert(&self) -> Option<String> {
        let ((_, setting), _) = self.written.iter().find(|(_, history)| history.mends >= FIGHT)?;
        Some(format!(
            "someone else keeps changing {setting}, so flyball mends it only every {PAUSE:?}: \
             stop the other tool from managing it"
        ))
    }
}

impl History {
    /// A signed value is one of flyball's earlier ones, shown by a broker that lags.
    fn was_undone(&self, found: &Write) -> bool {
        *found != self.last && !matches!(found, Write::Limit(_, Some(value)) if is_signed(*value))
    }
}

fn unlists_a_leader(write: &Write, found: &Write) -> bool {
    let (Write::List(_, Side::Leader, after), Write::List(.., Some(ReplicaList::Entries(before)))) =
        (write, found)
    else {
        return false;
    };
    before.iter().any(|&(index, broker)| !after.as_ref().is_some_and(|it| it.covers(index, broker)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Gate, Limit};

    fn rate(value: Option<u64>) -> Write {
        Write::Limit(Limit::Throttle(BrokerId(1), Gate::Follower), value)
    }

    fn leaders(list: &str) -> Write {
        Write::List("t".into(), Side::Leader, list.parse().ok())
    }

    /// The seconds at which flyball writes, when it finds something else at every second.
    fn writes(contest: &mut Contest, seconds: &[u64], wanted: &Write, found: &Write) -> Vec<u64> {
        let (cluster, mut settings) = (ClusterId::from("east"), Settings::default());
        settings.apply(found.clone());
        let settings = [(cluster.clone(), settings)].into();
        let written = seconds.iter().copied().filter(|&second| {
            let now = Moment(Duration::from_secs(second));
            contest.review(now, &settings);
            let allowed = contest.allows(now, &cluster, wanted, found);
            allowed.then(|| contest.wrote(now, &cluster, wanted, found)).is_some()
        });
        written.collect()
    }

    #[test]
    fn a_fight_raises_an_alert_and_slows_the_mends_until_it_is_over() {
        let (mut contest, ours) = (Contest::default(), rate(Some(1_000_359)));
        let written = writes(&mut contest, &Vec::from_iter(0..30), &ours, &rate(None));
        assert_eq!(written, [0, 1, 2, 3, 4, 5, 15, 25]);
        assert!(contest.alert().unwrap().contains("throttled.rate on broker 1"));
        assert_eq!(writes(&mut contest, &[60, 61], &ours, &rate(None)), [60, 61]);
        assert_eq!(contest.alert(), None);
    }

    #[test]
    fn steering_and_rare_mends_are_no_fight() {
        for (step, found) in [(1, Some(2_000_359)), (31, None)] {
            let (mut contest, seconds) = (Contest::default(), [0, 1, 2, 3, 4, 5, 6, 7]);
            let seconds = seconds.map(|it| it * step);
            let written = writes(&mut contest, &seconds, &rate(Some(1_000_359)), &rate(found));
            assert_eq!((written, contest.alert()), (seconds.into(), None));
        }
    }

    #[test]
    fn a_replica_is_let_off_the_leader_list_even_in_a_fight() {
        let (mut contest, seconds) = (Contest::default(), Vec::from_iter(0..20));
        assert_eq!(writes(&mut contest, &seconds, &leaders("0:1"), &leaders("0:1,1:1")), seconds);
        assert!(contest.alert().is_some());
    }
}
