//! Guards that read real brokers through jmx_exporter's agent, directly and through Prometheus.

use std::{fs, thread::sleep, time::Duration};

use lab::{ClusterSpec, Flyball, Lab, LoadSpec, MB, PATIENCE, Plan, wait_until};
use serde_json::{Value, json};

const SECRET: &str = "hunter2";
const COPY_LIMIT: f64 = 6e6;
const PRESETS: [&str; 4] = ["handlers", "network", "produce", "copy"];

#[test]
fn guards_alone_pace_a_move_and_go_blind_with_their_feed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, rules(Naming::Confluent)).unwrap();
    let lab = Lab::start(ClusterSpec::brokers(2).exporter(file.path()));
    let kafka = lab.cluster();
    let prometheus = lab.prometheus();
    kafka.create_topic("live", &[[1, 2], [2, 1]]);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 600 * MB);
    let _load = kafka.produce(LoadSpec::new("live", 20.0).record_bytes(10));
    let run = |prometheus: &str, query: &str| {
        let config = lab.write("flyball.toml", config(prometheus, query));
        let command = lab.flyball(crate::BINARY).args(["run", "--config"]);
        command.arg(config).on(kafka).listening().start()
    };

    let mistaken = run(&prometheus.url, "sum(");
    mistaken.wait_for_log("refuses the query");
    mistaken.stop();

    for naming in [Naming::Confluent, Naming::Strimzi, Naming::Upstream] {
        fs::write(&file, rules(naming)).unwrap();
        let flyball = run(&prometheus.url, "vector(1)");
        flyball.wait_until_ready();
        wait_until("every preset is read", || {
            PRESETS.iter().all(|guard| readings(&flyball, guard).len() == 2)
        });
        wait_until("the brokers are partly busy", || {
            let busy = [readings(&flyball, "handlers"), readings(&flyball, "network")].concat();
            busy.iter().all(|busy| (1e-6..0.9).contains(busy))
        });
        flyball.stop();
    }

    let flyball = run(&prometheus.url, "count(up{job='kafka'} == 1)");
    flyball.wait_until_ready();
    wait_until("Prometheus answers", || readings(&flyball, "query") == [2.0, 2.0]);
    wait_until("its histogram of these queries gives a p99, from its page and its store", || {
        let is_read =
            |guard| readings(&flyball, guard).iter().any(|p99| (0.05..60.0).contains(p99));
        is_read("histogram") && is_read("histogram-as-collected")
    });
    let recorder = kafka.record("bulk", 2);
    kafka.stock_tool(&Plan::for_topic("bulk", &[[2]])).execute(&["--throttle", "2000000"]);
    wait_until("the tightest guard has raised the rate, and is named", || {
        let (reason, allowed) = pacing(&flyball);
        allowed > COPY_LIMIT * 0.6 && reason.starts_with("steering by guard copy")
    });
    sleep(Duration::from_secs(10));
    let rate = recorder.recording().rate();
    assert!(rate < COPY_LIMIT * 1.5, "the guard let {rate} bytes a second through");

    drop(prometheus);
    flyball.wait_for_log("cannot read guard query for broker 1, 2");
    wait_until("the blind guard has eased the rate", || {
        let (reason, allowed) = pacing(&flyball);
        allowed <= 2e6 && reason.contains("is blind")
    });
    assert!(readings(&flyball, "query").is_empty(), "a blind guard has no reading");

    let command = |name| lab.flyball(crate::BINARY).arg(name).on(kafka);
    let status = command("status").succeed();
    assert!(status.contains("BLIND") && status.contains("6.0 MB/s"), "{status}");
    let served = ["/status", "/metrics"].map(|path| flyball.get(path).unwrap().body).concat();
    assert!(![status, served, flyball.log()].concat().contains(SECRET));

    kafka.cancel_reassignment("bulk", 0);
    kafka.wait_for_reassignments(PATIENCE);
    wait_until("the throttles are gone", || kafka.throttles().is_empty());
    assert!(!kafka.topics().contains(&"__flyball_probe".into()));
}

/// Only the two guards on the copy's own bytes are meant to bind.
fn config(prometheus: &str, query: &str) -> String {
    let prometheus = prometheus.replace("://", &format!("://ada:{SECRET}@"));
    let p99 = "metric = 'prometheus_http_request_duration_seconds', take = 'p99', limit = '10m', \
        lag = '0s', labels = { handler = '/api/v1/query' }";
    format!(
        r#"probe = false
        [feeds]
        jmx = {{ scrape = "http://{{host}}:9404/metrics?key={SECRET}", every = "2s" }}
        server = {{ prometheus = "{prometheus}", every = "1s" }}
        page = {{ scrape = "{prometheus}/metrics", every = "2s" }}
        [guards]
        histogram = {{ feed = "page", {p99} }}
        histogram-as-collected = {{ feed = "server", {p99} }}
        handlers = {{ feed = "jmx", preset = "request-handlers", limit = "100%" }}
        network = {{ feed = "jmx", preset = "network-threads", limit = "100%", lag = "0s" }}
        produce = {{ feed = "jmx", preset = "produce-time", limit = "1m", lag = "0s" }}
        copy = {{ feed = "jmx", preset = "replication-bytes", limit = "{COPY_LIMIT}B/s" }}
        query = {{ feed = "server", query = "{query}", limit = 100, lag = "0s" }}
        [guards.copy-as-collected]
        feed = "server"
        preset = "replication-bytes"
        limit = "{COPY_LIMIT}B/s"
        labels = {{ job = "kafka" }}
        broker-label = "instance""#
    )
}

fn readings(flyball: &Flyball, guard: &str) -> Vec<f64> {
    flyball.metrics().values("flyball_guard_value", &[("guard", guard)])
}

/// Why the destination copies as fast as it does, and how fast that is.
fn pacing(flyball: &Flyball) -> (String, f64) {
    let moves = &flyball.get("/status").unwrap().json()["moves"]["2"];
    let reason = moves["reason"]["text"].as_str().unwrap_or_default();
    (reason.into(), moves["allowed"].as_f64().unwrap_or(f64::NAN))
}

#[derive(Clone, Copy, PartialEq)]
enum Naming {
    Upstream,
    Strimzi,
    Confluent,
}

/// Rules that name the presets' metrics as each of the widespread sets does.
fn rules(naming: Naming) -> String {
    let rule = |bean: &str, attribute: &str, name: &str, kind: &str, labels: Value| {
        let pattern = format!("kafka.(\\w+)<type=(\\w+), name={bean}><>{attribute}:");
        json!({ "pattern": pattern, "name": format!("kafka_$1_$2_$3{name}"), "type": kind, "labels": labels })
    };
    let plain = |bean, attribute, name, kind| rule(bean, attribute, name, kind, json!({}));
    let timer = "(\\w+), request=(\\w+)";
    let (count, kind) =
        if naming == Naming::Confluent { ("", "UNTYPED") } else { ("_count", "COUNTER") };
    let mut rules = match naming {
        Naming::Upstream => vec![],
        Naming::Strimzi => vec![plain("(\\w+)Percent", "(?:Value|MeanRate)", "_percent", "GAUGE")],
        Naming::Confluent => vec![plain("(\\w+Percent)", "OneMinuteRate", "_total", "GAUGE")],
    };
    if naming != Naming::Confluent {
        rules.push(plain("(\\w+)PerSec", "Count", "_total", "COUNTER"));
    }
    rules.extend([
        plain("(\\w+)", "Value", "", "GAUGE"),
        plain("(\\w+)", "Count", count, kind),
        rule(timer, "Count", count, kind, json!({ "request": "$4" })),
        rule(
            timer,
            "(\\d+)thPercentile",
            "",
            "GAUGE",
            json!({ "request": "$4", "quantile": "0.$5" }),
        ),
    ]);
    let beans = [
        "kafka.server:type=KafkaRequestHandlerPool,*",
        "kafka.server:type=BrokerTopicMetrics,name=Replication*",
        "kafka.network:type=SocketServer,*",
        "kafka.network:type=RequestMetrics,name=TotalTimeMs,request=Produce",
        "kafka.network:type=RequestMetrics,name=TotalTimeMs,request=FetchFollower",
    ];
    json!({ "lowercaseOutputName": true, "includeObjectNames": beans, "rules": rules }).to_string()
}
