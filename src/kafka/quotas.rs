//! Client quotas.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use kafka_protocol::{
    messages::{
        AlterClientQuotasRequest, ApiKey, DescribeClientQuotasRequest,
        alter_client_quotas_request::{EntityData, EntryData, OpData},
    },
    protocol::StrBytes,
};

use super::{
    Client, Error, Result, Route,
    error::match_up,
    wire::{CLUSTER, text},
};
use crate::model::{EntityName, QuotaEntity, QuotaKind};

const USER: &str = "user";
const CLIENT_ID: &str = "client-id";

/// Byte rates, in bytes a second.
pub type Quotas = BTreeMap<(QuotaEntity, QuotaKind), u64>;

/// The last answer, and when it was asked for.
pub(super) type LastQuotas = tokio::sync::Mutex<Option<(Instant, Result<Arc<Quotas>>)>>;

/// New values by entity. `None` deletes.
pub(super) type QuotaChanges = BTreeMap<QuotaEntity, BTreeMap<QuotaKind, Option<u64>>>;

impl Client {
    /// Every byte-rate quota that is set for a user, a client id or both.
    ///
    /// Callers that come while one request is out share the next.
    pub async fn quotas(&self) -> Result<Arc<Quotas>> {
        let asked = Instant::now();
        let mut last = self.last_quotas.lock().await;
        if let Some((_, quotas)) = last.as_ref().filter(|(sent, _)| *sent > asked) {
            return quotas.clone();
        }
        let sent = Instant::now();
        last.insert((sent, self.describe_quotas().await.map(Arc::new))).1.clone()
    }

    async fn describe_quotas(&self) -> Result<Quotas> {
        let call = ApiKey::DescribeClientQuotas;
        let reply = self.send(Route::Any, &DescribeClientQuotasRequest::default()).await?;
        Error::check(call, reply.error_code, reply.error_message.as_ref(), CLUSTER)?;
        let mut quotas = Quotas::new();
        for entry in reply.entries.unwrap_or_default() {
            let parts = entry.entity.into_iter().map(|part| (part.entity_type, part.entity_name));
            let Some(entity) = entity_from(parts) else { continue };
            for kind in [QuotaKind::Produce, QuotaKind::Fetch] {
                let key = text(kind);
                if let Some(quota) = entry.values.iter().find(|quota| quota.key == key) {
                    quotas.insert((entity.clone(), kind), quota.value as u64);
                }
            }
        }
        Ok(quotas)
    }

    pub(super) async fn alter_quotas(
        &self,
        changes: &QuotaChanges,
    ) -> BTreeMap<QuotaEntity, Result<()>> {
        if changes.is_empty() {
            return BTreeMap::new();
        }
        let call = ApiKey::AlterClientQuotas;
        let entries = changes.iter().map(|(entity, values)| {
            let ops = values.iter().map(|(kind, value)| {
                OpData::default()
                    .with_key(text(kind))
                    .with_value(value.unwrap_or_default() as f64)
                    .with_remove(value.is_none())
            });
            EntryData::default().with_entity(entity_to(entity)).with_ops(ops.collect())
        });
        let request = AlterClientQuotasRequest::default().with_entries(entries.collect());
        let answers = self.send(Route::Any, &request).await.map(|reply| {
            let answers = reply.entries.into_iter().filter_map(|entry| {
                let parts = entry.entity.into_iter();
                let entity = entity_from(parts.map(|part| (part.entity_type, part.entity_name)))?;
                let outcome =
                    Error::check(call, entry.error_code, entry.error_message.as_ref(), &entity);
                Some((entity, outcome))
            });
            answers.collect()
        });
        match_up(call, changes.keys().cloned(), answers)
    }
}

/// `None` for other kinds of entity, such as an IP address.
fn entity_from(parts: impl Iterator<Item = (StrBytes, Option<StrBytes>)>) -> Option<QuotaEntity> {
    let mut entity = QuotaEntity { user: None, client_id: None };
    for (kind, name) in parts {
        let name = name.map_or(EntityName::Default, |name| EntityName::Named(name.to_string()));
        match kind.as_str() {
            USER => entity.user = Some(name),
            CLIENT_ID => entity.client_id = Some(name),
            _ => return None,
        }
    }
    Some(entity)
}

fn entity_to(entity: &QuotaEntity) -> Vec<EntityData> {
    let part = |(kind, name): (&str, &Option<EntityName>)| {
        let name = match name.as_ref()? {
            EntityName::Default => None,
            EntityName::Named(name) => Some(text(name)),
        };
        Some(EntityData::default().with_entity_type(text(kind)).with_entity_name(name))
    };
    [(USER, &entity.user), (CLIENT_ID, &entity.client_id)].into_iter().filter_map(part).collect()
}
