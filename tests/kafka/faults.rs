//! What `flyball run` does to other people's moves and settings, whatever goes wrong meanwhile.
//!
//! An operator's limit keeps each move running for as long as a test needs it.

mod elsewhere;
mod mirrored;
mod outages;
mod rivals;

use std::{
    fmt::Debug,
    thread::sleep,
    time::{Duration, Instant},
};

use flyball::{report::Status, state::claims::is_signed};
use itertools::Itertools;
use lab::{
    BrokerId, Cluster, ClusterSpec, Flyball, FlyballCommand, Lab, Link, LoadSpec, MB, PATIENCE,
    Plan, Resource, Signal, wait_until,
};

const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
const LEADER_LIST: &str = "leader.replication.throttled.replicas";
const FOLLOWER_LIST: &str = "follower.replication.throttled.replicas";
/// Several ticks, in which something that must not happen would have.
const A_WHILE: Duration = Duration::from_secs(3);

#[test]
fn a_stock_move_is_adopted_and_leaves_every_setting_as_it_was() {
    let lab = cluster_with_bulk(&[[1, 2], [1, 2]]);
    let kafka = lab.cluster();
    kafka.create_topic("empty", &[[1], [1]]);
    kafka.create_topic_with("unrelated", &[[1]], &[(LEADER_LIST, "0:1")]);
    kafka.create_topic_with("starred", &[[2]], &[(FOLLOWER_LIST, "*")]);
    kafka.fill("starred", 20 * MB);
    kafka.set_config(Resource::Broker(1), LEADER_RATE, 77_000_000);
    kafka.set_config(Resource::BrokerDefaults, FOLLOWER_RATE, 88_000_000);
    becomes(4, || kafka.throttles().len());
    let before = kafka.throttles();

    let flyball = owner(&lab, &[]);
    crawl(&lab);
    sleep(A_WHILE);
    assert_eq!((writes(&flyball), kafka.throttles()), (0.0, before.clone()), "it wrote while idle");

    let plan = Plan::new().with("bulk", 0, &[2, 3]).with("empty", 0, &[3]).with("empty", 1, &[1]);
    kafka.stock_tool(&plan).execute(&["--throttle", "1000000"]);
    wait_until_paced(kafka, 1, 3);
    becomes(lists("0:1,0:2", "0:3"), || bulk_lists(kafka));

    let plan = Plan::new().with("bulk", 1, &[1, 3]).with("starred", 0, &[3]);
    kafka.stock_tool(&plan).execute(&["--additional", "--throttle", "1500000"]);
    wait_until_paced(kafka, 1, 3);
    let both = lists("0:1,0:2,1:1,1:2", "0:3,1:3");
    becomes(both.clone(), || bulk_lists(kafka));

    let election = ["--election-type", "preferred", "--topic", "bulk", "--partition", "0"];
    kafka.run_tool("org.apache.kafka.tools.LeaderElectionCommand", &election);
    becomes(Some(2), || kafka.partitions("bulk")[0].leader);
    wait_until_paced(kafka, 2, 3);

    kafka.meddle(Resource::Topic("bulk"), LEADER_LIST, None);
    kafka.meddle(Resource::Topic("bulk"), FOLLOWER_LIST, None);
    kafka.meddle(Resource::Broker(3), FOLLOWER_RATE, None);
    sleep(A_WHILE);
    becomes(both, || bulk_lists(kafka));
    wait_until_paced(kafka, 2, 3);

    finish(&lab);
    wait_until("the replicas are in place", || kafka.replicas("bulk") == [[2, 3], [1, 3]]);
    // The stock tool replaces a `*` list of a topic that it moves, before flyball can know.
    let mut expected = before;
    expected.retain(|key, _| !key.starts_with("topic starred"));
    becomes(expected, || kafka.throttles());
}

#[test]
fn a_move_outlives_every_owner() {
    let lab = cluster_with_bulk(&[[1], [1]]);
    let kafka = lab.cluster();
    kafka.set_config(Resource::Broker(3), FOLLOWER_RATE, 77_000_000);
    becomes(1, || kafka.throttles().len());
    let before = kafka.throttles();
    let first = owner(&lab, &[]);
    let second = start(&lab, &[]);
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[3], [3]]));
    wait_until_paced(kafka, 1, 3);
    assert!(has_role(&second, "standby") && writes(&second) == 0.0);

    first.signal(Signal::STOP);
    wait_until("the standby takes over", || has_role(&second, "active"));
    kafka.cancel_reassignment("bulk", 1);
    becomes(lists("0:1", "0:3"), || bulk_lists(kafka));
    first.signal(Signal::CONT);
    sleep(A_WHILE);
    assert!(has_role(&first, "standby") && has_role(&second, "active"));
    assert_eq!(bulk_lists(kafka), lists("0:1", "0:3"), "the thawed owner wrote");

    assert!(second.stop().success());
    wait_until("the first is the owner again", || has_role(&first, "active"));
    wait_until_paced(kafka, 1, 3);

    // The move ends while nobody is watching, so only the journal knows what to put back.
    first.kill();
    kafka.cancel_reassignment("bulk", 0);
    assert_ne!(kafka.throttles(), before);
    let _restarted = start(&lab, &[]);
    becomes(before, || kafka.throttles());
    assert_eq!(kafka.replicas("bulk"), [[1], [1]], "a cancelled move was submitted again");
}

#[test]
fn a_dry_run_touches_nothing_and_release_puts_everything_back() {
    let lab = cluster_with_bulk(&[[1]]);
    let kafka = lab.cluster();
    kafka.set_config(Resource::Topic("bulk"), FOLLOWER_LIST, "*");
    kafka.set_config(Resource::Broker(3), FOLLOWER_RATE, 500_000);
    becomes(2, || kafka.throttles().len());
    let before = kafka.throttles();

    kafka.stop(2);
    let address = format!("{}:9092", kafka.address(2));
    let watcher = command(&lab, &["run", "--dry-run", "--bootstrap-server", &address]);
    let watcher = watcher.listening().start();
    assert!(watcher.wait_for_log("retrying").contains(&address));
    assert_eq!(watcher.get("/readyz").unwrap().status, 503);
    kafka.restart(2);
    watcher.wait_until_ready();
    kafka.reassign(&Plan::for_topic("bulk", &[[3]]));
    let allowed = || watcher.metrics().get("flyball_move_allowed_bytes_per_second", &[]);
    wait_until("the dry run decides", || allowed().is_some());
    sleep(A_WHILE);
    assert!(watcher.stop().success());
    assert_eq!((kafka.topics(), kafka.groups()), (vec!["bulk".into()], vec![]));
    assert_eq!(kafka.throttles(), before);

    let flyball = owner(&lab, &["--max-rate", "1MB/s"]);
    wait_until_paced(kafka, 1, 3);
    assert_eq!(bulk_lists(kafka), lists("0:1", "*"));
    command(&lab, &["release"]).on(kafka).succeed();
    becomes(before.clone(), || kafka.throttles());
    wait_until("it only watches", || has_role(&flyball, "watching"));
    command(&lab, &["resume"]).on(kafka).succeed();
    wait_until_paced(kafka, 1, 3);

    assert!(flyball.stop().success());
    wait_until_paced(kafka, 1, 3);
    command(&lab, &["release"]).on(kafka).succeed();
    becomes(before, || kafka.throttles());
    assert_eq!(kafka.reassignments().len(), 1);
}

#[test]
fn a_replica_that_left_the_isr_is_not_held_back_and_dead_brokers_are_mended() {
    let lab = cluster_with_bulk(&[[1, 2]; 4]);
    let kafka = lab.cluster();
    let flyball = owner(&lab, &["--park"]);
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[1, 3]; 4]));
    let is_parking = || kafka.config(Resource::Broker(1), LEADER_RATE).as_deref() == Some("1");
    becomes(true, is_parking);

    kafka.stop(2);
    becomes((None, Some("0:3,1:3,2:3,3:3".into())), || bulk_lists(kafka));
    wait_until("the leader gate opens", || !is_parking());
    kafka.restart(2);
    becomes(true, is_parking);
    wait_until("the internal topics are whole", || {
        let mut partitions = kafka.topics().into_iter().flat_map(|topic| kafka.partitions(&topic));
        partitions.all(|partition| partition.isr.contains(&2))
    });

    // The moves end while their destination is dead, and still holds flyball's rate.
    kafka.kill(3);
    becomes(vec![1, 2], || kafka.live_brokers());
    (0..4).for_each(|index| kafka.cancel_reassignment("bulk", index));
    becomes((None, None), || bulk_lists(kafka));
    becomes(None, || kafka.config(Resource::Broker(1), LEADER_RATE));
    kafka.restart(3);
    becomes([].into(), || kafka.throttles());
    assert!(flyball.stop().success());

    a_refill_is_paced_on_request_while_its_partition_is_above_its_minimum_isr(&lab);
}

fn a_refill_is_paced_on_request_while_its_partition_is_above_its_minimum_isr(lab: &Lab) {
    let kafka = lab.cluster();
    for (topic, min_isr, size) in [("roomy", "1", 150 * MB), ("strict", "2", 30 * MB)] {
        kafka.create_topic_with(topic, &[[1, 2, 3]], &[("min.insync.replicas", min_isr)]);
        kafka.fill(topic, size);
    }
    let _flyball = owner(lab, &["--pace-refills"]);
    let listed = |topic| kafka.config(Resource::Topic(topic), FOLLOWER_LIST);
    kafka.stop(3);
    kafka.wipe(3);
    kafka.set_link(3, Link::Mbit(100));
    kafka.restart(3);
    becomes(Some("0:3".into()), || listed("roomy"));
    wait_until("the partition at its minimum is whole", || {
        assert_eq!(listed("strict"), None);
        kafka.partitions("strict")[0].isr.len() == 3
    });
    wait_until_paced(kafka, 1, 3);
    assert_eq!(kafka.partitions("roomy")[0].isr.len(), 2);

    kafka.set_config(Resource::Topic("roomy"), "min.insync.replicas", 2);
    becomes([].into(), || kafka.throttles());
}

#[test]
fn a_lost_state_topic_holds_the_rates_but_leaves_nothing_parked() {
    let lab = cluster_with_bulk(&[[1]; 4]);
    let kafka = lab.cluster();
    let flyball = owner(&lab, &["--park"]);
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[3]; 4]));
    becomes(Some("1".into()), || kafka.config(Resource::Broker(1), LEADER_RATE));

    kafka.delete_topic("__flyball_state");
    flyball.wait_for_log("the journal is lost");
    becomes((None, Some("0:3,1:3,2:3,3:3".into())), || bulk_lists(kafka));
    sleep(A_WHILE);
    assert_ne!(kafka.config(Resource::Broker(1), LEADER_RATE).unwrap(), "1");
    let held = kafka.config(Resource::Broker(3), FOLLOWER_RATE);
    sleep(A_WHILE);
    assert_eq!(kafka.config(Resource::Broker(3), FOLLOWER_RATE), held);
    assert!(held.is_some() && !kafka.topics().contains(&"__flyball_state".into()));

    // Rates that flyball wrote are never taken for someone's originals.
    assert!(flyball.stop().success());
    let _restarted = owner(&lab, &["--max-rate", "1MB/s"]);
    becomes(true, || bulk_lists(kafka).0.is_some());
    sleep(A_WHILE);
    (0..4).for_each(|index| kafka.cancel_reassignment("bulk", index));
    becomes([].into(), || kafka.throttles());
}

/// Three brokers, and a topic `bulk` whose partitions each take over a minute at a crawl.
fn cluster_with_bulk(replicas: &[impl AsRef<[BrokerId]>]) -> Lab {
    with_bulk(three_brokers(), replicas)
}

/// On an unshaped link, a move could be over before flyball has adopted it.
fn three_brokers() -> ClusterSpec {
    ClusterSpec::brokers(3).link(Link::Mbit(400))
}

fn with_bulk(spec: ClusterSpec, replicas: &[impl AsRef<[BrokerId]>]) -> Lab {
    let lab = Lab::start(spec.setting("auto.leader.rebalance.enable", false));
    lab.cluster().create_topic("bulk", replicas);
    lab.cluster().fill("bulk", 100 * MB);
    lab
}

fn command<'a>(lab: &'a Lab, args: &[&str]) -> FlyballCommand<'a> {
    lab.flyball(crate::BINARY).args(args)
}

fn start(lab: &Lab, flags: &[&str]) -> Flyball {
    let run = command(lab, &["run", "--latency", "5s"]).args(flags);
    let flyball = run.on(lab.cluster()).listening().start();
    flyball.wait_until_ready();
    flyball
}

pub fn owner(lab: &Lab, flags: &[&str]) -> Flyball {
    let flyball = start(lab, flags);
    wait_until("flyball is elected", || has_role(&flyball, "active"));
    flyball
}

pub fn crawl(lab: &Lab) {
    command(lab, &["limit", "1MB/s", "--for", "10m"]).on(lab.cluster()).succeed();
}

/// Deletes the follower list, and leaves time for the brokers to hear of it.
fn strip_list(kafka: &Cluster) {
    kafka.meddle(Resource::Topic("bulk"), FOLLOWER_LIST, None);
    sleep(A_WHILE / 3);
}

fn start_plan(lab: &Lab, plan: &Plan) -> Flyball {
    let command = command(lab, &["move", "-", "--soak", "0s", "--max-disk-use", "100%"]);
    command.on(lab.cluster()).stdin(plan.to_json()).start()
}

fn finish(lab: &Lab) {
    command(lab, &["resume", "--all"]).on(lab.cluster()).succeed();
    lab.cluster().wait_for_reassignments(PATIENCE);
}

fn has_role(flyball: &Flyball, role: &str) -> bool {
    flyball.metrics().get("flyball_role", &[("role", role)]) == Some(1.0)
}

fn status(flyball: &Flyball) -> Status {
    serde_json::from_str(&flyball.get("/status").unwrap().body).unwrap()
}

fn alerts(flyball: &Flyball) -> Vec<String> {
    status(flyball).instance.alerts
}

#[track_caller]
fn wait_for_alert(flyball: &Flyball, text: &str) {
    wait_until(text, || alerts(flyball).iter().any(|alert| alert.contains(text)));
}

fn writes(flyball: &Flyball) -> f64 {
    flyball.metrics().get("flyball_config_writes_total", &[]).unwrap()
}

#[track_caller]
fn wait_until_paced(kafka: &Cluster, source: BrokerId, destination: BrokerId) {
    let is_ours = |broker, key| {
        kafka.config(Resource::Broker(broker), key).is_some_and(|v| is_signed(v.parse().unwrap()))
    };
    becomes((true, true), || (is_ours(source, LEADER_RATE), is_ours(destination, FOLLOWER_RATE)));
}

type Lists = (Option<String>, Option<String>);

fn lists(leader: &str, follower: &str) -> Lists {
    (Some(leader.into()), Some(follower.into()))
}

fn bulk_lists(kafka: &Cluster) -> Lists {
    let mut configs = kafka.configs(Resource::Topic("bulk"));
    (configs.remove(LEADER_LIST), configs.remove(FOLLOWER_LIST))
}

/// Waits for a value, and shows the last one if it never comes.
#[track_caller]
pub fn becomes<T: PartialEq + Debug>(expected: T, mut read: impl FnMut() -> T) {
    let deadline = Instant::now() + PATIENCE / 2;
    loop {
        let found = read();
        if found == expected || Instant::now() > deadline {
            return assert_eq!(found, expected);
        }
        sleep(Duration::from_millis(100));
    }
}
