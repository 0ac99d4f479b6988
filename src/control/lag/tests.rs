use super::*;

const LEADER: BrokerId = BrokerId(1);
/// When the copy starts, in seconds.
const COPY: f64 = 200.0;
const INTERVALS: [f64; 3] = [1.0, 5.0, 30.0];
const STEP: f64 = 0.05;

/// A partition that takes 1,000 records a second, and its consumer.
#[derive(Default)]
struct Consumer {
    end: f64,
    position: f64,
    committed: f64,
    next_commit: f64,
}

/// The seconds at which the watch brakes for two consumers that can read `speed(time)` times as
/// fast as records arrive. Records come in `bursts` a second.
fn brakes(seed: u64, interval: f64, bursts: f64, speed: impl Fn(f64) -> f64) -> Vec<f64> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut consumers =
        [(); 2].map(|()| Consumer { next_commit: rng.f64() * interval, ..<_>::default() });
    let (mut watch, mut next_reading, mut braked) = (LagWatch::default(), 0.0, Vec::new());
    for time in (0..16_000).map(|step| f64::from(step) * STEP) {
        for consumer in &mut consumers {
            let read = speed(time) * 1000.0 * STEP;
            consumer.position = consumer.end.min(consumer.position + read);
            if rng.f64() < bursts * STEP {
                consumer.end += 1000.0 / bursts * (0.5 + rng.f64());
            }
            if time >= consumer.next_commit {
                consumer.committed = consumer.position;
                consumer.next_commit += interval * (1.0 + 0.05 * rng.f64());
            }
        }
        if time >= next_reading {
            next_reading = if time < COPY { COPY.min(time + 7.0) } else { next_reading + 1.0 };
            let at = Moment(Duration::from_secs_f64(time));
            let behind = watch.update(at, &reading(at, &consumers), time >= COPY);
            if let Some(leaders) = behind.get("readers") {
                assert_eq!(leaders, &[LEADER].into());
                braked.push(time);
            }
        }
    }
    braked
}

fn reading(at: Moment, consumers: &[Consumer]) -> BTreeMap<GroupId, Reading<Arc<GroupLag>>> {
    let partitions = (0..).zip(consumers).map(|(index, consumer)| {
        let (committed, end) = (consumer.committed as u64, consumer.end as u64);
        (Partition::new("live", index), Offsets { leader: LEADER, committed, end })
    });
    let value = Arc::new(GroupLag { partitions: partitions.collect() });
    [("readers".into(), Reading { at, value })].into()
}

fn cases() -> impl Iterator<Item = (u64, f64)> {
    itertools::iproduct!(0..20, INTERVALS)
}

/// A speed of `slow` between two times, and ample otherwise.
fn dip(from: f64, until: f64, slow: f64) -> impl Fn(f64) -> f64 {
    move |time| if (from..until).contains(&time) { slow } else { 3.0 }
}

#[test]
fn a_group_that_keeps_up_never_brakes_however_bursty_its_topic() {
    for ((seed, interval), bursts) in itertools::iproduct!(cases(), [0.1, 2.0, 20.0]) {
        assert_eq!(brakes(seed, interval, bursts, |_| 500.0), [0.0; 0], "{seed} {interval}");
    }
}

#[test]
fn a_group_that_slows_or_stops_brakes_within_two_commits_and_three_readings() {
    for ((seed, interval), slow) in itertools::iproduct!(cases(), [0.0, 0.3]) {
        let from = COPY + 70.0 + seed as f64;
        let delay = brakes(seed, interval, 20.0, dip(from, f64::MAX, slow))[0] - from;
        assert!((0.0..2.1 * interval + 3.0).contains(&delay), "{seed} {interval} {slow}: {delay}");
    }
}

#[test]
fn a_group_that_is_hurt_from_the_first_moment_of_the_copy_brakes() {
    for seed in 0..20 {
        let first = brakes(seed, 5.0, 20.0, dip(COPY, f64::MAX, 0.3))[0];
        assert!(first <= COPY + 15.0, "{seed}: {first}");
    }
}

#[test]
fn the_brake_lifts_while_the_backlog_is_still_there() {
    for (seed, interval) in cases() {
        let until = COPY + 20.0 + 2.0 * interval;
        let speed = |time| if time < until { dip(COPY, until, 0.3)(time) } else { 1.5 };
        let last = *brakes(seed, interval, 20.0, speed).last().unwrap();
        assert!(last < until + 2.1 * interval + 3.0, "{seed} {interval}: {last}");
    }
}

#[test]
fn a_group_that_the_brake_cures_is_protected_every_time() {
    for seed in 0..20 {
        let speed = |time: f64| if time > COPY && time % 50.0 < 20.0 { 0.3 } else { 3.0 };
        assert!(*brakes(seed, 5.0, 20.0, speed).last().unwrap() > 750.0, "{seed}");
    }
}

#[test]
fn a_group_that_the_brake_does_not_cure_is_given_up_on() {
    for ((seed, interval), slow) in itertools::iproduct!(cases(), [0.0, 0.3, 0.8]) {
        let braked = brakes(seed, interval, 20.0, dip(COPY + 70.0, f64::MAX, slow)).len() as f64;
        // The two consumers need not use up their patience at the same time.
        let most = 2.0 * (PATIENCE.as_secs_f64() + 3.0 * (interval + 2.0));
        assert!((1.0..most).contains(&braked), "{seed} {interval} {slow}: {braked}");
    }
}

#[test]
fn a_group_that_was_stuck_or_losing_ground_before_the_copy_never_brakes() {
    for ((seed, interval), slow) in itertools::iproduct!(cases(), [0.0, 0.5]) {
        assert_eq!(brakes(seed, interval, 20.0, |_| slow), [0.0; 0], "{seed} {interval} {slow}");
    }
}

#[test]
fn neither_a_rewind_nor_a_stale_reading_brakes() {
    let mut watch = LagWatch::default();
    let second = |second| Moment(Duration::from_secs(second));
    let mut brakes = |now, at, committed| {
        let consumer = Consumer { end: 1000.0 * at as f64, committed, ..<_>::default() };
        !watch.update(second(now), &reading(second(at), &[consumer]), true).is_empty()
    };
    assert!(!(100..110).any(|at| brakes(at, at, 1000.0 * at as f64)));
    assert!(!(110..120).any(|at| brakes(at, at, 1000.0 * (at - 100) as f64)));
    assert!((120..130).any(|at| brakes(at, at, 19_000.0)));
    assert!(brakes(130, 130, 19_000.0));
    assert!(!brakes(160, 130, 19_000.0));
}
