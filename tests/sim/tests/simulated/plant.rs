//! Under fixed settings, the model behaves as real Kafka was measured to.

use flyball::{
    model::{
        BrokerId, EntityName, Gate, Limit, Partition, QuotaEntity, QuotaKind, ReplicaList, Side,
        Write,
    },
    units::{Bytes, Rate},
};
use itertools::Itertools;
use sim::{
    Seconds, brokers,
    plant::{Cluster, DiskSpec, Hardware, Latencies, Mirror, Pace, ProducerId, SWEEP},
    rig::{self, GIGABIT},
    stock::{self, Plan},
};

const DESTINATION: BrokerId = BrokerId(4);
const ENDLESS: Bytes = Bytes::mb(1_000_000);
const UNTHROTTLED: f64 = 1e6;

/// Broker 4 copies `window` partitions beside live traffic, behind its follower gate.
struct Copy {
    cluster: Cluster,
    live: ProducerId,
    plan: Plan,
}

impl Copy {
    fn new(hardware: [Hardware; 4], records_per_second: f64, window: i32) -> Self {
        let mut cluster = Cluster::new("A", 1, hardware);
        let live = rig::add_live_load(&mut cluster, records_per_second);
        let plan = rig::add_cargo(&mut cluster, window, ENDLESS);
        cluster.write(&Write::List("cargo".into(), Side::Follower, Some(ReplicaList::All)));
        cluster.run_for(2.0);
        Self { cluster, live, plan }
    }

    fn gigabit(window: i32) -> Self {
        Self::new([GIGABIT; 4], 1000.0, window)
    }

    fn at(mut self, mb_per_second: f64) -> Self {
        self.throttle(mb_per_second);
        stock::execute(&mut self.cluster, &self.plan, None);
        self
    }

    fn throttle(&mut self, mb_per_second: f64) {
        let limit = Limit::Throttle(DESTINATION, Gate::Follower);
        self.cluster.write(&Write::Limit(limit, Some((mb_per_second * 1e6) as u64)));
    }

    fn feel(&mut self, span: Seconds) -> Latencies {
        let start = self.cluster.now();
        self.cluster.run_for(span);
        self.cluster.latencies(self.live, start, start + span)
    }

    fn megabytes_in(&mut self, span: Seconds) -> f64 {
        let before = self.cluster.copied();
        self.cluster.run_for(span);
        self.cluster.copied().saturating_sub(before).0 as f64 / 1e6
    }

    /// The megabytes of each second after a change of rate that is spread over `steps` seconds.
    fn change(from: f64, to: f64, steps: u32) -> Vec<f64> {
        let mut copy = Self::gigabit(12).at(from);
        copy.cluster.run_for(30.0);
        let second = |second: u32| {
            copy.throttle(from + (to - from) * f64::from(second.min(steps)) / f64::from(steps));
            copy.megabytes_in(1.0)
        };
        (1..=16).map(second).collect()
    }
}

fn highest(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

#[test]
fn a_seed_replays_exactly() {
    let run = || Copy::gigabit(3).at(30.0).feel(5.0).p99();
    assert_eq!(run(), run());
}

#[test]
fn a_throttle_delivers_its_rate_on_average() {
    let delivered = Copy::gigabit(3).at(30.0).megabytes_in(60.0) / 60.0;
    assert!((28.0..33.0).contains(&delivered), "{delivered}");
}

#[test]
fn the_window_sets_how_slow_live_traffic_gets() {
    assert!(Copy::gigabit(12).feel(20.0).p99() < 0.03);
    for (window, measured) in [(1, 0.126), (3, 0.327), (12, 1.277)] {
        let p99 = Copy::gigabit(window).at(UNTHROTTLED).feel(20.0).p99();
        assert!((0.75..1.25).contains(&(p99 / measured)), "window {window}: {p99}");
    }
}

#[test]
fn the_rate_sets_how_often_live_traffic_is_slow() {
    for (rate, measured) in [(2.0, 0.012), (10.0, 0.044), (30.0, 0.15), (60.0, 0.25), (90.0, 0.43)]
    {
        let share = Copy::gigabit(12).at(rate).feel(40.0).share_over(0.05);
        assert!((0.5..1.5).contains(&(share / measured)), "{rate} MB/s: {share}");
    }
}

#[test]
fn more_fetcher_threads_spare_live_traffic() {
    let slow = |fetcher_threads| {
        let hardware = Hardware { fetcher_threads, ..GIGABIT };
        Copy::new([hardware; 4], 1000.0, 3).at(UNTHROTTLED).feel(20.0).share_over(0.1)
    };
    assert!(slow(8) < slow(1) * 0.75, "{} against {}", slow(8), slow(1));
}

#[test]
fn the_safe_rate_follows_the_live_load() {
    let slow_share = |peak_records_per_second, window, rate| {
        let mut copy = Copy::new([Hardware::with_link(500.0); 4], 500.0, window).at(rate);
        let peak = rig::add_peak_load(&mut copy.cluster);
        copy.cluster.set_pace(peak, Pace::OpenLoop(peak_records_per_second));
        copy.feel(40.0).share_over(0.15)
    };
    assert!(slow_share(0.0, 1, 25.0) < 0.01);
    assert!(slow_share(0.0, 12, 5.0) > 0.01);
    assert!(slow_share(400.0, 1, 8.0) < 0.01);
    assert!(slow_share(400.0, 1, 25.0) > 0.05);
    assert!(slow_share(400.0, 12, 2.0) > 0.01);
}

#[test]
fn a_step_up_bursts_and_echoes_but_a_ramp_does_not() {
    let step = Copy::change(10.0, 40.0, 1);
    assert!(step[1] > 100.0 && highest(&step[5..10]) < 30.0, "{step:?}");
    assert!(highest(&step[11..]) > 100.0, "{step:?}");
    let ramp = Copy::change(10.0, 40.0, 11);
    assert!(ramp.iter().all(|second| (15.0..65.0).contains(second)), "{ramp:?}");
}

#[test]
fn a_step_down_stalls_but_a_ramp_does_not() {
    let step = Copy::change(60.0, 20.0, 1);
    assert!(highest(&step[1..6]) == 0.0 && highest(&step[7..12]) > 50.0, "{step:?}");
    let ramp = Copy::change(60.0, 20.0, 11);
    assert!(highest(&ramp) < 50.0, "{ramp:?}");
    assert!(ramp.iter().tuple_windows().all(|(first, next)| first + next > 0.0), "{ramp:?}");
}

#[test]
fn one_request_at_a_time_flatters_the_cluster() {
    let mut copy = Copy::gigabit(1).at(UNTHROTTLED);
    let lane = copy.cluster.add_partitions("probe", Bytes::ZERO, [brokers([1, 4])]);
    let probe = copy.cluster.add_producer(
        "probe",
        &lane,
        Bytes(50),
        Pace::Probe { pause: 0.05, acks_all: true },
    );
    let felt = copy.feel(20.0).p99();
    assert!(felt > 2.0 * copy.cluster.latencies(probe, 0.0, f64::MAX).p99());
}

#[test]
fn a_leader_rate_of_one_parks_a_copy_and_spares_live_traffic() {
    let mut copy = Copy::gigabit(12);
    for topic in ["cargo", "live"] {
        copy.cluster.write(&Write::List(topic.into(), Side::Leader, Some(ReplicaList::All)));
    }
    for source in brokers(1..=3) {
        copy.cluster.write(&Write::Limit(Limit::Throttle(source, Gate::Leader), Some(1)));
    }
    let mut copy = copy.at(UNTHROTTLED);
    assert!(copy.feel(14.0).p99() < 0.03);
    assert_eq!(copy.cluster.copied(), Bytes::ZERO);
}

#[test]
fn a_listed_replica_behind_a_shut_gate_stalls_writes_when_its_partition_changes() {
    let mut copy = Copy::gigabit(12).at(60.0);
    copy.cluster.write(&Write::List("live".into(), Side::Follower, Some(ReplicaList::All)));
    copy.cluster.run_for(15.0);
    copy.throttle(1.0);
    assert!(copy.feel(1.0).worst() < 0.5);
    let shrunk = Partition::new("live", 2);
    assert_eq!(copy.cluster.placement(&shrunk).replicas, brokers([3, 4, 1]));
    copy.cluster.reassign(&shrunk, &brokers([3, 4]));
    assert!(copy.feel(15.0).worst() > 5.0);
}

#[test]
fn a_move_ends_on_its_target_and_only_a_cancel_undoes_it() {
    let mut cluster = Cluster::new("A", 1, [GIGABIT; 4]);
    let [moved, undone] = [(); 2]
        .map(|()| cluster.add_partitions("t", Bytes::mb(50), [brokers([1, 2, 3])]).remove(0));
    cluster.reassign(&moved, &brokers([4, 2, 3]));
    cluster.reassign(&undone, &brokers([4, 2, 3]));
    cluster.reassign(&undone, &brokers([1, 2, 3]));
    cluster.run_for(5.0);
    assert_eq!(cluster.placement(&moved).leader, Some(DESTINATION));
    assert_eq!(cluster.placement(&moved).in_sync, brokers([4, 2, 3]));
    assert_eq!(cluster.reassignments().into_keys().collect_vec(), std::slice::from_ref(&undone));
    cluster.cancel(&undone);
    assert_eq!(cluster.placement(&undone).replicas, brokers([1, 2, 3]));
}

#[test]
fn a_page_cache_hides_an_overloaded_disk_for_half_a_minute() {
    let fast = Hardware::with_link(10_000.0);
    let disk = Some(DiskSpec { rate: Rate::mb_per_second(125.0), cache: Bytes::mb(2000) });
    let mut copy = Copy::new([fast, fast, fast, Hardware { disk, ..fast }], 300.0, 3).at(175.0);
    assert!(copy.feel(30.0).p99() < 0.05);
    copy.cluster.run_for(30.0);
    assert!(copy.feel(10.0).p99() > 0.2);
}

#[test]
fn a_deep_quota_cut_mutes_a_mirror_and_deleting_the_quota_does_not_end_that() {
    let [mut source, mut target] =
        ["A", "B"].map(|id| Cluster::new(id, 1, [Hardware::with_link(30.0); 4]));
    let topic = rig::add_mirrored_topic(&mut source, &mut target, ENDLESS);
    let mut mirror = Mirror::start(&mut source, &mut target, &topic, 2);
    let mut megabytes_under = |quota: Option<u64>, seconds: f64| {
        for task in &mirror.tasks {
            let client_id = Some(EntityName::Named(task.producer_id.clone()));
            let limit = Limit::Quota(QuotaEntity { user: None, client_id }, QuotaKind::Produce);
            target.write(&Write::Limit(limit, quota));
        }
        let before = mirror.mirrored(&target);
        for _ in 0..(seconds / SWEEP) as u32 {
            source.run_for(SWEEP);
            target.run_for(SWEEP);
            mirror.pump(&mut source, &mut target);
        }
        mirror.mirrored(&target).saturating_sub(before).0 as f64 / 1e6
    };
    assert!(megabytes_under(Some(100_000_000), 20.0) > 200.0);
    megabytes_under(Some(500_000), 2.0);
    assert_eq!(megabytes_under(Some(500_000), 10.0), 0.0);
    assert_eq!(megabytes_under(None, 5.0), 0.0);
    assert!(megabytes_under(None, 90.0) > 100.0);
}
