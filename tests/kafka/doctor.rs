//! `flyball doctor` changes nothing, and its commands mend what it finds.

use itertools::Itertools;
use lab::{Cluster, ClusterSpec, Lab, LoadSpec, PATIENCE, Resource};
use serde_json::Value;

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
    let flow = format!(
        "clusters=A,B\nA->B.enabled=true\nbootstrap.servers={}\nB.producer.batch.size=500000",
        kafka.bootstrap()
    );
    let flow = lab.write("mm2.properties", flow);
    let examine = || doctor(&lab, &["--mm2-config", flow.to_str().unwrap()]);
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
