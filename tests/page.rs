//! The live page and the report in real Chromium, beside a stand-in for 200 brokers.
//!
//! The screenshots are left in `target/tmp`.

use std::{
    fs,
    io::Read,
    net::TcpListener,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use flate2::read::ZlibDecoder;
use flyball::report::{Reporter, Status, Views, Why};
use lab::{PATIENCE, wait_for, wait_until};
use serde_json::Value;
use standin::{Instance, Scene, Size};
use tempfile::TempDir;
use tokio::task::spawn_blocking;

const BINARY: &str = env!("CARGO_BIN_EXE_flyball");
const MANUAL: &str = include_str!("../docs/watching.md");
/// The page's background, which only its style sheet gives it.
const SCHEMES: [(&str, u8, [u8; 3]); 2] =
    [("light", 1, [0xf3, 0xf5, 0xf8]), ("dark", 0, [0x10, 0x14, 0x1a])];
const LIMITED: &str = "every broker limited to 20.0 MB/s";
const MARKUP: &str = "<img src=x>\"&";

#[tokio::test]
async fn a_large_cluster_fits_on_a_page_and_in_a_report_that_load_nothing() {
    let (mut statuses, report) = spawn_blocking(record_a_plan).await.unwrap();
    let last = statuses.last_mut().unwrap();
    let (_, mut flow) = last.flows.pop_first().unwrap();
    flow.concerns.push(Why::new("rpo-missed", MARKUP));
    last.flows.insert(MARKUP.into(), flow);
    // Played back, so that the page stands still and the browser starves nothing.
    let mut reporter = Reporter::start("127.0.0.1:0".parse().ok()).await.unwrap();
    statuses.into_iter().for_each(|status| reporter.report(status, Views::new()));
    let url = |path: &str| format!("http://{}{path}", reporter.address());

    assert_documented(&serde_json::from_str(&get(url("/live")).await.1).unwrap());
    let (policy, page) = get(url("/")).await;
    assert!(policy.starts_with("default-src 'none'") && page.len() < 200_000, "{policy}");
    assert!(page.contains(r#"http-equiv="refresh""#));
    assert!(get(url("/?all=true")).await.1.matches("<tr>").count() > 262);
    assert_eq!(get(url("/?span=1h&flow=flow7")).await.1.matches("Mirror lag</text>").count(), 1);

    let texts =
        ["Is live traffic safe?", "Show all 250 brokers", "Flow &lt;img src=x&gt;", LIMITED];
    let dom = render("page", url("/?still=true"), texts).await;
    assert!(dom.matches("<tr>").count() < 60 && dom.matches(r#"title="broker "#).count() == 250);

    let file = artefact("report.html");
    fs::write(&file, report).unwrap();
    let texts = ["Latency budget used", "estimates from flyball's own probe", "</svg>", LIMITED];
    render("report", format!("file://{}", file.display()), texts).await;
}

/// The statuses of a plan under an operator's limit, beside mirrors that fall behind, and its report.
fn record_a_plan() -> (Vec<Status>, String) {
    let size =
        Size { brokers: 200, partitions: 1200, groups: 4, moves: 300, flows: 12, mirrored: 240 };
    let scene = Scene::start(size);
    let flyball = Instance::start(BINARY, &scene);
    succeed(&flyball, &["limit", "20MB/s", "--for", "1h"]);
    flyball.submit_plan();
    scene.fall_behind();
    let mut statuses = Vec::<Status>::new();
    wait_until("the charts have a past", || {
        let status: Status = serde_json::from_value(flyball.status()).unwrap();
        let is_whole = status.brokers.len() == 250 && status.flows.len() == size.flows;
        let is_new = statuses.last().is_none_or(|last| last.at != status.at);
        statuses.extend(is_new.then_some(status));
        is_whole && statuses.len() > 15
    });
    assert_documented(&serde_json::from_str(&succeed(&flyball, &["report", "--json"])).unwrap());
    (statuses, succeed(&flyball, &["report", "--output", "-"]))
}

#[test]
fn a_webhook_that_never_answers_delays_nothing_and_is_not_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hunter2", silent.local_addr().unwrap());
    let size = Size { brokers: 4, partitions: 80, groups: 1, moves: 1, flows: 1, mirrored: 20 };
    let scene = Scene::start(size);
    let flyball = Instance::start_with(BINARY, &scene, &[("FLYBALL_WEBHOOK_URL", &url)]);
    flyball.submit_plan();
    wait_until("a post has timed out", || flyball.log().contains("the webhook took no message"));

    // A tick that had waited for the post would have taken its five seconds.
    let status = flyball.status();
    assert!(status["tick_seconds"].as_f64().unwrap() < 4.0 && status["plan"].is_null());
    assert!(![flyball.log(), status.to_string()].concat().contains("hunter2"));
}

/// On a starved machine, the stand-in can be too slow for a command's first attempt.
fn succeed(flyball: &Instance, words: &[&str]) -> String {
    let attempt = || flyball.command(words).stderr(Stdio::inherit()).output().ok();
    let output =
        wait_for(PATIENCE, &words.join(" "), || attempt().filter(|it| it.status.success()));
    String::from_utf8(output.stdout).unwrap()
}

/// Every field is named in the manual, but for those of the status, which has a page of its own.
fn assert_documented(json: &Value) {
    json.as_array().into_iter().flatten().for_each(assert_documented);
    for (field, value) in json.as_object().into_iter().flatten() {
        assert!(MANUAL.contains(&format!("`{field}`")), "{field} is not documented");
        match &**field {
            "status" => {}
            "flows" | "budgets" => value.as_object().unwrap().values().for_each(assert_documented),
            _ => assert_documented(value),
        }
    }
}

/// The Content-Security-Policy and the body.
async fn get(url: String) -> (String, String) {
    let reply =
        flyball::web::builder().timeout(PATIENCE).build().unwrap().get(url).send().await.unwrap();
    let policy = reply.headers().get("content-security-policy");
    let policy = policy.map_or("", |policy| policy.to_str().unwrap()).to_owned();
    (policy, reply.error_for_status().unwrap().text().await.unwrap())
}

fn artefact(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// Checks that it is styled in both schemes and holds the texts, and returns the document.
async fn render(name: &str, url: String, texts: [&str; 4]) -> String {
    let mut dom = String::new();
    for (scheme, preference, background) in SCHEMES {
        let (url, picture) = (url.clone(), artefact(&format!("{name}-{scheme}.png")));
        let browse = move || (browse(&url, preference, &picture), corner(&picture));
        let (shown, colour) = spawn_blocking(browse).await.unwrap();
        assert_eq!(colour, background, "the {name} is not {scheme}");
        dom = shown;
    }
    for text in texts {
        assert!(dom.contains(text), "{text:?} is not in {dom}");
    }
    dom
}

/// Whatever the policy refuses is logged to the console, so that must stay empty.
fn browse(url: &str, colour_scheme: u8, picture: &Path) -> String {
    let profile = TempDir::new().unwrap();
    let is_root = fs::metadata(profile.path()).unwrap().uid() == 0;
    let output = Command::new("chromium")
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"])
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("--blink-settings=preferredColorScheme={colour_scheme}"))
        .arg(format!("--screenshot={}", picture.display()))
        .args(["--window-size=1280,2400", "--enable-logging=stderr", "--dump-dom", url])
        .output()
        .expect("this test needs chromium on the PATH");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains(":CONSOLE"), "{log}");
    String::from_utf8(output.stdout).unwrap()
}

/// A PNG's first pixel follows one byte that names a filter, and no filter changes it.
fn corner(picture: &Path) -> [u8; 3] {
    let png = fs::read(picture).unwrap();
    let pixels = png.windows(4).position(|name| name == b"IDAT").unwrap() + 4;
    let mut start = [0; 4];
    ZlibDecoder::new(&png[pixels..]).read_exact(&mut start).unwrap();
    *start.last_chunk().unwrap()
}
