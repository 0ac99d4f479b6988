//! What the moves ask of each broker.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    arrivals::Arrivals,
    transfer::{Move, Stage},
};
use crate::{
    model::{BrokerId, ClusterObservation, Gate, Limit, Partition, Placement, ReplicaList},
    state::claims::is_signed,
    units::{Bytes, Rate},
};

/// What a copy gains on its partition's ingest at the least, so that it ends.
pub const LEAST_GAIN: Rate = Rate::mb_per_second(1.001);
/// Ingest is an estimate, and varies.
const INGEST_MARGIN: f64 = 1.1;
/// That of a few records a second varies by far more than a tenth, and may read as none.
const SPARSE_MARGIN: Rate = Rate::mb_per_second(0.1);

/// Each partition with its leader and its number of replicas, as a change of either is a new epoch.
pub type Exposed = BTreeSet<(Partition, Option<BrokerId>, usize)>;

#[derive(Clone, Debug, Default)]
pub struct Traffic {
    /// The gates that moves pass or may come to pass, with the ingest that each has to outrun.
    pub gates: BTreeMap<Gate, Rate>,
    /// Live bytes that a gate counts although it never holds them back.
    pub overhead: BTreeMap<Gate, Rate>,
    /// The ingest of parked moves, which a gate has to outrun too once they are let go.
    dormant: BTreeMap<Gate, Rate>,
    /// The copies into this broker that are running, by source.
    pub sources: BTreeMap<BrokerId, usize>,
    /// The source of one that is not running yet.
    pub next_source: Option<BrokerId>,
    /// The brokers that it feeds or is to feed, and whether a copy to each is running.
    pub destinations: BTreeMap<BrokerId, bool>,
    /// Whether it holds or is to hold a partition whose move has been submitted.
    pub committed: bool,
    /// Whether live partitions wait behind a copy into this broker, or behind its next.
    pub shares_thread: bool,
    pub copying: usize,
    pub parked: usize,
    /// Whether moves that it leads are parked behind its leader gate.
    pub parks: bool,
    /// The running copies that are not a plan's own.
    pub unwindowed: usize,
    pub remaining: Bytes,
    /// The gates that also serve list entries which are not for a move.
    pub shared: BTreeSet<Gate>,
    /// Those of them that hold a rate of flyball's for copies that have ended. It would go stale.
    pub spent: BTreeSet<Gate>,
    /// The live replicas that those entries put behind its follower gate, and where they lie.
    pub exposed: Exposed,
}

impl Traffic {
    pub fn floor(&self, gate: Gate) -> Rate {
        let above = |&ingest: &Rate| ingest * INGEST_MARGIN + SPARSE_MARGIN + LEAST_GAIN;
        self.gates.get(&gate).map_or(Rate::ZERO, above)
    }

    pub fn overhead(&self, gate: Gate) -> Rate {
        self.overhead.get(&gate).map_or(Rate::ZERO, |&live| live * INGEST_MARGIN)
    }

    /// The floor for when flyball has gone, and nothing is parked any more.
    pub fn unattended_floor(&self, gate: Gate) -> Rate {
        let dormant = self.dormant.get(&gate).map_or(Rate::ZERO, |&ingest| ingest * INGEST_MARGIN);
        self.floor(gate) + dormant + self.overhead(gate)
    }

    /// Whether bytes pass this broker, or are about to.
    pub fn is_active(&self) -> bool {
        !self.destinations.is_empty() || self.receives()
    }

    pub fn receives(&self) -> bool {
        self.gates.contains_key(&Gate::Follower) || self.gates.contains_key(&Gate::LogDir)
    }

    /// How many brokers it is feeding now.
    pub fn fan_out(&self) -> usize {
        self.destinations.values().filter(|&&running| running).count()
    }

    /// Each source's share of what comes in. Every copy gets the same from a fetch.
    pub fn shares(&self) -> impl Iterator<Item = (BrokerId, f64)> {
        let copies = self.sources.values().sum::<usize>() as f64;
        let next = self.next_source.filter(|_| self.sources.is_empty()).map(|next| (next, 1.0));
        self.sources.iter().map(move |(&source, &n)| (source, n as f64 / copies)).chain(next)
    }

    /// Submitters set both replication rates on every broker of a move, so both are cleaned up.
    /// With only one in view, a submitter's rate would be taken for a person's.
    pub fn claimed_gates(&self) -> impl Iterator<Item = Gate> {
        let is_set = |gate: &Gate| *gate != Gate::LogDir || self.gates.contains_key(gate);
        Gate::ALL.into_iter().filter(is_set).filter(|gate| !self.spent.contains(gate))
    }

    fn count(&mut self, moving: &Move, left: Option<Bytes>) {
        self.remaining += left.unwrap_or_default();
        self.copying += usize::from(moving.stage == Stage::Copying);
        self.unwindowed += usize::from(moving.stage == Stage::Copying && !moving.own);
        self.parked += usize::from(moving.stage == Stage::Parked);
    }
}

pub fn tally(
    cluster: &ClusterObservation,
    moves: &[Move],
    shuffling: &BTreeSet<BrokerId>,
    arrivals: &Arrivals,
) -> BTreeMap<BrokerId, Traffic> {
    let mut brokers = BTreeMap::<BrokerId, Traffic>::new();
    for moving in moves {
        tally_move(&mut brokers, moving);
    }
    for &broker in shuffling {
        let replicas = cluster.surveys.get(&broker).map(|survey| survey.value.replicas.values());
        let copied = replicas.into_iter().flatten().filter(|replica| replica.future.is_some());
        let ingest = copied.map(|replica| replica.growth).sum();
        brokers.entry(broker).or_default().gates.insert(Gate::LogDir, ingest);
    }
    let moving = moves.iter().map(|moving| &moving.partition).collect();
    tally_other_entries(&mut brokers, cluster, &moving, arrivals);
    brokers
}

fn tally_move(brokers: &mut BTreeMap<BrokerId, Traffic>, moving: &Move) {
    let running = moving.stage == Stage::Copying;
    let ingest_when = |stage| if moving.stage == stage { moving.ingest } else { Rate::ZERO };
    let (ingest, dormant) = (ingest_when(Stage::Copying), ingest_when(Stage::Parked));
    // Any original replica may come to lead, and then needs a rate at once.
    for &original in &moving.originals {
        brokers.entry(original).or_default().gates.entry(Gate::Leader).or_default();
    }
    for broker in moving.brokers() {
        brokers.entry(broker).or_default().committed |= moving.is_submitted();
    }
    for (&to, &left) in &moving.destinations {
        let destination = brokers.entry(to).or_default();
        *destination.gates.entry(Gate::Follower).or_default() += ingest;
        *destination.dormant.entry(Gate::Follower).or_default() += dormant;
        destination.count(moving, left);
        let Some(from) = moving.source else { continue };
        if running {
            // A running copy outranks one that is only next.
            destination.shares_thread &= !destination.sources.is_empty();
            destination.shares_thread |= moving.shares_thread;
            *destination.sources.entry(from).or_default() += 1;
        } else if destination.next_source.is_none() {
            destination.next_source = Some(from);
            destination.shares_thread |= moving.shares_thread && destination.sources.is_empty();
        }
        let source = brokers.entry(from).or_default();
        *source.gates.entry(Gate::Leader).or_default() += ingest;
        *source.dormant.entry(Gate::Leader).or_default() += dormant;
        source.count(moving, left);
        *source.destinations.entry(to).or_default() |= running;
        source.parks |= moving.stage == Stage::Parked;
    }
    if let Some(source) = moving.source {
        let overhead = brokers.entry(source).or_default().overhead.entry(Gate::Leader);
        *overhead.or_default() += moving.ingest * moving.followers as f64;
    }
}

/// List entries that are not for a move share the brokers' rates, and their live bytes count.
fn tally_other_entries(
    brokers: &mut BTreeMap<BrokerId, Traffic>,
    cluster: &ClusterObservation,
    moving: &BTreeSet<&Partition>,
    arrivals: &Arrivals,
) {
    for entry in other_entries(cluster, moving) {
        let Some(traffic) = brokers.get_mut(&entry.broker) else { continue };
        traffic.shared.insert(entry.gate);
        let rate =
            cluster.layout.value.throttles.limits.get(&Limit::Throttle(entry.broker, entry.gate));
        if !traffic.gates.contains_key(&entry.gate)
            && rate.is_some_and(|it| it.is_some_and(is_signed))
        {
            traffic.spent.insert(entry.gate);
        }
        let is_live = || cluster.leader_replica(&entry.partition).is_some_and(|it| it.live);
        // Were the gate opened at each move's end, the next would end before it closed again.
        let stays = entry.starred || !arrivals.has_just_moved(&entry.partition);
        if entry.gate == Gate::Follower
            && entry.at.in_sync.contains(&entry.broker)
            && stays
            && is_live()
        {
            traffic.exposed.insert((entry.partition, entry.at.leader, entry.at.replicas.len()));
        }
        *traffic.overhead.entry(entry.gate).or_default() += entry.live;
    }
}

pub struct OtherEntry<'a> {
    partition: Partition,
    at: &'a Placement,
    pub broker: BrokerId,
    pub gate: Gate,
    starred: bool,
    live: Rate,
}

/// The listed replicas of partitions that are not moving, and every replica under a `*`.
pub fn other_entries<'a>(
    cluster: &'a ClusterObservation,
    moving: &BTreeSet<&Partition>,
) -> Vec<OtherEntry<'a>> {
    let layout = &cluster.layout.value;
    let is_copy = |partition: &Partition, at: &Placement, broker| {
        let moving = layout.reassignments.get(partition);
        !at.in_sync.contains(&broker) && moving.is_some_and(|it| it.adding.contains(&broker))
    };
    let mut entries = Vec::new();
    for ((topic, side), list) in &layout.throttles.lists {
        let Some((list, placements)) = list.as_ref().zip(layout.topology.topics.get(topic)) else {
            continue;
        };
        for (index, placement) in (0..).zip(placements.iter()) {
            if !placement.replicas.iter().any(|&broker| list.covers(index, broker)) {
                continue;
            }
            let partition = Partition::new(topic.clone(), index);
            let starred = *list == ReplicaList::All;
            if !starred && moving.contains(&partition) {
                continue;
            }
            for &broker in placement.replicas.iter().filter(|&&b| list.covers(index, b)) {
                let copies = match side.gate() {
                    Gate::Leader if placement.leader != Some(broker) => 0,
                    Gate::Leader => placement.in_sync_followers().count(),
                    // A copy's ingest is in its floor. Any other follower has to keep up or catch up.
                    _ if is_copy(&partition, placement, broker) => 0,
                    _ => usize::from(placement.leader != Some(broker)),
                };
                let live = cluster.ingest(&partition) * copies as f64;
                let (partition, gate) = (partition.clone(), side.gate());
                entries.push(OtherEntry { partition, at: placement, broker, gate, starred, live });
            }
        }
    }
    entries
}
