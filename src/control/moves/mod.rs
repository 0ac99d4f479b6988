//! Paces a cluster's reassignments.
//!
//! Each tick: [`Moves::observe`] gives a [`Workload`]; its `loads` feed the headroom loops and its
//! `demands` the budget; [`Moves::decide`] turns the grants into lists and rates.

mod adoption;
mod arrivals;
mod earlier;
mod fetchers;
mod listing;
mod pace;
mod park;
mod racks;
mod station;
mod steady;
mod traffic;
mod transfer;
mod window;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use self::{
    adoption::Evidence, arrivals::Arrivals, earlier::StandingRates, fetchers::Destinations,
    listing::Listings, park::Parking, station::Station, steady::SteadyIngest, traffic::Traffic,
    transfer::Move,
};
use itertools::Itertools;

pub use self::{pace::Bounds, transfer::Agenda};
use super::{
    headroom::{CONSERVATIVE, Load},
    plans::Room,
};
use crate::{
    model::{BrokerId, ClusterId, ClusterObservation, Lane, Policy, Scope, Topic, Topology},
    state::{View, claims::LimitClaim},
    units::{Moment, Rate},
};

const TICK: Duration = Duration::from_secs(1);
/// A plan begins with one partition at a time, so its fetches are small.
const OWN_START: Rate = Rate::mb_per_second(6.0);

#[derive(Clone, Debug)]
pub struct Moves {
    cluster: ClusterId,
    probe: Topic,
    /// When this instance began to govern them.
    began: Moment,
    stations: BTreeMap<BrokerId, Station>,
    arrivals: Arrivals,
    standing: StandingRates,
    listings: Listings,
    parking: Parking,
    ingest: SteadyIngest,
    destinations: Destinations,
    rooms: BTreeMap<BrokerId, Room>,
}

/// The governed moves at one tick.
#[derive(Clone, Debug, Default)]
pub struct Workload {
    now: Moment,
    topology: Arc<Topology>,
    moves: Vec<Move>,
    traffic: BTreeMap<BrokerId, Traffic>,
    pub loads: BTreeMap<BrokerId, Load>,
}

impl Workload {
    /// The lanes that copies are running along.
    pub fn lanes(&self) -> BTreeSet<Lane> {
        let lanes = self.traffic.iter().flat_map(|(&to, traffic)| {
            traffic.sources.keys().map(move |&leader| Lane { leader, follower: Some(to) })
        });
        lanes.collect()
    }
}

impl Moves {
    pub fn new(now: Moment, cluster: ClusterId, probe: Topic) -> Self {
        let (stations, arrivals, standing, listings, parking, ingest, rooms) = Default::default();
        Self {
            cluster,
            probe,
            began: now,
            stations,
            arrivals,
            standing,
            listings,
            parking,
            ingest,
            destinations: Destinations::default(),
            rooms,
        }
    }

    pub fn cluster(&self) -> &ClusterId {
        &self.cluster
    }

    pub fn rooms(&self) -> &BTreeMap<BrokerId, Room> {
        &self.rooms
    }

    pub fn observe(
        &mut self,
        now: Moment,
        cluster: &ClusterObservation,
        view: &View,
        agenda: &Agenda,
        policy: &Policy,
    ) -> Workload {
        let mut moves = transfer::governed(cluster, agenda, &self.probe);
        transfer::mark_shared_threads(cluster, &mut moves);
        if policy.park {
            let room = |broker| self.rooms.get(&broker).copied().unwrap_or_default();
            self.parking.park(cluster, &mut moves, room);
        }
        let over = self.arrivals.watch(now, &cluster.layout.value, &moves);
        moves.extend(over.into_iter().filter(|_| !agenda.only_own));
        let mut traffic = traffic::tally(cluster, &moves, &agenda.shuffling, &self.arrivals);
        self.ingest.settle(now, &mut traffic);
        let found = &cluster.layout.value.throttles;
        self.standing.watch(now, found, &traffic);
        let claims = view.all::<LimitClaim>(&Scope::Moves).unwrap_or_default();
        claims.values().for_each(|claim| self.standing.believe(claim));
        let (standing, arrivals) = (&self.standing, &self.arrivals);
        let evidence = Evidence { now, moves: &moves, found, view, standing, arrivals };
        for (&broker, traffic) in &traffic {
            let station = self.stations.entry(broker).or_insert_with(|| Station::new(now));
            if station.adoption.is_none() {
                station.adopt(now, evidence.adoption(broker, traffic), traffic, now == self.began);
            }
        }
        for (&broker, station) in &mut self.stations {
            station.adoption.take_if(|_| !traffic.contains_key(&broker));
            station.record(now, broker, cluster);
        }
        let receivers = traffic.iter().filter(|(_, traffic)| traffic.receives());
        let loaded =
            receivers.flat_map(|(&to, traffic)| traffic.shares().map(|(from, _)| from).chain([to]));
        let loads = loaded.unique().map(|broker| (broker, self.load(broker, &traffic))).collect();
        Workload { now, topology: cluster.layout.value.topology.clone(), moves, traffic, loads }
    }

    fn load(&self, broker: BrokerId, all: &BTreeMap<BrokerId, Traffic>) -> Load {
        let (station, traffic) = (&self.stations[&broker], &all[&broker]);
        // The budget charges a source its share of each destination, whatever it really sends.
        let outbound = traffic.destinations.keys().filter_map(|to| {
            let (_, share) = all[to].shares().find(|&(source, _)| source == broker)?;
            Some((*to, share))
        });
        let running = outbound.chain([(broker, 1.0)]).filter(|(to, _)| !all[to].sources.is_empty());
        let (charged, pressing) = running.fold((Rate::ZERO, Rate::ZERO), |sums, (to, share)| {
            let gate = &self.stations[&to];
            (
                sums.0 + gate.received(TICK) * share,
                sums.1 + gate.pressing().unwrap_or_default() * share,
            )
        });
        // A source that joins a transfer under way would otherwise set it back to the start.
        let peers = traffic.destinations.keys().filter_map(|peer| self.rooms.get(peer));
        let joining = peers
            .map(|room| room.allowed.min(room.delivered * 1.5))
            .max()
            .filter(|&rate| rate > CONSERVATIVE);
        let in_force = station.adoption.as_ref().and_then(|adoption| adoption.in_force);
        let own = traffic.unwindowed == 0 && traffic.parked == 0;
        Load {
            mirrored: None,
            delivered: station.delivered(TICK).max(charged),
            pressing,
            shares_thread: traffic.shares_thread,
            least: traffic::LEAST_GAIN,
            inbound: traffic.receives(),
            reined: own,
            start: in_force.or(own.then_some(OWN_START)).max(joining),
        }
    }
}
