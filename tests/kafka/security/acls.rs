//! The ACLs that `flyball check` prints are enough, and flyball says so when they are missing.

use std::thread;

use lab::{Cluster, ClusterSpec, Lab, LoadSpec, MB, PATIENCE, Plan, wait_until};

use super::{MODULES, SASL, SECRET};

#[test]
fn a_move_is_governed_with_exactly_the_printed_acls() {
    let module = format!("{MODULES}.plain.PlainLoginModule required");
    let lab = Lab::start(
        ClusterSpec::brokers(3)
            .listener("SASL", SASL, "SASL_PLAINTEXT")
            .setting("listener.name.sasl.sasl.enabled.mechanisms", "PLAIN")
            .setting(
                "listener.name.sasl.plain.sasl.jaas.config",
                format!("{module} user_flyball={SECRET};"),
            )
            .with_acls(),
    );
    let kafka = lab.cluster();
    let properties = format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN
         sasl.jaas.config={module} username=flyball password=\"${{env:WORD}}\";",
        kafka.bootstrap_on(SASL)
    );
    let properties = lab.write("client.properties", properties);
    let flyball = |args: &[&str]| {
        let command = lab.flyball(env!("CARGO_BIN_EXE_flyball")).args(args).env("WORD", SECRET);
        command.arg("--command-config").arg(&properties).env("FLYBALL_PROBE_TOPIC", "ops.probe")
    };

    let denied = flyball(&["run"]).listening().start();
    denied.wait_for_log("AlterConfigs on the cluster, to set throttles and quotas");
    denied.wait_for_log("AlterConfigs on every topic, to list throttled replicas");
    denied.wait_for_log("Write on topic ops.probe");
    denied.kill();

    apply(kafka, &flyball(&["check", "--grants", "commands"]).succeed());
    kafka.create_topic("live", &[[1, 2], [2, 3]]);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 30 * MB);
    let _load = kafka.produce(LoadSpec::new("live", 50.0));
    let granted = flyball(&["run", "--latency", "500ms"]).listening().start();
    granted.wait_until_ready();
    kafka.stock_tool(&Plan::for_topic("bulk", &[[2]])).execute(&["--throttle", "100000"]);
    // At the submitter's rate this would take five minutes, and its throttle would stay.
    kafka.wait_for_reassignments(PATIENCE);
    wait_until("the throttles are gone", || kafka.throttles().is_empty());
    wait_until("the probe has written", || {
        kafka.end_offsets("ops.probe").iter().any(|&end| end > 0)
    });

    let status = flyball(&["status"]).succeed();
    granted.stop();
    assert!(!granted.log().contains("ACL"), "{}", granted.log());
    assert!(![denied.log(), granted.log(), status].concat().contains(SECRET));
}

/// Runs the script's commands with Kafka's own tools, as the cluster's administrator. flyball is
/// left to create the state topic, so that both ways of getting a topic are tried.
fn apply(kafka: &Cluster, script: &str) {
    let script = script.replace("\\\n", "").replace('\'', "");
    thread::scope(|scope| {
        for (tool, arguments) in script.lines().filter_map(|line| line.split_once("\"$@\"")) {
            let class = match tool.split(' ').next() {
                Some("kafka-acls.sh") => "org.apache.kafka.tools.AclCommand",
                _ if arguments.contains("ops.probe") => "org.apache.kafka.tools.TopicCommand",
                _ => continue,
            };
            scope.spawn(move || {
                kafka.run_tool(class, &Vec::from_iter(arguments.split_whitespace()))
            });
        }
    });
}
