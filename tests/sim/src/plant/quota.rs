//! Kafka's rate arithmetic, as of 3.8: `SampledStat`, `SimpleRate`, `Rate` and `QuotaUtils`.

use crate::Seconds;

const SAMPLES: usize = 11;
const SAMPLE_LENGTH: Seconds = 1.0;

/// A ring that keeps one sample more than the window is long.
#[derive(Default)]
struct Window {
    samples: Vec<Sample>,
    current: usize,
}

struct Sample {
    start: Seconds,
    last_event: Seconds,
    bytes: f64,
}

impl Sample {
    fn new(now: Seconds) -> Self {
        Self { start: now, last_event: now, bytes: 0.0 }
    }
}

impl Window {
    fn record(&mut self, now: Seconds, bytes: f64) {
        if self.samples.get(self.current).is_some_and(|open| now - open.start >= SAMPLE_LENGTH) {
            self.current = (self.current + 1) % (SAMPLES + 1);
            if let Some(recycled) = self.samples.get_mut(self.current) {
                *recycled = Sample::new(now);
            }
        }
        if self.current == self.samples.len() {
            self.samples.push(Sample::new(now));
        }
        let sample = &mut self.samples[self.current];
        sample.bytes += bytes;
        sample.last_event = now;
    }

    /// The bytes retained, and the age of the oldest sample. An expired sample restarts empty.
    fn measure(&mut self, now: Seconds) -> (f64, Seconds) {
        self.samples.iter_mut().fold((0.0, 0.0), |(bytes, age), sample| {
            if now - sample.last_event >= SAMPLES as f64 * SAMPLE_LENGTH {
                *sample = Sample::new(now);
            }
            (bytes + sample.bytes, age.max(now - sample.start))
        })
    }
}

/// A replication throttle: an on/off gate on the window's average.
#[derive(Default)]
pub struct Throttle {
    pub bound: Option<u64>,
    window: Window,
}

impl Throttle {
    pub fn record(&mut self, now: Seconds, bytes: u64) {
        self.window.record(now, bytes as f64);
    }

    pub fn is_shut(&mut self, now: Seconds) -> bool {
        self.bound.is_some_and(|bound| {
            let (bytes, age) = self.window.measure(now);
            bytes / age.max(SAMPLE_LENGTH) > bound as f64
        })
    }

    pub fn forget(&mut self) {
        self.window = Window::default();
    }
}

/// One client's quota on one broker. It refuses nothing, but mutes the client afterwards.
#[derive(Default)]
pub struct Bucket {
    pub bound: Option<u64>,
    pub muted_until: Seconds,
    pub longest_mute: Seconds,
    window: Window,
}

impl Bucket {
    /// Returns whether the client stayed within its quota.
    pub fn charge(&mut self, now: Seconds, bytes: u64) -> bool {
        let Some(bound) = self.bound else { return true };
        self.window.record(now, bytes as f64);
        let (bytes, age) = self.window.measure(now);
        let missing_samples = ((SAMPLES - 1) as f64 - (age / SAMPLE_LENGTH).floor()).max(0.0);
        let mute = bytes / bound as f64 - (age + missing_samples * SAMPLE_LENGTH);
        self.muted_until = now + mute;
        self.longest_mute = self.longest_mute.max(mute);
        mute <= 0.0
    }

    pub fn refund(&mut self, now: Seconds, bytes: u64) {
        self.window.record(now, -(bytes as f64));
    }

    /// The broker trims a fetch to this, or it could never be within the quota.
    pub fn largest_fetch(&self) -> u64 {
        self.bound.map_or(u64::MAX, |bound| bound.saturating_mul(SAMPLES as u64 - 1))
    }
}
