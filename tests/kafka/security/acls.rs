//! The ACLs that `flyball check` prints are enough, and flyball says so when they are missing.

use std::{fs, thread};

use lab::{BrokerId, Cluster, ClusterSpec, Lab, LoadSpec, MB, Mode, PATIENCE, Plan, wait_until};

use super::{MODULES, SASL, SECRET, SESSION};

fn secured(brokers: BrokerId) -> ClusterSpec {
    let login = format!("{MODULES}.plain.PlainLoginModule required user_flyball={SECRET};");
    let scram = format!("{MODULES}.scram.ScramLoginModule required;");
    ClusterSpec::brokers(brokers)
        .listener("SASL", SASL, "SASL_PLAINTEXT")
        .setting("listener.name.sasl.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256")
        .setting("listener.name.sasl.plain.sasl.jaas.config", login)
        .setting("listener.name.sasl.scram-sha-256.sasl.jaas.config", scram)
        .setting("listener.name.sasl.scram-sha-256.connections.max.reauth.ms", SESSION.as_millis())
        .with_acls()
}

/// The password is to be in the variable `WORD`.
fn client_properties(kafka: &Cluster) -> String {
    format!(
        "bootstrap.servers={}\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN
         sasl.jaas.config=Module required username=flyball password=\"${{env:WORD}}\";",
        kafka.bootstrap_on(SASL)
    )
}

#[test]
fn a_move_is_governed_with_exactly_the_printed_acls() {
    let lab = Lab::start(secured(3));
    let kafka = lab.cluster();
    let properties = lab.write("client.properties", client_properties(kafka));
    let flyball = |args: &[&str]| {
        let command = lab.flyball(crate::BINARY).args(args).env("WORD", SECRET);
        command.arg("--command-config").arg(&properties).env("FLYBALL_PROBE_TOPIC", "ops.probe")
    };

    let denied = flyball(&["run"]).listening().start();
    denied.wait_for_log("AlterConfigs on the cluster, to set throttles and quotas");
    denied.wait_for_log("AlterConfigs on every topic, to list throttled replicas");
    denied.wait_for_log("Write on topic ops.probe");
    denied.wait_for_log("Describe on every group, to see consumer lag");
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
    wait_until("the move is on record", || {
        flyball(&["report", "--list"]).succeed().contains("ended")
    });

    let status = flyball(&["status"]).succeed();
    granted.stop();
    assert!(!granted.log().contains("ACL"), "{}", granted.log());
    let read = "--topic __flyball_state --partition 0 --offset earliest --timeout-ms 10000";
    let read = Vec::from_iter(read.split(' '));
    let journal = kafka.run_tool("org.apache.kafka.tools.consumer.ConsoleConsumer", &read);
    assert!(journal.contains("follower"), "{journal}");
    assert!(![denied.log(), granted.log(), status, journal].concat().contains(SECRET));
}

#[test]
fn a_flow_is_governed_with_exactly_the_printed_acls() {
    let lab = Lab::builder().cluster(secured(1)).cluster(secured(1)).start();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1]]);
    source.fill("events", MB);
    let mut mirroring = lab.mirroring(Mode::Dedicated, &[("topics", "events")]);
    mirroring.start();
    lab.write("source.properties", client_properties(source));
    lab.write("target.properties", client_properties(target));
    let config = "[flows.'A->B']\nmax-rate = '5MB/s'
        source-command-config = 'source.properties'\ntarget-command-config = 'target.properties'";
    let config = lab.write("flyball.toml", config);
    let flyball = |args: &[&str]| {
        let command = lab.flyball(crate::BINARY).args(args).env("WORD", SECRET);
        command.args(mirroring.flags()).arg("--config").arg(&config)
    };

    let script = flyball(&["check", "--grants", "commands"]).succeed();
    let (in_source, in_target) = script.rsplit_once("# The cluster at").unwrap();
    apply(source, &in_source.replace("DescribeConfigs --operation Read", "DescribeConfigs"));
    apply(target, in_target);
    let denied = flyball(&["run"]).listening().start();
    denied.wait_for_log("Read on topic events, to read the timestamps of mirrored records");
    denied.stop();

    let withheld = in_source.split("\nkafka-").find(|command| command.contains("--topic '*'"));
    apply(source, &format!("kafka-{}", withheld.unwrap()));
    let granted = flyball(&["run"]).listening().start();
    granted.wait_until_ready();
    let producer = [("client-id", Some("connector-producer-MirrorSourceConnector-0"))];
    wait_until("the flow has caught up under a quota", || {
        granted.metrics().get("flyball_flow_lag_records", &[]) == Some(0.0)
            && target.quota(&producer, "producer_byte_rate").is_some()
    });
    assert!(!granted.log().contains("ACL"), "{}", granted.log());
    granted.stop();

    a_password_in_the_flows_own_file_rotates(&lab);
}

/// The election and the journal log in again too, or the operator's commands would go unheard.
fn a_password_in_the_flows_own_file_rotates(lab: &Lab) {
    let target = &lab.clusters()[1];
    let tell_broker = |password: &str| {
        let change =
            format!("--alter --user flyball --add-config SCRAM-SHA-256=[password={password}]");
        target.run_tool("org.apache.kafka.tools.ConfigCommand", &Vec::from_iter(change.split(' ')));
    };
    let tell_flyball = |password: &str| {
        let login = format!("Module required username=flyball password={password};");
        let settings = [
            ("B.bootstrap.servers", &*target.bootstrap_on(SASL)),
            ("B.security.protocol", "SASL_PLAINTEXT"),
            ("B.sasl.mechanism", "SCRAM-SHA-256"),
            ("B.sasl.jaas.config", &login),
        ];
        lab.write("mm2.properties", fs::read(lab.mirror_config("events", &settings)).unwrap())
    };
    tell_broker("first");
    let run = lab.flyball(crate::BINARY).args(["run", "--mm2-config"]).arg(tell_flyball("first"));
    let flyball = run.listening().start();
    flyball.wait_until_ready();
    wait_until("the flow has a quota", || !target.throttles().is_empty());

    tell_broker(SECRET);
    flyball.wait_for_log("Authentication failed");
    tell_flyball(SECRET);
    let command = |words: &[&str]| lab.flyball(crate::BINARY).args(words).on(target).succeed();
    command(&["boost", "A->B", "--for", "1h"]);
    wait_until("the quota is lifted", || target.throttles().is_empty());
    command(&["boost", "A->B", "--end"]);
    wait_until("it is journalled and set again", || !target.throttles().is_empty());
    assert!(!flyball.log().contains(SECRET));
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
