//! Chooses the entity under which a client's quota takes effect.
//!
//! A broker takes the first quota that it finds, in this order (`DefaultQuotaCallback`): those of
//! the client's user, those of the default user, those of its client id alone. Within each, a
//! named client id comes first. flyball always names the client id, so that Connect's other
//! clients, which have the same user, are never throttled.

use crate::model::{EntityName, QuotaEntity};

#[derive(Debug, PartialEq)]
pub struct Choice {
    pub entity: QuotaEntity,
    /// The quota that would have won over one for the client id alone.
    pub shadow: Option<QuotaEntity>,
}

pub fn choose(
    user: Option<&str>,
    client_id: &str,
    has_quota: impl Fn(&QuotaEntity) -> bool,
) -> Choice {
    let named = |name: &str| EntityName::Named(name.into());
    let of = |user: Option<&EntityName>, client_id| QuotaEntity { user: user.cloned(), client_id };
    for user in user.map(named).into_iter().chain([EntityName::Default]) {
        let entity = of(Some(&user), Some(named(client_id)));
        let wider = [of(Some(&user), Some(EntityName::Default)), of(Some(&user), None)];
        let shadow = wider.into_iter().find(&has_quota);
        if shadow.is_some() || has_quota(&entity) {
            return Choice { entity, shadow };
        }
    }
    Choice { entity: of(None, Some(named(client_id))), shadow: None }
}

/// The entity whose quota a broker applies to a client now.
pub fn in_force(
    user: Option<&str>,
    client_id: &str,
    has_quota: impl Fn(&QuotaEntity) -> bool,
) -> Option<QuotaEntity> {
    let Choice { entity, shadow } = choose(user, client_id, &has_quota);
    let any_client = QuotaEntity { user: None, client_id: Some(EntityName::Default) };
    [Some(entity), shadow, Some(any_client)].into_iter().flatten().find(has_quota)
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    #[test]
    fn the_choice_wins_whatever_other_quotas_there_are() {
        let named = |name: &str| Some(EntityName::Named(name.into()));
        let precedence = [named("mm2"), Some(EntityName::Default), None]
            .into_iter()
            .cartesian_product([named("task"), Some(EntityName::Default), None])
            .map(|(user, client_id)| QuotaEntity { user, client_id })
            .take(8)
            .collect_vec();
        for existing in precedence.iter().powerset() {
            let chosen = choose(Some("mm2"), "task", |entity| existing.contains(&entity)).entity;
            let winner = precedence.iter().find(|&it| *it == chosen || existing.contains(&it));
            assert_eq!(winner, Some(&chosen), "among {existing:?}");
            assert_eq!(chosen.client_id, named("task"));
            let applied = in_force(Some("mm2"), "task", |entity| existing.contains(&entity));
            assert_eq!(applied.as_ref(), existing.first().copied());
        }
    }
}
