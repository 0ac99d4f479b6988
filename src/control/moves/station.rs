//! One broker's three gates: what passes them, and the values to publish.

use std::{collections::BTreeMap, time::Duration};

use super::{
    adoption::Adoption,
    traffic::{Exposed, Traffic},
    window::Window,
};
use crate::{
    control::gate::{Shaper, Start, WINDOW},
    model::{BrokerId, ClusterObservation, Gate},
    units::{Bytes, Moment, Rate, Reading},
};

/// How long flyball's first lists and rates take to be in force, and to show in the sizes.
const TAKING_HOLD: Duration = Duration::from_millis(600);
/// The leader gate is a backstop at this multiple of what the follower gates let through, give or
/// take, so that it seldom has to be rewritten.
const BACKSTOP: std::ops::Range<f64> = 1.5..8.0;
/// Copies faster than this leave enough in the window to hurt when it comes back.
const BURSTY: Rate = Rate::mb_per_second(30.0);
/// A fetcher that has been shut out tries again after a second.
const READMITTING: Duration = Duration::from_millis(1500);
/// The slack at a leader gate that has to pace, as the follower gates should bind first.
const LEADER_SLACK: f64 = 1.25;

#[derive(Clone, Debug)]
pub struct Station {
    shapers: BTreeMap<Gate, Shaper>,
    backstop: Rate,
    /// Until then, bytes come in that the follower gate does not count.
    unthrottled_until: Moment,
    /// Until then, bytes come in that the submitter's rate let through. To pay them back would
    /// leave a gap in the window, and that would echo.
    opening_until: Moment,
    exposed: Exposed,
    readmitting_until: Moment,
    /// Whether the follower gate's window holds a plan's fast copy on a thread of its own.
    pub echoing: bool,
    pub window: Window,
    /// Set while the broker takes part in a move.
    pub adoption: Option<Adoption>,
}

impl Station {
    pub fn new(now: Moment) -> Self {
        let start = |gate| if gate == Gate::Leader { Start::Full } else { Start::Short };
        Self {
            shapers: Gate::ALL.map(|gate| (gate, Shaper::new(start(gate)))).into(),
            backstop: Rate::ZERO,
            unthrottled_until: Moment::default(),
            opening_until: Moment::default(),
            exposed: Exposed::new(),
            readmitting_until: Moment::default(),
            echoing: false,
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
            Some(_) => self.opening_until = now + TAKING_HOLD,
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

    pub fn sent(&self, over: Duration) -> Rate {
        self.shapers[&Gate::Leader].delivered(over)
    }

    /// The rate that the follower gate holds incoming copies to, if it does.
    pub fn pressing(&self) -> Option<Rate> {
        self.shapers[&Gate::Follower].pressing()
    }

    pub fn is_ramping(&self) -> bool {
        self.shapers[&Gate::Follower].is_ramping()
    }

    /// The value that lets `wanted` through a gate.
    pub fn value(&mut self, now: Moment, gate: Gate, wanted: Rate, traffic: &Traffic) -> Rate {
        let floor = traffic.floor(gate);
        if gate == Gate::Follower {
            self.prepare_follower_gate(now, traffic);
        }
        match gate {
            Gate::Follower if now < self.readmitting_until => {
                (wanted + self.received(WINDOW)) * BACKSTOP.end
            }
            Gate::Follower if self.echoing && traffic.sources.is_empty() => floor,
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

    /// Whether live traffic would feel a burst through the follower gate.
    pub fn set_smooth(&mut self, smooth: bool) {
        self.shaper(Gate::Follower).set_smooth(smooth);
    }

    fn prepare_follower_gate(&mut self, now: Moment, traffic: &Traffic) {
        // After a change of leader or replicas, a follower counts as behind until one fetch has
        // passed the gate. Writes wait for it meanwhile, and the copies could keep it out for long.
        if !traffic.exposed.is_subset(&self.exposed) && self.received(WINDOW) > Rate::ZERO {
            self.readmitting_until = now + READMITTING;
        }
        self.exposed.clone_from(&traffic.exposed);
        if traffic.sources.is_empty() || now < self.opening_until.max(self.readmitting_until) {
            self.shaper(Gate::Follower).forfeit();
        }
        let mean = self.received(WINDOW);
        if traffic.sources.is_empty() {
            self.echoing &= mean > Rate::ZERO;
        } else {
            self.echoing = mean > BURSTY && !traffic.shares_thread && traffic.unwindowed == 0;
        }
    }

    fn shaper(&mut self, gate: Gate) -> &mut Shaper {
        self.shapers.get_mut(&gate).expect("there is one for each gate")
    }
}
