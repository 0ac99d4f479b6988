//! From the workload to demands on the budget, and from the grants to rates and their reasons.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{Agenda, Moves, Room, TICK, Workload, traffic::Traffic, window::Usage};
use crate::{
    control::{
        budget::{Demand, Grant, Rank, Resource},
        gate::WINDOW,
    },
    model::{
        BrokerId, Desired, Earlier, FlatOut, Gate, Headroom, Limit, Node, Pacing, Policy, Reason,
        Scope, Throughput, Wish,
    },
    state::{View, claims::LimitClaim},
    units::Rate,
};

/// Long enough to even out fetches and the pauses between them.
const SMOOTHED: Duration = Duration::from_secs(4);
/// With more copies than this at once, a rate this low that still hurts is the window's fault.
const TOO_WIDE: (usize, Rate) = (2, Rate::mb_per_second(5.0));

/// The most that a broker's moves may take, and who says so.
#[derive(Clone, Debug, PartialEq)]
pub struct Ceiling {
    pub rate: Rate,
    pub reason: Reason,
}

/// Everything that bounds the moves at one tick.
pub struct Bounds<'a> {
    pub policy: &'a Policy,
    pub agenda: &'a Agenda,
    pub view: &'a View,
    pub headroom: &'a BTreeMap<Node, Headroom>,
}

impl Workload {
    /// The gates at which copies are paced, in the order of their demands and grants.
    fn paced(&self) -> impl Iterator<Item = (BrokerId, Gate, &Traffic)> {
        self.traffic.iter().flat_map(|(&broker, traffic)| {
            let gates = traffic.gates.keys().filter(|&&gate| gate != Gate::Leader);
            gates.map(move |&gate| (broker, gate, traffic))
        })
    }
}

impl Moves {
    /// A demand crosses each of its brokers twice: in the allowance that mirrors share, and in
    /// the ceiling that is for moves alone.
    pub fn demands(&self, workload: &Workload, policy: &Policy) -> Vec<Demand> {
        let demand = |(broker, gate, traffic): (BrokerId, Gate, &Traffic)| {
            let sources = traffic.shares().filter(|_| gate == Gate::Follower);
            let shares = sources.chain([(broker, 1.0)]).flat_map(|(broker, share)| {
                [(Resource::Broker(self.node(broker)), share), (Resource::Moves(broker), share)]
            });
            let crossings = (gate == Gate::Follower).then(|| workload.crossings(broker, policy));
            let shares = shares.chain(crossings.into_iter().flatten());
            let floor = traffic.floor(gate);
            Demand { rank: Rank::Move, floor, wanted: Rate::MAX, shares: shares.collect() }
        };
        workload.paced().map(demand).collect()
    }

    pub fn ceilings(&self, workload: &Workload, bounds: &Bounds) -> BTreeMap<BrokerId, Ceiling> {
        let ceiling = |(&broker, traffic): (_, &Traffic)| {
            Some((broker, self.ceiling(broker, traffic.gates.values().copied().sum(), bounds)?))
        };
        workload.traffic.iter().filter_map(ceiling).collect()
    }

    fn ceiling(&self, broker: BrokerId, ingest: Rate, bounds: &Bounds) -> Option<Ceiling> {
        let Bounds { policy, agenda, view, .. } = bounds;
        // The journal also knows of `--additional --throttle`, and of rates from before a restart.
        let mut gates = [Gate::Follower, Gate::Leader].into_iter();
        let journalled = gates.find_map(|gate| self.claim(view, broker, gate)?.submitted);
        let adopted = self.stations[&broker].adoption.as_ref().and_then(|found| found.submitted);
        let submitted = journalled.map(|value| Rate::new(value as f64)).or(adopted);
        let ceilings = [
            (policy.paused.then_some(Rate::ZERO), Reason::Paused),
            (policy.max_rate, Reason::Capped),
            (policy.broker_max_rates.get(&broker).copied(), Reason::Capped),
            (submitted.filter(|_| !policy.has_objective()), Reason::SubmitterCap),
            (agenda.gentle.get(&broker).map(|&rate| rate + ingest), Reason::Gentle),
        ];
        let stated = ceilings.into_iter().filter_map(|(rate, reason)| Some((rate?, reason)));
        stated.min_by_key(|&(rate, _)| rate).map(|(rate, reason)| Ceiling { rate, reason })
    }

    fn claim(&self, view: &View, broker: BrokerId, gate: Gate) -> Option<Arc<LimitClaim>> {
        let name = LimitClaim::name(&self.cluster, &Limit::Throttle(broker, gate));
        view.get(&Scope::Moves, &name).ok()?
    }

    /// `grants` answer [`Moves::demands`], in order.
    pub fn decide(
        &mut self,
        workload: &Workload,
        grants: &[Grant],
        ceilings: &BTreeMap<BrokerId, Ceiling>,
        bounds: &Bounds,
    ) -> (Desired, BTreeMap<BrokerId, Pacing>) {
        let mut granted = BTreeMap::<(BrokerId, Gate), Rate>::new();
        let mut reasons = BTreeMap::new();
        for ((broker, gate, traffic), grant) in workload.paced().zip(grants) {
            granted.insert((broker, gate), grant.rate);
            let reason = self.reason(broker, traffic, grant, ceilings, bounds);
            for (source, share) in traffic.shares().filter(|_| gate == Gate::Follower) {
                *granted.entry((source, Gate::Leader)).or_default() += grant.rate * share;
                if matches!(grant.limited_by, Some(Resource::Moves(_) | Resource::Racks(_))) {
                    reasons.entry(source).or_insert(reason.clone());
                }
            }
            reasons.insert(broker, reason);
        }
        // What runs unlisted is delivered too, and must not make the next stretch longer.
        let allowed = |broker| granted.get(&(broker, Gate::Follower)).copied().unwrap_or_default();
        let pace = |broker| self.stations[&broker].delivered(TICK).min(allowed(broker));
        let listings = self.listings.decide(&workload.moves, &workload.traffic, pace);
        let fetchers = self.destinations.raised(workload, bounds.policy.fetchers);
        let mut desired = Desired { listings, fetchers, ..Desired::default() };
        let mut pacing = BTreeMap::new();
        for (&broker, traffic) in &workload.traffic {
            let granted = |gate| granted.get(&(broker, gate)).copied().unwrap_or_default();
            let headroom = bounds.headroom.get(&self.node(broker));
            for gate in traffic.claimed_gates() {
                let cap = ceilings.get(&broker).map_or(Rate::MAX, |ceiling| ceiling.rate);
                let wish = self.wish(workload, (broker, gate), granted(gate), cap, headroom);
                let limit = Limit::Throttle(broker, gate);
                if let (None, Earlier::Was(original)) =
                    (self.claim(bounds.view, broker, gate), wish.earlier)
                {
                    self.standing.confirm(limit.clone(), original);
                }
                desired.limits.insert((self.cluster.clone(), limit), wish);
            }
            if let Some(headroom) = headroom.filter(|_| traffic.is_active()) {
                let reason = reasons.remove(&broker).unwrap_or_else(|| headroom.reason.clone());
                pacing.insert(broker, self.pace(workload, broker, granted, headroom, reason));
            }
        }
        self.note_rooms(&pacing, bounds);
        (desired, pacing)
    }

    fn wish(
        &mut self,
        workload: &Workload,
        (broker, gate): (BrokerId, Gate),
        granted: Rate,
        cap: Rate,
        headroom: Option<&Headroom>,
    ) -> Wish {
        let traffic = &workload.traffic[&broker];
        let station = self.stations.get_mut(&broker).expect("observed at this tick");
        let earlier = station.adoption.as_ref().map_or(Earlier::AsFound, |a| a.earlier[&gate]);
        if !traffic.gates.contains_key(&gate) {
            return Wish { rate: None, on_stop: None, earlier };
        }
        // A step down shuts a gate for up to a window, which live replicas behind it cannot bear.
        let exposed = gate == Gate::Follower && !traffic.exposed.is_empty();
        let cap = if exposed { Rate::MAX } else { cap };
        let bounded = |rate: Rate| rate.min(cap).max(traffic.floor(gate)) + traffic.overhead(gate);
        let (allowance, proven) =
            headroom.map_or_else(Default::default, |h| (h.allowance, h.proven));
        let wanted = if gate == Gate::Leader { granted.max(allowance) } else { granted };
        station.set_smooth(
            traffic.shares_thread
                && !headroom.and_then(|it| it.flat_out).is_some_and(FlatOut::is_harmless),
        );
        let value = bounded(station.value(workload.now, gate, wanted, traffic));
        let shut = gate == Gate::Leader && traffic.parks;
        let mean = if exposed { station.received(WINDOW) } else { Rate::ZERO };
        let unattended =
            if gate == Gate::Leader { value } else { bounded(proven.min(granted).max(mean)) };
        let unattended = unattended.max(traffic.unattended_floor(gate));
        Wish {
            rate: Some(if shut { Rate::ZERO } else { value }),
            on_stop: (traffic.committed || gate == Gate::LogDir).then_some(unattended),
            earlier,
        }
    }

    fn pace(
        &mut self,
        workload: &Workload,
        broker: BrokerId,
        granted: impl Fn(Gate) -> Rate,
        headroom: &Headroom,
        reason: Reason,
    ) -> Pacing {
        let traffic @ &Traffic { copying, parked, remaining, shares_thread, .. } =
            &workload.traffic[&broker];
        let mut gates = traffic.destinations.keys().chain([&broker]);
        let steady = reason != Reason::Starting && !gates.any(|to| self.stations[to].is_ramping());
        let station = self.stations.get_mut(&broker).expect("observed at this tick");
        let (allowed, delivered) =
            (Gate::ALL.map(&granted).into_iter().sum::<Rate>(), station.delivered(SMOOTHED));
        let inbound = Throughput {
            allowed: allowed.saturating_sub(granted(Gate::Leader)),
            delivered: delivered.saturating_sub(station.sent(SMOOTHED)),
        };
        let &Headroom { burn, flat_out, .. } = headroom;
        let usage = Usage { copying, shares_thread, allowed, delivered, burn, flat_out, steady };
        station.window.adjust(workload.now, &usage);
        let window = station.window.size;
        let floor = Gate::ALL.into_iter().map(|gate| traffic.floor(gate)).max().unwrap_or_default();
        Pacing { copying, parked, window, allowed, delivered, inbound, floor, remaining, reason }
    }

    fn note_rooms(&mut self, pacing: &BTreeMap<BrokerId, Pacing>, bounds: &Bounds) {
        let brokers = bounds.headroom.iter().filter(|(node, _)| node.cluster == self.cluster);
        let rooms = brokers.map(|(&Node { broker, .. }, headroom)| {
            let station = self.stations.get(&broker);
            let room = Room {
                window: station.map_or(1, |station| station.window.size),
                allowed: pacing.get(&broker).map_or(headroom.allowance, |pacing| pacing.allowed),
                delivered: station.map_or(Rate::ZERO, |station| station.delivered(TICK)),
                calm: headroom.burn <= 1.0 || headroom.reason == Reason::External,
                echoing: station.is_some_and(|station| station.echoing),
            };
            (broker, room)
        });
        self.rooms = rooms.collect();
    }

    fn reason(
        &self,
        broker: BrokerId,
        traffic: &Traffic,
        grant: &Grant,
        ceilings: &BTreeMap<BrokerId, Ceiling>,
        bounds: &Bounds,
    ) -> Reason {
        let at_floor = traffic.gates.iter().any(|(&gate, &ingest)| {
            ingest > Rate::ZERO && gate != Gate::Leader && grant.rate <= traffic.floor(gate)
        });
        if self.stations[&broker].echoing && traffic.sources.is_empty() && traffic.shares_thread {
            return Reason::Resting;
        }
        let node = match &grant.limited_by {
            Some(Resource::Moves(capped)) => {
                return match ceilings[capped].reason.clone() {
                    Reason::Capped | Reason::SubmitterCap if at_floor => Reason::CapConflict,
                    reason => reason,
                };
            }
            Some(Resource::Racks(_)) if at_floor => return Reason::CapConflict,
            Some(Resource::Racks(crossing)) => return Reason::RackBudget(crossing.clone()),
            Some(Resource::Broker(node)) => node,
            _ => return Reason::Blind,
        };
        let headroom = &bounds.headroom[node];
        let hurting = headroom.burn > 1.0;
        let too_wide = traffic.unwindowed > TOO_WIDE.0 && !bounds.policy.park;
        match &headroom.reason {
            _ if hurting && at_floor && headroom.reason != Reason::External => {
                Reason::FloorConflict
            }
            Reason::Steering | Reason::Emergency
                if hurting && too_wide && grant.rate < TOO_WIDE.1 =>
            {
                Reason::WindowTooWide
            }
            Reason::Steering | Reason::NotBinding | Reason::NoLiveTraffic
                if node.broker != broker =>
            {
                Reason::Peer(node.broker)
            }
            reason => reason.clone(),
        }
    }

    fn node(&self, broker: BrokerId) -> Node {
        Node { cluster: self.cluster.clone(), broker }
    }
}
