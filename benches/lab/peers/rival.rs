//! flyball's rivals. The named tools are re-implementations of their published laws, with their
//! default settings; none of their code runs here.

use std::{fmt, time::Duration};

use flyball::units::{Bytes, Rate};
use itertools::Itertools;
use lab::BrokerId;

use super::{
    course::{Course, MIRROR_TASKS},
    venue::{Progress, Venue},
};
use crate::trial::SECOND;

/// How often topicctl and Cruise Control look whether their moves have ended.
const POLL: Duration = Duration::from_secs(10);
/// A fixed pair submits its next move this long before one ends, so that no gap opens.
const OVERLAP: Duration = Duration::from_millis(400);
const AUTOTHROTTLE_INTERVAL: Duration = Duration::from_secs(180);
const ADJUSTER_INTERVAL: Duration = Duration::from_secs(360);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rival {
    Flyball,
    /// Everything at once, perhaps with `--throttle`. A mirror gets no quota.
    Stock(Option<Rate>),
    /// A fixed rate, and a fixed number of moves at once for each destination.
    Pair(Rate, usize),
    Topicctl,
    Autothrottle,
    CruiseControl,
    Confluent,
    /// What a mirror may write in all.
    Quota(Rate),
}

/// A rival in the middle of a race.
pub struct Runner<'a> {
    rival: Rival,
    course: &'a Course,
    submitted: Vec<bool>,
    batch: usize,
    polled: Option<Duration>,
    /// When it last applied its law, and the progress by then.
    adjusted: (Duration, Progress),
    throttles: Vec<Rate>,
}

impl<'a> Runner<'a> {
    pub fn start(rival: Rival, course: &'a Course, venue: &mut dyn Venue) -> Self {
        let all = course.cargo.routes.len();
        let (rate, batch) = match rival {
            Rival::Flyball | Rival::Quota(_) => (None, 0),
            Rival::Stock(rate) => (rate, all),
            Rival::Pair(rate, batch) => (Some(rate), batch),
            Rival::Topicctl => (Some(Rate::mb_per_second(120.0)), 1),
            Rival::Autothrottle => (Some(Rate::ZERO), all),
            Rival::CruiseControl => (None, 5),
            Rival::Confluent => (Some(Bytes::mib(10) / SECOND), 5),
        };
        let mut runner = Self {
            rival,
            course,
            submitted: vec![false; all],
            batch,
            polled: None,
            adjusted: (Duration::ZERO, Progress::default()),
            throttles: vec![rate.unwrap_or_default(); course.links.len()],
        };
        if rate.is_some() {
            venue.list_cargo();
            runner.throttle(venue, &Progress::default());
        }
        if rival == Rival::Flyball && all > 0 {
            venue.hand_over();
        }
        if course.has_mirror() {
            // Every broker enforces each task's quota apart.
            let buckets = (MIRROR_TASKS * course.links.len()) as f64;
            let quota = if let Rival::Quota(rate) = rival { Some(rate / buckets) } else { None };
            venue.start_mirror(quota);
        }
        runner
    }

    pub fn step(&mut self, venue: &mut dyn Venue, progress: &Progress) {
        let now = venue.now();
        match self.rival {
            Rival::Autothrottle if now >= self.adjusted.0 + AUTOTHROTTLE_INTERVAL => {
                self.throttle(venue, progress);
            }
            // Its limit is a p99.9 of 1 s in the broker. The producer's time stands in for that.
            Rival::CruiseControl if now >= self.adjusted.0 + ADJUSTER_INTERVAL => {
                let healthy = venue.felt(self.adjusted.0..now, SECOND).share() < 0.001;
                self.batch = if healthy { self.batch + 1 } else { self.batch / 2 }.clamp(1, 12);
                self.adjusted.0 = now;
            }
            _ => {}
        }
        let is_pair = matches!(self.rival, Rival::Pair(..));
        if is_pair || self.polled.is_none_or(|at| now >= at + POLL) {
            self.polled = Some(now);
            self.submit_more(venue, progress);
        }
    }

    fn submit_more(&mut self, venue: &mut dyn Venue, progress: &Progress) {
        let (cargo, mut next) = (&self.course.cargo, Vec::new());
        let ending = match self.rival {
            Rival::Pair(rate, batch) => rate / batch as f64 * OVERLAP,
            _ => Bytes::ZERO,
        };
        let is_running = |&index: &usize| {
            let copy = progress.copies[index];
            let is_ending = ending > Bytes::ZERO && copy.copied + ending >= cargo.size;
            self.submitted[index] && !copy.in_sync && !is_ending
        };
        // topicctl's batch is the cluster's, and the others' each destination's.
        let group =
            |&index: &usize| (self.rival != Rival::Topicctl).then(|| cargo.routes[index][1]);
        for indices in (0..cargo.routes.len()).into_group_map_by(group).into_values() {
            let room =
                self.batch.saturating_sub(indices.iter().copied().filter(is_running).count());
            next.extend(indices.into_iter().filter(|&index| !self.submitted[index]).take(room));
        }
        next.sort_unstable();
        next.iter().for_each(|&index| self.submitted[index] = true);
        if !next.is_empty() {
            venue.submit(&next);
        }
    }

    fn throttle(&mut self, venue: &mut dyn Venue, progress: &Progress) {
        for broker in 1..=self.course.brokers() {
            let slot = broker as usize - 1;
            if self.rival == Rival::Autothrottle {
                let used = self.link_use(broker, venue.now(), progress);
                let (link, last) = (self.course.link(broker), self.throttles[slot]);
                let taken = used.saturating_sub(last) + used.saturating_sub(link);
                let rate = (link.saturating_sub(taken) * 0.9).max(Rate::mb_per_second(10.0));
                if (rate / last - 1.0).abs() < 0.1 {
                    continue;
                }
                self.throttles[slot] = rate;
            }
            venue.throttle(broker, self.throttles[slot]);
        }
        self.adjusted = (venue.now(), progress.clone());
    }

    /// What a metrics service would report: live bytes at their mean, and the copies' since the last look.
    fn link_use(&self, broker: BrokerId, now: Duration, progress: &Progress) -> Rate {
        let Course { live, peak, cargo, .. } = self.course;
        let written = Rate::new(live.per_second * live.record.0 as f64)
            + peak.map_or(Rate::ZERO, |peak| peak.rate / 4.0);
        let total = |progress: &Progress| -> Bytes {
            let copies = cargo.routes.iter().zip(&progress.copies);
            copies.filter(|(route, _)| route.contains(&broker)).map(|(_, it)| it.copied).sum()
        };
        let (since, before) = &self.adjusted;
        let copied = total(progress).saturating_sub(total(before));
        written * 3.0 / f64::from(self.course.brokers()) + copied / now.saturating_sub(*since)
    }
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flyball => write!(f, "flyball"),
            Self::Stock(None) => write!(f, "No limit"),
            Self::Stock(Some(rate)) => write!(f, "`--throttle` {rate}"),
            Self::Pair(rate, batch) => write!(f, "{rate}, {batch} at once"),
            Self::Topicctl => write!(f, "topicctl's law"),
            Self::Autothrottle => write!(f, "autothrottle's law"),
            Self::CruiseControl => write!(f, "Cruise Control's law"),
            Self::Confluent => write!(f, "Confluent's default"),
            Self::Quota(rate) => write!(f, "Quota of {rate}"),
        }
    }
}
