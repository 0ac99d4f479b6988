//! The settings that every instance which stands for a scope should have alike.

use itertools::Itertools;

use crate::{
    config::{Config, TimeWindow},
    model::{Flow, FlowPolicy},
    state::Terms,
    units::{Rate, show_duration},
};

pub fn of_moves(config: &Config) -> Terms {
    terms(
        config,
        [("park", config.park.to_string()), ("pace-refills", config.pace_refills.to_string())],
    )
}

pub fn of_flow(config: &Config, flow: &Flow) -> Terms {
    let FlowPolicy { rpo, priority, min_rate, max_rate, link, .. } = &flow.policy;
    let own = [
        ("rpo", show_duration(*rpo)),
        ("priority", format!("{priority:?}").to_lowercase()),
        ("the flow's min-rate", min_rate.to_string()),
        ("the flow's max-rate", or_unset(Some(max_rate).filter(|&&rate| rate < Rate::MAX))),
        ("link", or_unset(link.as_ref().map(|link| format!("{} at {}", link.name, link.capacity)))),
    ];
    terms(config, own)
}

fn terms<const N: usize>(config: &Config, own: [(&str, String); N]) -> Terms {
    let window = |it: &TimeWindow| {
        let (latency, rate) = (or_unset(it.latency.map(show_duration)), or_unset(it.max_rate));
        format!("{it}: latency {latency}, max-rate {rate}, hold-new-moves {}", it.hold_new_moves)
    };
    let windows = config.time_windows.iter().map(window).sorted().reduce(|a, b| a + "; " + &b);
    let common = [
        ("latency", or_unset(config.latency.map(show_duration))),
        ("max-rate", or_unset(config.max_rate)),
        ("state-topic", config.state_topic.to_string()),
        ("time-window", or_unset(windows)),
    ];
    common.into_iter().chain(own).map(|(key, value)| (key.to_owned(), value)).collect()
}

fn or_unset(value: Option<impl ToString>) -> String {
    value.map_or("unset".into(), |value| value.to_string())
}
