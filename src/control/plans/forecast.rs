//! Predicts when the copying ends, from how fast the backlog has been shrinking.
//!
//! That pace already holds everything that slows a plan: ingest, gaps, throttles and small moves.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use itertools::Itertools;

use super::{Tick, admit::Port, task::Task};
use crate::{
    control::gate,
    model::BrokerId,
    plan::journal::Phase,
    units::{Bytes, Moment, Rate, Reading},
};

/// What a move costs besides its data, as bytes. It is what times a plan of empty partitions.
const OVERHEAD: Bytes = Bytes(20_000);
/// How long it takes to know a pace at all.
const FIRST: Duration = Duration::from_secs(5);
/// The pace is taken over the latest third of the time spent, within these bounds. A throttle
/// makes up for a burst or a stall within its window, so a shorter span would see only half of that.
const SHORTEST: Duration = gate::WINDOW;
const LONGEST: Duration = Duration::from_secs(600);
/// How much faster a copy goes on a thread of its own, as measured on fast links.
const OWN_THREAD_GAIN: f64 = 1.4;
/// `--gently` allows this much more than it needs, as a throttle delivers a little less.
const MARGIN: f64 = 1.1;

/// What is left to copy.
#[derive(Clone, Debug, Default)]
pub struct Backlog {
    pub bytes: Bytes,
    moves: u64,
    /// The part that is to go faster, on threads of its own, once the shared threads are done.
    faster: Bytes,
    ports: BTreeMap<Port, Bytes>,
}

#[derive(Debug, Default)]
pub struct Forecast {
    began: Option<Moment>,
    /// About one a second, oldest first.
    history: VecDeque<Reading<Backlog>>,
}

impl Backlog {
    pub fn of(tasks: &[Task], tick: Tick) -> Self {
        let (mut backlog, cluster) = (Self::default(), tick.cluster);
        let sharing = tasks.iter().any(|task| task.is_copying() && task.shares_thread);
        for task in tasks.iter().filter(|task| task.is_going_on()) {
            if sharing && task.phase == Phase::Waiting && !task.shares_thread {
                backlog.faster += task.step.bytes();
            }
            let copies = task.step.adding().next().is_some();
            backlog.moves +=
                u64::from(!copies || task.phase == Phase::Waiting || task.is_copying());
            for broker in task.step.adding() {
                let ports = [Port::In(broker)].into_iter().chain(task.step.source.map(Port::Out));
                backlog.add(ports, task.left_for(broker, cluster));
            }
            for change in task.misplaced(cluster).filter(|change| change.from.is_some()) {
                backlog
                    .add([Port::Dirs(change.broker)], task.left_to_shift(change.broker, cluster));
            }
        }
        backlog
    }

    /// The rate that finishes in `time`. A broker waits for its turn at a busier peer, so it has to
    /// go at that peer's pace when the turn comes.
    pub fn rates_for(&self, time: Duration, tasks: &[Task]) -> BTreeMap<BrokerId, Rate> {
        let unfinished = tasks.iter().filter(|task| task.is_going_on()).map(|task| &task.step);
        let mut routes = BTreeSet::new();
        for step in unfinished {
            routes.extend(
                step.source
                    .into_iter()
                    .cartesian_product(step.adding())
                    .map(|(from, to)| (Port::Out(from), Port::In(to))),
            );
            routes
                .extend(step.dirs.iter().map(|it| (Port::Dirs(it.broker), Port::Dirs(it.broker))));
        }
        let mut rates = BTreeMap::<BrokerId, Rate>::new();
        for (from, to) in routes {
            let needed = self.at(from).max(self.at(to)) / time * MARGIN;
            for Port::Out(broker) | Port::In(broker) | Port::Dirs(broker) in [from, to] {
                let rate = rates.entry(broker).or_default();
                *rate = needed.max(*rate);
            }
        }
        rates
    }

    fn add(&mut self, ports: impl IntoIterator<Item = Port>, left: Bytes) {
        self.bytes += left;
        ports.into_iter().for_each(|port| *self.ports.entry(port).or_default() += left);
    }

    fn at(&self, port: Port) -> Bytes {
        self.ports.get(&port).copied().unwrap_or_default()
    }

    fn effort(&self) -> Bytes {
        self.bytes + Bytes(OVERHEAD.0 * self.moves)
    }
}

impl Forecast {
    pub fn record(&mut self, now: Moment, backlog: &Backlog) {
        let span = (now.since(*self.began.get_or_insert(now)) / 3).clamp(SHORTEST, LONGEST);
        if self.history.back().is_none_or(|last| now.since(last.at) >= Duration::from_secs(1)) {
            self.history.push_back(Reading { at: now, value: backlog.clone() });
        }
        while self.history.get(1).is_some_and(|next| now.since(next.at) >= span) {
            self.history.pop_front();
        }
    }

    /// How fast the backlog has been shrinking.
    pub fn rate(&self, now: Moment, backlog: &Backlog) -> Rate {
        let Some(first) = self.history.front() else { return Rate::ZERO };
        first.value.bytes.saturating_sub(backlog.bytes) / now.since(first.at).max(FIRST)
    }

    /// The longest of the plan's time at its overall pace, and each steadily busy broker's at its own.
    pub fn time_left(&self, now: Moment, backlog: &Backlog) -> Option<Duration> {
        if backlog.effort() == Bytes::ZERO {
            return Some(Duration::ZERO);
        }
        let first = self.history.front().filter(|first| now.since(first.at) >= FIRST)?;
        let time = |before: Bytes, left: Bytes| {
            left.time_at(before.saturating_sub(left) / now.since(first.at))
        };
        let busy = backlog.ports.iter().filter(|(port, _)| self.was_busy(**port));
        let brokers = busy.filter_map(|(&port, &left)| time(first.value.at(port), left));
        let at_this_pace = brokers.chain([time(first.value.effort(), backlog.effort())?]).max()?;
        let faster = backlog.faster.0 as f64 / backlog.effort().0 as f64;
        Some(at_this_pace.mul_f64(1.0 - faster + faster / OWN_THREAD_GAIN))
    }

    /// A broker that takes turns with others has a pace that says little.
    fn was_busy(&self, port: Port) -> bool {
        let left = self.history.iter().map(|backlog| backlog.value.at(port));
        let idle = left.tuple_windows().filter(|(before, after)| after >= before).count();
        idle * 5 < self.history.len()
    }
}
