//! When to send a lane's next request. Pure.
//!
//! A busy producer suffers from runs of slow requests, which sparse samples cannot show. So after
//! a slow request the next goes at once. That costs little, since slow requests are few a second.
//! Hundreds of lanes could still swamp the probe itself, so each has a ration.

use std::time::Duration;

use crate::units::Moment;

/// A request is slow at this multiple of the lane's usual time, and never under the minimum.
const SLOW_FACTOR: u32 = 2;
const SLOW_MINIMUM: Duration = Duration::from_millis(6);
/// A pause hides the start of a stall, and a disk's stalls can keep step with the pauses. So after
/// one, this many requests wait only this long.
const STALL: Duration = Duration::from_millis(60);
const ALERT: (u32, Duration) = (60, Duration::from_millis(25));
/// These steps settle where a quarter of the requests are quicker than the usual time.
const STEP_UP: f64 = 1.002;
const STEP_DOWN: f64 = 0.994;

/// What all lanes together may send in a second, and how far one may run ahead of its share.
const REQUESTS_A_SECOND: u32 = 4096;
const LONGEST_RUN: u32 = 24;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    usual: Option<Duration>,
    /// The requests left for which pauses stay short.
    alert: u32,
}

impl Pace {
    /// How much of the lane's `pause` to wait after a request that took this long.
    pub fn wait(&mut self, took: Duration, pause: Duration) -> Duration {
        let usual = self.usual.map_or(took, |usual| usual.min(took * 2));
        self.usual = Some(usual.mul_f64(if took > usual { STEP_UP } else { STEP_DOWN }));
        let slow = took > (usual * SLOW_FACTOR).max(SLOW_MINIMUM);
        self.alert = if slow && took > STALL { ALERT.0 } else { self.alert.saturating_sub(1) };
        match (slow, self.alert) {
            (true, _) => Duration::ZERO,
            (false, 0) => pause,
            (false, _) => pause.min(ALERT.1),
        }
    }
}

/// Keeps a lane to one request for each `spacing`, on average.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ration {
    spent_until: Moment,
}

impl Ration {
    /// It goes in steps, so that it seldom changes.
    pub fn spacing(lanes: usize) -> Duration {
        Duration::from_secs(lanes.next_power_of_two() as u64) / REQUESTS_A_SECOND
    }

    /// Counts a request, and returns the least wait before the next.
    pub fn spend(&mut self, now: Moment, spacing: Duration) -> Duration {
        self.spent_until = self.spent_until.max(now) + spacing;
        self.spent_until.since(now + spacing * LONGEST_RUN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What one of so many lanes sends in a minute, when each answer takes 10 ms.
    fn sent_back_to_back(lanes: usize) -> u32 {
        let (mut ration, mut now, mut sent) = (Ration::default(), Moment::default(), 0);
        while now.0 < Duration::from_secs(60) {
            now = now + Duration::from_millis(10);
            (now, sent) = (now + ration.spend(now, Ration::spacing(lanes)), sent + 1);
        }
        sent
    }

    #[test]
    fn a_stall_is_followed_at_once_and_then_closely_for_a_while() {
        let (mut pace, ms) = (Pace::default(), Duration::from_millis);
        let took = [1, 10, 1, 300].into_iter().chain([1; 60]);
        let waits = Vec::from_iter(took.map(|took| pace.wait(ms(took), ms(200)).as_millis()));
        assert_eq!((&waits[..5], &waits[62..]), (&[200, 0, 200, 0, 25][..], &[25, 200][..]));
    }

    #[test]
    fn only_many_lanes_are_held_back() {
        assert_eq!(sent_back_to_back(32), 6000);
        assert!((480..=480 + LONGEST_RUN + 1).contains(&sent_back_to_back(512)));
    }
}
