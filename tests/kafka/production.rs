//! One instance with a plan and a mirror: reloaded in mid-copy, and watched by Prometheus.

use std::time::{Duration, Instant};

use lab::{
    Cluster, ClusterSpec, Flyball, Lab, LoadSpec, MB, Mirroring, Mode, PATIENCE, Plan, Prometheus,
    Resource, Signal, wait_until,
};
use serde_json::Value;

const DASHBOARD: &str = include_str!("../../deploy/dashboard.json");
const DESTINATION: (&str, &str) = ("broker", "2");

#[test]
fn a_reload_changes_only_what_it_names_and_the_dashboard_shows_it() {
    let lab = Lab::builder().cluster(ClusterSpec::brokers(1)).cluster(ClusterSpec::brokers(2));
    let lab = lab.start();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1]]);
    target.create_topic("live", &[[1, 2]]);
    target.create_topic("bulk", &[[1]]);
    target.fill("bulk", 300 * MB);
    let _loads = [(source, "events"), (target, "live")]
        .map(|(kafka, topic)| kafka.produce(LoadSpec::new(topic, 20.0)));
    let mut mirroring = lab.mirroring(Mode::Distributed, &[("topics", "events")]);
    mirroring.start();

    let write = |settings: &str| lab.write("flyball.toml", settings);
    let command = |verb| lab.flyball(crate::BINARY).args([verb, "--latency", "20s"]).on(target);
    let connect = format!("connect-url = '{}'", mirroring.flags()[1]);
    let first = format!("{connect}\nmax-rate = '2MB/s'");
    let start = || command("run").arg("--config").arg(write(&first)).listening().start();
    let owner = start();
    owner.wait_until_ready();
    wait_until("it owns both scopes", || scopes(&owner, "active") == 2.0);
    let standby = start();
    let prometheus = lab.prometheus_of("flyball", &[owner.address(), standby.address()]);
    let plan = Plan::for_topic("bulk", &[[2]]).to_json();
    let mover = command("move").args(["-", "--soak", "0s", "--max-disk-use", "100%"]);
    let mover = mover.stdin(plan).start();
    wait_until("both are paced", || is_paced(target) && allowed(&owner) > Some(1.5e6));

    for (settings, cause) in [
        ("max-rate = '9Mb'", "bytes or bits"),
        ("max-rate = '9MB/s'\nmm2-config = 'absent'", "No such file"),
        ("max-rate = '9MB/s'\nstate-topic = 'other'", "a change of state-topic needs a restart"),
    ] {
        write(settings);
        owner.signal(Signal::HUP);
        owner.wait_for_log(cause);
        becomes(&owner, "flyball_reload_refused", 1.0);
        assert!(allowed(&owner) <= Some(2e6) && is_paced(target));
    }

    let guard = format!(
        "feeds.own.prometheus = '{}'\nguards.up = {{ feed = 'own', query = 'up', limit = 9 }}",
        prometheus.url
    );
    write(&format!("{connect}\nmax-rate = '3MB/s'\nflows.main.rpo = '90s'\n{guard}"));
    nothing_is_let_go_while_connect_is_silent(&owner, &mirroring, target);
    becomes(&owner, "flyball_reload_refused", 0.0);
    becomes(&owner, "flyball_flow_rpo_seconds", 90.0);
    wait_until("the move has the new cap", || allowed(&owner) > Some(2.5e6));
    let disagree = || {
        let mut both = [&owner, &standby].into_iter();
        both.any(|it| it.get("/status").unwrap().body.contains("instances disagree"))
    };
    wait_until("the standby is found to differ", disagree);
    standby.signal(Signal::HUP);
    wait_until("they agree again", || !disagree());
    assert!(!standby.log().contains("active"), "{}", standby.log());

    owner.metrics().lint();
    every_panel_has_data(&prometheus);

    write("");
    for instance in [&owner, &standby] {
        instance.signal(Signal::HUP);
    }
    assert!(mover.wait_for_exit(PATIENCE).success());
    wait_until("the flow is put back and left to others", || {
        source.throttles().is_empty()
            && target.throttles().is_empty()
            && scopes(&owner, "active") + scopes(&standby, "standby") == 2.0
    });
}

/// With no word from Connect, the flow is known only from before the reload.
fn nothing_is_let_go_while_connect_is_silent(
    owner: &Flyball,
    mirroring: &Mirroring,
    target: &Cluster,
) {
    mirroring.worker().signal(Signal::STOP);
    owner.signal(Signal::HUP);
    owner.wait_for_log("reloaded the configuration");
    let reloaded = Instant::now();
    while reloaded.elapsed() < Duration::from_secs(3) {
        assert!(is_paced(target));
    }
    mirroring.worker().signal(Signal::CONT);
}

fn every_panel_has_data(prometheus: &Prometheus) {
    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter();
    let targets = panels.filter(|panel| panel["type"] != "row");
    for target in targets.flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap().replace("$__rate_interval", "1m");
        let query = query.replace("$cluster", ".+").replace("$flow", "main");
        wait_until(&query, || !prometheus.query(&query).is_empty());
    }
    for variable in dashboard["templating"]["list"].as_array().unwrap().iter().skip(1) {
        let query = variable["query"].as_str().unwrap();
        let inner = query.strip_prefix("label_values(").and_then(|rest| rest.strip_suffix(')'));
        let (metric, label) = inner.and_then(|inner| inner.split_once(", ")).unwrap();
        assert!(prometheus.query(metric)[0]["metric"][label].is_string(), "{query}");
    }
}

fn is_paced(target: &Cluster) -> bool {
    let producer = [("client-id", Some("connector-producer-main-0"))];
    target.quota(&producer, "producer_byte_rate").is_some()
        && target.config(Resource::Broker(2), "follower.replication.throttled.rate").is_some()
}

fn allowed(flyball: &Flyball) -> Option<f64> {
    flyball.metrics().get("flyball_move_allowed_bytes_per_second", &[DESTINATION])
}

fn scopes(flyball: &Flyball, role: &str) -> f64 {
    flyball.metrics().get("flyball_role", &[("role", role)]).unwrap_or_default()
}

#[track_caller]
fn becomes(flyball: &Flyball, metric: &str, value: f64) {
    wait_until(metric, || flyball.metrics().get(metric, &[]) == Some(value));
}
