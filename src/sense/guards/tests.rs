//! Formulas on written pages, and feeds on a stand-in server. `tests/kafka` has the real ones.

use std::sync::Mutex;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::any,
};
use serde_json::{Value, json};

use super::*;
use crate::sense::exposition;

/// Each line is a series with two values, ten seconds apart. Reads it for broker 1, `kafka-1.east`.
fn value(guard: Value, lines: &str) -> Result<Option<f64>, String> {
    let series = lines.lines().map(|line| {
        let (earlier, value) = line.rsplit_once(' ').unwrap();
        let (id, before) = exposition::samples(earlier, |_| true).remove(0);
        Series::after(
            id,
            value.parse().unwrap(),
            before,
            Moment::default(),
            Duration::from_secs(10),
        )
    });
    let mut settings = json!({ "feed": "f" });
    settings.as_object_mut().unwrap().extend(guard.as_object().unwrap().clone());
    let page = Page { broker: None, series: Ok(series.collect()) };
    let read =
        read(&serde_json::from_value(settings).unwrap(), &[page], BrokerId(1), "kafka-1.east");
    Ok(read?.map(|(value, _)| (value * 1e6).round() / 1e6))
}

#[test]
fn a_lifetime_mean_of_idle_time_is_never_taken_for_the_present() {
    let idle = "kafka_server_kafkarequesthandlerpool_requesthandleravgidlepercent";
    let handlers = |lines: String| value(json!({ "preset": "request-handlers" }), &lines);
    assert_eq!(handlers(format!("{idle} 5E10 5.3E10\n{idle}_total 0.9 0.9")), Ok(Some(0.7)));
    assert!(handlers(format!("{idle}_total 0.9 0.9")).unwrap_err().contains("Count"));
    assert_eq!(handlers(format!("{idle}_count 5E10 2E9")), Ok(None), "the broker has restarted");
}

#[test]
fn a_frozen_percentile_does_not_count() {
    let time = "kafka_network_requestmetrics_totaltimems";
    let p99 = |count_now| {
        let lines = format!(
            r#"{time}{{request="Produce",quantile="0.99",}} 80 80
               {time}{{request="Produce",quantile="0.999",}} 300 300
               {time}{{request="FetchConsumer",quantile="0.99",}} 500 500
               {time}_count{{request="Produce",}} 100 {count_now}"#
        );
        value(json!({ "preset": "produce-time", "limit": "1s" }), &lines)
    };
    assert_eq!((p99(101), p99(100)), (Ok(Some(0.08)), Ok(Some(0.0))));
}

#[test]
fn the_busiest_chosen_device_counts() {
    let page = r#"node_disk_io_time_seconds_total{device="sda"} 0 9
        node_disk_io_time_seconds_total{device="nvme0n1"} 100 102
        node_disk_io_time_seconds_total{device="nvme1n1"} 100 106
        node_network_receive_bytes_total{device="lo"} 0 9e9
        node_network_receive_bytes_total{device="eth0"} 0 1e8
        node_network_transmit_bytes_total{device="eth0"} 0 5e8
        node_network_transmit_bytes_total{device="ens5"} 0 7e8
        node_network_speed_bytes{device="eth0"} 1.25e+08 1.25e+08
        node_network_speed_bytes{device="ens5"} -125000 -125000"#;
    for (guard, expected) in [
        (json!({ "preset": "disk" }), 0.9),
        (json!({ "preset": "disk", "labels": { "device": "nvme.*" } }), 0.6),
        (json!({ "preset": "nic" }), 0.4),
        (json!({ "preset": "nic-bytes", "limit": "1GB/s" }), 7e7),
    ] {
        assert_eq!(value(guard, page), Ok(Some(expected)));
    }
    let speedless = value(json!({ "preset": "nic", "labels": { "device": "ens5" } }), page);
    assert!(speedless.unwrap_err().contains("nic-bytes"));
}

#[test]
fn a_histogram_gives_the_percentile_of_only_its_latest_requests() {
    let percentile = |take: &str, [quick, slow, all]: [u32; 3]| {
        let lines = format!(
            r#"send_seconds_bucket{{le="0.1"}} 9000 {quick}
               send_seconds_bucket{{le="0.5"}} 9000 {slow}
               send_seconds_bucket{{le="+Inf"}} 9000 {all}"#
        );
        value(json!({ "metric": "send_seconds", "take": take, "limit": 1 }), &lines).unwrap()
    };
    assert_eq!(percentile("p90", [9080, 9100, 9100]), Some(0.3));
    assert_eq!(percentile("p99", [9080, 9090, 9100]), Some(f64::INFINITY));
    assert_eq!(percentile("p99", [9000; 3]), None);
}

#[test]
fn a_series_speaks_for_the_broker_that_its_label_names() {
    let guard = json!({ "metric": "m", "limit": 1, "broker-label": "at" });
    let own = ["1", "kafka-1.east:9404", "kafka-1", "kafka-1:9100"];
    for label in own.into_iter().chain(["11", "kafka-11", "kafka-1.west:9404", ""]) {
        let read = value(guard.clone(), &format!("m{{at={label:?}}} 0 7"));
        assert_eq!(read.ok(), own.contains(&label).then_some(Some(7.0)), "{label}");
    }
}

#[test]
fn what_is_missing_or_not_a_number_is_no_reading() {
    let guard = |take| json!({ "metric": "m", "take": take, "limit": 1 });
    assert_eq!(value(guard("value"), "m 1 NaN"), Ok(None));
    assert_eq!(value(guard("rate"), "m{a=\"1\"} 0 10\nm{a=\"2\"} 0 30"), Ok(Some(4.0)));
    assert!(value(guard("value"), "other 1 1").unwrap_err().contains("no series"));
}

/// Serves `page` to the bearer of `token`, and gives its address.
async fn serve(token: Arc<Mutex<&'static str>>, page: String) -> String {
    let guarded = async move |headers: HeaderMap| {
        let admitted = headers["authorization"] == format!("Bearer {}", token.lock().unwrap());
        admitted.then_some(page).ok_or((StatusCode::UNAUTHORIZED, format!("{headers:?}")))
    };
    web::serve(Router::new().fallback(any(guarded))).await.authority().into()
}

async fn until(sensor: &GuardSensor, holds: impl Fn(&Posts) -> bool) {
    let mut posts = sensor.posts.subscribe();
    let held = tokio::time::timeout(Duration::from_secs(60), posts.wait_for(holds)).await.is_ok();
    assert!(held, "{sensor:?}");
}

#[tokio::test]
async fn a_replaced_token_is_taken_up_and_a_refusal_shows_no_secret() {
    let (token, file) = (Arc::new(Mutex::new("hunter3")), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, "hunter2\n").unwrap();
    let address = serve(token, "queue 5\n".into()).await.replace("127.0.0.1", "{host}");
    let config = json!({
        "feeds": { "f": {
            "scrape": format!("http://{address}/?key=hunter4"), "every": "1s",
            "login": { "token-file": file.path() },
        } },
        "guards": { "g": { "feed": "f", "metric": "queue", "limit": 10 } },
    });
    let config: Config = serde_json::from_value(config).unwrap();
    let hosts = || [(BrokerId(1), "127.0.0.1".into())].into();
    let sensor = GuardSensor::start(&config, &"east".into(), hosts);
    assert!(sensor.latest()["g"].readings.is_empty());

    until(&sensor, |posts| !posts.troubles.is_empty()).await;
    let shown = format!("{:?} {config:?}", sensor.troubles());
    assert!(shown.contains("guard g for broker 1") && shown.contains("401"), "{shown}");
    assert!(!shown.contains("hunter"), "{shown}");

    std::fs::write(&file, "hunter3\n").unwrap();
    until(&sensor, |posts| posts.troubles.is_empty()).await;
    assert_eq!(sensor.latest()["g"].readings[&BrokerId(1)].value, 5.0);

    let reloaded = GuardSensor::start(&config, &"east".into(), hosts).after(&sensor);
    assert_eq!(reloaded.latest()["g"].readings[&BrokerId(1)].value, 5.0);
}

#[tokio::test]
async fn samples_that_prometheus_has_stopped_getting_are_no_reading() {
    let now = jiff::Timestamp::now().as_second();
    let range = |broker: &str, last: i64| {
        let values = json!([[last - 60, "0"], [last, "120"]]);
        json!({ "metric": { "__name__": "errors", "broker": broker }, "values": values })
    };
    let data = json!({ "resultType": "matrix", "result": [range("1", now), range("2", now - 80)] });
    let page = json!({ "status": "success", "data": data }).to_string();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "t").unwrap();
    let server = format!("http://{}", serve(Arc::new(Mutex::new("t")), page).await);
    let config = json!({
        "feeds": { "f": { "prometheus": server, "login": { "token-file": file.path() } } },
        "guards": { "g": {
            "feed": "f", "metric": "errors", "take": "rate", "limit": 9, "broker-label": "broker",
        } },
    });
    let hosts = || [1, 2].map(|id| (BrokerId(id), "unused".into())).into();
    let sensor =
        GuardSensor::start(&serde_json::from_value(config).unwrap(), &"east".into(), hosts);

    until(&sensor, |posts| !posts.troubles.is_empty()).await;
    assert!(sensor.troubles()[0].contains("for broker 2: there is no series"), "{sensor:?}");
    let readings = sensor.latest().remove("g").unwrap().readings;
    assert_eq!(Vec::from_iter(readings.values().map(|reading| reading.value)), [2.0]);
}
