//! Reads the facts. The only writes are a few records to the probe topic, if that exists.

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use futures_util::{TryFutureExt, future::join_all};
use itertools::Itertools;
use tokio::{join, time::sleep};

use super::{
    facts::{Facts, Journal, Mirror, Site, key},
    producer::{BadSetting, Producer},
    tool::Tool,
};
use crate::{
    actuate::Claims,
    clock,
    config::{self, Config, properties},
    kafka::{self, Client, Configs, Endpoint, Partial},
    model::{BrokerId, ClusterId, Desired, Gate, Layout, Limit, Survey},
    sense::{
        NotLive,
        meter::Meter,
        mirror::{Discovery, DiscoveryError},
        probe,
    },
    state::{self, Store},
    units::Reading,
};

/// How long the logs are watched for their ingest.
const SAMPLE: Duration = Duration::from_secs(3);
/// One answer may hold the configs of every topic.
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Mirrors(#[from] DiscoveryError),
    #[error(transparent)]
    Producer(#[from] BadSetting),
    #[error("found nothing to examine: {0}")]
    NoFlows(String),
    #[error(transparent)]
    Kafka(#[from] kafka::Error),
}

impl Error {
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::NoFlows(_) | Self::Kafka(_))
    }
}

/// `producers` are properties files, of producers that write to the configured cluster.
pub async fn gather(config: &Config, producers: &[PathBuf]) -> Result<Facts, Error> {
    let read = |path: &PathBuf| -> Result<_, Error> {
        let settings = properties::read(path).map_err(config::Error::from)?;
        Ok(Producer::read(path.display().to_string(), &settings)?)
    };
    let producers: Vec<_> = producers.iter().map(read).try_collect()?;
    let flows = Discovery::new(config)?.refresh().await;
    let mut facts = Facts {
        objective: config.latency,
        fetcher_bound: config.fetcher_bound(),
        gaps: flows.troubles,
        ..Facts::default()
    };
    if config.cluster()?.is_some() || !producers.is_empty() {
        let file = config.command_config.as_deref();
        let id = facts.visit(&config.endpoint()?, file, config).await?;
        facts.producers.extend(producers.into_iter().map(|producer| (id.clone(), producer)));
    }
    for definition in flows.found.into_values().map(|found| found.definition) {
        let producer = Producer::of_mirror(&definition)?;
        let settings = &definition.settings;
        let source = facts
            .visit(&definition.source, settings.source_command_config.as_deref(), config)
            .await?;
        let target = facts
            .visit(&definition.target, settings.target_command_config.as_deref(), config)
            .await?;
        facts.mirrors.push(Mirror { definition, source, target, producer });
    }
    if facts.sites.is_empty() {
        let why = facts.gaps.pop().unwrap_or("Connect has no MirrorSourceConnector".into());
        return Err(Error::NoFlows(why));
    }
    Ok(facts)
}

impl Facts {
    /// Reads a cluster once, however many names it has.
    async fn visit(
        &mut self,
        endpoint: &Endpoint,
        command_config: Option<&Path>,
        config: &Config,
    ) -> kafka::Result<ClusterId> {
        let client = Client::connect(endpoint.clone()).await?.with_timeout(TIMEOUT);
        let id = client.cluster_id().clone();
        if !self.sites.contains_key(&id) {
            let mut visit = Visit { client: &client, config, gaps: BTreeMap::new() };
            let site = visit.site(Tool::new(endpoint, command_config)).await?;
            let gap = |(why, subjects): (String, Vec<String>)| {
                format!("{} in cluster {id}: {why}", subjects.join(", "))
            };
            self.gaps.extend(visit.gaps.into_iter().map(gap));
            self.sites.insert(id.clone(), site);
        }
        Ok(id)
    }
}

struct Visit<'a> {
    client: &'a Client,
    config: &'a Config,
    /// What could not be read, by cause.
    gaps: BTreeMap<String, Vec<String>>,
}

impl Visit<'_> {
    async fn site(&mut self, tool: Tool) -> kafka::Result<Site> {
        let (client, layout) = (self.client, self.layout().await?);
        let brokers = client.brokers();
        let topics = layout.topology.topics.keys().cloned().collect_vec();
        let (surveys, broker_configs, topic_configs, fetchers, quotas, outdated, journal) = join!(
            each(&brokers, async |broker| ingest(client, broker, &layout).await),
            each(&brokers, async |broker| configs(client, broker).await),
            client.topic_configs(&topics, &key::OF_TOPICS),
            client.fetchers(&brokers),
            client.quotas().map_ok(Arc::unwrap_or_clone),
            client.outdated_brokers(),
            journal(client, self.config),
        );
        let mut site =
            Site::new(client.cluster_id().clone(), tool, self.config.own_topics(), layout);
        site.seen.surveys = self.keep("ingest", surveys);
        site.brokers = self.keep("broker settings", broker_configs);
        site.topics = self.keep("topic settings", topic_configs);
        site.fetchers = self.keep("fetcher threads", fetchers);
        site.outdated = self.keep("broker versions", outdated);
        site.quotas = quotas.map_err(|error| self.gap("quotas", error)).unwrap_or_default();
        site.journal =
            journal.map_err(|error| self.gap("flyball's journal", error)).unwrap_or_default();
        self.time(&mut site).await;
        Ok(site)
    }

    /// Without the moves, a throttle cannot be told from a forgotten one.
    async fn layout(&mut self) -> kafka::Result<Layout> {
        let topology = self.client.topology().await?;
        let reassignments = self.client.reassignments().await?;
        let brokers = topology.brokers.keys();
        let limits = brokers.flat_map(|&id| Gate::ALL.map(|gate| Limit::Throttle(id, gate)));
        let topics = topology.topics.keys().cloned().collect_vec();
        let throttles = self.client.read_settings(&limits.collect_vec(), &topics).await;
        Ok(Layout {
            throttles: Arc::new(self.keep("throttles", throttles)),
            topology: Arc::new(topology),
            reassignments: Arc::new(reassignments),
            ..Layout::default()
        })
    }

    /// Comes last, so that the other requests do not disturb it.
    async fn time(&mut self, site: &mut Site) {
        let (client, topic) = (self.client, &self.config.probe_topic);
        let trips = each(&client.brokers(), async |id| probe::round_trip(client, id).await).await;
        site.round_trips = self.keep("round trips", trips);
        if self.config.dry_run {
            return self.gap("write latency", "a dry run writes nothing");
        }
        if !site.topology().topics.contains_key(topic) {
            let why = format!("there is no topic {topic} to write to; `flyball run` creates it");
            return self.gap("write latency", why);
        }
        site.writes = self.keep("write latency", probe::floors(client, site.layout(), topic).await);
        let timed = site.writes.keys().flat_map(|lane| lane.brokers()).collect_vec();
        let untimed = client.brokers().into_iter().filter(|id| !timed.contains(id)).join(", ");
        if !untimed.is_empty() {
            let why = format!("no partition of {topic} took a write there");
            self.gap(&format!("write latency of broker {untimed}"), why);
        }
    }

    fn keep<T>(&mut self, subject: &str, read: Partial<T>) -> T {
        read.errors.iter().take(3).for_each(|error| self.gap(subject, error));
        read.found
    }

    fn gap(&mut self, subject: &str, why: impl Display) {
        self.gaps.entry(why.to_string()).or_default().push(subject.into());
    }
}

async fn each<T>(
    brokers: &[BrokerId],
    read: impl AsyncFn(BrokerId) -> kafka::Result<T>,
) -> Partial<BTreeMap<BrokerId, T>> {
    let reads = brokers.iter().map(async |&broker| Ok((broker, read(broker).await?)));
    join_all(reads).await.into_iter().collect()
}

async fn ingest(
    client: &Client,
    broker: BrokerId,
    layout: &Layout,
) -> kafka::Result<Reading<Arc<Survey>>> {
    let mut meter = Meter::new(broker);
    loop {
        let sizes = client.log_dirs(broker, None).await?;
        match meter.survey(clock::now(), sizes, layout, &NotLive::default()) {
            Some(survey) => return Ok(clock::stamp(survey)),
            None => sleep(SAMPLE).await,
        }
    }
}

/// Kafka shows a throttle rate from `server.properties`, but does not apply it.
async fn configs(client: &Client, broker: BrokerId) -> kafka::Result<Configs> {
    let rates = Gate::ALL.map(|gate| gate.to_string());
    let rates = rates.each_ref().map(String::as_str);
    let mut configs = client.broker_configs(broker, &key::OF_BROKERS).await?;
    configs.extend(client.dynamic_broker_configs(broker, &rates).await?);
    Ok(configs)
}

/// Asks only for the groups of scopes that have records, as asking creates the offsets topic.
async fn journal(client: &Client, config: &Config) -> Result<Journal, state::Error> {
    let store = Store::open(client.clone(), config.state_topic.clone(), false).await?;
    let (view, nothing) = (store.view()?, Desired::default());
    let mut journal = Journal::default();
    for scope in view.scopes() {
        let claims = Claims::read(&view, scope, client.cluster_id())?;
        journal.limits.extend(claims.limits(&nothing).map(|(_, limit)| limit.clone()));
        journal.lists.extend(claims.topics(&nothing).cloned());
        journal.fetchers.extend(claims.fetching(&nothing));
        match store.owner(scope).await? {
            Some(_) => _ = journal.governed.insert(scope.clone()),
            None => journal.unattended.extend(claims.describe()),
        }
    }
    Ok(journal)
}
