//! The binary as a person meets it, with no cluster: settings, files and messages.

use std::{collections::BTreeSet, fs, net::TcpListener, path::Path, process::Command};

use itertools::Itertools;
use regex::Regex;
use tempfile::TempDir;

const MANUAL: &str = include_str!("../docs/configuration.md");
const GUARDS: &str = include_str!("../docs/guards.md");

/// A directory to run flyball in, with nothing in its environment.
struct Desk {
    directory: TempDir,
    variables: Vec<(&'static str, &'static str)>,
}

struct Outcome {
    status: Option<i32>,
    /// Both streams, with each run of spaces cut to one.
    said: String,
}

impl Desk {
    fn new() -> Self {
        Self { directory: TempDir::new().unwrap(), variables: Vec::new() }
    }

    fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn variable(mut self, name: &'static str, value: &'static str) -> Self {
        self.variables.push((name, value));
        self
    }

    fn run(&self, arguments: &str) -> Outcome {
        let mut flyball = Command::new(env!("CARGO_BIN_EXE_flyball"));
        flyball.current_dir(&self.directory).env_clear().envs(self.variables.clone());
        let output = flyball.args(arguments.split(' ')).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let said = said.split(' ').filter(|word| !word.is_empty()).join(" ");
        Outcome { status: output.status.code(), said }
    }
}

impl Outcome {
    #[track_caller]
    fn exits(self, status: i32, saying: &[&str]) -> String {
        assert_eq!(self.status, Some(status), "{}", self.said);
        for phrase in saying {
            assert!(self.said.contains(phrase), "{phrase:?} is not in:\n{}", self.said);
        }
        self.said
    }
}

fn check_toml(text: impl AsRef<[u8]>) -> Outcome {
    Desk::new().file("f.toml", text).run("check --bootstrap-server k:1 --config f.toml")
}

fn captures(pattern: &str, text: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].into()).collect()
}

#[test]
fn flags_win_over_variables_which_win_over_the_file() {
    let file = "bootstrap-server = 'k:1'\nlatency = '1s'\nmax-rate = '1MB/s'\nprobe-topic = 'p'";
    Desk::new()
        .file("f.toml", format!("{file}\npark = true"))
        .variable("FLYBALL_CONFIG", "f.toml")
        .variable("FLYBALL_LATENCY", "2s")
        .variable("FLYBALL_MAX_RATE", "400 Mbit/s")
        .variable("FLYBALL_LOG_FORMAT", "JSON")
        .variable("FLYBALL_DRY_RUN", "true")
        .variable("FLYBALL_STATE_TOPIC", "007")
        .variable("FLYBALL_PROBE_TOPIC", "")
        .run("check --latency 3s --park=false")
        .exits(
            0,
            &[
                "latency 3s",
                "max-rate 50.0 MB/s",
                "park false",
                "log-format json",
                "dry-run true",
                "state-topic 007",
                "probe-topic p",
                "bootstrap.servers k:1",
            ],
        );
}

#[test]
fn a_wrong_flag_is_named_with_its_value_and_the_fix() {
    for (flag, saying) in [
        ("--latency 100", ["--latency: \"100\"", "100ms"]),
        ("--latency 100m", ["--latency: \"100m\"", "1ms to 30s"]),
        ("--max-rate 50Mb", ["--max-rate: \"50Mb\"", "50MB/s or 50Mbit/s"]),
        ("--log-format xml", ["--log-format: \"xml\"", "`text` or `json`"]),
        ("--listen 9469", ["--listen: \"9469\"", "IP:PORT"]),
        ("--exclude-groups a(", ["--exclude-groups: \"a(\"", "regular expression"]),
        ("--state-topic a/b", ["--state-topic: \"a/b\"", "letters"]),
        ("--state-topic t --probe-topic t", ["both t", "must differ"]),
        ("--bootstrap-server kafka", ["--bootstrap-server: `kafka`", "HOST:PORT"]),
        ("--config none.toml", ["cannot read none.toml", "No such file"]),
        ("--command-config /dev/zero", ["/dev/zero", "size limit of 1.0 MB"]),
    ] {
        Desk::new().run(&format!("check --bootstrap-server k:1 {flag}")).exits(2, &saying);
    }
    Desk::new().run("check").exits(2, &["--bootstrap-server", "--mm2-config"]);
}

#[test]
fn a_wrong_key_or_value_in_the_file_is_named_with_its_place() {
    for (text, saying) in [
        ("latancy = '1s'", ["latancy in f.toml: no such setting", "`latency`"]),
        ("latency = 100", ["latency in f.toml: \"100\"", "100ms"]),
        ("park = 'maybe'", ["park in f.toml", "maybe"]),
        ("\nlatency = 100ms", ["f.toml, line 2", "quotes"]),
        ("[[time-window]]\npark = true", ["park in f.toml", "`hold-new-moves`"]),
        ("[[time-window]]\nlatency = '1s'", ["in f.toml", "time-zone"]),
        ("[[time-window]]\ntime-zone = 'Mars'", ["time-zone in f.toml: \"Mars\"", "Europe/Berlin"]),
        ("[[time-window]]\ntime-zone = 'UTC'", ["changes nothing", "max-rate"]),
        ("# old\rMac", ["line 1", "carriage return"]),
        ("latency\u{a0}= '1s'", ["f.toml, line 1", "no-break space"]),
        ("latency =\u{a0}'1s'", ["f.toml, line 1", "no-break space"]),
        ("\nlatency = “1s”", ["f.toml, line 2", "curly quote"]),
        ("```toml\nlatency = '1s'\n```", ["f.toml, line 1", "Markdown"]),
        ("[[time-window]]\ndays = 'mo-fr'", ["days in f.toml: \"mo-fr\"", "mon-fri"]),
        ("[[time-window]]\nfrom = '8pm'", ["from in f.toml: \"8pm\"", "24-hour"]),
    ] {
        check_toml(text).exits(2, &saying);
    }
}

#[test]
fn a_misspelt_variable_is_refused_but_those_of_kubernetes_are_not() {
    let pod = Desk::new()
        .variable("FLYBALL_BOOTSTRAP_SERVER", "a:1, b:2")
        .variable("FLYBALL_PORT", "tcp://127.0.0.1:9469")
        .variable("FLYBALL_PORT_9469_TCP_ADDR", "127.0.0.1")
        .variable("FLYBALL_SERVICE_HOST", "127.0.0.1")
        .variable("FLYBALL_METRICS_SERVICE_PORT_HTTP", "9469");
    pod.run("check").exits(0, &["a:1,b:2"]);
    let typo = pod.variable("FLYBALL_MAXRATE", "hunter2").run("check");
    assert!(!typo.exits(2, &["FLYBALL_MAXRATE: no such setting", "max-rate"]).contains("hunter2"));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let clean = check_toml("latency = '75ms'\n").exits(0, &["latency 75ms"]);
    assert_eq!(check_toml("\u{feff}latency = '75ms'\r\n\r\n").exits(0, &[]), clean);
    check_toml(b"\xff\xfel\0a\0").exits(2, &["save it as UTF-8"]);
}

#[test]
fn client_properties_are_found_beside_the_file_and_their_secrets_are_hidden() {
    let client = "bootstrap.servers=${env:BROKERS}\nssl.key.password=hunter2\nhunter3=\n";
    let said = Desk::new()
        .file("etc/f.toml", "command-config = 'client.properties'")
        .file("etc/client.properties", client)
        .variable("BROKERS", "k:1")
        .run("check --config etc/f.toml")
        .exits(0, &["bootstrap.servers k:1", "ssl.key.password (hidden)"]);
    assert!(!said.contains("hunter"), "{said}");
}

#[test]
fn every_example_is_valid() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("config");
    let mut desk = Desk::new().variable("KAFKA_PASSWORD", "secret");
    let mut names = Vec::new();
    for entry in fs::read_dir(examples).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        desk = desk.file(&name, fs::read(entry.path()).unwrap());
        names.extend(name.ends_with(".toml").then_some(name));
    }
    assert!(names.len() >= 2);
    for name in names {
        desk.run(&format!("check --config {name}")).exits(0, &[]);
    }
    for example in captures("(?s)```toml\n(.*?)```", &[MANUAL, GUARDS].concat()) {
        check_toml(example).exits(0, &[]);
    }
}

#[test]
fn the_manual_lists_exactly_the_keys_that_are_read() {
    let keys_beside = |text| captures("`([a-z0-9-]+)`", &check_toml(text).exits(2, &["expected"]));
    let read = &keys_beside("x = 1") | &keys_beside("[[time-window]]\nx = 1");
    assert_eq!(captures(r"(?m)^\| `([a-z0-9-]+)` \|", MANUAL), read);
}

#[test]
fn doctor_reads_its_files_before_any_cluster_is_needed() {
    let desk = Desk::new().file("app.properties", "\u{feff}# ours\r\nbatch.size = 16k\r\n");
    let doctor =
        |file| desk.run(&format!("doctor --bootstrap-server 127.0.0.1:1 --producer-config {file}"));
    doctor("app.properties").exits(2, &["app.properties: batch.size is \"16k\""]);
    doctor("absent").exits(2, &["absent"]);
}

#[test]
fn budgets_between_racks_and_fetcher_threads_are_read_or_refused() {
    let budget = |ends| format!("[[rack-budget]]\n{ends}\nmax-rate = '80Mbit/s'\n");
    check_toml(budget("from = 1")).exits(0, &["10.0 MB/s out of rack 1"]);
    check_toml(budget("from = 'a'\nto = 'a'")).exits(2, &["within a rack"]);
    check_toml(budget("").repeat(2)).exits(2, &["between racks: it is given twice"]);
    check_toml("[[rack-budget]]").exits(2, &["max-rate"]);
    check_toml("raise-fetchers-to = 8").exits(0, &["fetcher-memory 536.9 MB"]);
    check_toml("raise-fetchers-to = 0").exits(2, &["from 2 to 64"]);
}

#[test]
fn a_plan_and_its_terms_are_read_before_any_cluster_is_needed() {
    let entry = r#"{"topic":"t","partition":0,"replicas":[2,1]}"#;
    let desk = Desk::new()
        .file("good.json", format!("\u{feff}Tonight\r\n{{\"partitions\":[{entry}]}}\r\n"))
        .file("twice.json", format!("{{\"partitions\":[\n{entry},\n{entry}]}}"));
    desk.run("check --plan good.json").exits(0, &["t-0 2,1 any"]);
    for (arguments, saying) in [
        ("twice.json", "line 3, entry 2: t-0: it is already listed at line 2"),
        ("/dev/zero", "size limit of 64.0 MB"),
        ("good.json --drain 1", "cannot be used with"),
        ("good.json --gently", "--finish-by"),
        ("good.json --finish-by 2001-01-01", "in the past"),
        ("good.json --max-disk-use 0.85", "1% to 100%"),
    ] {
        desk.run(&format!("move {arguments} --bootstrap-server 127.0.0.1:1")).exits(2, &[saying]);
    }
}

#[test]
fn a_webhook_is_checked_and_never_shown() {
    for (url, status, saying) in [
        ("https://hooks.example.com/T0/hunter2", 0, "webhook-url (hidden)"),
        ("${env:HOOK}", 0, "webhook-url (hidden)"),
        ("hooks.example.com/T0/hunter2", 2, "webhook-url: expected a URL"),
        ("https://hooks.example.com/hunter2/${env:UNSET}", 2, "${env:UNSET}"),
    ] {
        let desk = Desk::new().variable("FLYBALL_WEBHOOK_URL", url);
        let desk = desk.variable("HOOK", "https://hooks.example.com/T0/hunter2\n");
        let said = desk.run("check --bootstrap-server localhost:9092").exits(status, &[saying]);
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_limit_must_expire() {
    let limit = "limit 20MB/s --bootstrap-server k:1";
    Desk::new().run(limit).exits(2, &["--for"]);
    Desk::new().run(&format!("{limit} --for 30")).exits(2, &["no unit"]);
    Desk::new().run(&format!("{limit} --for 365d")).exits(2, &["out of range"]);
}

#[test]
fn a_cluster_that_does_not_answer_is_named() {
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mute.local_addr().unwrap().to_string();
    Desk::new().run(&format!("status --bootstrap-server {address}")).exits(1, &[&address]);
}

#[test]
fn completions_and_man_pages_cover_the_commands() {
    let desk = Desk::new();
    desk.run("completions bash").exits(0, &["pause", "--bootstrap-server"]);
    desk.run("man pages").exits(0, &[]);
    let page = fs::read_to_string(desk.directory.path().join("pages/flyball-limit.1")).unwrap();
    assert!(page.contains("How long the limit lasts"));
}

#[test]
fn check_prints_what_each_cluster_must_grant() {
    let mm2 = "clusters=A,B\nA.bootstrap.servers=a:1\nB.bootstrap.servers=b:1\nA->B.enabled=true";
    let desk = Desk::new().file("mm2.properties", mm2);
    let said =
        desk.run("check --mm2-config mm2.properties --grants commands --user o'k").exits(0, &[]);
    let (source, target) = said.split_once("# The cluster at b:1").unwrap();
    assert!(source.contains("--topic 'mm2-offset-syncs.B.internal' --operation Read"), "{source}");
    assert!(source.contains(r"--allow-principal 'User:o'\''k'"), "{source}");
    assert!(target.contains("--topic 'mm2-configs.A.internal' --operation Read"), "{target}");
    let fence = "--transactional-id 'flyball.' --resource-pattern-type prefixed --operation Write";
    assert!(target.contains(fence) && !source.contains(fence), "{said}");

    desk.run("check --bootstrap-server a:1 --state-topic ops.state --grants strimzi").exits(
        0,
        &[
            "topicName: \"ops.state\"\n partitions: 1",
            "name: \"*\", patternType: literal }\n operations: [Describe, DescribeConfigs, AlterConfigs]",
        ],
    );
}

const MM2: &str = "clusters=A,B\nA.bootstrap.servers=a:1\nB.bootstrap.servers=b:1
A->B.enabled=true\ntopics=orders.*,logs\nA.ssl.key.password=hunter2";

#[test]
fn a_flows_settings_are_checked() {
    let check = |toml: &str| {
        let desk = Desk::new().file("mm2", MM2).file("toml", toml);
        desk.run("check --mm2-config mm2 --config toml")
    };
    check("flows.'A->B'.rpo = '5s'").exits(0, &["Flow A->B", "rpo 5s"]);
    check("flows.'B->A'.rpo = '5s'").exits(0, &["matches no flow"]);
    check("flows.'A->B'.link = 'wan'").exits(2, &["is not in [links]"]);
    check("flows.'A->B'.margin = 2").exits(2, &["10% to 1000%"]);
    check("flows.'A->B' = { min-rate = '2MB/s', max-rate = '1MB/s' }").exits(2, &["min-rate"]);
}

#[test]
fn a_split_parts_the_topics_and_shows_no_secret() {
    let desk = Desk::new().file("mm2", MM2).file("toml", "flows.'A->B'.critical-topics = '.*-eu'");
    let said = desk.run("split A->B --mm2-config mm2 --config toml").exits(
        0,
        &[r#""topics": "(?=(?:orders.*|logs)$)(?:.*-eu)""#, r#"__.*, .*-eu""#, "keep the offsets"],
    );
    assert!(!said.contains("hunter2"));
    desk.run("split A->B --mm2-config mm2").exits(2, &["critical-topics"]);
}

#[test]
fn the_page_on_guards_lists_exactly_their_keys_and_presets() {
    let offered = ["feeds.f.x = 1", "guards.g.x = 1", "guards.g.preset = 'x'"]
        .map(|text| captures("`([a-z-]+)`", &check_toml(text).exits(2, &["expected"])));
    assert_eq!(
        captures(r"(?m)^\| `([a-z-]+)` \|", GUARDS),
        offered.into_iter().flatten().collect()
    );
}

#[test]
fn a_guard_is_explained_and_its_credentials_are_not() {
    let said = check_toml(
        "[feeds.app]\nscrape = 'http://ada:hunter2@app:80/metrics?key=hunter3'
         login = { user = 'ada', password = 'hunter4' }
         [guards.send]\nfeed = 'app'\nmetric = 'send_seconds'\ntake = 'p99.9'\nlimit = '250ms'
         brokers = [3, 1]",
    )
    .exits(
        0,
        &["Guard send", "p99.9 of send_seconds", "250ms (a reading of 0.25)", "brokers 1, 3"],
    );
    assert!(!said.contains("hunter"), "{said}");
}

#[test]
fn a_wrong_guard_or_feed_is_refused_with_the_cause() {
    let (page, disk) = ("scrape = 'http://{host}:1'", "preset = 'disk'");
    let login = |keys: &str| format!("{page}\nlogin = {keys}");
    for (feed, guard, cause) in [
        (page, "", "one of preset, query and metric"),
        (page, "metric = 'm'", "needs a limit"),
        (page, "metric = 'm{a=\"b\"}'\nlimit = 1", "labels = {"),
        (page, "metric = 'm'\nlimit = 1\ntake = 'p100'", "such as p99"),
        (page, "query = 'up'\nlimit = 1", "needs a feed with prometheus"),
        (page, "query = ' '\nlimit = 1", "query is empty"),
        (page, "preset = 'disk'\nlimit = 80", "such as \"80%\""),
        (page, "preset = 'disk'\nlimit = '120%'", "never be reached"),
        (page, "preset = 'produce-time'\nlimit = 100", "such as \"250ms\""),
        (page, "preset = 'disk'\nbrokers = '1-3'", "not a broker's id"),
        ("", disk, "either scrape or prometheus"),
        ("scrape = 'ada:hunter2@app:80'", disk, "expected a URL"),
        ("scrape = 'http://{hots}:1'", disk, "expected a URL"),
        (&login("'ada:hunter2'"), disk, "expected a table"),
        (&login("{ password = 'hunter2' }"), disk, "needs a user"),
        (&login("{ user = 'a', password = '${env:UNSET}' }"), disk, "is not set"),
        (&login("{ token-file = 'absent' }"), disk, "No such file"),
    ] {
        let text = format!("[feeds.f]\n{feed}\n[guards.g]\nfeed = 'f'\n{guard}");
        assert!(!check_toml(text).exits(2, &[cause]).contains("hunter2"));
    }
    let guarded = format!("feeds.f.{page}\nguards.g = {{ feed = 'f', {disk} }}");
    check_toml(format!("guards.g = {{ feed = 'f', {disk} }}")).exits(2, &["not in [feeds]"]);
    check_toml(format!("feeds.f.{page}")).exits(2, &["no guard reads it"]);
    check_toml("probe = false").exits(2, &["at least one guard"]);
    check_toml(format!("probe = false\nlatency = '1s'\n{guarded}")).exits(2, &["nothing measures"]);

    let alone = Desk::new().file("toml", format!("probe = false\n{guarded}"));
    let grants = alone.run("check --bootstrap-server k:1 --config toml --grants commands");
    assert!(!grants.exits(0, &["__flyball_state"]).contains("probe"));
}

#[test]
fn a_connector_is_read_with_or_without_its_wrapper() {
    let settings = r#""connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector",
        "source.cluster.alias": "east", "tasks.max": 4, "topics.exclude": null,
        "source.cluster.bootstrap.servers": "a:1", "target.cluster.bootstrap.servers": "b:1",
        "source.cluster.security.protocol": "SASL_PLAINTEXT", "source.cluster.sasl.mechanism": "PLAIN",
        "source.cluster.sasl.jaas.config": " M required  username=\"ada\" password=\"hunter2\" ; ""#;
    let check = |text: String| Desk::new().file("c.json", text).run("check --connector c.json");
    let flat = format!(r#"{{"name": "dr", {settings}}}"#);
    let said = check(flat.clone())
        .exits(0, &["Flow dr", "east.t", "east->target|dr-0|replication-consumer, user ada"]);
    assert!(!said.contains("hunter2"));
    let wrapped = format!("\u{feff}{{\"name\": \"dr\",\r\n\"config\": {{{settings}}}}}\r\n");
    assert_eq!(check(wrapped).exits(0, &[]), said);
    assert_eq!(check(format!("From the wiki:\n```json\n{flat}\n```\n")).exits(0, &[]), said);
    check(format!("{flat}\n{flat}")).exits(2, &["line 6", "keep one in the file"]);
    let custom =
        flat.replace("\"topics.exclude\": null", "\"replication.policy.class\": \"a.Own\"");
    check(custom).exits(0, &["taken to keep names"]);
    for (from, to, cause) in [
        ("SourceConnector", "HeartbeatConnector", "connector.class"),
        ("\"name\"", "\"title\"", "has no name"),
        ("\"dr\"", "\"d\\tr\"", "control character"),
        (": 4", ": [4]", "tasks.max is a list"),
        ("; \"}", "; \",}", "trailing comma"),
        ("a:1", "{SOURCE}", "`{SOURCE}` is not a broker address"),
    ] {
        check(flat.replace(from, to)).exits(2, &[cause]);
    }
}

#[test]
fn security_settings_that_no_protocol_turns_on_are_pointed_out() {
    let desk = Desk::new().file("client", "bootstrap.servers=k:1\nsasl.mechanism=PLAIN");
    desk.run("check --command-config client").exits(0, &["warning: without security.protocol"]);
}
