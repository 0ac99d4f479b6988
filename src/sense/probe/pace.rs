//! When to send a lane's next request. Pure.
//!
//! A busy producer suffers from runs of slow requests, which sparse samples cannot show. So after
//! a slow request the next goes at once. That costs little, since slow requests are few a second.

use std::time::Duration;

/// A request is slow at this multiple of the lane's usual time, and never under the minimum.
const SLOW_FACTOR: u32 = 2;
const SLOW_MINIMUM: Duration = Duration::from_millis(6);
/// These steps settle where a quarter of the requests are quicker than the usual time.
const STEP_UP: f64 = 1.002;
const STEP_DOWN: f64 = 0.994;

#[derive(Clone, Copy, Debug, Default)]
pub struct Pace {
    usual: Option<Duration>,
}

impl Pace {
    /// Whether a request that took this long is to be followed at once.
    pub fn follow_up(&mut self, took: Duration) -> bool {
        let usual = self.usual.map_or(took, |usual| usual.min(took * 2));
        self.usual = Some(usual.mul_f64(if took > usual { STEP_UP } else { STEP_DOWN }));
        took > (usual * SLOW_FACTOR).max(SLOW_MINIMUM)
    }
}
