//! How many partitions a broker copies at once: the fewest that deliver the allowed rate.
//!
//! Each partition adds 1 MiB to a fetch that live partitions may have to wait for, so the window
//! sets how slow a delayed request is. It widens only on trial, and stays wide only if that paid.

use std::time::Duration;

use crate::{
    model::FlatOut,
    units::{Moment, Rate},
};

const WIDEST: usize = 32;
/// How long a window is watched before it is judged.
const TRIAL: Duration = Duration::from_secs(15);
/// The same while it is roomy, so that a wider one can do no harm.
const QUICK_TRIAL: Duration = Duration::from_secs(3);
/// The shares of the way to the objective that a wider window may take latency to be roomy, and
/// to be tried at all.
const ROOMY: f64 = 0.5;
const BEARABLE: f64 = 0.9;
/// How long a window that did not pay is left untried.
const PATIENCE: Duration = Duration::from_secs(120);
/// Delivering less than this share of the allowed rate means that something else is the limit.
const STARVED: f64 = 0.75;
const STARVED_IF_ROOMY: f64 = 0.9;
/// One partition delivers this much even over a 200 ms round trip.
const WORTH_WIDENING: Rate = Rate::mb_per_second(5.0);
/// The gain that pays for a wider window, unless that is roomy.
const PAYS: f64 = 1.12;
/// Burns under which it may widen, and over which it narrows.
const QUIET: f64 = 0.2;
const HURTING: f64 = 1.0;

#[derive(Clone, Debug)]
pub struct Window {
    pub size: usize,
    /// Since when it has been full, starved and quiet; or since when it has been on trial.
    since: Moment,
    trial: Option<Trial>,
    rest_until: Moment,
    shares_thread: bool,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    size_before: usize,
    delivered_before: Rate,
}

pub struct Usage {
    pub copying: usize,
    pub shares_thread: bool,
    pub allowed: Rate,
    /// Over the last few seconds.
    pub delivered: Rate,
    pub burn: f64,
    pub flat_out: Option<FlatOut>,
    /// Whether the allowed rate has stopped climbing, so that delivery has had time to follow.
    pub steady: bool,
}

impl Window {
    pub fn new(now: Moment) -> Self {
        Self { size: 1, since: now, trial: None, rest_until: now, shares_thread: false }
    }

    pub fn adjust(&mut self, now: Moment, usage: &Usage) {
        // What was harmless on a thread of its own need not be behind live partitions.
        if usage.shares_thread && !self.shares_thread {
            *self = Self::new(now);
        }
        self.shares_thread = usage.shares_thread;
        if let Some(trial) = self.trial {
            return self.judge(now, trial, usage);
        }
        let wider = (self.size * 3).div_ceil(2).min(WIDEST);
        // A copy that is starved fetches back to back, and each fetch grows with the window.
        let widened = usage.flat_out.map(|it| it.0 * wider as f64 / self.size as f64);
        let roomy = widened.is_some_and(|share| share < ROOMY);
        let judged = now.since(self.since) >= if roomy { QUICK_TRIAL } else { TRIAL };
        let starved = usage.copying >= self.size
            && (usage.steady || roomy)
            && usage.allowed > WORTH_WIDENING
            && usage.delivered < usage.allowed * if roomy { STARVED_IF_ROOMY } else { STARVED }
            && widened.is_none_or(|share| share < BEARABLE);
        if usage.burn > HURTING && self.size > 1 && judged {
            self.narrow(now, self.size * 2 / 3);
        } else if usage.burn > HURTING && self.size > 1 {
            // The last change has yet to show.
        } else if !starved || usage.burn > QUIET || now < self.rest_until || self.size == WIDEST {
            self.since = now;
        } else if judged {
            self.trial = Some(Trial { size_before: self.size, delivered_before: usage.delivered });
            (self.size, self.since) = (wider, now);
        }
    }

    fn judge(&mut self, now: Moment, trial: Trial, usage: &Usage) {
        let over = now.since(self.since) >= TRIAL;
        let paid = usage.delivered >= trial.delivered_before * PAYS
            || usage.flat_out.is_some_and(|it| it.0 < ROOMY);
        if usage.burn > HURTING || (over && !paid) {
            self.narrow(now, trial.size_before);
        } else if over {
            self.trial = None;
        }
    }

    fn narrow(&mut self, now: Moment, size: usize) {
        *self = Self { size, since: now, trial: None, rest_until: now + PATIENCE, ..*self };
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// A copy that gets half of its rate, for so many seconds.
    fn starve(window: &mut Window, seconds: Range<u64>, flat_out: f64, shares_thread: bool) {
        for second in seconds {
            let usage = Usage {
                copying: window.size,
                shares_thread,
                allowed: Rate::mb_per_second(100.0),
                delivered: Rate::mb_per_second(50.0),
                burn: 0.0,
                flat_out: Some(FlatOut(flat_out)),
                steady: true,
            };
            window.adjust(Moment(Duration::from_secs(second)), &usage);
        }
    }

    fn size_after(seconds: u64, flat_out: f64) -> usize {
        let mut window = Window::new(Moment::default());
        starve(&mut window, 0..seconds, flat_out, false);
        window.size
    }

    #[test]
    fn it_widens_soon_if_roomy_late_if_bearable_and_else_never() {
        assert_eq!([0.1, 0.4, 0.5].map(|flat_out| size_after(5, flat_out)), [2, 1, 1]);
        assert_eq!([0.1, 0.4, 0.5].map(|flat_out| size_after(17, flat_out)), [2, 2, 1]);
    }

    #[test]
    fn it_starts_again_at_one_behind_live_partitions() {
        let mut window = Window::new(Moment::default());
        starve(&mut window, 0..5, 0.1, false);
        starve(&mut window, 5..6, 0.1, true);
        assert_eq!(window.size, 1);
    }
}
