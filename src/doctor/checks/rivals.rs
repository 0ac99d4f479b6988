//! Other programs that write the settings that flyball does. Kafka shows only their traces.

use itertools::chain;

use crate::doctor::{
    facts::{
        Facts, Site,
        key::{LISTENER, REPORTERS},
    },
    finding::{Finding, Severity::*},
};

const STRIMZI_LISTENER: &str = "REPLICATION-9091";
const STRIMZI_CRUISE_CONTROL: &str = "strimzi.cruisecontrol.metrics";
const CRUISE_CONTROL: &str = "__CruiseControlMetrics";

pub fn check(site: &Site, facts: &Facts) -> Vec<Finding> {
    let strimzi = setting(site, LISTENER, STRIMZI_LISTENER);
    let cruise_control = setting(site, REPORTERS, "CruiseControlMetricsReporter")
        .or_else(|| topic(site, CRUISE_CONTROL))
        .or_else(|| topic(site, STRIMZI_CRUISE_CONTROL));
    let is_mirrored = facts.mirrors.iter().any(|it| [&it.source, &it.target].contains(&&site.id));
    chain!(
        strimzi
            .as_ref()
            .filter(|_| cruise_control.is_none())
            .map(|trace| topic_operator(site, trace)),
        strimzi.as_ref().filter(|_| is_mirrored).map(|trace| user_operator(site, trace)),
        cruise_control.map(|trace| own_throttle(site, &trace)),
    )
    .collect()
}

fn setting(site: &Site, key: &str, part: &str) -> Option<String> {
    let mut values = site.brokers.values().filter_map(|configs| configs.get(key));
    values.any(|value| value.contains(part)).then(|| format!("{key} has {part}"))
}

fn topic(site: &Site, name: &str) -> Option<String> {
    site.topology().topics.contains_key(name).then(|| format!("there is a topic {name}"))
}

fn topic_operator(site: &Site, trace: &str) -> Finding {
    let evidence = format!(
        "Strimzi runs this cluster ({trace}), without Cruise Control: its Topic Operator then \
         deletes the throttled replicas of the topics that it manages, and flyball writes them again"
    );
    let fix = "for the length of a move: kubectl annotate kafkatopic NAME strimzi.io/pause-reconciliation=true";
    site.finding(Warning, "strimzi-topic-operator", evidence, fix)
}

fn user_operator(site: &Site, trace: &str) -> Finding {
    let evidence = format!(
        "Strimzi runs this cluster ({trace}): its User Operator reverts a user's quotas that no \
         KafkaUser declares"
    );
    let fix =
        "give MirrorMaker 2's KafkaUser no spec.quotas, so that flyball's go on client ids alone";
    site.finding(Note, "strimzi-user-operator", evidence, fix)
}

fn own_throttle(site: &Site, trace: &str) -> Finding {
    let evidence = format!(
        "Cruise Control watches this cluster ({trace}): if it has a throttle of its own, it \
         overwrites flyball's rates at each batch"
    );
    let fix = "leave default.replication.throttle, replication_throttle and a KafkaRebalance's \
               replicationThrottle unset";
    site.finding(Note, "cruise-control", evidence, fix)
}
