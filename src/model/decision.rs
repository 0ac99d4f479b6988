//! What `control` tells `actuate` and `report`.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use derive_more::{Add, Display, Mul, Sum};
use serde::{Deserialize, Serialize};

use super::{
    BrokerId, ClusterId, Crossing, FetcherBound, FlowId, FlowReport, GroupId, GuardId, GuardReport,
    Limit, Node, Partition, PlanProgress, Reassignments, Scope, Side, Topic,
};
use crate::{
    state::Batch,
    units::{Bytes, Rate},
};

/// The whole desired state, and the reasons for it.
#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// One entry for each scope that could be decided. An empty one means "put everything back".
    pub desired: BTreeMap<Scope, Desired>,
    /// Records to commit before a scope's orders are carried out.
    pub journal: BTreeMap<Scope, Batch>,
    pub headroom: BTreeMap<Node, Headroom>,
    /// Connectors whose `tasks.max` should change.
    pub tasks_max: BTreeMap<FlowId, u32>,
    /// The topics in which a plan expects a change, to be read more often.
    pub awaited: BTreeSet<Topic>,
    /// The clusters in which other instances own scopes too.
    pub company: BTreeMap<ClusterId, Company>,
    /// Records and settings that could not be understood, and so had no effect.
    pub faults: Vec<String>,
    /// When to decide again.
    pub next_in: Duration,
    /// The brokers that take part in a move.
    pub pacing: BTreeMap<BrokerId, Pacing>,
    pub plan: Option<PlanProgress>,
    pub flows: BTreeMap<FlowId, FlowReport>,
}

/// What other instances do in a cluster.
#[derive(Clone, Debug, Default)]
pub struct Company {
    pub busy: bool,
    pub mirror_targets: BTreeSet<Topic>,
}

/// Every setting that one scope should hold. What it held before and is not here is put back.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Desired {
    pub limits: BTreeMap<(ClusterId, Limit), Wish>,
    /// For each moving partition, exactly the list entries it should have.
    pub listings: BTreeMap<Partition, Listing>,
    /// The destinations whose fetcher threads are raised, and the bound for each of their leaders.
    pub fetchers: BTreeMap<BrokerId, FetcherBound>,
    /// To be carried out once the limits and listings are in force.
    pub orders: Vec<Order>,
}

pub type Listing = BTreeSet<(Side, BrokerId)>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Wish {
    /// `None` leaves the value as it is for now, but still puts `earlier` back at the end.
    pub rate: Option<Rate>,
    /// What to leave in force on a clean stop. `None` puts `earlier` back instead.
    pub on_stop: Option<Rate>,
    pub earlier: Earlier,
}

/// The value that a limit returns to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Earlier {
    AsFound,
    /// This was last seen. If another value is found, someone has only just written it.
    Seen(Option<u64>),
    /// The value found came with the move, and replaced this one.
    Was(Option<u64>),
}

impl Desired {
    /// What to leave behind on a clean stop: the running moves, at rates that need no watching.
    pub fn on_stop(&self, running: &Reassignments) -> Self {
        let mut left = Self { orders: Vec::new(), fetchers: BTreeMap::new(), ..self.clone() };
        left.listings.retain(|partition, _| running.contains_key(partition));
        left.limits.retain(|_, wish| {
            wish.rate = wish.on_stop;
            wish.on_stop.is_some()
        });
        left
    }

    /// What to hold while nothing can be decided: the rates in force, but no leader gate that
    /// could keep a move parked or a replica out of the ISR. The follower gates still brake.
    pub fn on_hold(&self) -> Self {
        let mut held = Self { orders: Vec::new(), ..self.clone() };
        for listing in held.listings.values_mut() {
            listing.retain(|&(side, _)| side == Side::Follower);
        }
        for wish in held.limits.values_mut() {
            wish.rate = wish.on_stop.filter(|_| wish.is_shut());
        }
        held
    }

    /// Whether any move is parked, which is safe only while an instance is alive.
    pub fn parks(&self) -> bool {
        self.limits.values().any(Wish::is_shut)
    }
}

impl Wish {
    fn is_shut(&self) -> bool {
        self.rate == Some(Rate::ZERO)
    }
}

/// A step of a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Reassign { partition: Partition, replicas: Vec<BrokerId> },
    Cancel { partition: Partition },
    ElectPreferredLeader { partition: Partition },
    MoveToDir { partition: Partition, broker: BrokerId, dir: String },
}

impl Order {
    pub fn partition(&self) -> &Partition {
        match self {
            Self::Reassign { partition, .. }
            | Self::Cancel { partition }
            | Self::ElectPreferredLeader { partition }
            | Self::MoveToDir { partition, .. } => partition,
        }
    }
}

/// How much background traffic a broker can carry, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Headroom {
    pub objective: Objective,
    /// The estimated p99 of a busy producer. `None` while nothing live is probed.
    pub latency: Option<Duration>,
    /// How fast the 1% budget of slow requests is being spent: 1 uses it exactly.
    pub burn: f64,
    /// `None` until a copy is fast enough to tell.
    pub flat_out: Option<FlatOut>,
    pub allowance: Rate,
    /// The most that was carried for long enough, within the objective, to be left unattended.
    pub proven: Rate,
    pub delivered: Rate,
    /// Live bytes written to this broker.
    pub ingest: Rate,
    pub terms: PidTerms,
    pub reason: Reason,
    pub guards: BTreeMap<GuardId, GuardReport>,
}

/// The share of the way to the objective that latency would go if fetches came back to back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlatOut(pub f64);

impl FlatOut {
    /// Whether no burst, however long, would miss the objective.
    pub fn is_harmless(self) -> bool {
        self.0 < 0.85
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objective {
    pub latency: Duration,
    /// Whether it comes from idle latency and not from the operator.
    pub derived: bool,
}

/// Each term's part in the last step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PidTerms {
    pub p: f64,
    pub i: f64,
    pub d: f64,
}

/// One broker's part in the moves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pacing {
    /// Copies to and from this broker that are running, and that are parked.
    pub copying: usize,
    pub parked: usize,
    pub window: usize,
    pub allowed: Rate,
    pub delivered: Rate,
    /// The part of those that it writes to its disks. Over all brokers, each copy counts once.
    pub inbound: Throughput,
    /// The least that lets the moves finish.
    pub floor: Rate,
    pub remaining: Bytes,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Add, Sum, Mul, Serialize, Deserialize)]
pub struct Throughput {
    pub allowed: Rate,
    pub delivered: Rate,
}

/// Why a rate is what it is. It holds no figures, so it changes only when the story does.
#[derive(Clone, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind", content = "of")]
pub enum Reason {
    #[display("nothing to pace")]
    Idle,
    #[display("finding the safe rate")]
    Starting,
    #[display(
        "pausing, so that a fast copy does not echo into one that live partitions wait behind"
    )]
    Resting,
    #[display("steering by live latency")]
    Steering,
    #[display("no live traffic to protect")]
    NoLiveTraffic,
    #[display("not raised: the limit is not what holds the copy back")]
    NotBinding,
    #[display("cut: live latency is over the objective")]
    Emergency,
    #[display("cut: consumer group {_0} is falling behind")]
    ConsumerLag(GroupId),
    #[display("cut: a replica left the ISR")]
    IsrShrank,
    #[display("live traffic is slow whatever flyball does: the cause is elsewhere")]
    External,
    #[display("no fresh signal: holding, then easing to a conservative rate")]
    Blind,
    #[display("steering by guard {_0}")]
    Guard(GuardId),
    #[display("guard {_0} is over its limit even at the least rate: the cause is elsewhere")]
    GuardExceeded(GuardId),
    #[display("guard {_0} is blind: holding, then easing to a conservative rate")]
    GuardBlind(GuardId),
    #[display("held back by broker {_0}")]
    Peer(BrokerId),
    #[display("at the operator's cap")]
    Capped,
    #[display("at the budget for copies {_0}")]
    RackBudget(Crossing),
    #[display("at the submitter's throttle, as no objective was stated (see --latency)")]
    SubmitterCap,
    #[display("only as fast as the deadline needs")]
    Gentle,
    #[display("paused")]
    Paused,
    #[display("conflict: the objective asks for less than the ingest that the copy must outrun")]
    FloorConflict,
    #[display("conflict: the cap is under the ingest that the copy must outrun, so it is exceeded")]
    CapConflict,
    #[display(
        "no rate can hold the objective with this many partitions copying at once: \
         use --park, or submit the plan with `flyball move`"
    )]
    WindowTooWide,
}
