//! What was done or went wrong, and for how long.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::report::{Why, elapsed};

const MOST_EVENTS: usize = 150;
const MOST_BROKERS: usize = 8;
const LONGEST_TEXT: usize = 300;
/// A reason that returns this soon has not ended.
const LULL: Duration = Duration::from_secs(3);

/// Oldest first, and bounded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Events {
    pub events: Vec<Event>,
    /// How many there was no room for. Alerts go first, and then the oldest.
    pub dropped: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub from: Timestamp,
    pub until: Timestamp,
    pub reason: Why,
    /// More than one once repeats have been joined to make room.
    pub times: u32,
    /// The first few that it concerned.
    pub brokers: Vec<String>,
    pub more_brokers: bool,
}

impl Events {
    /// To be called at each tick at which the reason holds.
    pub fn note(&mut self, at: Timestamp, Why { kind, text }: &Why, broker: Option<String>) {
        let text = &text[..text.floor_char_boundary(LONGEST_TEXT)];
        let latest = self.events.iter_mut().rfind(|event| event.reason.text == text);
        if let Some(event) = latest.filter(|event| elapsed(event.until, at) <= LULL) {
            return event.extend(at, broker);
        }
        self.events.push(Event {
            from: at,
            until: at,
            reason: Why::new(kind, text),
            times: 1,
            brokers: Vec::from_iter(broker),
            more_brokers: false,
        });
        if self.events.len() > MOST_EVENTS {
            self.make_room();
        }
    }

    pub fn forget_before(&mut self, time: Timestamp) {
        self.events.retain(|event| event.until >= time);
    }

    /// Joins the two repeats that are closest together, so that no reason is lost while any repeats.
    fn make_room(&mut self) {
        let mut last_seen = BTreeMap::new();
        let repeats = self.events.iter().enumerate().filter_map(|(index, event)| {
            Some((last_seen.insert(&event.reason.text, index)?, index))
        });
        let closest =
            repeats.min_by_key(|&(a, b)| elapsed(self.events[a].from, self.events[b].until));
        let Some((earlier, later)) = closest else {
            let alert = self.events.iter().position(|event| event.reason.kind == "alert");
            self.dropped =
                self.dropped.saturating_add(self.events.remove(alert.unwrap_or(0)).times);
            return;
        };
        let (later, earlier) = (self.events.remove(later), &mut self.events[earlier]);
        earlier.times = earlier.times.saturating_add(later.times);
        earlier.more_brokers |= later.more_brokers;
        earlier.extend(later.until, later.brokers);
    }
}

impl Event {
    fn extend(&mut self, until: Timestamp, brokers: impl IntoIterator<Item = String>) {
        self.until = until;
        self.brokers = self.brokers.drain(..).chain(brokers).unique().collect();
        self.more_brokers |= self.brokers.len() > MOST_BROKERS;
        self.brokers.truncate(MOST_BROKERS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn note(events: &mut Events, second: i64, text: &str, broker: i64) {
        let at = Timestamp::from_second(second).unwrap();
        events.note(at, &Why::new("any", text), Some(broker.to_string()));
    }

    #[test]
    fn a_reason_that_lasts_is_one_event_on_however_many_brokers() {
        let mut log = Events::default();
        for (second, broker) in (0..60).chain([100]).cartesian_product(0..200) {
            note(&mut log, second, "cut", broker);
        }
        let spans = log.events.iter().map(|it| (it.from.as_second(), it.until.as_second()));
        assert_eq!(spans.collect_vec(), [(0, 59), (100, 100)]);
        assert!(log.events[0].brokers.len() == MOST_BROKERS && log.events[0].more_brokers);
    }

    #[test]
    fn a_full_log_joins_repeats_before_it_drops_anything() {
        let mut log = Events::default();
        note(&mut log, 0, "rare", 1);
        (1..=1000).for_each(|round| note(&mut log, round * 10, "common", 2));
        assert_eq!((log.events.len(), &*log.events[0].reason.text), (MOST_EVENTS, "rare"));
        assert_eq!((log.events.iter().map(|it| it.times).sum::<u32>(), log.dropped), (1001, 0));

        for n in 0..1000 {
            log.note(Timestamp::MAX, &Why::new("alert", n), None);
        }
        assert_eq!(log.events[0].reason.text, "rare");

        (0..1000).for_each(|n| note(&mut log, 20_000, &format!("{n}{}", "é".repeat(999)), 2));
        assert_eq!((log.events.len(), log.dropped), (MOST_EVENTS, 3001 - MOST_EVENTS as u32));
        assert!(log.events.iter().all(|event| event.reason.text.len() <= LONGEST_TEXT));
    }
}
