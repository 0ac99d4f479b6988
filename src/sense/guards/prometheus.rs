//! Gets series from Prometheus's HTTP API.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;
use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::json;

use super::{Line, Page, Series, formula};
use crate::{
    clock,
    config::{GuardSettings, Measure},
    sense::exposition::SeriesId,
    units::Moment,
    web::{self, HttpError},
};

/// Holds two samples of a target that is scraped once a minute.
const RANGE: &str = "150s";
/// A series has ended once its next sample is this late, beyond the gap between its last two.
const GRACE: Duration = Duration::from_secs(10);

#[derive(Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
enum Reply {
    Success { data: Data },
    Error { error: String },
}

#[derive(Deserialize)]
#[serde(tag = "resultType", content = "result", rename_all = "lowercase")]
enum Data {
    Scalar(Point),
    Vector(Vec<Instant>),
    Matrix(Vec<Range>),
}

#[derive(Deserialize)]
struct Instant {
    metric: SeriesId,
    value: Point,
}

#[derive(Deserialize)]
struct Range {
    metric: SeriesId,
    values: Vec<Point>,
}

/// Seconds since 1970, and the value.
#[derive(Deserialize)]
struct Point(f64, String);

pub async fn ask(line: &Line, server: Url, settings: &GuardSettings) -> Page {
    let (asked, origin) = (clock::now(), web::origin(&server));
    let series = match fetch(line, server, &query(settings)).await {
        Ok(Reply::Success { data }) => Ok(series(data, asked)),
        Ok(Reply::Error { error }) => Err(format!("{origin} refuses the query: {error:.300}")),
        Err(error) => Err(format!("{origin}: {error}")),
    };
    Page { broker: None, series }
}

/// Presets and metrics ask for raw samples, so that they are worked out as from an exporter's page,
/// and so that the samples' own times show.
fn query(settings: &GuardSettings) -> String {
    if let Measure::Query(query) = &settings.measure {
        return query.clone();
    }
    let names = ("__name__", formula::names(&settings.measure).join("|"));
    let labels = settings.labels.iter().map(|(name, it)| (name.as_str(), it.texts().join("|")));
    let matchers = [names].into_iter().chain(labels);
    let matchers = matchers.map(|(name, pattern)| format!("{name}=~{}", json!(pattern))).join(",");
    format!("{{{matchers}}}[{RANGE}]")
}

async fn fetch(line: &Line, mut url: Url, query: &str) -> Result<Reply, HttpError> {
    let path = ["api", "v1", "query"];
    url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
    let request = line.request(Method::POST, url)?.form(&[("query", query)]);
    let (status, body) = web::reply(request, web::REPLY_LIMIT).await?;
    serde_json::from_slice(&body).map_err(|_| match status.is_success() {
        true => HttpError::Senseless("Prometheus"),
        false => HttpError::Status(status),
    })
}

fn series(data: Data, asked: Moment) -> Vec<Series> {
    let alone = |id, point: Point| Series { id, value: point.value(), rate: None, since: asked };
    match data {
        Data::Scalar(point) => vec![alone(SeriesId::default(), point)],
        Data::Vector(all) => all.into_iter().map(|it| alone(it.metric, it.value)).collect(),
        Data::Matrix(all) => all.into_iter().filter_map(Range::latest).collect(),
    }
}

impl Range {
    /// `None` if it has ended, or has only just begun.
    fn latest(self) -> Option<Series> {
        let [.., before, last] = &self.values[..] else { return None };
        let gap = Duration::try_from_secs_f64(last.0 - before.0).ok()?;
        let age = Timestamp::now().as_duration().as_secs_f64() - last.0;
        let age = Duration::try_from_secs_f64(age.max(0.0)).ok()?;
        let since = Moment(clock::now().0.saturating_sub(age.saturating_add(gap)));
        (age.saturating_sub(gap) < GRACE)
            .then(|| Series::after(self.metric.clone(), last.value(), before.value(), since, gap))
    }
}

impl Point {
    fn value(&self) -> f64 {
        self.1.parse().unwrap_or(f64::NAN)
    }
}
