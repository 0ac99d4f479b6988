//! How followers fetch. A setting that several brokers share makes one finding.

use std::{collections::BTreeMap, time::Duration};

use itertools::{Itertools, chain};

use super::some_of;
use crate::{
    doctor::{
        facts::{Facts, Site, key::*},
        finding::{Finding, Severity::*},
        measures::Threads,
        tool::Entity,
    },
    model::{BrokerId, FetcherBound, Fetchers, Scope},
    units::{Bytes, show_duration},
};

/// A batch's offset and length. Kafka's default message size is over the fetch size by this much.
const LOG_OVERHEAD: u64 = 12;
/// A thread is crowded when its partitions would fill this many responses.
const CROWDED: u64 = 20;
const DEFAULT_HEAP: Bytes = Bytes::mib(1024);

pub fn check(site: &Site, facts: &Facts) -> Vec<Finding> {
    let threads = site.fetcher_threads();
    let of_threads = threads.iter().flat_map(|(&broker, threads)| {
        chain!(crowded(site, broker, threads), memory(site, broker, threads))
    });
    let unraised = facts.fetcher_bound.into_iter().flat_map(|bound| unraised(site, bound));
    chain!(
        batch_sizes(site),
        response_sizes(site),
        waits(site, facts.objective),
        of_threads,
        past_double(site),
        unraised
    )
    .collect()
}

/// The brokers that have each combination of values, in words.
fn alike<const N: usize>(
    site: &Site,
    keys: [&str; N],
) -> impl Iterator<Item = ([u64; N], String)> + use<N> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for &broker in site.brokers.keys() {
        let values = keys.iter().filter_map(|key| site.broker_value(broker, key)).collect_array();
        values.into_iter().for_each(|values| groups.entry(values).or_default().push(broker));
    }
    groups.into_iter().map(|(values, ids)| (values, format!("broker {}", some_of(ids))))
}

fn restart_with(key: &str, value: u64) -> String {
    format!("set {key}={value} in server.properties, and restart")
}

fn batch_sizes(site: &Site) -> impl Iterator<Item = Finding> {
    let replicated = site.partitions().filter(|(_, placement)| placement.replicas.len() > 1);
    let topics = replicated.map(|(partition, _)| partition.topic).dedup();
    let sizes =
        topics.filter_map(|it| Some((site.topic_value::<u64>(&it, TOPIC_MESSAGE_BYTES)?, it)));
    let sizes = sizes.sorted().rev().collect_vec();
    alike(site, [FETCH_BYTES, MESSAGE_BYTES]).filter_map(move |([fetch, message], brokers)| {
        let topics = sizes.iter().filter(|(size, _)| *size != message);
        let limits =
            topics.map(|(size, topic)| (*size, format!("{TOPIC_MESSAGE_BYTES} of topic {topic}")));
        let over = chain!([(message, MESSAGE_BYTES.to_owned())], limits);
        let over = over.filter(|(size, _)| *size > fetch + LOG_OVERHEAD).collect_vec();
        let largest = over.iter().map(|(size, _)| *size).max()?;
        let evidence = format!(
            "{FETCH_BYTES} is {fetch} on {brokers}, under {}: such a batch is sent only when its \
             partition comes first in a fetch",
            some_of(over.iter().map(|(size, setting)| format!("{setting} ({size})")))
        );
        Some(site.finding(
            Warning,
            "fetch-under-message-size",
            evidence,
            restart_with(FETCH_BYTES, largest),
        ))
    })
}

fn response_sizes(site: &Site) -> impl Iterator<Item = Finding> {
    let sizes = alike(site, [FETCH_BYTES, FETCH_RESPONSE_BYTES]);
    sizes.filter(|([fetch, response], _)| fetch >= response).map(|([fetch, response], brokers)| {
        let evidence = format!(
            "{FETCH_BYTES} is {fetch} and {FETCH_RESPONSE_BYTES} is {response} on {brokers}: one \
             partition that is behind fills a whole response, and live ones wait for the next"
        );
        let fix = restart_with(FETCH_RESPONSE_BYTES, (fetch * 4).min(i32::MAX as u64));
        site.finding(Warning, "fetch-fills-response", evidence, fix)
    })
}

/// It is the leader's lag time that counts, and any broker may lead.
fn waits(site: &Site, objective: Option<Duration>) -> impl Iterator<Item = Finding> {
    let lag = site.brokers.keys().filter_map(|&id| site.broker_value::<u64>(id, LAG_TIME)).min();
    alike(site, [FETCH_WAIT, FETCH_MIN_BYTES]).flat_map(move |([wait, least], brokers)| {
        let near_lag = lag.filter(|&lag| wait * 2 > lag).map(|lag| {
            let evidence = format!(
                "{FETCH_WAIT} is {wait} on {brokers}, and {LAG_TIME} is {lag}: a follower that \
                 waits out a fetch can be dropped from the ISR"
            );
            let severity = if wait >= lag || least > 1 { Serious } else { Warning };
            let fix = restart_with(FETCH_WAIT, (lag / 4).min(500));
            site.finding(severity, "fetch-wait-near-lag-time", evidence, fix)
        });
        let wait = Duration::from_millis(wait);
        let delaying = (least > 1).then(|| {
            let evidence = format!(
                "{FETCH_MIN_BYTES} is {least} on {brokers}: while writes are few, each acks=all \
                 write waits up to {FETCH_WAIT}, {}",
                show_duration(wait)
            );
            let severity = if objective.is_some_and(|it| wait >= it) { Serious } else { Warning };
            site.finding(severity, "fetch-min-bytes", evidence, restart_with(FETCH_MIN_BYTES, 1))
        });
        chain!(near_lag, delaying)
    })
}

fn crowded(site: &Site, broker: BrokerId, threads: &Threads) -> Option<Finding> {
    let value = |key| site.broker_value::<u64>(broker, key);
    let at_once = value(FETCH_RESPONSE_BYTES)?.checked_div(value(FETCH_BYTES)?)?.max(10);
    let (&(leader, _), partitions) =
        threads.iter().max_by_key(|(_, partitions)| partitions.len())?;
    let count = value(FETCHER_THREADS)?;
    let evidence = format!(
        "{FETCHER_THREADS} is {count} on broker {broker}, and one thread fetches {} partitions \
         from broker {leader}: after a restart they catch up a response at a time",
        partitions.len()
    );
    let double = site.tool.set(Entity::Broker(broker), FETCHER_THREADS, count * 2);
    let fix = format!("double it in server.properties, and until the next restart: {double}");
    (partitions.len() as u64 > at_once * CROWDED)
        .then(|| site.finding(Note, "few-fetchers", evidence, fix))
}

fn memory(site: &Site, broker: BrokerId, threads: &Threads) -> Option<Finding> {
    let memory = site.fetch_memory(broker, threads).filter(|&memory| memory > DEFAULT_HEAP)?;
    let evidence = format!(
        "the {} fetcher threads of broker {broker} can hold {memory} at once, more than Kafka's \
         default heap",
        threads.len()
    );
    let fix = format!(
        "make sure that -Xmx in KAFKA_HEAP_OPTS leaves {memory} free, or lower \
         {FETCH_RESPONSE_BYTES} or {FETCHER_THREADS}"
    );
    Some(site.finding(Warning, "fetch-memory", evidence, fix))
}

/// While flyball runs, it mends its own.
fn past_double(site: &Site) -> impl Iterator<Item = Finding> {
    let governed = site.journal.governed.contains(&Scope::Moves);
    site.fetchers.iter().filter_map(move |&(broker, Fetchers { own, inherited, in_file, running, .. })| {
        let own = own.filter(|&own| own > in_file * 2)?;
        let (severity, harm) = match own > running * 2 {
            true => (Serious, "has refused it at its start, and every other dynamic setting with it"),
            false if governed && site.journal.fetchers.contains(&broker) => return None,
            false => (Warning, "refuses that at its next start under KRaft, and every other dynamic setting with it"),
        };
        let evidence = format!("{FETCHER_THREADS} was raised from {in_file} to {own} on broker {broker}, which {harm}");
        let lower = site.tool.set(Entity::Broker(broker), FETCHER_THREADS, (running / 2).max(inherited));
        let fix = format!("set {FETCHER_THREADS}={own} in server.properties, or step it down: {lower}");
        Some(site.finding(severity, "fetchers-past-double", evidence, fix))
    })
}

fn unraised(site: &Site, bound: FetcherBound) -> impl Iterator<Item = Finding> {
    let each = bound.per_leader(site.topology().brokers.len());
    let roomy = FetcherBound { memory: Bytes(u64::MAX), ..bound };
    let leaders = site.topology().brokers.len().max(2) as u64 - 1;
    let mut groups = BTreeMap::<Fetchers, Vec<_>>::new();
    site.fetchers.iter().for_each(|&(id, found)| groups.entry(found).or_default().push(id));
    groups.into_iter().filter_map(move |(found, ids)| {
        let raise = |bound: FetcherBound, found: Fetchers| bound.raise(found.running, found);
        let (allowed, with_memory) = (raise(each, found), raise(roomy, found));
        let (cause, wanted, fix) = if allowed < with_memory {
            let needed = (u64::from(with_memory) * leaders * found.response.0).div_ceil(1 << 20);
            let fix = format!("pass --fetcher-memory {needed}MiB, if the heap has room for it");
            (format!("fetcher-memory of {}", bound.memory), with_memory, fix)
        } else {
            let wanted = raise(roomy, Fetchers { in_file: u32::MAX, ..found });
            let cause = format!("{FETCHER_THREADS}={} in server.properties", found.in_file);
            (cause, wanted, restart_with(FETCHER_THREADS, wanted.div_ceil(2).into()))
        };
        let evidence = format!(
            "{cause} lets broker {} have {allowed} fetcher threads, not {wanted}",
            some_of(ids)
        );
        (allowed < wanted).then(|| site.finding(Note, "fetchers-bounded", evidence, fix))
    })
}
