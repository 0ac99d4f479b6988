//! What only an owner reports: the moves' records in the state topic, and the webhook's news.

use std::{collections::BTreeMap, time::Duration};

use futures_util::future::OptionFuture;
use secrecy::SecretString;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Status,
    chronicle::Chronicler,
    live::Views,
    webhook::{Herald, Webhook},
};
use crate::{
    config::Config,
    model::{ClusterId, Scope},
    state::{Batch, Fault, Store},
};

/// How long a clean stop waits for the last record and the last message.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub struct Clerk {
    webhook: Webhook,
    url: Option<SecretString>,
    herald: Herald,
    term: Option<Term>,
}

/// One term as the owner of the moves.
struct Term {
    home: ClusterId,
    store: Store,
    chronicler: Chronicler,
    writing: Option<AbortOnDropHandle<()>>,
}

impl Clerk {
    pub fn start() -> Self {
        Self { webhook: Webhook::start(), url: None, herald: Herald::default(), term: None }
    }

    /// Waits for nothing. It adds to `status` what has been announced, and what stands in its way.
    pub fn attend(
        &mut self,
        status: &mut Status,
        views: &Views,
        stores: &BTreeMap<ClusterId, Store>,
        config: &Config,
    ) {
        self.url.clone_from(&config.webhook_url);
        if let Some(url) = &self.url {
            self.webhook.send(url, self.herald.news(status, views));
            status.announced = self.herald.told();
        }
        let home = status.governs(&Scope::Moves).and_then(|home| stores.get_key_value(home));
        self.term.take_if(|_| home.is_none());
        // Until the cluster has been read, it seems as if nothing were moving.
        let Some((home, store)) = home.filter(|_| status.home_brokers().next().is_some()) else {
            return;
        };
        let term = self.term.get_or_insert_with(|| Term {
            home: home.clone(),
            store: store.clone(),
            chronicler: Chronicler::new(status),
            writing: None,
        });
        term.store = store.clone();
        if let Err(fault) = term.record(status, views) {
            status.instance.alerts.push(format!("moves are not recorded for reports: {fault}"));
        }
    }

    pub async fn finish(self) {
        let Self { webhook, url, mut herald, term } = self;
        let last_words = async {
            // A lone `flyball move` stops on seeing its plan's end, which no tick may have seen.
            if let Some((url, term)) = url.zip(term.as_ref())
                && let Ok(Ok(view)) = term.store.catch_up().await.map(|()| term.store.view())
            {
                webhook.send(&url, herald.plan_ended(&term.home, &view));
            }
            tokio::join!(OptionFuture::from(term.map(Term::finish)), webhook.finish())
        };
        _ = timeout(LAST_WORDS, last_words).await;
    }
}

impl Term {
    /// What a write fails to store is still lacking at the next tick, and is written then.
    fn record(&mut self, status: &Status, views: &Views) -> Result<(), Fault> {
        let Some(view) = views.get(&self.home) else { return Ok(()) };
        self.chronicler.observe(status, view)?;
        self.writing.take_if(|writing| writing.is_finished());
        if self.writing.is_none() {
            let batch = Some(self.chronicler.changes(view, false)?).filter(|it| !it.is_empty());
            let writing = batch.map(|batch| tokio::spawn(write(self.store.clone(), batch)));
            self.writing = writing.map(AbortOnDropHandle::new);
        }
        Ok(())
    }

    async fn finish(self) {
        OptionFuture::from(self.writing).await;
        if let Ok(batch) = self.store.view().and_then(|view| self.chronicler.changes(&view, true)) {
            write(self.store, batch).await;
        }
    }
}

async fn write(store: Store, batch: Batch) {
    if let Err(error) = store.write(&batch).await {
        tracing::debug!(%error, "could not record the move");
    }
}
