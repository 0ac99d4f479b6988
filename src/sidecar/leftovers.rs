//! Puts back the quotas of flows that went away while no instance was there to see it.
//!
//! Other deployments may keep their flows in the same state topic. So a flow is taken for deleted
//! only on the word of the Connect that it came from, or when everything is released.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::Notify;

use super::{
    duties::{Duties, Post},
    link::Link,
};
use crate::{
    actuate::{Claims, Clients},
    config::{Config, properties},
    control::{mirrors::Origin, peers::Usage},
    kafka::Endpoint,
    model::{ClusterId, Desired, FlowId, Scope},
    report::Status,
    sense::mirror::{Flows, Found},
    state::{Batch, Fault, Record, Terms, View},
};

/// An idle owner reports twice in this time.
const UNATTENDED: Duration = Duration::from_secs(30);

pub struct Leftovers {
    config: Arc<Config>,
    wake: Arc<Notify>,
    survey: Survey,
    /// Apart from the duties' links, so that a retired cluster does not make the instance unready.
    sources: BTreeMap<FlowId, Result<Link, String>>,
}

/// What the state topics call for.
#[derive(Default)]
struct Survey {
    /// Scopes that have no flow, with the cluster that keeps each.
    adopted: BTreeMap<Scope, ClusterId>,
    /// Flows that are gone, and may have quotas in a cluster that no duty reaches.
    stranded: BTreeMap<FlowId, Arc<Origin>>,
    journal: BTreeMap<Scope, Batch>,
}

/// What a survey goes by, besides the state topics.
pub struct Situation<'a> {
    pub flows: &'a Flows,
    pub released: bool,
    pub reached: BTreeSet<ClusterId>,
    pub now: Timestamp,
}

impl Leftovers {
    pub fn new(config: Arc<Config>, wake: Arc<Notify>) -> Self {
        Self { config, wake, survey: Survey::default(), sources: BTreeMap::new() }
    }

    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.sources.clear();
        self.config = config;
    }

    /// Stands for each abandoned scope until it is empty, and notes where each flow comes from.
    pub fn take_up(
        &mut self,
        duties: &mut Duties,
        views: &BTreeMap<ClusterId, View>,
        situation: &Situation,
    ) {
        let earlier = std::mem::take(&mut self.survey).adopted;
        for (home, view) in views {
            for scope in view.scopes().filter(|scope| **scope != Scope::Moves) {
                // Whoever governs the scope reports a fault in it.
                _ = self.survey.add(home, view, scope, situation);
            }
        }
        for found in situation.flows.found.values() {
            let post = duties.posts.get(&found.definition.flow.scope());
            post.and_then(|post| views.get(&post.home))
                .inspect(|view| self.survey.note(view, found));
        }
        for (scope, home) in &self.survey.adopted {
            duties.stand_in(scope.clone(), home, duties.stores().remove(home), Terms::new());
        }
        duties.posts.retain(|scope, Post { home, .. }| {
            let is_wanted =
                *scope == Scope::Moves || self.has(scope) || situation.flows.governs(scope);
            // Another instance may be waiting for a flow that was taken out of this one's settings.
            let is_put_back = |view| Claims::read(view, scope, home).is_ok_and(|it| it.is_empty());
            is_wanted || !(earlier.contains_key(scope) || views.get(home).is_some_and(is_put_back))
        });

        self.sources.retain(|id, _| self.survey.stranded.contains_key(id));
        for (id, origin) in &self.survey.stranded {
            let open = |source| Link::open(source, false, self.config.clone(), self.wake.clone());
            let link = || source(&self.config, id, origin).map(open);
            self.sources.entry(id.clone()).or_insert_with(link);
        }
    }

    pub fn has(&self, scope: &Scope) -> bool {
        self.survey.adopted.contains_key(scope)
    }

    pub fn take_journal(&mut self, scope: &Scope) -> Batch {
        self.survey.journal.remove(scope).unwrap_or_default()
    }

    pub fn clients(&self) -> Clients {
        let reached = self.sources.values().flatten().filter_map(Link::reached);
        reached.map(|to| (to.client.cluster_id().clone(), to.client)).collect()
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> {
        self.sources.iter().filter_map(|(id, link)| {
            let cause = link.as_ref().map_or_else(|cause| Some(cause.clone()), Link::trouble)?;
            Some(format!("flow {id} is gone, and its source still has quotas for it: {cause}"))
        })
    }
}

/// An address from the state topic is never sent a login.
fn source(config: &Config, id: &FlowId, origin: &Origin) -> Result<Endpoint, String> {
    let own = config.flows.get(id.as_str()).and_then(|flow| flow.source_command_config.as_ref());
    let client = own.map(|path| properties::load(path)).transpose().map_err(|it| it.to_string())?;
    let open_servers = origin.open_source.as_deref().filter(|_| client.is_none());
    Endpoint::from_properties(&client.unwrap_or_default(), open_servers).map_err(|_| {
        format!("give [flows.{:?}] a source-command-config with bootstrap.servers", id.as_str())
    })
}

impl Survey {
    fn note(&mut self, view: &View, found: &Found) {
        let (flow, source) = (&found.definition.flow, &found.definition.source);
        let origin = Origin {
            connect: found.connect.as_ref().map(|connect| connect.location()),
            open_source: source.security.is_open().then(|| source.to_string()),
        };
        let (scope, name) = (flow.scope(), flow.id.as_str());
        if view.get::<Origin>(&scope, name).is_ok_and(|known| known.as_deref() != Some(&origin)) {
            self.journal.entry(scope.clone()).or_default().put(&scope, name, &origin);
        }
    }

    fn add(
        &mut self,
        home: &ClusterId,
        view: &View,
        scope: &Scope,
        situation: &Situation,
    ) -> Result<(), Fault> {
        let Situation { flows, released, reached, .. } = situation;
        let origins = view.all::<Origin>(scope)?.into_iter();
        let mut gone = origins.map(|(name, origin)| (FlowId::from(&*name), origin)).collect_vec();
        gone.retain(|(id, origin)| {
            !flows.found.contains_key(id) && (*released || situation.is_deleted(view, id, origin))
        });
        if gone.is_empty() && !released {
            return Ok(());
        }
        let claims = Claims::read(view, scope, home)?;
        let is_stranded = claims.limits(&Desired::default()).any(|(at, _)| !reached.contains(at));
        let is_abandoned = !flows.governs(scope)
            && match released {
                true => !claims.is_empty(),
                false => gone.iter().any(|(id, _)| Scope::Flow(id.clone()) == *scope),
            };
        if is_abandoned {
            self.adopted.insert(scope.clone(), home.clone());
        }
        if is_stranded {
            self.stranded.extend(gone);
        } else if !released && (claims.is_empty() || !is_abandoned) {
            let journal = self.journal.entry(scope.clone()).or_default();
            gone.iter().for_each(|(id, _)| Origin::forget(journal, scope, id));
            if is_abandoned {
                delete_all::<Status>(journal, view, scope)?;
                delete_all::<Usage>(journal, view, scope)?;
            }
        }
        Ok(())
    }
}

fn delete_all<R: Record>(journal: &mut Batch, view: &View, scope: &Scope) -> Result<(), Fault> {
    view.all::<R>(scope)?.keys().for_each(|name| _ = journal.delete::<R>(scope, name));
    Ok(())
}

impl Situation<'_> {
    /// Two deployments' Connects can have one address, so nobody may be reporting on it either.
    fn is_deleted(&self, view: &View, id: &FlowId, origin: &Origin) -> bool {
        let listed = origin.connect.as_ref().and_then(|connect| self.flows.listed.get(connect));
        let mut fresh = Status::published(view).filter(|status| status.at > self.now - UNATTENDED);
        listed.is_some_and(|names| !names.contains(id))
            && !fresh.any(|status| status.flows.contains_key(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        control::mirrors::Peaks,
        model::{Limit, QuotaEntity, QuotaKind, Reason},
        report::example,
        state::claims::LimitClaim,
    };

    const CONNECT: &str = "http://connect:8083/";

    fn scope() -> Scope {
        Scope::Flow("old".into())
    }

    /// The state of the flow `old`, with a quota in each of these clusters.
    fn state(clusters: &[&str]) -> View {
        let (mut view, mut batch) = (View::default(), Batch::default());
        batch.put(&scope(), "old", &Origin { connect: Some(CONNECT.into()), open_source: None });
        batch.put(&scope(), "old", &Peaks::default());
        for &name in clusters {
            let limit = Limit::Quota(QuotaEntity { user: None, client_id: None }, QuotaKind::Fetch);
            let claim = LimitClaim { cluster: name.into(), limit, original: None, submitted: None };
            batch.put(&scope(), name, &claim);
        }
        view.apply(&batch);
        view
    }

    /// `listed` is a Connect that answers, and its one connector.
    fn survey(view: &View, listed: (&str, &str), released: bool) -> Survey {
        let listed = [(listed.0.into(), [listed.1.into()].into())].into();
        let flows = &Flows { listed, ..Flows::default() };
        let situation =
            Situation { flows, released, reached: ["B".into()].into(), now: Timestamp::UNIX_EPOCH };
        let mut survey = Survey::default();
        survey.add(&"B".into(), view, &scope(), &situation).unwrap();
        survey
    }

    #[test]
    fn only_its_own_connect_or_a_release_gives_a_flow_up() {
        for (listed, released, adopted) in [
            ((CONNECT, "new"), false, true),
            ((CONNECT, "old"), false, false),
            (("http://another:8083/", "new"), false, false),
            (("http://another:8083/", "new"), true, true),
        ] {
            let survey = survey(&state(&["A", "B"]), listed, released);
            assert_eq!([survey.adopted.len(), survey.stranded.len()], [usize::from(adopted); 2]);
            assert!(survey.journal.is_empty());
        }
    }

    #[test]
    fn a_flow_that_someone_reports_on_is_left_to_them() {
        for (age, adopted) in [(UNATTENDED / 2, 0), (UNATTENDED, 1)] {
            let mut status = example::status(Reason::Steering);
            status.at -= age;
            status.flows = status.flows.into_values().map(|flow| ("old".into(), flow)).collect();
            let mut view = state(&["B"]);
            view.apply(Batch::default().put(&Scope::Moves, "owner", &status));
            assert_eq!(survey(&view, (CONNECT, "new"), false).adopted.len(), adopted);
        }
    }

    #[test]
    fn its_records_go_only_after_its_quotas() {
        assert!(survey(&state(&["B"]), (CONNECT, "new"), false).journal.is_empty());
        let mut view = state(&[]);
        view.apply(&survey(&view, (CONNECT, "new"), false).journal[&scope()]);
        assert_eq!(view.scopes().count(), 0);
    }

    #[test]
    fn a_source_that_needs_a_login_is_asked_for() {
        let mut origin = Origin { connect: None, open_source: Some("a:1".into()) };
        let source = |origin: &Origin| source(&Config::default(), &"old".into(), origin);
        assert_eq!(source(&origin), Ok(Endpoint::plaintext("a:1").unwrap()));
        origin.open_source = None;
        assert!(source(&origin).unwrap_err().contains("source-command-config"));
    }
}
