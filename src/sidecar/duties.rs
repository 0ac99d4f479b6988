//! The scopes that this instance stands for, and the clusters that they need.

use std::{collections::BTreeMap, sync::Arc};

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::sync::Notify;

use super::{link::Link, office::Office};
use crate::{
    actuate::Clients,
    config::Config,
    kafka::Endpoint,
    model::{ClusterId, Reassignments, Scope},
    state::{Candidate, Store, Terms},
};

#[derive(Debug)]
pub struct Duties {
    config: Arc<Config>,
    candidate: Candidate,
    wake: Arc<Notify>,
    /// Oldest first. They outlast their flows, whose quotas have yet to be put back.
    links: Vec<Link>,
    pub posts: BTreeMap<Scope, Post>,
}

#[derive(Debug)]
pub struct Post {
    pub home: ClusterId,
    /// A dry run has none.
    pub office: Option<Office>,
}

impl Post {
    /// Whether this instance is to decide for the scope, if only to say what it would do.
    pub fn decides(&self) -> bool {
        self.office.as_ref().is_none_or(Office::is_active)
    }
}

impl Duties {
    pub fn new(config: Arc<Config>, candidate: Candidate, wake: Arc<Notify>) -> Self {
        Self { config, candidate, wake, links: Vec::new(), posts: BTreeMap::new() }
    }

    /// A cluster that was never reached is tried again only if it is still named.
    pub fn reconfigure(&mut self, config: Arc<Config>) {
        self.links.retain(|link| link.reached().is_some());
        self.config = config;
    }

    /// Stands for a scope, as soon as the cluster that keeps it has been reached.
    pub fn stand_for(&mut self, scope: Scope, home: &Endpoint, terms: Terms) {
        if let Some(office) = self.posts.get(&scope).and_then(|post| post.office.as_ref()) {
            return office.restate(terms);
        }
        let Some(reached) = self.link(home, true).reached() else { return };
        self.stand_in(scope, reached.client.cluster_id(), reached.store, terms);
    }

    pub fn stand_in(&mut self, scope: Scope, home: &ClusterId, store: Option<Store>, terms: Terms) {
        self.posts.entry(scope.clone()).or_insert_with(|| {
            let store = store.filter(|_| !self.config.dry_run);
            let (candidate, wake) = (self.candidate.clone(), self.wake.clone());
            let office =
                store.map(|store| Office::open(store, home.clone(), scope, candidate, terms, wake));
            Post { home: home.clone(), office }
        });
    }

    /// Starts connecting at the first call.
    pub fn link(&mut self, endpoint: &Endpoint, keeps_state: bool) -> &Link {
        let fits = |link: &Link| link.endpoint == *endpoint && link.keeps_state >= keeps_state;
        let index = self.links.iter().position(fits).unwrap_or_else(|| {
            let (config, wake) = (self.config.clone(), self.wake.clone());
            self.links.push(Link::open(endpoint.clone(), keeps_state, config, wake));
            self.links.len() - 1
        });
        &self.links[index]
    }

    /// Offices hold on to their links. So a link whose credentials no setting has any more takes up
    /// those that have replaced them. `named` says of each endpoint whether it keeps state.
    pub fn renew_links(&mut self, named: &[(&Endpoint, bool)]) {
        for index in 0..self.links.len() {
            let link = &self.links[index];
            if named.iter().any(|(endpoint, _)| **endpoint == link.endpoint) {
                continue;
            }
            let fitting = named.iter().filter(|(endpoint, keeps_state)| {
                endpoint.has_listener_of(&link.endpoint) && *keeps_state >= link.keeps_state
            });
            let is_linked = |endpoint| self.links.iter().any(|link| &link.endpoint == endpoint);
            if let Some((heir, _)) = fitting.min_by_key(|(endpoint, _)| is_linked(*endpoint)) {
                self.links[index].renew(heir);
            }
        }
    }

    pub fn clients(&self) -> Clients {
        let clients = self.links.iter().filter_map(Link::reached).map(|reached| reached.client);
        clients.map(|client| (client.cluster_id().clone(), client)).collect()
    }

    /// Each cluster's first, which is the one that its offices write through.
    pub fn stores(&self) -> BTreeMap<ClusterId, Store> {
        let reached = self.links.iter().rev().filter_map(Link::reached);
        reached.filter_map(|to| Some((to.client.cluster_id().clone(), to.store?))).collect()
    }

    pub fn all_reached(&self) -> bool {
        !self.links.is_empty() && self.links.iter().all(|link| link.reached().is_some())
    }

    pub fn offices(&self) -> impl Iterator<Item = &Office> {
        self.posts.values().filter_map(|post| post.office.as_ref())
    }

    pub fn troubles(&self) -> Vec<String> {
        let offices = self.offices().flat_map(Office::troubles);
        self.links
            .iter()
            .filter_map(Link::trouble)
            .chain(offices)
            .chain(self.stray_feeds())
            .collect_vec()
    }

    /// A misspelt cluster id would otherwise turn guards off without a word.
    fn stray_feeds(&self) -> impl Iterator<Item = String> {
        self.config.feeds.iter().filter_map(|(name, feed)| {
            let id = feed.cluster.as_ref()?;
            (self.all_reached() && !self.clients().contains_key(id))
                .then(|| format!("feed {name} guards nothing: this instance has no cluster {id}"))
        })
    }

    pub async fn resign(self, running: &Reassignments) {
        let offices = self.posts.into_values().filter_map(|post| post.office);
        join_all(offices.map(|office| office.close(running))).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Preference;

    fn login(user: &str, port: u16) -> Endpoint {
        let jaas = format!("M required username={user} password=p;");
        let client = [
            ("security.protocol", "SASL_PLAINTEXT"),
            ("sasl.mechanism", "PLAIN"),
            ("sasl.jaas.config", &jaas),
        ];
        let client = client.map(|(key, value)| (key.into(), value.into())).into();
        Endpoint::from_properties(&client, Some(&format!("127.0.0.1:{port}"))).unwrap()
    }

    /// It never yields, so no link gets to connect.
    #[tokio::test]
    async fn a_link_changes_its_login_only_when_nothing_names_that_any_more() {
        let candidate = Candidate { name: "test".into(), preference: Preference::Fallback };
        let mut duties = Duties::new(Arc::default(), candidate, Arc::default());
        let [ada, bob, cy] = ["ada", "bob", "cy"].map(|user| login(user, 1));
        let elsewhere = login("ada", 2);
        for (named, linked) in [
            (vec![(&ada, true)], vec![&ada]),
            (vec![(&bob, true)], vec![&bob]),
            (vec![(&bob, true), (&cy, true)], vec![&bob, &cy]),
            (vec![(&cy, true), (&ada, true)], vec![&ada, &cy]),
            (vec![(&bob, false), (&elsewhere, true)], vec![&ada, &cy, &bob, &elsewhere]),
        ] {
            duties.renew_links(&named);
            named
                .iter()
                .for_each(|&(endpoint, keeps_state)| _ = duties.link(endpoint, keeps_state));
            assert_eq!(duties.links.iter().map(|link| &link.endpoint).collect_vec(), linked);
        }
    }
}
