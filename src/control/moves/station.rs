//! One broker's three gates: what passes them, and the values to publish.

use std::{collections::BTreeMap, time::Duration};

use super::{traffic::Traffic, window::Window};
use crate::{
    control::gate::{Shaper, Start, WINDOW},
    model::{BrokerId, ClusterObservation, Earlier, Gate},
    units::{Bytes, Moment, Rate, Reading},
};

/// How long flyball's first lists and rates take to be in force, and to show in the sizes.
const TAKING_HOLD: Duration = Duration::from_millis(600);
/// The leader gate is a backstop at this multiple of what the follower gates let through, give or
/// take, so that it seldom has to be rewritten.
const BACKSTOP: std::ops::Range<f64> = 1.5..8.0;
/// Copies faster than this leave enough in the window to hurt when it comes back.
const BURSTY: Rate = Rate::mb_per_second(30.0);
/// The share of such a copy's rate at which one on a shared thread begins.
const AFTER_REST: f64 = 0.6;
/// The slack at a leader gate that has to pace, as the follower gates should bind first.
const LEADER_SLACK: f64 = 1.25;

#[derive(Clone, Debug)]
pub struct Station {
    shapers: BTreeMap<Gate, Shaper>,
    backstop: Rate,
    /// Until then, bytes come in that the follower gate does not count.
    unthrottled_until: Moment,
    shares_thread: bool,
    rest: Option<Rest>,
    pub window: Window,
    /// Set while the broker takes part in a move.
    pub adoption: Option<Adoption>,
}

#[derive(Clone, Copy, Debug)]
struct Rest {
    until: Moment,
    then: Rate,
}

/// What was on the broker when its moves were first seen.
#[derive(Clone, Debug)]
pub struct Adoption {
    pub earlier: BTreeMap<Gate, Earlier>,
    /// The rate that was in force on the moves.
    pub in_force: Option<Rate>,
    /// The same, if their submitter set it.
    pub submitted: Option<Rate>,
}

impl Station {
    pub fn new(now: Moment) -> Self {
        let start = |gate| if gate == Gate::Leader { Start::Full } else { Start::Short };
        Self {
            shapers: Gate::ALL.map(|gate| (gate, Shaper::new(start(gate)))).into(),
            backstop: Rate::ZERO,
            unthrottled_until: Moment::default(),
            shares_thread: true,
            rest: None,
            window: Window::new(now),
            adoption: None,
        }
    }

    /// `under_way` says that the copies began before flyball was watching.
    pub fn adopt(&mut self, now: Moment, adoption: Adoption, traffic: &Traffic, under_way: bool) {
        match adoption.in_force {
            _ if traffic.sources.is_empty() => {}
            None => self.unthrottled_until = now + TAKING_HOLD,
            Some(rate) if under_way => self.shaper(Gate::Follower).resume(rate),
            Some(_) => {}
        }
        self.adoption = Some(adoption);
    }

    pub fn record(&mut self, now: Moment, broker: BrokerId, cluster: &ClusterObservation) {
        let progress = cluster.progress.get(&broker);
        // A broker with nothing to watch is not read, and its totals stand still.
        let at = progress.filter(|read| !read.value.sizes.is_empty()).map_or(now, |read| read.at);
        let received = progress.into_iter().flat_map(|read| read.value.received.values());
        let sent = cluster.progress.values().filter_map(|read| read.value.received.get(&broker));
        let shuffled = progress.map_or(Bytes::ZERO, |read| read.value.shuffled);
        if now < self.unthrottled_until {
            *self.shaper(Gate::Follower) = Shaper::new(Start::Short);
        } else {
            self.shaper(Gate::Follower).record(Reading { at, value: received.copied().sum() });
        }
        self.shaper(Gate::Leader).record(Reading { at, value: sent.copied().sum() });
        self.shaper(Gate::LogDir).record(Reading { at, value: shuffled });
    }

    pub fn delivered(&self, over: Duration) -> Rate {
        self.shapers.values().map(|shaper| shaper.delivered(over)).sum()
    }

    pub fn received(&self, over: Duration) -> Rate {
        self.shapers[&Gate::Follower].delivered(over)
    }

    /// The rate that the follower gate holds incoming copies to, if it does.
    pub fn pressing(&self) -> Option<Rate> {
        self.shapers[&Gate::Follower].pressing()
    }

    pub fn is_ramping(&self) -> bool {
        self.rest.is_some() || self.shapers[&Gate::Follower].is_ramping()
    }

    /// The rate to go on from, while the gate rests.
    pub fn restart(&self) -> Option<Rate> {
        self.rest.map(|rest| rest.then)
    }

    /// The value that lets `wanted` through a gate.
    pub fn value(&mut self, now: Moment, gate: Gate, wanted: Rate, traffic: &Traffic) -> Rate {
        let floor = traffic.floor(gate);
        if gate == Gate::Follower && traffic.sources.is_empty() {
            self.shaper(gate).forfeit();
        }
        if gate == Gate::Follower && self.is_resting(now, traffic) {
            return floor;
        }
        match gate {
            // Follower gates alone cannot keep several destinations from ganging up on a source.
            Gate::Leader if traffic.fan_out() > 1 => {
                self.shaper(gate).shape(now, wanted * LEADER_SLACK, floor)
            }
            Gate::Leader => {
                let needed = wanted.max(floor).max(self.shaper(gate).delivered(Duration::MAX));
                if !BACKSTOP.contains(&(self.backstop / needed)) {
                    self.backstop = needed * (BACKSTOP.start * BACKSTOP.end).sqrt();
                }
                self.shaper(gate).forfeit();
                self.backstop
            }
            Gate::Follower | Gate::LogDir => self.shaper(gate).shape(now, wanted, floor),
        }
    }

    /// A fast copy on a thread of its own leaves seconds in the window that would come back as
    /// bursts. Before a copy that live partitions wait behind, the window is left to empty.
    fn is_resting(&mut self, now: Moment, traffic: &Traffic) -> bool {
        let was_shared = std::mem::replace(&mut self.shares_thread, traffic.shares_thread);
        let delivered = self.shaper(Gate::Follower).delivered(WINDOW);
        if traffic.shares_thread && !was_shared && delivered > BURSTY && !traffic.is_written() {
            self.rest = Some(Rest { until: now + WINDOW, then: delivered * AFTER_REST });
        }
        self.rest.take_if(|rest| now >= rest.until);
        if self.rest.is_some() {
            // A gate that is asked all the while keeps its window at full length.
            *self.shaper(Gate::Follower) = Shaper::new(Start::Short);
            self.shaper(Gate::Follower).resume(Rate::ZERO);
        }
        self.shaper(Gate::Follower).set_smooth(traffic.shares_thread);
        self.rest.is_some()
    }

    fn shaper(&mut self, gate: Gate) -> &mut Shaper {
        self.shapers.get_mut(&gate).expect("there is one for each gate")
    }
}
