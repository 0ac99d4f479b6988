//! The running instance: the loop that takes each tick from sensing to acting and reporting.

mod duties;
mod leftovers;
mod link;
mod office;
mod reload;
mod senses;
mod tally;
mod terms;

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, Stream, StreamExt, stream};
use itertools::Itertools;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use self::{
    duties::Duties,
    leftovers::{Leftovers, Situation},
    reload::Footing,
    senses::Senses,
    tally::Tally,
};
use crate::{
    actuate::{Instruction, TaskSetter},
    clock,
    config::{self, Config},
    control::{Controller, Mandate, mirrors::RaisedTasks, policy},
    kafka::Endpoint,
    model::{Action, ClusterId, Decision, Desired, Override, Reassignments, Scope},
    report::{self, Clerk, Duty, Instance, Reporter, Role, Status, Views},
    sense::{
        mirror::{Discovery, DiscoveryError, Flows},
        probe::Probing,
    },
    state::{self, Candidate, Preference, View},
    units::Moment,
};

/// Between ticks that come early, the status is reported only if the instance's own part changed.
const REPORT_INTERVAL: Duration = Duration::from_millis(900);
/// Ticks come early only while they take less than one part in this many of the time.
const LEAST_REST: u32 = 20;
const DISCOVERY: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Mirrors(#[from] DiscoveryError),
    #[error("a change of {0} needs a restart")]
    NeedsRestart(&'static str),
}

pub struct Sidecar {
    config: Arc<Config>,
    footing: Footing,
    /// Why the last reload was refused.
    refusal: Option<String>,
    mandate: Mandate,
    name: String,
    wake: Arc<Notify>,
    moves: Option<Endpoint>,
    flows: watch::Sender<Flows>,
    discovery: Option<AbortOnDropHandle<()>>,
    duties: Duties,
    leftovers: Leftovers,
    /// Whether an operator has told every instance to put everything back and only watch.
    released: bool,
    senses: Senses,
    controller: Controller,
    decision: Decision,
    running: Arc<Reassignments>,
    tasks: TaskSetter,
    tally: Tally,
    publishers: BTreeMap<ClusterId, AbortOnDropHandle<()>>,
    reported: Option<(Moment, Instance)>,
    clerk: Clerk,
}

impl Sidecar {
    /// Reads the files that the configuration names. Nothing is contacted until it runs.
    pub fn new(
        config: &Config,
        mandate: Mandate,
        preference: Preference,
    ) -> Result<Self, SetupError> {
        let (moves, discovery) = read_files(config, mandate)?;
        let (config, wake) = (Arc::new(config.clone()), Arc::new(Notify::new()));
        let name = format!("{} (pid {})", state::operator(), std::process::id());
        let candidate = Candidate { name: name.clone(), preference };
        let (senses, controller) = begin(&config, mandate, false, &wake);
        let mut sidecar = Self {
            footing: Footing::of(&config)?,
            refusal: None,
            duties: Duties::new(config.clone(), candidate, wake.clone()),
            leftovers: Leftovers::new(config.clone(), wake.clone()),
            flows: watch::Sender::default(),
            discovery: None,
            released: false,
            decision: Decision::default(),
            running: Arc::default(),
            tasks: TaskSetter::default(),
            tally: Tally::default(),
            publishers: BTreeMap::new(),
            reported: None,
            clerk: Clerk::start(),
            config,
            mandate,
            name,
            wake,
            moves,
            senses,
            controller,
        };
        sidecar.discover(discovery);
        Ok(sidecar)
    }

    fn discover(&mut self, discovery: Option<Discovery>) {
        self.discovery = discovery.map(|discovery| discovery.spawn(self.flows.clone()));
        if self.discovery.is_none() {
            self.flows.send_replace(Flows::default());
        }
    }

    /// The clusters that keep this instance's scopes. Connect is given a moment to name its flows.
    pub async fn homes(&self) -> Vec<Endpoint> {
        let mut homes = Vec::from_iter(self.moves.clone());
        if self.discovery.is_some() {
            let mut flows = self.flows.subscribe();
            _ = timeout(DISCOVERY, flows.wait_for(|flows| !flows.found.is_empty())).await;
            homes
                .extend(flows.borrow().found.values().map(|found| found.definition.target.clone()));
        }
        homes
    }

    /// Governs until `stop` is ready. Then leaves every setting safe, and resigns.
    pub async fn run<T>(self, reporter: Option<Reporter>, stop: impl Future<Output = T>) -> T {
        self.run_reloading(reporter, stop, stream::pending()).await
    }

    /// The same, and takes up each of the `reloads` or says why not.
    pub async fn run_reloading<T>(
        mut self,
        mut reporter: Option<Reporter>,
        stop: impl Future<Output = T>,
        reloads: impl Stream<Item = Result<Config, config::Error>>,
    ) -> T {
        let (mut stop, mut reloads) = (pin!(stop), pin!(reloads));
        loop {
            let started = clock::thread_time();
            self.tick(reporter.as_mut());
            let took = clock::thread_time() - started;
            self.tally.ticked(clock::now(), took);
            let rest = (took * LEAST_REST).min(REPORT_INTERVAL);
            let (wake, due) = (self.wake.clone(), self.decision.next_in.saturating_sub(rest));
            let next_tick = sleep(rest).then(|()| timeout(due, wake.notified()));
            tokio::select! {
                outcome = &mut stop => {
                    self.publishers.clear();
                    self.tasks.finish().await;
                    tokio::join!(Box::pin(self.clerk.finish()), self.duties.resign(&self.running));
                    return outcome;
                }
                Some(read) = reloads.next() => self.reload(read),
                _ = next_tick => {}
            }
        }
    }

    fn tick(&mut self, reporter: Option<&mut Reporter>) {
        self.take_up_duties();
        let viewed = clock::now();
        let mut faults = Vec::new();
        let (views, overrides) = self.read_state(&mut faults);
        let released = overrides.iter().any(|set| set.action == Action::Release);
        if released != std::mem::replace(&mut self.released, released) {
            (self.senses, self.controller) =
                begin(&self.config, self.mandate, released, &self.wake);
        }

        let observation = self.senses.observe(&self.duties, &self.decision);
        let policy = policy::in_force(&self.config, &overrides, observation.wall);
        self.decision = self.controller.tick(&observation, &views, &policy);
        if let Some(cluster) = observation.moves.and_then(|id| observation.clusters.get(&id)) {
            self.running = cluster.layout.value.submitted();
            self.tally.watch_moves(cluster);
        }
        tracing::trace!(headroom = ?self.decision.headroom, pacing = ?self.decision.pacing, "decided");
        self.instruct(viewed, &views);
        self.set_tasks(&views);
        if let Some(reporter) = reporter {
            self.report(reporter, views, overrides, faults);
        }
    }

    fn take_up_duties(&mut self) {
        if let Some(endpoint) = &self.moves {
            self.duties.stand_for(Scope::Moves, endpoint, terms::of_moves(&self.config));
        }
        let moves = self.moves.iter().map(|endpoint| (endpoint, true));
        self.duties.renew_links(&self.flows.borrow().endpoints().chain(moves).collect_vec());
        for found in self.flows.borrow().found.values().unique_by(|it| it.definition.flow.scope()) {
            let (flow, target) = (&found.definition.flow, &found.definition.target);
            self.duties.stand_for(flow.scope(), target, terms::of_flow(&self.config, flow));
        }
        self.senses.follow_flows(&mut self.duties, &self.flows.subscribe());
    }

    /// A cluster whose overrides cannot be read has no view, so nothing is decided for it.
    fn read_state(&self, faults: &mut Vec<String>) -> (BTreeMap<ClusterId, View>, Vec<Override>) {
        let (mut views, mut overrides) = (BTreeMap::new(), Vec::new());
        for (id, store) in self.duties.stores() {
            match store.view().and_then(|view| Ok((view.overrides(jiff::Timestamp::now())?, view)))
            {
                Ok((set, view)) => {
                    overrides.extend(set);
                    views.insert(id, view);
                }
                Err(fault) => faults.push(fault.to_string()),
            }
        }
        (views, overrides)
    }

    fn instruct(&mut self, at: Moment, views: &BTreeMap<ClusterId, View>) {
        let flows = &self.flows.borrow().clone();
        let mut clients = self.duties.clients();
        let (reached, now) = (clients.keys().cloned().collect(), jiff::Timestamp::now());
        let situation = Situation { flows, released: self.released, reached, now };
        self.leftovers.take_up(&mut self.duties, views, &situation);
        clients.extend(self.leftovers.clients());
        for (scope, post) in &self.duties.posts {
            let Some(office) = &post.office else { continue };
            let gone = *scope != Scope::Moves && !flows.governs(scope);
            // A quota that flows share would be too low for them all if one were left out.
            let whole = flows.under(scope).all(|id| self.decision.flows.contains_key(id));
            let mut journal = self.leftovers.take_journal(scope);
            let order = if self.released {
                Some((Desired::default(), state::Batch::default()))
            } else if gone {
                Some((Desired::default(), journal))
            } else {
                journal.merge(self.decision.journal.remove(scope).unwrap_or_default());
                self.decision.desired.remove(scope).filter(|_| whole).zip(Some(journal))
            };
            let clients = clients.clone();
            office.instruct(order.map(|(desired, journal)| Instruction {
                at,
                desired,
                journal,
                clients,
            }));
        }
    }

    fn set_tasks(&mut self, views: &BTreeMap<ClusterId, View>) {
        let flows = self.flows.borrow();
        let wanted = flows.found.iter().filter_map(|(id, found)| {
            let flow = &found.definition.flow;
            let post = self.duties.posts.get(&flow.scope())?;
            post.office.as_ref().filter(|office| office.is_active())?;
            let tasks = match self.released {
                true => RaisedTasks::undoing(views.get(&post.home)?, flow)?,
                false => *self.decision.tasks_max.get(id)?,
            };
            Some((id.clone(), (found.connect.clone()?, tasks)))
        });
        self.tasks.pursue(wanted.collect());
    }

    fn report(
        &mut self,
        reporter: &mut Reporter,
        views: Views,
        overrides: Vec<Override>,
        faults: Vec<String>,
    ) {
        let lasting = self.duties.posts.iter().filter(|(scope, _)| !self.leftovers.has(scope));
        let duties = lasting.map(|(scope, post)| {
            let role = match post.decides() {
                false => Role::Standby,
                true if self.released || self.config.dry_run => Role::Watching,
                true => Role::Active,
            };
            Duty { cluster: post.home.clone(), scope: scope.clone(), role }
        });
        let discovery = self.flows.borrow().troubles.clone();
        let alerts = (faults.into_iter().chain(self.decision.faults.clone()))
            .chain(self.duties.troubles())
            .chain(self.leftovers.troubles())
            .chain(self.senses.troubles())
            .chain(self.tasks.troubles())
            .chain(discovery)
            .chain(self.refusal.clone());
        let instance = Instance {
            name: self.name.clone(),
            address: Some(reporter.public_address()),
            ready: self.duties.all_reached() && self.senses.all_answering(),
            duties: duties.collect(),
            overrides,
            alerts: alerts.unique().collect(),
            config_writes: self.duties.offices().map(office::Office::writes).sum(),
        };
        let now = clock::now();
        let news = Instance { config_writes: 0, ..instance.clone() };
        if self
            .reported
            .as_ref()
            .is_some_and(|(at, told)| now.since(*at) < REPORT_INTERVAL && *told == news)
        {
            return;
        }
        self.reported = Some((now, news));
        let mut status = Status {
            copied: self.tally.copied,
            tick_seconds: self.tally.tick_p99().as_secs_f64(),
            unthrottled: self.tally.unthrottled,
            contested: self.duties.offices().any(office::Office::is_contested),
            reload_refused: self.refusal.is_some(),
            ..Status::new(jiff::Timestamp::now(), instance, &self.decision)
        };
        self.clerk.attend(&mut status, &views, &self.duties.stores(), &self.config);
        reporter.report(status, views);
        for (id, store) in self.duties.stores().into_iter().filter(|_| !self.config.dry_run) {
            let publish = || tokio::spawn(report::publish(store, id.clone(), reporter.latest()));
            self.publishers.entry(id.clone()).or_insert_with(|| AbortOnDropHandle::new(publish()));
        }
    }
}

/// The cluster whose moves are governed, and the way to the mirrors.
fn read_files(
    config: &Config,
    mandate: Mandate,
) -> Result<(Option<Endpoint>, Option<Discovery>), SetupError> {
    let moves = config.cluster()?.map(|_| config.endpoint()).transpose()?;
    config.try_feed_logins()?;
    config.try_webhook()?;
    let mirrors = config.has_mirrors() && mandate == Mandate::Everything;
    let discovery = mirrors.then(|| Discovery::new(config)).transpose()?;
    if moves.is_none() && discovery.is_none() {
        return Err(config::Error::NothingToGovern.into());
    }
    Ok((moves, discovery))
}

/// Sensors and a controller with no memory. An instance that only watches creates nothing.
fn begin(
    config: &Arc<Config>,
    mandate: Mandate,
    released: bool,
    wake: &Arc<Notify>,
) -> (Senses, Controller) {
    let probing = if released || config.dry_run { Probing::AsFound } else { Probing::Arranged };
    (
        Senses::new(config.clone(), probing, wake.clone()),
        Controller::new(config.own_topics(), mandate),
    )
}
