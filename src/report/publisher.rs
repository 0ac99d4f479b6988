//! Keeps an owner's status in the state topic, where `flyball status` finds it.

use std::{sync::Arc, time::Duration};

use super::{FlowStatus, Latest, Status, Why};
use crate::{
    model::ClusterId,
    state::{Batch, Record, Store},
    units::Reading,
};

pub(super) const IDLE_INTERVAL: Duration = Duration::from_secs(15);

impl Record for Status {
    const KIND: &'static str = "status";
}

/// Publishes in one cluster until the reporter is dropped. A slow write skips ticks, and delays none.
pub async fn publish(store: Store, cluster: ClusterId, mut latest: Latest) {
    let mut published = None;
    while latest.changed().await.is_ok() {
        let status = latest.borrow_and_update().clone();
        if published.as_ref().is_some_and(|published| !is_due(&status, published)) {
            continue;
        }
        let Some(batch) = record(&status.value, &cluster) else { continue };
        match store.write(&batch).await {
            Ok(()) => published = Some(status),
            Err(error) => tracing::debug!(%error, "could not publish the status"),
        }
    }
}

fn is_due(status: &Reading<Arc<Status>>, published: &Reading<Arc<Status>>) -> bool {
    status.value.is_busy()
        || published.value.is_busy()
        || status.value.instance != published.value.instance
        || !status.value.flows.values().map(remarks).eq(published.value.flows.values().map(remarks))
        || status.at.since(published.at) >= IDLE_INTERVAL
}

fn remarks(flow: &FlowStatus) -> (&[Why], bool) {
    (&flow.concerns, flow.boosted_until.is_some())
}

/// One record speaks for all of an instance's scopes in a cluster. It goes under the first of
/// them, which no other instance holds.
pub(super) fn record(status: &Status, cluster: &ClusterId) -> Option<Batch> {
    let scope = status.held_in(cluster).map(|duty| &duty.scope).min()?;
    let mut batch = Batch::default();
    batch.put(scope, "owner", status);
    Some(batch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::Reason,
        report::{Role, example},
        units::Moment,
    };

    #[test]
    fn an_idle_owner_publishes_seldom_but_tells_of_changes_at_once() {
        let at = |second, status: &Status| Reading {
            at: Moment(Duration::from_secs(second)),
            value: Arc::new(status.clone()),
        };
        let busy = example::status(Reason::Steering);
        let idle = Status { instance: busy.instance.clone(), ..Status::default() };
        assert!(is_due(&at(1, &busy), &at(0, &busy)));
        assert!(is_due(&at(1, &idle), &at(0, &busy)));
        assert!(is_due(&at(1, &Status::default()), &at(0, &idle)));
        assert!(!is_due(&at(14, &idle), &at(0, &idle)));
        assert!(is_due(&at(15, &idle), &at(0, &idle)));
    }

    #[test]
    fn only_an_owner_publishes_and_only_where_it_owns() {
        let mut status = example::status(Reason::Steering);
        assert!(record(&status, &"east".into()).is_some());
        assert!(record(&status, &"west".into()).is_none());
        status.instance.duties[0].role = Role::Standby;
        assert!(record(&status, &"east".into()).is_none());
    }
}
