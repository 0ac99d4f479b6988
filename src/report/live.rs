//! All that the live page shows. `/live` serves the same as JSON.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Duty, Role, Status,
    glance::Glance,
    history::{History, Span, Timeline},
};
use crate::{
    model::{ClusterId, FlowId, Scope},
    state::View,
};

/// Unless one is asked for, the flows that are worst off get charts.
const FLOWS_CHARTED: usize = 2;

pub type Views = BTreeMap<ClusterId, View>;

/// What the page needs besides the last status.
#[derive(Default)]
pub struct Backdrop {
    pub history: History,
    pub views: Views,
}

/// The query of a request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Options {
    pub span: Span,
    pub flow: Option<FlowId>,
    /// Whether every broker and flow has a row.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub all: bool,
    /// Whether the page stays as it is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub still: bool,
}

#[derive(Serialize)]
pub struct Live {
    pub status: Arc<Status>,
    pub glance: Glance,
    /// The scopes for which this instance stands by.
    pub elsewhere: Vec<Elsewhere>,
    pub brokers: Timeline,
    pub flows: BTreeMap<FlowId, Timeline>,
}

#[derive(Serialize)]
pub struct Elsewhere {
    pub scope: Scope,
    /// Whoever last reported as its owner.
    pub owner: Option<Owner>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Owner {
    pub name: String,
    pub address: Option<String>,
    pub reported_at: Timestamp,
}

impl Live {
    pub fn new(
        status: Arc<Status>,
        Backdrop { history, views }: &Backdrop,
        asked: &Options,
    ) -> Self {
        let charted = match &asked.flow {
            Some(id) => vec![id],
            None => status.flows_by_worry().map(|(id, _)| id).take(FLOWS_CHARTED).collect(),
        };
        let flows = charted.into_iter().filter_map(|id| {
            Some((id.clone(), history.flows.get(id)?.timeline(asked.span, status.at)))
        });
        let standing_by = status.instance.duties.iter().filter(|duty| duty.role == Role::Standby);
        let elsewhere = standing_by.map(|duty| Elsewhere {
            scope: duty.scope.clone(),
            owner: owner(duty, views).filter(|owner| owner.name != status.instance.name),
        });
        Self {
            glance: Glance::of(&status),
            elsewhere: elsewhere.collect(),
            brokers: history.brokers.timeline(asked.span, status.at),
            flows: flows.collect(),
            status,
        }
    }
}

fn owner(Duty { cluster, scope, .. }: &Duty, views: &Views) -> Option<Owner> {
    let holds = |status: &Arc<Status>| status.held_in(cluster).any(|held| held.scope == *scope);
    let status = Status::published(views.get(cluster)?).filter(holds).max_by_key(|it| it.at)?;
    let (name, address) = (status.instance.name.clone(), status.instance.address.clone());
    Some(Owner { name, address, reported_at: status.at })
}
