//! Guards around a copy that takes all it is allowed, on a broker with no other limit.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use super::*;
use crate::{
    model::{Objective, PidTerms},
    units::{Threshold, Unit},
};

const BROKER: BrokerId = BrokerId(1);
const POLL: u64 = 5;

struct Bench {
    guards: Guards,
    observed: BTreeMap<GuardId, GuardObservation>,
    /// MB/s in each second so far, newest first.
    rates: VecDeque<f64>,
    /// What the probe allows and the link carries, in MB/s.
    probe: f64,
    link: f64,
    reason: Reason,
}

fn guard(lag: u64) -> Guard {
    let (lag, limit) = (Duration::from_secs(lag), Threshold { value: 1.0, unit: Unit::Ratio });
    Guard { limit, brokers: [].into(), lag, memory: lag, linear: false }
}

impl Bench {
    fn of<const N: usize>(guards: [(&str, Guard); N]) -> Self {
        let observed = guards.map(|(id, guard)| {
            (id.into(), GuardObservation { guard: Arc::new(guard), readings: [].into() })
        });
        let (guards, observed) = (Guards::default(), observed.into());
        Self { guards, observed, rates: [].into(), probe: 1e4, link: 1e4, reason: Reason::Idle }
    }

    /// `read` gives a guard's value from the rates so far. Returns the highest rate of the run.
    fn run(&mut self, seconds: u64, read: impl Fn(&str, &[f64]) -> Option<f64>) -> f64 {
        (0..seconds).map(|_| self.second(&read)).fold(0.0, f64::max)
    }

    fn second(&mut self, read: impl Fn(&str, &[f64]) -> Option<f64>) -> f64 {
        let second = self.rates.len() as u64;
        let at = |second| Moment(Duration::from_secs(second));
        for (id, observed) in self.observed.iter_mut().filter(|_| second.is_multiple_of(POLL)) {
            let (since, expires) = (at(second.saturating_sub(POLL)), at(second + 3 * POLL));
            let value = read(id.as_str(), self.rates.make_contiguous());
            let reading = value.map(|value| (BROKER, GuardReading { value, since, expires }));
            observed.readings.extend(reading);
        }
        let delivered = Rate::mb_per_second(ago(self.rates.make_contiguous(), 0));
        let allowance = if second == 0 { CONSERVATIVE } else { Rate::mb_per_second(self.probe) };
        let mut headroom = Headroom {
            flat_out: None,
            objective: Objective { latency: Duration::ZERO, derived: true },
            latency: None,
            burn: 0.0,
            allowance,
            proven: allowance,
            delivered,
            ingest: Rate::ZERO,
            terms: PidTerms::default(),
            reason: Reason::Steering,
            guards: BTreeMap::new(),
        };
        let load = Some(Load { delivered, ..Load::default() });
        self.guards.bound(at(second), BROKER, &self.observed, load, &mut headroom);
        assert!(headroom.proven <= headroom.allowance);
        self.reason = headroom.reason;
        self.rates.push_front((headroom.allowance.bytes_per_second() / 1e6).min(self.link));
        self.rates[0]
    }
}

fn ago(rates: &[f64], seconds: usize) -> f64 {
    rates.get(seconds).copied().unwrap_or(0.0)
}

#[test]
fn a_linear_guard_is_neared_and_never_passed_however_late_it_reads() {
    for lag in [1, 15, 60] {
        let mut bench = Bench::of([("disk", Guard { linear: true, ..guard(lag) })]);
        let busy = |_: &str, rates: &[f64]| Some(0.2 + ago(rates, lag as usize) / 125.0);
        let peak = bench.run(6 * (lag + 2 * POLL), busy);
        assert!((75.0..100.0).contains(&peak), "{peak} MB/s with a lag of {lag} s");
        assert_eq!(bench.reason, Reason::Guard("disk".into()));
    }
}

#[test]
fn a_guard_with_a_knee_settles_just_under_it() {
    for knee in [5.0, 23.0, 70.0, 300.0] {
        let mut bench = Bench::of([("p99", guard(10))]);
        let latency = |_: &str, rates: &[f64]| Some(0.1 + 0.9 * (ago(rates, 10) / knee).powi(6));
        assert!(bench.run(900, latency) < knee * 2.0);
        let peak = bench.run(600, latency);
        let mean = bench.rates.iter().take(600).sum::<f64>() / 600.0;
        assert!(peak < knee && mean > knee * 0.85, "peak {peak}, mean {mean}, knee {knee}");
    }
}

#[test]
fn the_tightest_guard_wins_and_is_named() {
    let elsewhere = Guard { brokers: [BrokerId(2)].into(), ..guard(1) };
    let mut bench = Bench::of([("disk", guard(1)), ("nic", guard(1)), ("other", elsewhere)]);
    for (disk, nic, tightest) in [(40.0, 90.0, "disk"), (90.0, 20.0, "nic")] {
        bench.run(200, |id, rates| match id {
            "disk" => Some(ago(rates, 0) / disk),
            "nic" => Some(ago(rates, 0) / nic),
            _ => None,
        });
        assert!((LOW..=HIGH).contains(&(bench.rates[0] / f64::min(disk, nic))));
        assert_eq!(bench.reason, Reason::Guard(tightest.into()));
    }
    bench.probe = 3.0;
    bench.run(1, |_, _| None);
    assert_eq!((bench.rates[0], bench.reason), (3.0, Reason::Steering));
}

#[test]
fn a_silent_guard_is_blind_and_not_zero() {
    let mut bench = Bench::of([("app", guard(1))]);
    assert_eq!(bench.run(60, |_, _| None), 2.0);
    assert_eq!(bench.reason, Reason::GuardBlind("app".into()));

    bench.probe = 50.0;
    bench.run(100, |_, _| Some(0.0));
    bench.run(3 * POLL, |_, _| None);
    bench.probe = 500.0;
    assert_eq!(bench.run(5, |_, _| None), 50.0, "it holds");
    assert_eq!(bench.reason, Reason::GuardBlind("app".into()));
    bench.run(100, |_, _| None);
    assert_eq!(bench.rates[0], 2.0);
}

#[test]
fn one_incident_that_a_percentile_remembers_is_one_cut() {
    let mut bench = Bench::of([("p99", Guard { memory: Duration::from_secs(180), ..guard(30) })]);
    bench.link = 40.0;
    bench.run(600, |_, _| Some(0.1));
    bench.run(170, |_, _| Some(3.0));
    assert_eq!(bench.rates[0], 20.0);
    bench.run(5, |_, _| Some(5.0));
    assert_eq!(bench.rates[0], 10.0, "a rise is new harm");
}

#[test]
fn a_ceiling_does_not_wind_up_behind_a_slow_link() {
    let mut bench = Bench::of([("app", guard(1))]);
    bench.link = 10.0;
    bench.run(600, |_, _| Some(0.0));
    bench.link = 1e4;
    assert_eq!(bench.run(1, |_, _| Some(0.0)), 20.0);
}

#[test]
fn a_guard_that_backing_off_does_not_cure_says_so_and_recovers() {
    let mut bench = Bench::of([("app", guard(1))]);
    bench.run(60, |_, _| Some(f64::INFINITY));
    assert_eq!((bench.rates[0], &bench.reason), (0.2, &Reason::GuardExceeded("app".into())));
    assert!(bench.run(120, |_, _| Some(0.0)) > 50.0);
}
