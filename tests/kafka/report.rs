//! `flyball report` and the webhook, across `kill -9` and a takeover.

use std::{fs, net::TcpListener, sync::mpsc, thread};

use axum::{Json, Router, routing::post};
use lab::{ClusterSpec, Flyball, Lab, Link, LoadSpec, MB, PATIENCE, Plan, wait_for, wait_until};
use serde_json::Value;

#[test]
fn moves_are_reported_after_their_owner_was_killed_and_a_plans_end_is_posted_once() {
    let cluster = ClusterSpec::brokers(2).link(Link::Mbit(400));
    Lab::builder().cluster(cluster).run_inside(async |lab| scenario(lab));
}

fn scenario(lab: &Lab) {
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[1, 2], [2, 1]]);
    kafka.create_topic("bulk", &[[1], [1]]);
    kafka.fill("bulk", 60 * MB);
    let _load = kafka.produce(LoadSpec::new("live", 50.0));
    let (hook, posts) = serve_webhook();
    let flyball = |args: &[&str]| {
        let command =
            lab.flyball(crate::BINARY).args(args).on(kafka).env("FLYBALL_WEBHOOK_URL", &hook);
        command.env("FLYBALL_MAX_DISK_USE", "100%").env("FLYBALL_LATENCY", "5s")
    };
    let report = |args: &[&str]| -> Value {
        serde_json::from_str(&flyball(&["report", "--json"]).args(args).succeed()).unwrap()
    };
    let start_plan = |broker: i32| {
        let plan = Plan::new().with("bulk", 0, &[broker]);
        flyball(&["move", "-", "--soak", "0s"]).stdin(plan.to_json()).start()
    };

    let first = flyball(&["run"]).listening().start();
    first.wait_for_log("active");
    let second = flyball(&["run"]).listening().start();
    wait_until("the standby points to the owner", || page(&second).contains(&first.url("/")));
    let early = flyball(&["report"]).start();
    assert_eq!(early.wait_for_exit(PATIENCE).code(), Some(1), "{}", early.log());

    flyball(&["limit", "1MB/s", "--for", "10m"]).succeed();
    let command = start_plan(2);
    command.wait_for_log("to copy");
    wait_until("the copy is on record", || report(&[])["copied"].as_u64() > Some(MB));
    assert!(page(&first).contains("place the partitions") && report(&[])["outcome"] == "running");
    first.kill();
    second.wait_for_log("active");
    flyball(&["resume", "--all"]).succeed();
    assert!(command.wait_for_exit(PATIENCE).success());
    let post = posts.recv_timeout(PATIENCE).unwrap();
    assert!(post["text"].as_str().unwrap().contains("1 partition moved"), "{post}");

    // Another tool's move. The submitter's throttle holds it until flyball has seen it.
    kafka.stock_tool(&Plan::new().with("bulk", 1, &[2])).execute(&["--throttle", "1000000"]);
    let adopted = wait_for(PATIENCE, "its end is on record", || {
        Some(report(&[])).filter(|it| it["outcome"] == "ended")
    });
    let size =
        kafka.logs(2).iter().find(|log| log.topic == "bulk" && log.partition == 1).unwrap().bytes;
    assert!(adopted["copied"].as_u64().unwrap().abs_diff(size) < size / 10, "{size}: {adopted}");
    assert!(adopted["budget_used"].is_f64(), "{adopted}");
    assert!(second.stop().success());

    // The next morning, with no instance running.
    let list = flyball(&["report", "--list"]).succeed();
    let ids = Vec::from_iter(list.lines().skip(1).filter_map(|line| line.split(' ').next()));
    assert!(ids.len() == 2 && report(&[ids[0]])["outcome"] == "done", "{list}");
    let file = lab.write("report.html", "");
    flyball(&["report", ids[0]]).arg("--output").arg(&file).succeed();
    let html = fs::read_to_string(file).unwrap();
    for text in ["every broker limited to 1.0 MB/s", "took over from", "1 partition moved", "<svg"]
    {
        assert!(html.contains(text), "{text:?} is not in {html}");
    }
    let unknown = flyball(&["report", "yesterday"]).start();
    assert!(unknown.wait_for_exit(PATIENCE).code() == Some(2) && unknown.log().contains(ids[1]));

    // A lone command posts and records its plan's end before it exits.
    let lone = start_plan(1);
    assert!(lone.wait_for_exit(PATIENCE).success());
    let last = report(&[]);
    assert!(last["outcome"] == "done" && last["record"]["copied"].as_u64() > Some(0), "{last}");
    let post = posts.recv_timeout(PATIENCE).unwrap();
    assert!(post["text"].as_str().unwrap().contains(last["id"].as_str().unwrap()), "{post}");
    assert!(posts.try_recv().is_err());
    assert!(![first.log(), second.log(), lone.log(), html].concat().contains("hunter2"));
}

fn page(flyball: &Flyball) -> String {
    flyball.get("/").map(|response| response.body).unwrap_or_default()
}

/// Its URL, and what is posted to it.
fn serve_webhook() -> (String, mpsc::Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/hunter2", listener.local_addr().unwrap());
    let (keep, posts) = mpsc::channel();
    let receive = async move |Json(message)| keep.send(message).unwrap();
    thread::spawn(move || serve(listener, Router::new().route("/hunter2", post(receive))));
    (url, posts)
}

#[tokio::main(flavor = "current_thread")]
async fn serve(listener: TcpListener, routes: Router) {
    axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).await.unwrap();
}
