//! The other tests trust the lab: it must measure truly, and leave nothing behind.

use std::time::Duration;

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

        let frozen_at = std::time::SystemTime::now();
        kafka.pause(1);
        std::thread::sleep(Duration::from_secs(1));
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
