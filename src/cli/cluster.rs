//! What the operator's commands share: a cluster's state topic, which they never create.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use jiff::Timestamp;

use super::{Failure, print};
use crate::{
    config::Config,
    kafka::{Client, Endpoint},
    model::{Override, Scope},
    state::{Batch, Error, Roster, Store, View},
};

pub struct Cluster {
    pub client: Client,
    pub store: Store,
    dry_run: bool,
}

impl Cluster {
    pub async fn open(config: &Config) -> Result<Self, Failure> {
        Self::open_at(config.endpoint()?, config).await
    }

    pub async fn open_at(endpoint: Endpoint, config: &Config) -> Result<Self, Failure> {
        let client = Client::connect(endpoint).await.map_err(Failure::failed)?;
        let store = Store::open(client.clone(), config.state_topic.clone(), false).await;
        Ok(Self { client, store: store.map_err(Failure::failed)?, dry_run: config.dry_run })
    }

    pub fn view(&self) -> Result<View, Failure> {
        self.store.view().map_err(Failure::failed)
    }

    pub fn overrides(&self) -> Result<Vec<Override>, Failure> {
        self.view()?.overrides(Timestamp::now()).map_err(Failure::failed)
    }

    /// Who stands for each scope that has a record. Moves are always listed.
    pub async fn rosters(&self, view: &View) -> Result<BTreeMap<Scope, Roster>, Failure> {
        let roster =
            async |scope: &Scope| self.store.roster(scope).await.map(|r| (scope.clone(), r));
        let rosters = try_join_all(view.scopes().map(roster)).await.map_err(Failure::failed)?;
        Ok([(Scope::Moves, Roster::default())].into_iter().chain(rosters).collect())
    }

    pub async fn impose(&self, set: &Override) -> Result<(), Failure> {
        self.command(Batch::default().impose(set), &set.to_string()).await
    }

    /// Writes an operator's command, says what was `done`, and warns if nobody is there to obey.
    pub async fn command(&self, batch: &Batch, done: &str) -> Result<(), Failure> {
        if self.dry_run {
            return print(format_args!("dry run, so not written: {done}"));
        }
        self.store.write(batch).await.map_err(|error| match error {
            Error::Absent(_) => Failure::failed(format!(
                "{error}: flyball has never run in this cluster, or uses another --state-topic"
            )),
            other => Failure::failed(other),
        })?;
        let rosters = self.rosters(&self.view()?).await;
        if rosters.is_ok_and(|rosters| rosters.values().all(|roster| roster.owner.is_none())) {
            eprintln!("warning: no instance is running, so this has no effect until one starts");
        }
        print(done)
    }
}
