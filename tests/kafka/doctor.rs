//! `flyball doctor` changes nothing, and its commands mend what it finds.

use itertools::Itertools;
use lab::{Cluster, ClusterSpec, Lab, LoadSpec, PATIENCE, Resource};
use serde_json::{Value, json};

use crate::faults::becomes;

#[test]
fn a_default_cluster_is_sound_and_each_command_mends_its_finding() {
    let lab = Lab::start(ClusterSpec::brokers(2));
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[1, 2], [2, 1]]);
    let _load = kafka.produce(LoadSpec::new("live", 100.0));

    let text = lab.flyball(crate::BINARY).arg("doctor").on(kafka).succeed();
    assert!(text.ends_with("serious: 0, warnings: 0, notes: 0\n"), "{text}");
    assert!(text.contains("not checked: write latency"), "{text}");
    assert_eq!(text.matches("not checked").count(), 1, "{text}");
    assert_eq!((kafka.topics(), kafka.groups()), (vec!["live".into()], vec![]));
    assert!(kafka.throttles().is_empty());

    kafka.set_config(Resource::BrokerDefaults, "leader.replication.throttled.rate", 10_000);
    kafka.set_config(Resource::Topic("live"), "leader.replication.throttled.replicas", "0:1");
    kafka.set_config(Resource::Topic("live"), "min.insync.replicas", 2);
    let consumer = [("client-id", Some("A->B|MirrorSourceConnector-0|replication-consumer"))];
    kafka.set_quota(&consumer, "consumer_byte_rate", 9e6);
    kafka.set_quota(&[("user", None)], "consumer_byte_rate", 8e6);
    let flow = flow_within(&lab);
    let examine = || doctor(&lab, &["--mm2-config", &flow]);
    let mut report = Value::Null;
    let expected = "rate-under-ingest forgotten-list forgotten-rate min-insync-no-spare quota-shadowed quota-shared";
    becomes(expected.to_owned(), || {
        report = examine();
        checks(&report).join(" ")
    });

    let findings = report["findings"].as_array().unwrap().iter();
    // The first fix only raises a rate that the others remove.
    findings.skip(1).for_each(|finding| mend(kafka, finding["fix"].as_str().unwrap()));
    becomes(String::new(), || checks(&examine()).join(" "));
}

#[test]
fn a_badly_set_up_cluster_and_its_operators_are_found_out() {
    const STRIMZIS: &str = "REPLICATION-9091";
    let spec = ClusterSpec::brokers(3)
        .racks(&["a", "a", "b"])
        .listener(STRIMZIS, 9091, "PLAINTEXT")
        .setting("inter.broker.listener.name", STRIMZIS)
        .setting("replica.fetch.response.max.bytes", 1 << 20)
        .setting("replica.fetch.wait.max.ms", 16_000)
        .setting("replica.fetch.min.bytes", 2);
    let lab = Lab::start(spec);
    let kafka = lab.cluster();
    kafka.create_topic_with("crowd", &[[1, 2]; 201], &[("max.message.bytes", "2000000000")]);
    kafka.set_config(Resource::Broker(3), "num.replica.fetchers", 2);
    kafka.set_config(Resource::Broker(3), "num.replica.fetchers", 4);
    let flow = flow_within(&lab);
    let flags = ["--mm2-config", &flow, "--raise-fetchers-to", "4"];
    let finds = |expected: &[&str]| {
        let mut report = Value::Null;
        becomes(expected.iter().flat_map(|names| names.split(' ')).sorted().join(" "), || {
            report = doctor(&lab, &flags);
            checks(&report).into_iter().sorted().dedup().join(" ")
        });
        report["findings"].as_array().unwrap().clone()
    };

    let lasting = "fetch-fills-response fetch-memory fetch-min-bytes fetch-under-message-size \
        fetch-wait-near-lag-time fetchers-bounded leader-skew rack-spread strimzi-user-operator";
    let mendable = "fetchers-past-double few-fetchers";
    let findings = finds(&[lasting, mendable, "strimzi-topic-operator"]);
    let text = json!(findings).to_string();
    for evidence in ["broker 1 leads 201 of 201", "rack a leads 201", "have 2 fetcher threads"] {
        assert!(text.contains(evidence), "{text}");
    }

    let is_mendable = |finding: &&Value| mendable.contains(finding["check"].as_str().unwrap());
    findings.iter().filter(is_mendable).for_each(|it| mend(kafka, it["fix"].as_str().unwrap()));
    kafka.create_topic("__CruiseControlMetrics", &[[3]]);
    finds(&[lasting, "cruise-control"]);
}

/// The path of an MM2 file that mirrors the lab's cluster to itself.
fn flow_within(lab: &Lab) -> String {
    let flow = format!(
        "clusters=A,B\nA->B.enabled=true\nbootstrap.servers={}\nB.producer.batch.size=500000",
        lab.cluster().bootstrap()
    );
    lab.write("mm2.properties", flow).display().to_string()
}

/// The JSON report, once its exit status has been seen to fit it.
pub fn doctor(lab: &Lab, flags: &[&str]) -> Value {
    let command = lab.flyball(crate::BINARY).args(["doctor", "--json"]);
    let doctor = command.args(flags).on(lab.cluster()).start();
    let status = doctor.wait_for_exit(PATIENCE);
    let report: Value = serde_json::from_str(&doctor.stdout()).unwrap();
    let is_serious = report["findings"][0]["severity"] == "serious";
    assert_eq!(status.code(), Some(is_serious.into()), "{report}");
    report
}

pub fn checks(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap();
    findings.iter().map(|finding| finding["check"].as_str().unwrap()).collect()
}

fn mend(kafka: &Cluster, fix: &str) {
    let (_, arguments) = fix.split_once("kafka-configs.sh --bootstrap-server ").unwrap();
    let arguments = arguments.split(' ').skip(1).map(|word| word.trim_matches('\''));
    kafka.run_tool("org.apache.kafka.tools.ConfigCommand", &arguments.collect_vec());
}
