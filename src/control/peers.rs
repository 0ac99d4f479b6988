//! Shares a cluster's budget with the instances that own its other scopes.
//!
//! Each owner journals what it asks of the cluster. Each then makes the same division of its own
//! allowances, under the strictest objective, and takes its own part. An owner that is alone in a
//! cluster writes nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    budget::{Demand, Grant, Rank, Resource},
    mirrors::Load,
};
use crate::{
    model::{BrokerId, ClusterId, Company, Node, Observation, Scope, Topic},
    state::{Batch, Record, View},
    units::{Moment, Rate},
};

const NAME: &str = "owner";
/// How often a record is rewritten, and how long it counts if it is not.
const BUSY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(10));
const IDLE: (Duration, Duration) = (Duration::from_secs(15), Duration::from_secs(45));
/// A record that is this old when first read counts only once it has been rewritten.
const ABANDONED: SignedDuration = SignedDuration::from_mins(5);

/// What one owner asks of a cluster. It is kept under the first scope that it holds there.
#[derive(Debug, Serialize, Deserialize)]
pub struct Usage {
    at: Timestamp,
    latency: Option<Duration>,
    demands: Vec<SharedDemand>,
    loads: BTreeMap<BrokerId, Load>,
    /// The topics that its mirrors write.
    topics: BTreeSet<Topic>,
}

impl Record for Usage {
    const KIND: &'static str = "usage";
}

#[derive(Debug, Serialize, Deserialize)]
struct SharedDemand {
    rank: Rank,
    floor: Rate,
    wanted: Rate,
    brokers: BTreeMap<BrokerId, f64>,
    links: BTreeMap<String, f64>,
}

#[derive(Debug, Default)]
pub struct Peers {
    clusters: BTreeMap<ClusterId, Neighbourhood>,
}

/// This instance's part in one tick.
pub struct Own<'a> {
    pub latency: Option<Duration>,
    pub demands: &'a [Demand],
    pub grants: &'a [Grant],
    pub loads: &'a BTreeMap<Node, Load>,
}

#[derive(Debug, Default)]
struct Neighbourhood {
    held: BTreeSet<Scope>,
    shared: bool,
    /// Each record, and when it was seen to change. No two clocks have to agree.
    heard: BTreeMap<Scope, (Arc<Usage>, Option<Moment>)>,
    others: Vec<Arc<Usage>>,
}

impl Peers {
    pub fn listen(&mut self, observation: &Observation, views: &BTreeMap<ClusterId, View>) {
        self.clusters.retain(|id, _| views.contains_key(id));
        for (id, view) in views {
            let flows = observation.flows.values().filter(|seen| seen.target == *id);
            let moves = (observation.moves.as_ref() == Some(id)).then_some(Scope::Moves);
            let cluster = self.clusters.entry(id.clone()).or_default();
            cluster.held = flows.map(|seen| seen.flow.scope()).chain(moves).collect();
            cluster.listen(observation, view);
        }
    }

    pub fn latency(&self, cluster: &ClusterId) -> Option<Duration> {
        self.clusters.get(cluster)?.others.iter().filter_map(|usage| usage.latency).min()
    }

    /// A broker may repeat.
    pub fn loads(&self) -> impl Iterator<Item = (Node, Load)> {
        self.others().flat_map(|(cluster, usage)| {
            let node = |broker| Node { cluster: cluster.clone(), broker };
            usage.loads.iter().map(move |(&broker, &load)| (node(broker), load))
        })
    }

    pub fn demands(&self) -> impl Iterator<Item = Demand> {
        self.others().flat_map(|(id, usage)| usage.demands.iter().map(|it| it.within(id)))
    }

    pub fn company(&self) -> BTreeMap<ClusterId, Company> {
        let mut company = BTreeMap::<_, Company>::new();
        for (cluster, usage) in self.others() {
            let company = company.entry(cluster.clone()).or_default();
            company.busy |= usage.is_busy();
            company.mirror_targets.extend(usage.topics.iter().cloned());
        }
        company
    }

    /// The records that are due.
    pub fn tell(&self, observation: &Observation, own: &Own) -> Vec<(Scope, Batch)> {
        let due = self.clusters.iter().filter_map(|(id, cluster)| {
            let (scope, mut batch) = (cluster.held.first()?, Batch::default());
            let last = cluster.heard.get(scope);
            if cluster.shared {
                let busy = own.loads.iter().any(|(node, load)| node.cluster == *id && load.busy);
                let current = last.is_some_and(|(usage, at)| {
                    let recent = |at| observation.now.since(at) < usage.rhythm().0;
                    usage.is_busy() == busy && at.is_some_and(recent)
                });
                (!current).then(|| batch.put(scope, NAME, &Usage::of(id, observation, own)))?;
            } else {
                last.map(|_| batch.delete::<Usage>(scope, NAME))?;
            }
            Some((scope.clone(), batch))
        });
        due.collect()
    }

    fn others(&self) -> impl Iterator<Item = (&ClusterId, &Usage)> {
        let clusters = self.clusters.iter();
        clusters.flat_map(|(id, cluster)| cluster.others.iter().map(move |usage| (id, &**usage)))
    }
}

impl Neighbourhood {
    fn listen(&mut self, &Observation { now, wall, .. }: &Observation, view: &View) {
        let earlier = std::mem::take(&mut self.heard);
        (self.shared, self.others) = (false, Vec::new());
        for scope in view.scopes() {
            let theirs = !self.held.contains(scope);
            // A record that cannot be read is for its own scope's owner to report.
            let read = view.get::<Usage>(scope, NAME);
            self.shared |= theirs;
            let Ok(Some(usage)) = read else { continue };
            let at = match earlier.get(scope) {
                Some((known, at)) if known.at == usage.at => *at,
                None if wall.duration_since(usage.at) > ABANDONED => None,
                _ => Some(now),
            };
            if theirs && at.is_some_and(|at| now.since(at) < usage.rhythm().1) {
                self.others.push(usage.clone());
            }
            self.heard.insert(scope.clone(), (usage, at));
        }
    }
}

impl Usage {
    fn of(cluster: &ClusterId, observation: &Observation, own: &Own) -> Self {
        let demands = own.demands.iter().zip(own.grants);
        let demands = demands.map(|(demand, grant)| SharedDemand::new(cluster, demand, grant));
        let loads = own.loads.iter().filter(|(node, _)| node.cluster == *cluster);
        let flows = observation.flows.values().filter(|seen| seen.target == *cluster);
        Self {
            at: observation.wall,
            latency: own.latency,
            demands: demands.filter(|demand| !demand.brokers.is_empty()).collect(),
            loads: loads.map(|(node, &load)| (node.broker, load)).collect(),
            topics: flows.flat_map(|seen| seen.target_topics.iter().cloned()).collect(),
        }
    }

    fn is_busy(&self) -> bool {
        self.loads.values().any(|load| load.busy)
    }

    fn rhythm(&self) -> (Duration, Duration) {
        if self.is_busy() { BUSY } else { IDLE }
    }
}

impl SharedDemand {
    /// Where a limit that others cannot see holds it back, it asks only for what that leaves.
    fn new(cluster: &ClusterId, demand: &Demand, grant: &Grant) -> Self {
        let wanted = match &grant.limited_by {
            Some(Resource::Moves(_)) => grant.rate,
            Some(Resource::Broker(node)) if node.cluster != *cluster => grant.rate,
            _ => demand.wanted,
        };
        let (mut brokers, mut links) = (BTreeMap::new(), BTreeMap::new());
        for (resource, &share) in &demand.shares {
            match resource {
                Resource::Broker(node) if node.cluster == *cluster => {
                    brokers.insert(node.broker, share)
                }
                Resource::Link(name) => links.insert(name.clone(), share),
                _ => None,
            };
        }
        Self { rank: demand.rank, floor: demand.floor, wanted, brokers, links }
    }

    fn within(&self, cluster: &ClusterId) -> Demand {
        let node = |broker| Resource::Broker(Node { cluster: cluster.clone(), broker });
        let brokers = self.brokers.iter().map(|(&broker, &share)| (node(broker), share));
        let links = self.links.iter().map(|(name, &share)| (Resource::Link(name.clone()), share));
        let Self { rank, floor, wanted, .. } = *self;
        Demand { rank, floor, wanted, shares: brokers.chain(links).collect() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::control::budget::divide;

    fn node() -> Node {
        Node { cluster: "east".into(), broker: BrokerId(1) }
    }

    fn demand(rank: Rank, wanted: f64) -> Demand {
        let shares = [(Resource::Broker(node()), 1.0)].into();
        Demand { rank, floor: Rate::ZERO, wanted: wanted.into(), shares }
    }

    /// A view in which a flow's owner has said what it asks, by a clock that is an hour fast.
    fn with_flow(wanted: f64) -> View {
        let wall = Timestamp::UNIX_EPOCH + Duration::from_hours(1);
        let own = Own {
            latency: Some(Duration::from_millis(50)),
            demands: &[demand(Rank::Mirror, wanted)],
            grants: &[Grant { rate: wanted.into(), limited_by: None }],
            loads: &[(node(), Load { busy: true, ..Load::default() })].into(),
        };
        let usage = Usage::of(&node().cluster, &Observation { wall, ..Default::default() }, &own);
        let mut view = View::default();
        view.apply(Batch::default().put(&Scope::Flow("A->B".into()), NAME, &usage));
        view
    }

    /// What the moves get of 100 bytes a second, and whether their owner wrote a record.
    fn tick(peers: &mut Peers, view: &mut View, second: u64) -> (f64, bool) {
        let now = Moment(Duration::from_secs(second));
        let (wall, moves) = (Timestamp::UNIX_EPOCH + now.0, Some(node().cluster));
        let observation = Observation { now, wall, moves, ..Observation::default() };
        peers.listen(&observation, &[(node().cluster, view.clone())].into());
        let demands = Vec::from_iter([demand(Rank::Move, 1e9)].into_iter().chain(peers.demands()));
        let grants = &divide(&[(Resource::Broker(node()), 100.0.into())].into(), &demands);
        let own = Own { latency: None, demands: &demands[..1], grants, loads: &BTreeMap::new() };
        let records = peers.tell(&observation, &own);
        records.iter().for_each(|(_, batch)| view.apply(batch));
        (grants[0].rate.bytes_per_second(), !records.is_empty())
    }

    #[test]
    fn another_owners_mirror_comes_first_until_it_falls_silent() {
        let (mut peers, mut view) = (Peers::default(), with_flow(70.0));
        assert_eq!(tick(&mut peers, &mut view, 0), (30.0, true));
        assert_eq!(peers.latency(&node().cluster), Some(Duration::from_millis(50)));
        assert_eq!(tick(&mut peers, &mut view, 1), (30.0, false));
        assert_eq!(tick(&mut peers, &mut view, 10), (100.0, false));
        assert_eq!(peers.latency(&node().cluster), None);
        assert_eq!(tick(&mut peers, &mut view, 16), (100.0, true));
    }

    #[test]
    fn an_old_record_takes_nothing_and_a_lone_owner_writes_nothing() {
        assert_eq!(tick(&mut Peers::default(), &mut with_flow(70.0), 7200).0, 100.0);
        assert_eq!(tick(&mut Peers::default(), &mut View::default(), 0), (100.0, false));
    }
}
