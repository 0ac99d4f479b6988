//! What the scenarios share: starting flyball, and judging one copy.

use std::{
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use lab::{Cluster, Flyball, Interval, Lab, Latencies, Load, MB, Recorder, Recording, Settings};

pub const FLYBALL: &str = env!("CARGO_BIN_EXE_flyball");
pub const OBJECTIVE: Duration = Duration::from_millis(100);
pub const SECOND: Duration = Duration::from_secs(1);
pub const LONGEST_COPY: Duration = Duration::from_secs(240);
/// An always-on sidecar has been running for a while when a move comes.
const SIDECAR_HEAD_START: Duration = Duration::from_secs(5);

pub fn sidecar(lab: &Lab, options: &[&str]) -> Flyball {
    let command = lab.flyball(FLYBALL).args(["run", "--latency", "100ms"]).args(options);
    let flyball = command.on(lab.cluster()).listening().start();
    flyball.wait_until_ready();
    sleep(SIDECAR_HEAD_START);
    flyball
}

/// A copy, and the live requests that were made while it ran.
pub struct Trial {
    pub copy: Recording,
    pub live: Latencies,
}

impl Trial {
    /// Waits for the copy to end.
    pub fn finish(recorder: Recorder, live: &Load) -> Self {
        Self::of(recorder.finish(LONGEST_COPY), live)
    }

    pub fn of(copy: Recording, live: &Load) -> Self {
        Self { live: live.latencies(copy.interval()), copy }
    }

    pub fn print(&self, label: &str) {
        println!(
            "{label}: {:.1} MB/s for {:.0} s; {:.2}% of {} live requests over {OBJECTIVE:?}, \
             p99 {:.0?}, worst {:.0?}",
            megabytes(self.copy.rate()),
            self.copy.duration().as_secs_f64(),
            100.0 * self.live.share_over(OBJECTIVE),
            self.live.requests().len(),
            self.live.percentile(99.0),
            self.live.max(),
        );
        if tracing() {
            self.seconds().for_each(|second| self.print_second(second));
        }
    }

    /// Each whole second of the copy.
    pub fn seconds(&self) -> impl Iterator<Item = Interval> {
        let Interval { start, end } = self.copy.interval();
        let starts = (0..).map(move |index| start + SECOND * index);
        starts.take_while(move |&at| at + SECOND <= end).map(|at| at..at + SECOND)
    }

    fn print_second(&self, second: Interval) {
        let at = second.start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let live = self.live.during(second.clone());
        println!(
            "  at {:.2}: {:5.1} MB/s, {:5.2}% over, p99 {:.0?}",
            at.as_secs_f64(),
            megabytes(self.copy.rate_during(second)),
            100.0 * live.share_over(OBJECTIVE),
            live.percentile(99.0),
        );
    }
}

pub fn print_clean_up(kafka: &Cluster, before: &Settings, copy: &Recording) {
    lab::wait_until("the throttles are as they were", || kafka.throttles() == *before);
    let after = copy.interval().end.elapsed().unwrap_or_default();
    println!("no throttle is left, as checked {after:.1?} after the move ended");
}

/// Measures a process's use of the machine while `work` runs.
pub fn print_footprint<T>(flyball: &Flyball, work: impl FnOnce() -> T) -> T {
    let (began, used) = (Instant::now(), flyball.cpu_time());
    let outcome = work();
    let share = (flyball.cpu_time() - used).div_duration_f64(began.elapsed());
    let peak = megabytes(flyball.peak_rss() as f64);
    println!("sidecar: {:.1}% of a core, {peak:.1} MB at the most", 100.0 * share);
    outcome
}

pub fn stop(flyball: &Flyball) {
    if flyball.is_running() {
        flyball.stop();
    }
    if tracing() {
        println!("{}", flyball.log());
    }
}

pub fn megabytes(bytes: f64) -> f64 {
    bytes / MB as f64
}

pub fn tracing() -> bool {
    std::env::var_os("LAB_TRACE").is_some()
}
