//! The flows that have been found, and which of them are governed as one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Connect, tasks::Task};
use crate::{
    config::{Definition, Properties},
    kafka::Endpoint,
    model::{ClientId, FetchOnly, FlowId, Scope},
    web::Agent,
};

#[derive(Clone, Default)]
pub struct Flows {
    pub found: BTreeMap<FlowId, Found>,
    /// What could not be read. Flows that were found before stay as they were.
    pub troubles: Vec<String>,
    /// The mirror connectors of each Connect that has answered for long enough to be believed.
    pub listed: BTreeMap<String, BTreeSet<FlowId>>,
}

#[derive(Clone)]
pub struct Found {
    pub definition: Arc<Definition>,
    /// `None` in dedicated mode.
    pub connect: Option<Connect>,
    pub(super) agent: Agent,
    pub(super) tasks: Arc<Vec<Task>>,
    pub(super) trouble: Option<String>,
}

impl Flows {
    /// The flows that are governed in a scope.
    pub fn under(&self, scope: &Scope) -> impl Iterator<Item = &FlowId> {
        let flows = self.found.values().map(|found| &found.definition.flow);
        flows.filter(|flow| flow.scope() == *scope).map(|flow| &flow.id)
    }

    pub fn governs(&self, scope: &Scope) -> bool {
        self.under(scope).next().is_some()
    }

    /// Each flow's two clusters, and whether its state is kept there.
    pub fn endpoints(&self) -> impl Iterator<Item = (&Endpoint, bool)> {
        let definitions = self.found.values().map(|found| &found.definition);
        definitions.flat_map(|it| [(&it.source, false), (&it.target, true)])
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.found.contains_key(name)
            || self.found.values().any(|it| it.definition.naming.pair == name)
    }

    pub(super) fn add(&mut self, found: Found) {
        let id = &found.definition.flow.id;
        let first = &self.found.entry(id.clone()).or_insert_with(|| found.clone()).definition;
        if (&first.source, &first.target) != (&found.definition.source, &found.definition.target) {
            self.troubles.push(format!("two flows are called {id}: only the first is governed"));
        }
    }

    /// Flows whose producers a target cannot tell apart must have one owner.
    pub(super) fn unite(&mut self) {
        let mut firsts = Vec::<Arc<Definition>>::new();
        for Found { definition, .. } in self.found.values_mut() {
            let first = firsts.iter().find(|first| {
                first.target.bootstrap == definition.target.bootstrap
                    && first.flow.producer.client_id == definition.flow.producer.client_id
            });
            match first {
                Some(first) => Arc::make_mut(definition).flow.governed_with = first.flow.id.clone(),
                None => firsts.push(definition.clone()),
            }
        }
    }
}

impl Found {
    pub(super) fn new(definition: Definition, connect: Option<Connect>, agent: &Agent) -> Self {
        let (definition, agent) = (Arc::new(definition), agent.clone());
        Self { definition, connect, agent, tasks: Arc::default(), trouble: None }
    }

    /// With no producer quota, if it would throttle one of these heartbeat connectors too.
    pub(super) fn sparing(mut self, beating: &[Properties]) -> Self {
        let Definition { flow, settings, .. } = Arc::make_mut(&mut self.definition);
        let overrides = beating.iter().map(|config| config.get("producer.override.client.id"));
        let mut ids = overrides.filter_map(|id| id.or(settings.producer_client_id.as_ref()));
        if ids.any(|id| flow.producer.client_id == ClientId::Shared(id.trim().into())) {
            flow.fetch_only.get_or_insert(FetchOnly::SharesIdWithHeartbeats);
        }
        self
    }
}
