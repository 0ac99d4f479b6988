//! Reads MM2's own metrics from its workers' Prometheus endpoints.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::try_join_all};
use tokio_util::task::AbortOnDropHandle;

use super::Found;
use crate::{
    clock,
    model::{ClientId, Flow, Topic, WorkerMetrics},
    sense::exposition::{self, SeriesId},
    units::{Moment, Rate},
    web,
};

const PERIOD: Duration = Duration::from_secs(5);
/// How the names of the metrics end.
const WANTED: [&str; 5] = [
    "replication_latency_ms_avg",
    "record_age_ms_avg",
    "byte_rate",
    "record_rate",
    "throttle_time_avg",
];

type Outcome = Result<WorkerMetrics, String>;

/// Scrapes in the background, so that a slow endpoint delays no reading of lag.
#[derive(Default)]
pub struct Scraper {
    running: Option<AbortOnDropHandle<Outcome>>,
    due: Moment,
    last: Option<Outcome>,
}

impl Scraper {
    pub fn latest(&mut self, found: &Found, topics: Arc<BTreeSet<Topic>>) -> Option<Outcome> {
        if let Some(finished) = self.running.take_if(|task| task.is_finished()) {
            self.last = finished.now_or_never().and_then(Result::ok);
        }
        let configured = !found.definition.settings.metrics_url.is_empty();
        if configured && self.running.is_none() && clock::now() >= self.due {
            self.due = clock::now() + PERIOD;
            self.running =
                Some(AbortOnDropHandle::new(tokio::spawn(scrape(found.clone(), topics))));
        }
        self.last.clone()
    }
}

async fn scrape(found: Found, topics: Arc<BTreeSet<Topic>>) -> Outcome {
    let pages = found.definition.settings.metrics_url.iter().map(async |url| {
        let refuse = |error| format!("cannot read {}: {error}", web::origin(url));
        let request = found.agent.client().map_err(refuse)?.get(url.clone());
        web::body(request).await.map_err(refuse)
    });
    let pages = try_join_all(Vec::from_iter(pages)).await?.join(&b'\n');
    read(
        &String::from_utf8_lossy(&pages),
        &found.definition.flow,
        &found.definition.naming.pair,
        &topics,
    )
}

fn read(page: &str, flow: &Flow, pair: &str, topics: &BTreeSet<Topic>) -> Outcome {
    let samples = exposition::samples(page, |name| WANTED.iter().any(|end| name.ends_with(end)));
    let values = |name: &str, is_ours: &dyn Fn(&SeriesId) -> bool| {
        let ours = samples.iter().filter(|(id, _)| id.name.ends_with(name) && is_ours(id));
        let values = Vec::from_iter(ours.map(|&(_, value)| value));
        if values.is_empty() {
            Err(format!("no worker exports {name} for this flow"))
        } else {
            Ok(values)
        }
    };
    // Flows that keep names can have the same topics. Older workers name only the target.
    let (from, to) = pair.split_once("->").unwrap_or_default();
    let of_topic = |series: &SeriesId| {
        let agrees = |label, alias| series.label(label).is_none_or(|named| named == alias);
        series.name.to_lowercase().contains("mirror")
            && agrees("source", from)
            && agrees("target", to)
            && series.label("topic").is_some_and(|topic| topics.contains(topic))
    };
    // NaN is what a worker says when it has had no sample lately.
    let known = |values: Vec<f64>| values.into_iter().filter(|value| value.is_finite());
    let worst = |values| Duration::try_from_secs_f64(known(values).reduce(f64::max)? / 1e3).ok();
    let throttle = |name, id: &ClientId| values(name, &|series| is_from(series, id)).map(worst);
    Ok(WorkerMetrics {
        replication_latency: worst(values("replication_latency_ms_avg", &of_topic)?),
        record_age: worst(values("record_age_ms_avg", &of_topic)?),
        byte_rate: Rate::new(known(values("byte_rate", &of_topic)?).sum()),
        record_rate: known(values("record_rate", &of_topic)?).sum(),
        produce_throttle: throttle("produce_throttle_time_avg", &flow.producer.client_id)?,
        fetch_throttle: throttle("fetch_throttle_time_avg", &flow.consumer.client_id)?,
    })
}

/// Exporters spell the label in three ways, and keep the quotes that JMX puts around some ids.
fn is_from(series: &SeriesId, id: &ClientId) -> bool {
    let label = ["clientId", "clientid", "client_id"].iter().find_map(|name| series.label(name));
    label.is_some_and(|label| id.includes(label.trim_matches(['\\', '"'])))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = r#"
# TYPE kafka_connect_mirror_mirrorsourceconnector_byte_rate gauge
kafka_connect_mirror_mirrorsourceconnector_byte_rate{partition="0",topic="A.t",} 1000.0
kafka_connect_mirror_mirrorsourceconnector_byte_rate{partition="1",source="A",target="B",topic="A.t",} 5.0E2
kafka_connect_mirror_mirrorsourceconnector_byte_rate{partition="0",topic="C.t",} 7.0
kafka_connect_mirror_mirrorsourceconnector_byte_rate{source="A",target="C",topic="A.t",} 8.0
kafka_producer_topic_byte_rate{topic="A.t"} 9.0
kafka_connect_mirror_mirrorsourceconnector_record_rate{topic="A.t"} 15.0
kafka_connect_mirror_mirrorsourceconnector_record_age_ms_avg{topic="A.t"} NaN
kafka_connect_mirror_mirrorsourceconnector_replication_latency_ms_avg{topic="A.t"} 2500.0
kafka_producer_produce_throttle_time_avg{clientid="producer-3"} 40.0
kafka_producer_produce_throttle_time_avg{clientid="producer-other-3"} 900.0
kafka_consumer_fetch_manager_fetch_throttle_time_avg{clientId="\"A->B|3|consumer\""} 0.0
"#;

    fn metrics(page: &str) -> Outcome {
        read(page, &Flow::example("A->B"), "A->B", &["A.t".into()].into())
    }

    #[test]
    fn only_the_flows_own_series_count() {
        let expected = WorkerMetrics {
            replication_latency: Some(Duration::from_millis(2500)),
            record_age: None,
            byte_rate: Rate::new(1500.0),
            record_rate: 15.0,
            produce_throttle: Some(Duration::from_millis(40)),
            fetch_throttle: Some(Duration::ZERO),
        };
        assert_eq!(metrics(PAGE), Ok(expected));
    }

    #[test]
    fn a_missing_metric_is_named_and_is_not_a_zero() {
        let refusal = metrics(&PAGE.replace("record_rate", "other")).unwrap_err();
        assert!(refusal.contains("record_rate"), "{refusal}");
    }
}
