//! Works out a guard's value from its series.
//!
//! Each set of jmx_exporter rules names Kafka's metrics in its own way, and the exporter's versions
//! differ over `_total`. So a preset takes every spelling.

use itertools::Itertools;

use super::Series;
use crate::config::{Measure, Preset, Take};

/// Newer brokers have the second too, which leaves out the threads of a controller beside them.
const HANDLERS_IDLE: [&str; 2] = [
    "kafka_server_kafkarequesthandlerpool_requesthandleravgidlepercent",
    "kafka_server_kafkarequesthandlerpool_brokerrequesthandleravgidlepercent",
];
const NETWORK_IDLE: &str = "kafka_network_socketserver_networkprocessoravgidle";
const REQUEST_TIME: &str = "kafka_network_requestmetrics_totaltimems";
const REPLICATED: &str = "kafka_server_brokertopicmetrics_replicationbytes";
const NIC_BYTES: [&str; 2] =
    ["node_network_receive_bytes_total", "node_network_transmit_bytes_total"];
const NIC_SPEED: &str = "node_network_speed_bytes";

/// The metrics that it reads. None for a query, which chooses its own.
pub fn names(measure: &Measure) -> Vec<String> {
    let spelled = |stem: &str, ends: &[&str]| ends.iter().map(|end| [stem, end].concat()).collect();
    match measure {
        Measure::Query(_) => Vec::new(),
        Measure::Metric(name, Take::Percentile(_)) => {
            spelled(name.trim_end_matches("_bucket"), &["_bucket"])
        }
        Measure::Metric(name, _) => vec![name.clone()],
        Measure::Preset(preset) => match preset {
            Preset::RequestHandlers => HANDLERS_IDLE
                .map(|it| spelled(it, &["", "_total", "_count", "_count_total"]))
                .concat(),
            Preset::NetworkThreads => spelled(NETWORK_IDLE, &["percent", "_percent"]),
            Preset::ProduceTime => spelled(REQUEST_TIME, &["", "_count", "_count_total"]),
            Preset::ReplicationBytes => {
                let ends = ["_total", "persec", "persec_total"];
                ["in", "out"].map(|way| spelled(&[REPLICATED, way].concat(), &ends)).concat()
            }
            Preset::Disk => vec!["node_disk_io_time_seconds_total".into()],
            Preset::Nic => NIC_BYTES.into_iter().chain([NIC_SPEED]).map_into().collect(),
            Preset::NicBytes => NIC_BYTES.map(String::from).into(),
        },
    }
}

/// `None` if the series have nothing to say now, and an error if they never will.
pub fn value(measure: &Measure, series: &[&Series]) -> Result<Option<f64>, &'static str> {
    let values = series.iter().map(|series| series.value);
    let rates = series.iter().filter_map(|series| series.rate);
    Ok(match measure {
        Measure::Query(_) | Measure::Metric(_, Take::Value) => highest(values),
        Measure::Metric(_, Take::Rate) => rates.sum1(),
        Measure::Metric(_, Take::Percentile(percent)) => quantile(series, percent / 100.0),
        Measure::Preset(Preset::RequestHandlers) => handlers_busy(series)?,
        Measure::Preset(Preset::NetworkThreads) => highest(values.map(busy)),
        Measure::Preset(Preset::ProduceTime) => produce_time(series)?,
        Measure::Preset(Preset::ReplicationBytes | Preset::Disk) => highest(rates),
        Measure::Preset(Preset::Nic) => nic_busy(series)?,
        Measure::Preset(Preset::NicBytes) => {
            let wired = series.iter().filter(|series| series.id.label("device") != Some("lo"));
            highest(wired.filter_map(|series| series.rate))
        }
    })
}

fn highest(values: impl Iterator<Item = f64>) -> Option<f64> {
    values.filter(|value| !value.is_nan()).reduce(f64::max)
}

fn busy(idle: f64) -> f64 {
    (1.0 - idle).clamp(0.0, 1.0)
}

/// From the count of idle nanoseconds. The gauges of the same name are means over a minute or over
/// the broker's life, and only their size tells them from it.
fn handlers_busy(series: &[&Series]) -> Result<Option<f64>, &'static str> {
    let counts = series.iter().filter(|series| series.value > 1e3).collect_vec();
    if counts.is_empty() {
        return Err("the exporter leaves out the Count of RequestHandlerAvgIdlePercent");
    }
    Ok(highest(counts.iter().filter_map(|series| Some(busy(series.rate? / 1e9)))))
}

/// With no new requests the percentile freezes, and there is nobody for it to speak of.
fn produce_time(series: &[&Series]) -> Result<Option<f64>, &'static str> {
    let with = |quantile| series.iter().filter(move |it| it.id.label("quantile") == quantile);
    if with(Some("0.99")).next().is_none() || with(None).next().is_none() {
        return Err("the exporter leaves out the 99thPercentile or the Count of TotalTimeMs");
    }
    Ok(match highest(with(None).filter_map(|count| count.rate)) {
        None => None,
        Some(0.0) => Some(0.0),
        Some(_) => highest(with(Some("0.99")).map(|millis| millis.value / 1e3)),
    })
}

fn nic_busy(series: &[&Series]) -> Result<Option<f64>, &'static str> {
    let (speeds, counts): (Vec<&Series>, Vec<_>) =
        series.iter().partition(|series| series.id.name == NIC_SPEED);
    let paired = speeds.iter().filter(|speed| speed.value > 0.0).flat_map(|speed| {
        let own = counts.iter().filter(|count| count.id.labels == speed.id.labels);
        own.map(|count| Some(count.rate? / speed.value))
    });
    match paired.collect_vec() {
        shares if shares.is_empty() => Err("no interface tells its speed: use preset nic-bytes"),
        shares => Ok(highest(shares.into_iter().flatten())),
    }
}

/// Of what a histogram has counted since its last sample. Past its last bound, that is infinite.
fn quantile(buckets: &[&Series], quantile: f64) -> Option<f64> {
    let counted = buckets.iter().filter_map(|it| Some((it.id.label("le")?, it.rate?)));
    let counted = counted.into_grouping_map().sum().into_iter();
    let counted = counted.filter_map(|(bound, count)| Some((bound.parse::<f64>().ok()?, count)));
    let counted = counted.sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let rank = counted.last().filter(|(_, all)| *all > 0.0)?.1 * quantile;
    let mut steps = [(0.0, 0.0)].into_iter().chain(counted).tuple_windows();
    let ((low, below), (high, within)) = steps.find(|&(_, (_, within))| within >= rank)?;
    Some(low + (high - low) * (rank - below) / (within - below)).filter(|value| !value.is_nan())
}
