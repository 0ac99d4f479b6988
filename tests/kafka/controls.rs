//! `status`, `pause`, `resume` and `limit`, against running instances and a real move.

use std::{cell::Cell, time::Duration};

use lab::{Cluster, ClusterSpec, Flyball, FlyballCommand, Lab, PATIENCE, Plan, Resource, wait_for};
use serde_json::{Value, json};

const DESTINATION: i32 = 2;

struct Operator<'a> {
    lab: &'a Lab,
    /// One `status --watch`, from before the state topic exists.
    watch: Flyball,
    lines_read: Cell<usize>,
}

#[test]
fn an_operator_steers_a_move_through_the_state_topic() {
    let lab = Lab::start(ClusterSpec::brokers(2));
    let (operator, kafka) = (Operator::new(&lab), lab.cluster());
    commands_create_nothing_where_flyball_never_ran(&operator, kafka);
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 400_000_000);

    let first = operator.start_instance();
    operator.status_shows("an active owner", |status| condition(status) == "active");
    let second = operator.start_instance();
    operator.status_shows("a standby", |status| status["scopes"][0]["standbys"][0].is_string());
    assert_eq!(second.metrics().get("flyball_role", &[("role", "standby")]), Some(1.0));

    a_limit_caps_a_move_and_expires(&operator, kafka);
    a_pause_outlasts_the_owner(&operator, kafka, &first, &second);
    resuming_everything_lets_the_move_finish(&operator, kafka);
    a_release_lasts_until_resume(&operator);

    assert!(second.stop().success());
    operator.status_shows("no owner", |status| condition(status) == "absent");
    assert!(operator.says("status").contains("NO INSTANCE"));
}

fn commands_create_nothing_where_flyball_never_ran(operator: &Operator, kafka: &Cluster) {
    assert!(operator.says("status").contains("NO INSTANCE"));
    operator.is_refused("pause", 1, "has never run");
    operator.is_refused("limit 5MB/s --broker 7 --for 1m", 2, "the live brokers are 1, 2");
    assert_eq!(kafka.topics(), [""; 0]);
}

fn a_limit_caps_a_move_and_expires(operator: &Operator, kafka: &Cluster) {
    let set = operator.says("limit 3MB/s --for 1h");
    operator.status_shows("the limit", |status| {
        status["reports"][0]["instance"]["overrides"][0].is_object()
    });
    kafka.reassign(&Plan::for_topic("bulk", &[[DESTINATION]]));
    operator.status_shows("a copy at the limit", |status| {
        allowed(status) == 3e6 && pacing(status)["delivered"].as_f64() > Some(0.0)
    });
    assert!(follower_rate(kafka).is_some());
    let text = operator.says("status");
    assert!(text.contains(set.trim()) && text.contains("at the operator's cap"), "{text}");

    operator.says("limit 2MB/s --broker 2 --for 10s");
    operator.status_shows("the tighter limit", |status| allowed(status) == 2e6);
    operator.status_shows("its end", |status| allowed(status) == 3e6);
}

fn a_pause_outlasts_the_owner(
    operator: &Operator,
    kafka: &Cluster,
    owner: &Flyball,
    heir: &Flyball,
) {
    let is_paused = |status: &Value| {
        pacing(status)["reason"]["kind"] == "paused" && *allowed(status) == pacing(status)["floor"]
    };
    operator.says("pause");
    operator.status_shows("the pause", is_paused);
    owner.wait_for_log("override: paused by");
    let name = |status: &Value| status["reports"][0]["instance"]["name"].clone();
    let heir_name = heir.get("/status").unwrap().json()["instance"]["name"].clone();

    owner.kill();
    operator
        .status_shows("the heir, paused", |status| name(status) == heir_name && is_paused(status));
    assert_eq!(heir.metrics().get("flyball_overrides", &[("kind", "pause")]), Some(1.0));
    assert_eq!(kafka.reassignments().len(), 1, "a pause cancels nothing");
}

fn resuming_everything_lets_the_move_finish(operator: &Operator, kafka: &Cluster) {
    assert!(operator.says("resume").contains("still in force"));
    operator.status_shows("the limit alone", |status| allowed(status) == 3e6);
    operator.says("resume --all");
    kafka.wait_for_reassignments(Duration::from_mins(2));
    wait_for(PATIENCE, "the throttles go", || kafka.throttles().is_empty().then_some(()));
    operator.status_shows("nothing moving", |status| status["reports"][0]["moves"] == json!({}));
}

fn a_release_lasts_until_resume(operator: &Operator) {
    operator.says("release");
    operator.status_shows("a watcher", |status| condition(status) == "watching");
    assert!(operator.says("resume").contains("ended: released"));
    operator.status_shows("an owner again", |status| condition(status) == "active");
}

fn command<'a>(lab: &'a Lab, words: &str) -> FlyballCommand<'a> {
    lab.flyball(crate::BINARY).args(words.split(' ')).on(lab.cluster())
}

impl<'a> Operator<'a> {
    fn new(lab: &'a Lab) -> Self {
        Self { lab, watch: command(lab, "status --watch --json").start(), lines_read: Cell::new(0) }
    }

    /// Its objective is one that a busy test machine never misses.
    fn start_instance(&self) -> Flyball {
        let instance = command(self.lab, "run --latency 20s").listening().start();
        instance.wait_until_ready();
        instance
    }

    #[track_caller]
    fn says(&self, words: &str) -> String {
        command(self.lab, words).succeed()
    }

    #[track_caller]
    fn is_refused(&self, words: &str, status: i32, cause: &str) {
        let command = command(self.lab, words).start();
        assert_eq!(command.wait_for_exit(PATIENCE).code(), Some(status));
        assert!(command.stderr().contains(cause), "{}", command.stderr());
    }

    /// Reads on from where the last call stopped, so a state that passes quickly is not missed.
    #[track_caller]
    fn status_shows(&self, what: &str, holds: impl Fn(&Value) -> bool) {
        let is_wanted = |line: &str| serde_json::from_str(line).is_ok_and(|status| holds(&status));
        let skipped = wait_for(PATIENCE, &format!("the status shows {what}"), || {
            self.watch.stdout().lines().skip(self.lines_read.get()).position(is_wanted)
        });
        self.lines_read.update(|read| read + skipped);
    }
}

fn condition(status: &Value) -> &Value {
    &status["scopes"][0]["condition"]
}

fn pacing(status: &Value) -> &Value {
    &status["reports"][0]["moves"][DESTINATION.to_string()]
}

fn allowed(status: &Value) -> &Value {
    &pacing(status)["allowed"]
}

fn follower_rate(kafka: &Cluster) -> Option<String> {
    kafka.config(Resource::Broker(DESTINATION), "follower.replication.throttled.rate")
}
