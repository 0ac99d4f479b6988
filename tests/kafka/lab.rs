//! The other tests trust the lab: it must measure truly, and leave nothing behind.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};
use std::{env, thread};

use lab::{ClusterSpec, Lab, Link, LoadSpec, MB, PATIENCE, Plan, Resource, wait_until};
use tokio::net::TcpStream;

#[test]
fn the_referee_sees_what_happens_to_a_cluster() {
    Lab::builder().cluster(ClusterSpec::brokers(2).link(Link::Mbit(80))).run_inside(async |lab| {
        let kafka = lab.cluster();
        TcpStream::connect((kafka.address(2), 9092)).await.unwrap();
        kafka.create_topic("live", &[[1]]);
        kafka.create_topic("bulk", &[[1]]);
        kafka.fill("bulk", 20 * MB);
        let load = kafka.produce(LoadSpec::new("live", 50.0));

        let recorder = kafka.record("bulk", 2);
        let tool = kafka.stock_tool(&Plan::for_topic("bulk", &[[2]]));
        tool.execute(&["--throttle", "900000000"]);
        let copy = recorder.finish(PATIENCE);
        assert_eq!(kafka.replicas("bulk"), [[2]]);
        assert!(kafka.bytes_on(2, "bulk") >= 20 * MB);
        assert!(
            copy.rate() < 15.0 * MB as f64,
            "{} bytes/s got through a 10 MB/s link",
            copy.rate()
        );
        assert_eq!(kafka.throttles()["broker 2 follower.replication.throttled.rate"], "900000000");
        tool.verify();
        wait_until("the throttles are gone", || kafka.throttles().is_empty());

        kafka.set_config(Resource::Topic("bulk"), "leader.replication.throttled.replicas", "*");
        kafka.set_quota(&[("client-id", Some("app"))], "producer_byte_rate", 1e6);
        wait_until("both throttles show", || kafka.throttles().len() == 2);

        let frozen_at = SystemTime::now();
        kafka.pause(1);
        thread::sleep(Duration::from_secs(1));
        kafka.resume(1);
        assert!(load.latencies_since(frozen_at).max() > Duration::from_millis(500));

        load.set_rate(0.0);
        let group = kafka.consume("readers", "live", Duration::from_millis(200));
        assert!(load.acknowledged() > 0);
        wait_until("every record is read", || {
            group.missing(&load) == 0 && kafka.group_lag("readers") == 0
        });
        group.set_paused(true);
        load.set_rate(50.0);
        wait_until("the group falls behind", || {
            group.missing(&load) > 20 && kafka.group_lag("readers") > 20
        });
        assert_eq!(kafka.groups(), ["readers"]);
    });
}

#[test]
fn a_dropped_lab_leaves_nothing_behind() {
    let lab = lab_with_a_frozen_broker();
    let (namespace, dir) = (user_namespace(&lab.dir()), lab.dir());
    assert!(dir.exists() && processes_in(&namespace) > 0);
    drop(lab);
    assert!(!dir.exists());
    assert_eq!(processes_in(&namespace), 0);
}

/// The test starts a second copy of itself to be the owner.
#[test]
fn a_lab_whose_owner_is_killed_leaves_nothing_behind() {
    if env::var_os("LAB_OWNER").is_some() {
        let lab = lab_with_a_frozen_broker();
        eprintln!("owning {}", lab.dir().display());
        io::read_to_string(io::stdin()).unwrap();
        return;
    }
    let _turn = Lab::builder().start();
    let mut owner = Command::new(env::current_exe().unwrap());
    owner.args([thread::current().name().unwrap(), "--exact", "--nocapture"]).env("LAB_OWNER", "1");
    let mut owner =
        owner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut report = BufReader::new(owner.stderr.take().unwrap()).lines().map(Result::unwrap);
    let dir = report
        .find_map(|line| line.strip_prefix("owning ").map(PathBuf::from))
        .expect("the owner's lab starts");
    let namespace = user_namespace(&dir);
    assert!(dir.exists() && processes_in(&namespace) > 0);

    owner.kill().unwrap();
    owner.wait().unwrap();
    wait_until("the lab is gone", || !dir.exists() && processes_in(&namespace) == 0);
}

fn lab_with_a_frozen_broker() -> Lab {
    let lab = Lab::start(ClusterSpec::brokers(1));
    lab.cluster().pause(1);
    lab
}

/// The user namespace of the lab whose folder is `/proc/PID/root/…`. Holding it open keeps its
/// number from being reused.
fn user_namespace(dir: &Path) -> File {
    File::open(dir.components().take(3).collect::<PathBuf>().join("ns/user")).unwrap()
}

/// A lab's other namespaces, and the tmpfs with its data, last only as long as one of these.
/// Zombies hold nothing.
fn processes_in(namespace: &File) -> usize {
    let number = namespace.metadata().unwrap().ino();
    let is_inside = |process: &PathBuf| {
        fs::metadata(process.join("ns/user")).is_ok_and(|ns| ns.ino() == number)
    };
    let processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    processes.filter(is_inside).filter(|process| process.join("ns/mnt").exists()).count()
}
