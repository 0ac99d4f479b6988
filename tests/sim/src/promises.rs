//! flyball's six promises, checked against the plant's truth. A broken one panics.

use std::collections::{BTreeMap, BTreeSet};

use flyball::{
    control::{gate::WINDOW, headroom::CONSERVATIVE},
    model::{
        BrokerId, Decision, Gate, Limit, Node, Order, Partition, Policy, Reason, ReplicaList, Side,
        Write,
    },
    state::{
        View,
        claims::{LimitClaim, ListClaim, is_signed},
    },
    units::Rate,
};
use itertools::Itertools;

use crate::{
    Seconds,
    plant::{Cluster, Plant},
    sidecar::{Effect, PROBE_TOPIC, Reach},
};

/// "A few seconds": how long flyball has to put right what something else caused.
const GRACE: Seconds = 5.0;
/// How long after its last probe flyball may still act on what that said.
const AFTERGLOW: Seconds = 7.0;
const LEAST_GAIN: Rate = Rate::mb_per_second(1.0);

#[derive(Default)]
pub struct Promises {
    /// The partitions whose moves someone else cancelled.
    pub cancelled: BTreeSet<Partition>,
    /// Whether live partitions have had list entries that flyball may not remove. A change of
    /// leader or of ISR can then put a live follower behind a gate, until its window has emptied.
    pub foreign_entries: bool,
    /// The partitions that have been in a move or a plan, whose list entries are flyball's.
    moved: BTreeSet<Partition>,
    /// The last tick at which flyball reached the cluster, and the first since it last did not.
    checked_at: Seconds,
    back_at: Seconds,
    /// A wait that began while flyball was away has to end within the grace of its return.
    inherited_wait: Seconds,
    /// What is amiss now, and since when.
    lapses: BTreeMap<String, Seconds>,
    pub(crate) last_probed: Seconds,
    allowances: BTreeMap<Node, Rate>,
}

impl Promises {
    /// Nothing can be asked of a process that is not running.
    pub(crate) fn pause(&mut self) {
        self.lapses.clear();
        self.allowances.clear();
    }

    pub(crate) fn plan(&mut self, partitions: impl Iterator<Item = Partition>) {
        self.moved.extend(partitions);
    }

    pub(crate) fn check_effect(&self, effect: &Effect, plant: &mut Plant, journal: &View) {
        let now = plant.home.now();
        match effect {
            Effect::Write(cluster, Write::Limit(limit, _)) => {
                let name = LimitClaim::name(cluster, limit);
                let claimed =
                    |scope| matches!(journal.get::<LimitClaim>(scope, &name), Ok(Some(_)));
                assert!(
                    journal.scopes().any(claimed),
                    "promise 1, {now:.1} s: {limit} is not journalled"
                );
            }
            Effect::Write(_, Write::Fetchers(..)) => panic!("no scenario raises fetcher threads"),
            Effect::Write(_, Write::List(topic, side, list)) => {
                let claimed =
                    |scope| matches!(journal.get::<ListClaim>(scope, topic.as_str()), Ok(Some(_)));
                assert!(
                    journal.scopes().any(claimed),
                    "promise 1, {now:.1} s: {topic} is not journalled"
                );
                let others = |list: Option<&ReplicaList>| match list.cloned() {
                    Some(ReplicaList::Entries(mut entries)) => {
                        entries.retain(|entry| {
                            !self.moved.contains(&Partition::new(topic.clone(), entry.0))
                        });
                        (!entries.is_empty()).then_some(ReplicaList::Entries(entries))
                    }
                    all_or_none => all_or_none,
                };
                let before = others(plant.home.configs().lists.get(&(topic.clone(), *side)));
                assert_eq!(
                    before,
                    others(list.as_ref()),
                    "promise 2, {now:.1} s: {side} of {topic}"
                );
            }
            Effect::Order(Order::Reassign { partition, replicas }) => {
                let holders = plant.home.placement(partition).replicas;
                let adds = replicas.iter().any(|broker| !holders.contains(broker));
                let again = adds && self.cancelled.contains(partition);
                assert!(!again, "promise 2, {now:.1} s: the cancelled move of {partition} is back");
            }
            Effect::Order(_) | Effect::Commit(_) => {}
        }
    }

    pub(crate) fn check_tick(
        &mut self,
        plant: &Plant,
        decision: &Decision,
        policy: &Policy,
        reach: Reach,
    ) {
        let (home, now) = (&plant.home, plant.home.now());
        self.moved.extend(home.reassignments().into_keys());
        self.check_not_faster_blind(now, decision);
        check_reasons(now, decision);
        if reach == Reach::Nothing {
            return self.lapses.clear();
        }
        if now - std::mem::replace(&mut self.checked_at, now) > 1.0 {
            self.back_at = now;
        }
        self.foreign_entries |= home.configs().lists.values().any(|list| *list == ReplicaList::All);
        let patience = if self.foreign_entries { GRACE + WINDOW.as_secs_f64() } else { GRACE };
        if now - self.back_at < GRACE {
            self.inherited_wait = home.longest_wait();
        }
        let patience = patience.max(self.inherited_wait);
        assert!(home.longest_wait() <= patience, "promise 4, {now:.1} s: a producer is stalled");
        if let Some((source, mirror)) = &plant.upstream {
            let mute = mirror.longest_mute(source, home);
            assert!(mute <= GRACE, "promise 4, {now:.1} s: the mirror is muted for {mute:.1} s");
        }
        let lapses = unsafe_rates(home, policy.park).into_iter().chain(held_back(home));
        let before = std::mem::take(&mut self.lapses);
        for (lapse, detail) in lapses {
            let since = before.get(&lapse).copied().unwrap_or(now);
            assert!(now - since <= GRACE, "{lapse} from {since:.1} s to {now:.1} s: {detail}");
            self.lapses.insert(lapse, since);
        }
    }

    /// After a clean stop, even parked moves have to go on.
    pub(crate) fn check_left_behind(&self, home: &Cluster) {
        for (limit, value) in own_throttles(home) {
            let now = home.now();
            assert!(value >= LEAST_GAIN, "promise 3, {now:.1} s: {limit:?} is left at {value}");
        }
    }

    fn check_not_faster_blind(&mut self, now: Seconds, decision: &Decision) {
        let steered = |reason: &Reason| ![Reason::Idle, Reason::NoLiveTraffic].contains(reason);
        let allowances = (decision.headroom.iter())
            .filter(|(_, headroom)| steered(&headroom.reason))
            .map(|(node, headroom)| (node.clone(), headroom.allowance));
        let before = std::mem::replace(&mut self.allowances, allowances.collect());
        for (node, allowance) in
            self.allowances.iter().filter(|_| now - self.last_probed > AFTERGLOW)
        {
            let raised =
                before.get(node).is_some_and(|&before| *allowance > before.max(CONSERVATIVE));
            assert!(!raised, "promise 5, {now:.1} s: broker {} speeds up blind", node.broker);
        }
    }
}

fn check_reasons(now: Seconds, decision: &Decision) {
    let wishes = decision.desired.values().flat_map(|desired| &desired.limits);
    for ((_, limit), _) in wishes.filter(|(_, wish)| wish.rate.is_some()) {
        let explained = match limit {
            Limit::Throttle(broker, Gate::Follower) => {
                decision.pacing.get(broker).is_some_and(|pacing| pacing.reason != Reason::Idle)
            }
            Limit::Throttle(..) => !decision.pacing.is_empty() || is_ending(decision),
            Limit::Quota(..) => !decision.flows.is_empty(),
        };
        assert!(explained, "promise 6, {now:.1} s: {limit} has no reason");
    }
}

/// Whether every new replica is in sync, and only Kafka's bookkeeping is left.
fn is_ending(decision: &Decision) -> bool {
    let listings = decision.desired.values().flat_map(|desired| desired.listings.values());
    listings.flatten().all(|&(side, _)| side == Side::Leader)
}

/// The rates on live brokers that flyball wrote.
fn own_throttles(cluster: &Cluster) -> impl Iterator<Item = ((BrokerId, Side), Rate)> {
    itertools::iproduct!(cluster.live_brokers(), Side::ALL).filter_map(|(broker, side)| {
        let value = *cluster.configs().limits.get(&Limit::Throttle(broker, side.gate()))?;
        is_signed(value).then_some(((broker, side), Rate::new(value as f64)))
    })
}

/// What is amiss, and details that may change while it lasts.
type Lapse = (String, String);

/// Parked partitions need no rate until they are let go.
fn unsafe_rates(cluster: &Cluster, parking: bool) -> Vec<Lapse> {
    let lapse = |((broker, side), rate): ((BrokerId, Side), Rate)| {
        let needed = match side {
            Side::Leader if parking => Rate::ZERO,
            Side::Follower if parking => LEAST_GAIN,
            _ => listed_ingest(cluster, broker, side) + LEAST_GAIN,
        };
        (rate < needed).then(|| {
            let lapse = format!("promise 3: {} of broker {broker} is too low", side.gate());
            (lapse, format!("{rate} for {needed}, in {:?}", cluster.reassignments()))
        })
    };
    own_throttles(cluster).filter_map(lapse).collect()
}

/// The live bytes of moving partitions that a gate counts.
fn listed_ingest(cluster: &Cluster, broker: BrokerId, side: Side) -> Rate {
    let moves = cluster.reassignments().into_keys();
    let counted =
        moves.filter(|partition| is_listed(cluster, partition, broker, side)).map(|partition| {
            let placement = cluster.placement(&partition);
            let mut followers = placement
                .replicas
                .iter()
                .filter(|&&it| Some(it) != placement.leader && cluster.is_up(it));
            let copies = match side {
                Side::Leader if placement.leader == Some(broker) => followers.count(),
                Side::Leader => 0,
                Side::Follower => usize::from(followers.contains(&broker)),
            };
            cluster.least_ingest(&partition, GRACE) * copies as f64
        });
    counted.sum()
}

/// The original replicas that a gate keeps out of the ISR by an entry that flyball could remove.
fn held_back(cluster: &Cluster) -> Vec<Lapse> {
    let mut lapses = Vec::new();
    for (partition, moving) in cluster.reassignments() {
        let placement = cluster.placement(&partition);
        let Some(leader) = placement.leader.filter(|_| partition.topic.as_str() != PROBE_TOPIC)
        else {
            continue;
        };
        let named = |broker, side| {
            let list = cluster.configs().lists.get(&(partition.topic.clone(), side));
            list != Some(&ReplicaList::All) && is_listed(cluster, &partition, broker, side)
        };
        let behind = moving.originals().filter(|it| !placement.in_sync.contains(it));
        let held = behind.filter(|&it| named(leader, Side::Leader) || named(it, Side::Follower));
        let lapse = |it| format!("promise 4: {partition} is held back on broker {it}");
        lapses.extend(held.map(|it| (lapse(it), format!("{placement:?}"))));
    }
    lapses
}

fn is_listed(cluster: &Cluster, partition: &Partition, broker: BrokerId, side: Side) -> bool {
    let list = cluster.configs().lists.get(&(partition.topic.clone(), side));
    list.is_some_and(|list| list.covers(partition.index, broker))
}
