//! What the KRaft controller and the admin APIs do, and faults.

use std::collections::VecDeque;

use flyball::{
    model::{
        Broker, BrokerId, EntityName, Gate, Limit, Partition, Placement, QuotaKind, Reassignments,
        Side, Topology, Write,
    },
    units::Bytes,
};
use itertools::Itertools;

use super::{
    Cluster, Configs,
    log::{Log, Replica},
};
use crate::Seconds;

/// Reading.
impl Cluster {
    pub fn live_brokers(&self) -> Vec<BrokerId> {
        self.brokers.ids().filter(|&broker| self.is_up(broker)).collect()
    }

    pub fn is_up(&self, broker: BrokerId) -> bool {
        self.brokers[broker].up
    }

    pub fn fetcher_threads(&self, broker: BrokerId) -> u32 {
        self.brokers[broker].fetcher_threads
    }

    pub fn configs(&self) -> &Configs {
        &self.configs
    }

    pub fn placement(&self, partition: &Partition) -> Placement {
        let log = &self.logs[self.log_index[partition]];
        log.placement(self.is_up(log.leader))
    }

    pub fn topology(&self) -> Topology {
        let brokers = self.live_brokers().into_iter().map(|id| (id, Broker::default())).collect();
        let topics = self.log_index.keys().chunk_by(|partition| partition.topic.clone());
        let placements = |(topic, partitions)| {
            (topic, Iterator::map(partitions, |partition| self.placement(partition)).collect())
        };
        Topology { brokers, topics: topics.into_iter().map(placements).collect() }
    }

    pub fn reassignments(&self) -> Reassignments {
        let listed = |log: &Log| log.reassignment().map(|moving| (log.partition.clone(), moving));
        self.logs.iter().filter_map(listed).collect()
    }

    pub fn is_moving(&self) -> bool {
        self.logs.iter().any(Log::is_moving)
    }

    /// The size of each replica that a broker holds.
    pub fn sizes(&self, broker: BrokerId) -> impl Iterator<Item = (&Partition, Bytes)> {
        self.logs.iter().filter_map(move |log| Some((&log.partition, Bytes(log.size_on(broker)?))))
    }

    pub fn size(&self, partition: &Partition, broker: BrokerId) -> Option<Bytes> {
        self.logs[self.log_index[partition]].size_on(broker).map(Bytes)
    }

    pub fn high_watermark(&self, partition: &Partition) -> Bytes {
        Bytes(self.logs[self.log_index[partition]].high_watermark)
    }

    /// Every byte that has been fetched for a replica that was being added.
    pub fn copied(&self) -> Bytes {
        self.copied_by_broker().map(|(_, bytes)| bytes).sum()
    }

    pub fn copied_by_broker(&self) -> impl Iterator<Item = (BrokerId, Bytes)> {
        self.brokers.ids().map(|broker| (broker, Bytes(self.brokers[broker].copied)))
    }
}

/// Writing.
impl Cluster {
    /// Adds partitions to a topic, new or not. Each already holds `size` on all its replicas.
    pub fn add_partitions(
        &mut self,
        topic: &str,
        size: Bytes,
        placements: impl IntoIterator<Item = Vec<BrokerId>>,
    ) -> Vec<Partition> {
        let existing = self.log_index.keys().filter(|it| it.topic.as_str() == topic).count() as i32;
        let add = |(index, brokers): (i32, Vec<BrokerId>)| {
            let (partition, log) = (Partition::new(topic, index), self.logs.len());
            self.log_index.insert(partition.clone(), log);
            self.logs.push(Log {
                partition: partition.clone(),
                leader: brokers[0],
                replicas: brokers
                    .iter()
                    .map(|&it| Replica::in_sync(it, size.0, self.now))
                    .collect(),
                adding: Vec::new(),
                removing: Vec::new(),
                end: size.0,
                high_watermark: size.0,
                waiting: VecDeque::new(),
            });
            self.start_epoch(log);
            partition
        };
        (existing..).zip(placements).map(add).collect()
    }

    /// Returns whether it took effect: a broker's own settings cannot be changed while it is down.
    pub fn write(&mut self, write: &Write) -> bool {
        let Configs { limits, lists } = &mut self.configs;
        match write.clone() {
            Write::Limit(Limit::Throttle(broker, _), _) if !self.brokers[broker].up => {
                return false;
            }
            // The simulated hardware fixes them.
            Write::Fetchers(..) => return false,
            Write::Limit(limit, Some(value)) => drop(limits.insert(limit, value)),
            Write::Limit(limit, None) => drop(limits.remove(&limit)),
            Write::List(topic, side, Some(list)) => drop(lists.insert((topic, side), list)),
            Write::List(topic, side, None) => drop(lists.remove(&(topic, side))),
        }
        match write {
            Write::List(..) => (0..self.logs.len()).for_each(|log| self.apply_lists(log)),
            _ => self.apply_limits(),
        }
        true
    }

    /// A target over a move in flight is compared with the merged replica list, as in KRaft.
    pub fn reassign(&mut self, partition: &Partition, target: &[BrokerId]) {
        let index = self.log_index[partition];
        let log = &mut self.logs[index];
        let current = log.brokers();
        let missing = |these: &[BrokerId], from: &[BrokerId]| {
            these.iter().copied().filter(|broker| !from.contains(broker)).sorted().collect_vec()
        };
        let (adding, removing) = (missing(target, &current), missing(&current, target));
        log.replicas.extend(adding.iter().copied().map(Replica::empty));
        let order = [target, &removing].concat();
        log.replicas.sort_by_key(|replica| order.iter().position(|&it| it == replica.broker));
        for (kept, new) in [(&mut log.adding, adding), (&mut log.removing, removing)] {
            if !new.is_empty() {
                *kept = new;
            }
        }
        self.apply_lists(index);
        self.assign_fetchers(index);
        self.complete_move(index);
    }

    pub fn cancel(&mut self, partition: &Partition) {
        let index = self.log_index[partition];
        self.end_move(index, &self.logs[index].adding.clone());
    }

    pub fn elect_preferred_leader(&mut self, partition: &Partition) {
        let index = self.log_index[partition];
        let log = &mut self.logs[index];
        let Replica { broker, in_isr, .. } = log.replicas[0];
        if in_isr && broker != log.leader {
            log.hand_over(broker);
            self.start_epoch(index);
        }
    }

    pub(super) fn complete_move(&mut self, index: usize) {
        let log = &self.logs[index];
        let stays_in_sync =
            |&broker| log.isr().contains(&broker) && !log.removing.contains(&broker);
        if log.adding.iter().all(stays_in_sync) {
            self.end_move(index, &log.removing.clone());
        }
    }

    fn end_move(&mut self, index: usize, leaving: &[BrokerId]) {
        let log = &mut self.logs[index];
        let Some(heir) = log.isr().find(|broker| !leaving.contains(broker)) else { return };
        if leaving.contains(&log.leader) {
            log.hand_over(heir);
        }
        log.replicas.retain(|replica| !leaving.contains(&replica.broker));
        log.adding.clear();
        log.removing.clear();
        if !leaving.is_empty() {
            self.start_epoch(index);
        }
    }

    fn start_epoch(&mut self, index: usize) {
        for replica in &mut self.logs[index].replicas {
            (replica.knows_it_is_in_sync, replica.caught_up_at) = (false, self.now);
        }
        self.fence_fetches(index);
        self.apply_lists(index);
        self.assign_fetchers(index);
        self.acknowledge(index);
    }

    fn apply_lists(&mut self, index: usize) {
        let Log { partition, replicas, .. } = &mut self.logs[index];
        let lists = Side::ALL.map(|side| self.configs.lists.get(&(partition.topic.clone(), side)));
        for replica in replicas {
            [replica.leader_listed, replica.follower_listed] =
                lists.map(|list| list.is_some_and(|it| it.covers(partition.index, replica.broker)));
        }
    }

    pub(super) fn apply_limits(&mut self) {
        let limits = &self.configs.limits;
        for id in self.brokers.ids() {
            let bound = |gate| limits.get(&Limit::Throttle(id, gate)).copied();
            self.brokers[id].leader_gate.bound = bound(Gate::Leader);
            self.brokers[id].follower_gate.bound = bound(Gate::Follower);
        }
        let quota = |client: &str, wanted: QuotaKind| {
            limits.iter().find_map(|(limit, &value)| match limit {
                Limit::Quota(entity, kind) if *kind == wanted => {
                    matches!(&entity.client_id, Some(EntityName::Named(id)) if id == client)
                        .then_some(value)
                }
                _ => None,
            })
        };
        for connection in &mut self.connections {
            let client = &self.producers[connection.producer.0].client_id;
            connection.bucket.bound = quota(client, QuotaKind::Produce);
        }
        for session in &mut self.sessions {
            let client = &self.consumers[session.consumer.0].client_id;
            session.bucket.bound = quota(client, QuotaKind::Fetch);
        }
    }
}

/// Faults.
impl Cluster {
    /// A controlled shutdown: leaders move and ISRs shrink at once.
    pub fn stop_broker(&mut self, broker: BrokerId) {
        self.brokers[broker].up = false;
        for index in self.logs_on(broker) {
            let log = &mut self.logs[index];
            let heir = log.isr().find(|&other| other != broker);
            if let Some(heir) = heir {
                if log.leader == broker {
                    log.hand_over(heir);
                }
                log.replica_mut(broker).expect("it holds this log").in_isr = false;
            }
            self.start_epoch(index);
        }
    }

    pub fn start_broker(&mut self, id: BrokerId) {
        let broker = &mut self.brokers[id];
        broker.up = true;
        broker.leader_gate.forget();
        broker.follower_gate.forget();
        for index in self.logs_on(id) {
            self.assign_fetchers(index);
            self.acknowledge(index);
        }
    }

    /// Takes a follower out of the ISR, with this much to fetch before it can return.
    pub fn set_back(&mut self, partition: &Partition, follower: BrokerId, behind: Bytes) {
        let index = self.log_index[partition];
        let log = &mut self.logs[index];
        if log.leader != follower
            && let Some(replica) = log.replica_mut(follower)
        {
            replica.end = replica.end.saturating_sub(behind.0);
            (replica.in_isr, replica.knows_it_is_in_sync) = (false, false);
            self.acknowledge(index);
        }
    }

    /// Delays every produce request that a broker serves, for a cause that no throttle cures.
    pub fn make_sluggish(&mut self, broker: BrokerId, delay: Seconds) {
        self.brokers[broker].sluggishness = delay;
    }

    fn logs_on(&self, broker: BrokerId) -> Vec<usize> {
        self.logs.iter().positions(|log| log.replica(broker).is_some()).collect()
    }
}
