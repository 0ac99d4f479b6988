//! Trouble that comes from outside Kafka, in the middle of a plan.

use jiff::{SignedDuration, Timestamp};

use super::*;

/// The dynamic linker fills in `$LIB`.
const FAKETIME: &str = "/usr/$LIB/faketime/libfaketimeMT.so.1";

#[test]
fn a_plan_ends_although_the_wall_clock_jumps_and_the_network_turns_slow() {
    let spec = ClusterSpec::brokers(2).setting("replica.socket.receive.buffer.bytes", -1);
    let lab = with_bulk(spec.setting("socket.send.buffer.bytes", -1), &[[1]]);
    let kafka = lab.cluster();
    kafka.fill("bulk", 60 * MB);
    kafka.create_topic("live", &[[2, 1]]);
    let _load = kafka.produce(LoadSpec::new("live", 5.0));
    let flyball = command(&lab, &["run", "--latency", "300ms", "--max-rate", "2MB/s"])
        .env("LD_PRELOAD", FAKETIME)
        .env("FAKETIME_TIMESTAMP_FILE", lab.write("clock", "+0"))
        .env("FAKETIME_NO_CACHE", "1")
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    let flyball = flyball.on(kafka).listening().start();
    flyball.wait_until_ready();
    wait_until("flyball is elected", || has_role(&flyball, "active"));
    let plan = start_plan(&lab, &Plan::for_topic("bulk", &[[2]]));
    wait_until_paced(kafka, 1, 2);

    for hours in [-72, 72] {
        std::fs::rename(lab.write("next", format!("{hours:+}h")), lab.dir().join("clock")).unwrap();
        wait_until("the clock has jumped, which needs libfaketime", || {
            let error = status(&flyball).at.duration_since(Timestamp::now());
            (error - SignedDuration::from_hours(hours)).abs() < SignedDuration::from_mins(5)
        });
        strip_list(kafka);
        becomes(lists("0:1", "0:2"), || bulk_lists(kafka));
    }

    kafka.make_distant(2, Duration::from_millis(40));
    wait_until("the slowness is put down to something else", || {
        let reason = [("broker", "2"), ("reason", "external")];
        flyball.metrics().get("flyball_broker_reason", &reason).is_some()
    });
    // The plan's last steps are journalled with the clock still three days fast.
    assert!(plan.wait_for_exit(PATIENCE * 2).success(), "{}", plan.log());
    assert_eq!(kafka.replicas("bulk"), [[2]]);
    becomes([].into(), || kafka.throttles());
}
