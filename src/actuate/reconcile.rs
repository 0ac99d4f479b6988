//! From what should be, what is and what the journal covers, to the next things to do. Pure.
//!
//! One round never writes a setting that the journal does not already cover, and drops a claim
//! only once the setting is seen to be back. So taking a setting over takes two rounds (claim,
//! write), giving it back takes two (write, forget), and a crash between any two loses nothing.

mod fetchers;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use itertools::Itertools;

use crate::{
    model::{
        BrokerId, ClusterId, Desired, Earlier, FETCHER_THREADS, Gate, Limit, Listing, ReplicaList,
        Scope, Settings, Side, Topic, Wish, Write,
    },
    state::{
        Batch, Fault, View,
        claims::{FetcherClaim, LimitClaim, ListClaim, is_signed, signed},
    },
};

#[derive(Clone, Debug, Default)]
pub struct Round {
    /// Can go out at once, in any order.
    pub writes: Vec<(ClusterId, Write)>,
    /// Claims to journal. They count from when they are committed.
    pub claim: Batch,
    /// Claims to drop. They must not be relied on from when their commit starts.
    pub forget: Batch,
    /// Whether the lists of a topic that should have entries could not be read.
    lists_unread: bool,
}

/// One scope's claims.
pub struct Claims {
    scope: Scope,
    /// The cluster that the scope is kept in, which its lists belong to.
    home: ClusterId,
    limits: BTreeMap<(ClusterId, Limit), Arc<LimitClaim>>,
    lists: BTreeMap<Topic, Arc<ListClaim>>,
    fetchers: BTreeMap<BrokerId, Arc<FetcherClaim>>,
    view: View,
}

impl Claims {
    pub fn read(view: &View, scope: &Scope, home: &ClusterId) -> Result<Self, Fault> {
        let limits = view.all::<LimitClaim>(scope)?.into_values();
        let lists = view.all::<ListClaim>(scope)?.into_values();
        let fetchers = view.all::<FetcherClaim>(scope)?.into_values();
        Ok(Self {
            scope: scope.clone(),
            home: home.clone(),
            limits: limits.map(|c| ((c.cluster.clone(), c.limit.clone()), c)).collect(),
            lists: lists.map(|claim| (claim.topic.clone(), claim)).collect(),
            fetchers: fetchers.map(|claim| (claim.broker, claim)).collect(),
            view: view.clone(),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.limits.is_empty() && self.lists.is_empty() && self.fetchers.is_empty()
    }

    pub fn home(&self) -> &ClusterId {
        &self.home
    }

    /// Whether another scope claims this limit too, as when flows that shared a client id part.
    fn is_contested(&self, name: &str) -> bool {
        let mut others = self.view.scopes().filter(|scope| **scope != self.scope);
        others.any(|scope| matches!(self.view.get::<LimitClaim>(scope, name), Ok(Some(_))))
    }

    /// Each claimed setting, in words.
    pub fn describe(&self) -> impl Iterator<Item = String> {
        let lists = self.lists.keys().map(|topic| format!("throttled replicas of topic {topic}"));
        let fetchers = self.fetchers.keys().map(|id| format!("{FETCHER_THREADS} on broker {id}"));
        self.limits.keys().map(|(_, limit)| limit.to_string()).chain(lists).chain(fetchers)
    }

    /// The limits that a round has to read.
    pub fn limits<'a>(
        &'a self,
        desired: &'a Desired,
    ) -> impl Iterator<Item = &'a (ClusterId, Limit)> {
        self.limits.keys().merge(desired.limits.keys()).dedup()
    }

    /// The brokers whose fetcher threads a round has to read.
    pub fn fetching<'a>(&'a self, desired: &'a Desired) -> impl Iterator<Item = BrokerId> + 'a {
        self.fetchers.keys().merge(desired.fetchers.keys()).dedup().copied()
    }

    /// The topics whose lists a round has to read.
    pub fn topics<'a>(&'a self, desired: &'a Desired) -> impl Iterator<Item = &'a Topic> {
        self.lists.keys().merge(desired.listings.keys().map(|partition| &partition.topic)).dedup()
    }
}

/// Settings that could not be read are left for a later round.
pub fn reconcile(
    desired: &Desired,
    found: &BTreeMap<ClusterId, Settings>,
    claims: &Claims,
) -> Round {
    let mut round = Round::default();
    for key @ (cluster, _) in claims.limits(desired) {
        if let Some(settings) = found.get(cluster) {
            round.limit(claims, key, desired.limits.get(key), settings);
        }
    }
    let Some(settings) = found.get(&claims.home) else { return round };
    for (&broker, &found) in &settings.fetchers {
        round.fetchers(claims, broker, desired.fetchers.get(&broker).copied(), found);
    }
    let mut listings = (desired.listings.iter())
        .map(|(partition, listing)| (&partition.topic, (partition.index, listing)))
        .into_grouping_map()
        .collect::<BTreeMap<_, _>>();
    for topic in claims.topics(desired) {
        round.lists(claims, topic, &listings.remove(topic).unwrap_or_default(), settings);
    }
    round
}

impl Round {
    /// Whether moves may be submitted once the writes have succeeded.
    pub fn completes_throttles(&self) -> bool {
        self.claim.is_empty() && !self.lists_unread
    }

    fn limit(
        &mut self,
        claims: &Claims,
        key: &(ClusterId, Limit),
        wish: Option<&Wish>,
        settings: &Settings,
    ) {
        let (cluster, limit) = key;
        let Some(&found) = settings.limits.get(limit) else { return };
        let name = LimitClaim::name(cluster, limit);
        let Some(claim) = claims.limits.get(key) else {
            if let Some(wish) = wish {
                self.claim.put(&claims.scope, &name, &first_claim(key, wish.earlier, found));
            }
            return;
        };
        if let Some(amended) = amend(claim, found, settings, claims) {
            self.claim.put(&claims.scope, &name, &amended);
            return;
        }
        let value = match wish {
            Some(wish) => wish.rate.map_or(found, |rate| Some(signed(rate))),
            None if found.is_none() || found == claim.original => {
                // A broker that has refused its raised threads hides its other settings too.
                if !matches!(limit, Limit::Throttle(on, _) if claims.fetchers.contains_key(on)) {
                    self.forget.delete::<LimitClaim>(&claims.scope, &name);
                }
                return;
            }
            None => {
                // Its heir takes up the original and writes over it, so it would never be seen back.
                if claims.is_contested(&name) {
                    self.forget.delete::<LimitClaim>(&claims.scope, &name);
                }
                claim.original
            }
        };
        if value != found {
            self.writes.push((cluster.clone(), Write::Limit(limit.clone(), value)));
        }
    }

    fn lists(
        &mut self,
        claims: &Claims,
        topic: &Topic,
        wanted: &BTreeMap<i32, &Listing>,
        settings: &Settings,
    ) {
        let nothing = BTreeSet::new();
        let claimed = claims.lists.get(topic).map_or(&nothing, |claim| &claim.partitions);
        let mut in_place = true;
        for side in Side::ALL {
            let Some(found) = settings.lists.get(&(topic.clone(), side)) else {
                self.lists_unread |= !wanted.is_empty();
                return;
            };
            let list = edit(found.as_ref(), side, claimed, wanted);
            if list != *found {
                in_place = false;
                self.writes.push((claims.home.clone(), Write::List(topic.clone(), side, list)));
            }
        }
        let mut record = ListClaim { topic: topic.clone(), partitions: claimed.clone() };
        if wanted.keys().any(|index| !claimed.contains(index)) {
            record.partitions.extend(wanted.keys());
            self.claim.put(&claims.scope, topic.as_str(), &record);
        } else if in_place && wanted.is_empty() {
            self.forget.delete::<ListClaim>(&claims.scope, topic.as_str());
        } else if in_place && wanted.len() < claimed.len() {
            record.partitions = wanted.keys().copied().collect();
            self.forget.put(&claims.scope, topic.as_str(), &record);
        }
    }
}

fn first_claim(key: &(ClusterId, Limit), earlier: Earlier, found: Option<u64>) -> LimitClaim {
    // A signed value is left over from a journal that was lost.
    let found = found.filter(|&value| !is_signed(value));
    let (original, submitted) = match earlier {
        Earlier::AsFound => (found, None),
        Earlier::Seen(seen) => (found.and(seen), None),
        Earlier::Was(original) => (original, found),
    };
    LimitClaim { cluster: key.0.clone(), limit: key.1.clone(), original, submitted }
}

/// The claim as it must be now that someone else has written `found`, if anyone has.
fn amend(
    claim: &LimitClaim,
    found: Option<u64>,
    settings: &Settings,
    claims: &Claims,
) -> Option<LimitClaim> {
    found.filter(|&value| !is_signed(value))?;
    if found == claim.original || found == claim.submitted {
        return None;
    }
    // The stock tool and Cruise Control set both of a broker's rates alike, for a move. Any other
    // change is a person's new setting, to return to at the end.
    let with_a_move = match claim.limit {
        Limit::Throttle(broker, Gate::Leader | Gate::Follower) => Side::ALL.iter().all(|side| {
            let key = (claim.cluster.clone(), Limit::Throttle(broker, side.gate()));
            // The other of the two may have been mended already.
            settings.limits.get(&key.1) == Some(&found)
                || claims.limits.get(&key).is_some_and(|other| other.submitted == found)
        }),
        _ => false,
    };
    Some(match with_a_move {
        true => LimitClaim { submitted: found, ..claim.clone() },
        false => LimitClaim { original: found, ..claim.clone() },
    })
}

/// The list with the claimed partitions' entries as wanted, and everyone else's as they are.
fn edit(
    found: Option<&ReplicaList>,
    side: Side,
    claimed: &BTreeSet<i32>,
    wanted: &BTreeMap<i32, &Listing>,
) -> Option<ReplicaList> {
    let before = match found {
        Some(ReplicaList::All) => return Some(ReplicaList::All),
        Some(ReplicaList::Entries(entries)) => entries,
        None => &BTreeSet::new(),
    };
    let others = before.iter().copied().filter(|(index, _)| !claimed.contains(index));
    let ours = wanted.iter().filter(|(index, _)| claimed.contains(index)).flat_map(|(&i, list)| {
        list.iter().filter(|(of, _)| *of == side).map(move |&(_, broker)| (i, broker))
    });
    let after: BTreeSet<_> = others.chain(ours).collect();
    let emptied = after.is_empty() && (found.is_none() || !claimed.is_empty());
    (!emptied).then_some(ReplicaList::Entries(after))
}

#[cfg(test)]
mod tests;
