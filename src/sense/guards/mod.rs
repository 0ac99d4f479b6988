//! Reads the guards' metrics in the background. What cannot be read expires, and is never zero.

mod formula;
mod prometheus;
mod scrape;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use itertools::Itertools;
use reqwest::{Method, RequestBuilder, Url};
use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::exposition::SeriesId;
use crate::{
    clock,
    config::{Config, Feed, GuardSettings, Source},
    model::{BrokerId, ClusterId, GuardId, GuardObservation, GuardReading},
    units::Moment,
    web::{self, Agent, HttpError},
};

/// A reading outlasts two rounds that fail.
const ROUNDS_FRESH: u32 = 3;

/// The host that each live broker advertises.
pub type Hosts = BTreeMap<BrokerId, String>;

/// Reads one cluster's guards until it is dropped.
#[derive(Debug)]
pub struct GuardSensor {
    posts: watch::Sender<Posts>,
    _tasks: JoinSet<()>,
}

#[derive(Debug, Default)]
struct Posts {
    guards: BTreeMap<GuardId, GuardObservation>,
    troubles: BTreeMap<GuardId, String>,
}

/// One reply of a feed.
struct Page {
    /// Set if it came from this broker's own exporter.
    broker: Option<BrokerId>,
    series: Result<Vec<Series>, String>,
}

#[derive(Clone, Debug)]
struct Series {
    id: SeriesId,
    value: f64,
    /// Its growth a second. `None` at first sight, and when it has fallen.
    rate: Option<f64>,
    /// The time of its sample before, or of this one if that is the first.
    since: Moment,
}

impl GuardSensor {
    pub fn start(
        config: &Config,
        cluster: &ClusterId,
        hosts: impl Fn() -> Hosts + Clone + Send + 'static,
    ) -> Self {
        let posts = watch::Sender::default();
        let mut tasks = JoinSet::new();
        for (name, feed) in config.feeds.iter().filter(|(_, feed)| feed.serves(cluster)) {
            let guards = config.guards.iter().filter(|(_, settings)| settings.feed == *name);
            let guards = guards.map(|(id, settings)| (id.as_str().into(), settings.clone()));
            let reader = Reader::new(feed.clone(), guards.collect(), posts.clone());
            tasks.spawn(reader.run(hosts.clone()));
        }
        Self { posts, _tasks: tasks }
    }

    /// A guard that is as it was keeps its readings until it has new ones.
    pub fn after(self, earlier: &Self) -> Self {
        self.posts.send_modify(|posts| {
            for (id, was) in earlier.latest() {
                if let Some(same) = posts.guards.get_mut(&id).filter(|now| now.guard == was.guard) {
                    *same = was;
                }
            }
        });
        self
    }

    pub fn latest(&self) -> BTreeMap<GuardId, GuardObservation> {
        self.posts.borrow().guards.clone()
    }

    pub fn troubles(&self) -> Vec<String> {
        self.posts.borrow().troubles.values().cloned().collect()
    }
}

/// One feed and its guards.
struct Reader {
    line: Line,
    guards: BTreeMap<GuardId, GuardSettings>,
    scraper: scrape::Scraper,
    posts: watch::Sender<Posts>,
}

/// The way to a feed's servers.
struct Line {
    feed: Feed,
    agent: Agent,
}

impl Reader {
    /// Posts its guards at once, so that they count as blind until they are first read.
    fn new(
        feed: Feed,
        guards: BTreeMap<GuardId, GuardSettings>,
        posts: watch::Sender<Posts>,
    ) -> Self {
        let unread = guards.iter().map(|(id, settings)| {
            let guard = settings.guard.clone();
            (id.clone(), GuardObservation { guard, readings: BTreeMap::new() })
        });
        posts.send_modify(|posts| posts.guards.extend(unread));
        let names = guards.values().flat_map(|settings| formula::names(&settings.measure));
        let scraper = scrape::Scraper::new(Arc::new(BTreeSet::from_iter(names)));
        Self { line: Line { agent: Agent::new(&feed.login), feed }, guards, scraper, posts }
    }

    async fn run(mut self, hosts: impl Fn() -> Hosts) {
        loop {
            let (started, mut hosts) = (clock::now(), hosts());
            hosts.retain(|&broker, _| self.guards.values().any(|it| it.guard.speaks_for(broker)));
            self.round(&hosts, started).await;
            sleep((started + self.line.feed.every).since(clock::now())).await;
        }
    }

    async fn round(&mut self, hosts: &Hosts, started: Moment) {
        match &self.line.feed.source {
            Source::Scrape(templates) => {
                let pages = self.scraper.scrape(&self.line, templates, hosts).await;
                self.guards.keys().for_each(|id| self.post(id, &pages, hosts, started));
            }
            Source::Prometheus(server) => {
                let reader = &*self;
                let asked = self.guards.iter().map(|(id, settings)| async move {
                    let page = prometheus::ask(&reader.line, server.url(), settings).await;
                    reader.post(id, &[page], hosts, started);
                });
                join_all(Vec::from_iter(asked)).await;
            }
        }
    }

    fn post(&self, id: &GuardId, pages: &[Page], hosts: &Hosts, started: Moment) {
        let (settings, now) = (&self.guards[id], clock::now());
        let expires = now + self.line.feed.every.max(now.since(started)) * ROUNDS_FRESH;
        let brokers = hosts.iter().filter(|&(&broker, _)| settings.guard.speaks_for(broker));
        let outcomes = brokers.map(|(&broker, host)| match read(settings, pages, broker, host) {
            Ok(read) => {
                Ok(read.map(|(value, since)| (broker, GuardReading { value, since, expires })))
            }
            Err(cause) => Err((broker, cause)),
        });
        let (readings, failures): (Vec<_>, Vec<_>) = outcomes.partition_result();
        self.posts.send_modify(|posts| {
            let observed = posts.guards.get_mut(id).expect("posted at the start");
            observed.readings.extend(readings.into_iter().flatten());
            posts.troubles.remove(id);
            posts.troubles.extend(failures.first().map(|(_, cause)| {
                let brokers = failures.iter().map(|(broker, _)| broker).format(", ");
                (id.clone(), format!("cannot read guard {id} for broker {brokers}: {cause}"))
            }));
        });
    }
}

impl Line {
    fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, HttpError> {
        Ok(self.agent.request(method, url)?.timeout(self.feed.every.max(web::TIMEOUT)))
    }
}

impl Series {
    /// `gap` is the time since its sample before.
    fn after(id: SeriesId, value: f64, before: f64, since: Moment, gap: Duration) -> Self {
        let rate = Some((value - before) / gap.as_secs_f64());
        Self { id, value, rate: rate.filter(|rate| (0.0..f64::INFINITY).contains(rate)), since }
    }
}

/// A guard's value for one broker, and since when it was measured. `None` if its series are there
/// but have nothing to say yet.
fn read(
    settings: &GuardSettings,
    pages: &[Page],
    broker: BrokerId,
    host: &str,
) -> Result<Option<(f64, Moment)>, String> {
    let GuardSettings { measure, labels, broker_label, .. } = settings;
    let names = formula::names(measure);
    let is_chosen = |Series { id, .. }: &&Series| {
        let label = |name| id.label(name).unwrap_or_default();
        (names.is_empty() || names.contains(&id.name))
            && broker_label.iter().all(|name| names_broker(label(name), broker, host))
            && labels.iter().all(|(name, patterns)| patterns.matches(label(name)))
    };
    let mut chosen = Vec::new();
    for page in pages.iter().filter(|page| page.broker.is_none_or(|own| own == broker)) {
        chosen.extend(page.series.as_ref()?.iter().filter(is_chosen));
    }
    let since = chosen.iter().map(|series| series.since).min().ok_or_else(|| {
        let whose = broker_label.iter().map(|name| format!(" whose {name} names the broker"));
        format!("there is no series for {measure}{}", whose.format(""))
    })?;
    Ok(formula::value(measure, &chosen)?.map(|value| (value, since)))
}

/// By its id, or by its host with or without the domain and a port.
fn names_broker(label: &str, broker: BrokerId, host: &str) -> bool {
    if let Ok(id) = label.parse::<BrokerId>() {
        return id == broker;
    }
    let name = label.rsplit_once(':').map_or(label, |(name, _port)| name);
    let name = name.trim_matches(['[', ']']);
    let is_short_for = |short: &str, long: &str| long.split('.').next() == Some(short);
    name == host || is_short_for(name, host) || is_short_for(host, name)
}
