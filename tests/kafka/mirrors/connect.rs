//! Connectors on a worker that asks for a certificate and a password.

use lab::{
    Cluster, ClusterSpec, Flyball, Lab, Link, LoadSpec, MB, Mirroring, Mode, Plan, wait_until,
};
use serde_json::Value;

use super::{FETCH, Flow, PRODUCE, command, quota, records, throttles};
use crate::security::certificates::Identity;

const PASSWORD: &str = "hunter2";
const SETTINGS: &str = "
[connect]
user = 'ada'
password = 'hunter2'
ca-file = 'ca.pem'
cert-file = 'client.pem'
key-file = 'client.pem'

[flows]
main = { critical-topics = ['orders'] }
stray = { max-rate = '100kB/s', source-user = 'nobody', target-user = 'nobody' }";
const USER: (&str, Option<&str>) = ("user", Some("ANONYMOUS"));

#[test]
fn guarded_connectors_are_governed_split_and_cleared_away() {
    let lab =
        Lab::builder().cluster(ClusterSpec::brokers(2)).cluster(ClusterSpec::brokers(1)).start();
    let [source, target] = lab.clusters() else { unreachable!() };
    for topic in ["orders", "events", "stray", "one", "two", "bulk"] {
        source.create_topic(topic, &[[1]]);
    }
    source.burst("orders", 300, &[], false);
    source.fill("bulk", 400 * MB);
    source.set_quota(&[USER], FETCH, 1e9);
    target.set_quota(&[USER], PRODUCE, 1e9);
    let before = throttles(&lab);

    let (mut mirroring, client) = guarded_worker(&lab);
    let run = |cluster| command(&lab, "run", SETTINGS).on(cluster).listening();
    let flyball = run(source).args(mirroring.flags()).args(["--max-rate", "4MB/s"]).start();
    mirroring.start();
    // Until now, flyball has had a certificate that the worker does not trust.
    lab.write("client.pem", client.pem());
    Flow(&flyball, "main").wait_for("critical_lag_seconds", |age| age == 0.0);

    a_mirror_is_served_before_a_move(&flyball, source);
    a_split_keeps_the_offsets(&lab, &mirroring, &flyball);
    mirroring.put("stray", &[("topics", "stray")]);
    let flood = source.produce(LoadSpec::new("stray", 60.0).record_bytes(25_000));
    a_shared_id_has_one_quota_until_heartbeats_use_it(&flyball, &mirroring, target);
    Flow(&flyball, "stray").wait_for_concern("quota-ignored");
    drop(flood);

    flyball.kill();
    for name in mirroring.rest("GET", "/connectors", None).json().as_array().unwrap() {
        mirroring.rest("DELETE", &format!("/connectors/{}", name.as_str().unwrap()), None);
    }
    assert!(throttles(&lab).iter().zip(&before).all(|(now, before)| now != before));
    let heir = run(target).args(mirroring.flags()).start();
    wait_until("the deleted connectors' quotas are gone", || throttles(&lab) == before);
    assert!(!(flyball.log() + &heir.log()).contains(PASSWORD));
}

fn guarded_worker(lab: &Lab) -> (Mirroring<'_>, Identity) {
    let authority = Identity::authority("lab");
    let [worker, client] = ["worker", "client"].map(|name| authority.issue(name, "127.0.0.1"));
    lab.write("ca.pem", authority.certificate());
    lab.write("client.pem", Identity::authority("other").issue("client", "127.0.0.1").pem());
    let mut mirroring = lab.mirroring(Mode::Distributed, &[("topics", "orders,events")]);
    mirroring.guard("ada", PASSWORD, [worker, authority].map(|it| it.pkcs12(PASSWORD)));
    (mirroring, client)
}

/// Both read from broker 1, which may carry 4 MB/s.
fn a_mirror_is_served_before_a_move(flyball: &Flyball, source: &Cluster) {
    let allowed = || flyball.get("/status")?.json()["moves"]["2"]["allowed"].as_f64();
    // Unshaped, the move could end before flyball has seen it.
    source.set_link(2, Link::Mbit(60));
    source.reassign(&Plan::for_topic("bulk", &[[2]]));
    wait_until("the move has what an idle mirror leaves", || allowed() > Some(3.5e6));
    let _load = source.produce(LoadSpec::new("events", 80.0).record_bytes(25_000));
    wait_until("the move has made room", || allowed().is_some_and(|rate| rate < 2.2e6));
    assert!(Flow(flyball, "main").get("allowed_bytes_per_second") > Some(1.5e6));
    source.cancel_reassignment("bulk", 0);
    wait_until("the move's throttles are gone", || {
        source.throttles().keys().all(|key| key.starts_with("quota"))
    });
}

/// Takes the steps that `flyball split` prints.
fn a_split_keeps_the_offsets(lab: &Lab, mirroring: &Mirroring, flyball: &Flyball) {
    let [source, target] = lab.clusters() else { unreachable!() };
    let is_mirrored = |topic| records(target, &format!("A.{topic}")) == records(source, topic);
    let printed = command(lab, "split", SETTINGS).arg("main").args(mirroring.flags()).succeed();
    let definitions = printed.split("\n\n").filter_map(|part| part.split_once(":\n"));
    let definitions = definitions.filter_map(|(_, json)| serde_json::from_str(json).ok());
    let [critical, rest] = &Vec::<Value>::from_iter(definitions)[..] else { panic!("{printed}") };

    wait_until("all is mirrored", || is_mirrored("orders") && is_mirrored("events"));
    mirroring.rest("PUT", "/connectors/main/stop", None);
    let offsets = || mirroring.rest("GET", "/connectors/main/offsets", None).json();
    wait_until("its tasks have ended", || {
        let status = mirroring.rest("GET", "/connectors/main/status", None).json();
        status["tasks"][0].is_null() && offsets()["offsets"][1].is_object()
    });
    mirroring.rest("POST", "/connectors", Some(critical));
    mirroring.rest("PATCH", "/connectors/main-critical/offsets", Some(&offsets()));
    mirroring.rest("PUT", "/connectors/main/config", Some(&rest["config"]));
    for (name, topic, other) in
        [("main", "events", "orders"), ("main-critical", "orders", "events")]
    {
        source.burst(topic, 7, &[], false);
        mirroring.rest("PUT", &format!("/connectors/{name}/resume"), None);
        let lag = |topic| Flow(flyball, name).labelled("topic_lag_records", ("topic", topic));
        wait_until("it has its own topic alone, and mirrors each record once", || {
            (lag(topic), lag(other)) == (Some(0.0), None) && is_mirrored(topic)
        });
    }
}

fn a_shared_id_has_one_quota_until_heartbeats_use_it(
    flyball: &Flyball,
    mirroring: &Mirroring,
    target: &Cluster,
) {
    let id = ("producer.override.client.id", "both");
    let shared = || target.quota(&[USER, ("client-id", Some("both"))], PRODUCE);
    ["one", "two"].iter().for_each(|name| mirroring.put(name, &[("topics", name), id]));
    Flow(flyball, "two").wait_for_concern("shared-quota");
    wait_until("the id has a quota for the user", || shared().is_some());
    assert_eq!(quota(target, "both", PRODUCE), None);

    let class = ("connector.class", "org.apache.kafka.connect.mirror.MirrorHeartbeatConnector");
    mirroring.put("beats", &[class, id, ("heartbeats.topic.replication.factor", "1")]);
    Flow(flyball, "two").wait_for_concern("fetch-only");
    wait_until("heartbeats have no quota", || shared().is_none());
}
