//! One tick: the loads set each broker's headroom, the budget divides it, and the parts decide.

use std::{collections::BTreeMap, time::Duration};

use super::{
    budget::{self, Resource},
    headroom::{ClusterHeadroom, Load},
    mirrors::{self, Mirrors},
    moves::{Agenda, Bounds, Moves, Workload},
    peers::{Own, Peers},
    plans::{PlanStep, Plans, Tick},
};
use crate::{
    model::{BrokerId, ClusterId, Decision, Headroom, Node, Observation, Policy, Reason, Scope},
    plan::OwnTopics,
    state::View,
    units::Rate,
};

const TICK: Duration = Duration::from_secs(1);
/// While a broker copies, its gate is corrected in steps too small to come out as bursts.
const COPYING_TICK: Duration = Duration::from_millis(250);

/// Which moves an instance governs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mandate {
    Everything,
    /// Only the journalled plan's, as a lone `flyball move` does.
    PlanOnly,
}

#[derive(Debug)]
pub struct Controller {
    own: OwnTopics,
    mandate: Mandate,
    headroom: BTreeMap<ClusterId, ClusterHeadroom>,
    /// Present for one term as the owner of the moves scope.
    moves: Option<(Moves, Plans)>,
    mirrors: Mirrors,
    peers: Peers,
}

/// The moves scope halfway through a tick.
struct Moving<'a> {
    view: &'a View,
    step: PlanStep,
    agenda: Agenda,
    workload: Workload,
}

impl Controller {
    pub fn new(own: OwnTopics, mandate: Mandate) -> Self {
        let (headroom, moves, mirrors, peers) = Default::default();
        Self { own, mandate, headroom, moves, mirrors, peers }
    }

    /// `views` has each cluster's state topic, where it can be read.
    pub fn tick(
        &mut self,
        observation: &Observation,
        views: &BTreeMap<ClusterId, View>,
        policy: &Policy,
    ) -> Decision {
        let mut decision = Decision { next_in: TICK, ..Decision::default() };
        let mut policy = policy.clone();
        let moving = self.observe_moves(observation, views, &mut policy, &mut decision.faults);
        self.mirrors.observe(observation, views);
        self.peers.listen(observation, views);
        let mirrored = self.mirrors.loads();
        let workload = moving.as_ref().map(|moving| &moving.workload);
        let headroom = self.headroom(observation, workload, &mirrored, &policy);

        let allowances = headroom.iter().map(|(n, h)| (Resource::Broker(n.clone()), h.allowance));
        let mut capacity: BTreeMap<_, _> = allowances.chain(self.mirrors.links()).collect();
        let mut demands = self.mirrors.demands();
        let flows = demands.len();
        let pacing = moving.as_ref().zip(self.moves.as_mut()).map(|(moving, (moves, _))| {
            let Moving { view, agenda, workload, .. } = moving;
            let bounds = Bounds { policy: &policy, agenda, view, headroom: &headroom };
            let ceilings = moves.ceilings(workload, &bounds);
            capacity.extend(ceilings.iter().map(|(&at, cap)| (Resource::Moves(at), cap.rate)));
            let racks = policy.rack_budgets.iter();
            capacity.extend(racks.map(|(way, &rate)| (Resource::Racks(way.clone()), rate)));
            demands.extend(moves.demands(workload, &policy));
            (moves, workload, ceilings, bounds)
        });
        let own = demands.len();
        demands.extend(self.peers.demands());
        let grants = budget::divide(&capacity, &demands);
        let loads = &with_moves(mirrored, observation.moves.as_ref().zip(workload));
        let own = Own { latency: policy.latency, demands: &demands[..own], grants: &grants, loads };

        let mirrored = self.mirrors.decide(&grants[..flows], &headroom);
        if self.mirrors.is_pacing() {
            decision.next_in = COPYING_TICK;
        }
        (decision.desired, decision.journal) = (mirrored.desired, mirrored.journal);
        (decision.flows, decision.tasks_max) = (mirrored.reports, mirrored.tasks_max);
        if let Some((moves, workload, ceilings, bounds)) = pacing {
            let (desired, pacing) = moves.decide(workload, &grants[flows..], &ceilings, &bounds);
            decision.desired.insert(Scope::Moves, desired);
            decision.pacing = pacing;
        }
        moving.into_iter().for_each(|moving| add_plan(&mut decision, moving.step));
        for (scope, usage) in self.peers.tell(observation, &own) {
            decision.journal.entry(scope).or_default().merge(usage);
        }
        Decision { headroom, company: self.peers.company(), ..decision }
    }

    /// The plan's own limits tighten `policy`.
    fn observe_moves<'a>(
        &mut self,
        observation: &Observation,
        views: &'a BTreeMap<ClusterId, View>,
        policy: &mut Policy,
        faults: &mut Vec<String>,
    ) -> Option<Moving<'a>> {
        let &Observation { now, wall, .. } = observation;
        self.moves.take_if(|(moves, _)| Some(moves.cluster()) != observation.moves.as_ref());
        let home = observation.moves.as_ref()?;
        let (cluster, view) = (observation.clusters.get(home)?, views.get(home)?);
        let (moves, plans) = self.moves.get_or_insert_with(|| {
            (Moves::new(now, home.clone(), self.own.probe.clone()), Plans::new(self.own.clone()))
        });
        let step = plans.step(Tick { now, wall, cluster, view, policy, rooms: moves.rooms() });
        let step = step.inspect_err(|fault| faults.push(fault.to_string())).unwrap_or_default();
        policy.latency = policy.latency.into_iter().chain(step.limits.latency).min();
        policy.max_rate = policy.max_rate.into_iter().chain(step.limits.max_rate).min();
        let agenda = Agenda {
            upcoming: step.upcoming.clone(),
            own: step.partitions.clone(),
            only_own: self.mandate == Mandate::PlanOnly,
            shuffling: step.shifting.keys().copied().collect(),
            gentle: step.limits.gentle.clone(),
        };
        let workload = moves.observe(now, cluster, view, &agenda, policy);
        faults.extend(workload.idle_budgets(policy));
        Some(Moving { view, step, agenda, workload })
    }

    fn headroom(
        &mut self,
        observation: &Observation,
        workload: Option<&Workload>,
        mirrored: &BTreeMap<Node, mirrors::Load>,
        policy: &Policy,
    ) -> BTreeMap<Node, Headroom> {
        self.headroom.retain(|id, _| observation.clusters.contains_key(id));
        let mut shared = mirrored.clone();
        self.peers.loads().for_each(|(node, load)| add(&mut shared, node, load));
        let mut nodes = BTreeMap::new();
        for (id, cluster) in &observation.clusters {
            let moves = workload.filter(|_| observation.moves.as_ref() == Some(id));
            let loads = loads(id, moves, &shared);
            let latency = policy.latency.into_iter().chain(self.peers.latency(id)).min();
            let loops = self.headroom.entry(id.clone()).or_default();
            let policy = Policy { latency, ..policy.clone() };
            let copying = moves.map(Workload::lanes).unwrap_or_default();
            for (broker, headroom) in loops.tick(observation.now, cluster, &loads, copying, &policy)
            {
                nodes.insert(Node { cluster: id.clone(), broker }, headroom);
            }
        }
        for node in shared.keys() {
            let is_home = observation.moves.as_ref() == Some(&node.cluster);
            nodes
                .get_mut(node)
                .into_iter()
                .for_each(|it| cap(it, policy, is_home.then_some(node.broker)));
        }
        nodes
    }
}

/// A mirror that keeps up loads a broker only in that it shares the allowance with others.
fn loads(
    cluster: &ClusterId,
    moves: Option<&Workload>,
    shared: &BTreeMap<Node, mirrors::Load>,
) -> BTreeMap<BrokerId, Load> {
    let mut loads = moves.map(|moves| moves.loads.clone()).unwrap_or_default();
    for (node, mirrored) in shared {
        if node.cluster == *cluster && (mirrored.busy || loads.contains_key(&node.broker)) {
            let load = loads.entry(node.broker).or_default();
            load.delivered += mirrored.delivered;
            load.mirrored = mirrored.busy.then_some(mirrored.delivered);
            load.inbound |= mirrored.inbound;
        }
    }
    loads
}

/// All of this instance's loads, as other instances are to count them.
fn with_moves(
    mut loads: BTreeMap<Node, mirrors::Load>,
    moves: Option<(&ClusterId, &Workload)>,
) -> BTreeMap<Node, mirrors::Load> {
    let Some((cluster, workload)) = moves else { return loads };
    for (&broker, &Load { delivered, inbound, .. }) in &workload.loads {
        let node = Node { cluster: cluster.clone(), broker };
        add(&mut loads, node, mirrors::Load { delivered, inbound, busy: true });
    }
    loads
}

fn add(loads: &mut BTreeMap<Node, mirrors::Load>, node: Node, more: mirrors::Load) {
    let load = loads.entry(node).or_default();
    load.delivered += more.delivered;
    load.inbound |= more.inbound;
    load.busy |= more.busy;
}

/// Where a mirror passes, the operator's caps bound the whole allowance, and not only the moves.
fn cap(headroom: &mut Headroom, policy: &Policy, home_broker: Option<BrokerId>) {
    let own = home_broker.and_then(|broker| policy.broker_max_rates.get(&broker).copied());
    let (cap, reason) = match policy.paused {
        true => (Rate::ZERO, Reason::Paused),
        false => {
            (own.into_iter().chain(policy.max_rate).fold(Rate::MAX, Rate::min), Reason::Capped)
        }
    };
    headroom.proven = headroom.proven.min(cap);
    if cap < headroom.allowance {
        (headroom.allowance, headroom.reason) = (cap, reason);
    }
}

fn add_plan(decision: &mut Decision, step: PlanStep) {
    let copying = (!decision.pacing.is_empty()).then_some(COPYING_TICK);
    decision.next_in =
        step.wake_in.into_iter().chain(copying).fold(decision.next_in, Duration::min);
    decision.desired.entry(Scope::Moves).or_default().orders = step.orders;
    decision.journal.insert(Scope::Moves, step.batch);
    decision.awaited = step.partitions.into_iter().map(|partition| partition.topic).collect();
    decision.plan = step.progress;
}
