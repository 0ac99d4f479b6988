//! A partition and its replicas. Offsets count bytes.

use std::collections::VecDeque;

use flyball::model::{BrokerId, Partition, Placement, Reassignment};

use crate::Seconds;

pub struct Log {
    pub partition: Partition,
    /// Stays the last leader while the partition is offline.
    pub leader: BrokerId,
    pub replicas: Vec<Replica>,
    pub adding: Vec<BrokerId>,
    pub removing: Vec<BrokerId>,
    pub end: u64,
    pub high_watermark: u64,
    /// The offsets that produce requests wait for, each with its connection.
    pub waiting: VecDeque<(u64, usize)>,
}

pub struct Replica {
    pub broker: BrokerId,
    pub end: u64,
    pub in_isr: bool,
    pub fetcher: Option<usize>,
    pub leader_listed: bool,
    pub follower_listed: bool,
    /// The follower's own view, which is what its gate goes by. Any new leader epoch clears it.
    pub knows_it_is_in_sync: bool,
    /// The leader's view: the offset of the last fetch.
    pub confirmed: u64,
    pub caught_up_at: Seconds,
    /// When the last fetch came, and where the leader's log ended then.
    pub last_fetch: (Seconds, u64),
}

impl Replica {
    pub fn empty(broker: BrokerId) -> Self {
        Self {
            broker,
            end: 0,
            in_isr: false,
            fetcher: None,
            leader_listed: false,
            follower_listed: false,
            knows_it_is_in_sync: false,
            confirmed: 0,
            caught_up_at: 0.0,
            last_fetch: (0.0, u64::MAX),
        }
    }

    pub fn in_sync(broker: BrokerId, end: u64, now: Seconds) -> Self {
        Self { end, confirmed: end, in_isr: true, caught_up_at: now, ..Self::empty(broker) }
    }

    /// `Replica.updateFetchState`.
    pub fn note_fetch(&mut self, now: Seconds, leader_end: u64) {
        self.confirmed = self.end;
        if self.end >= leader_end {
            self.caught_up_at = now;
        } else if self.end >= self.last_fetch.1 {
            self.caught_up_at = self.last_fetch.0;
        }
        self.last_fetch = (now, leader_end);
    }
}

impl Log {
    pub fn replica(&self, broker: BrokerId) -> Option<&Replica> {
        self.replicas.iter().find(|replica| replica.broker == broker)
    }

    pub fn replica_mut(&mut self, broker: BrokerId) -> Option<&mut Replica> {
        self.replicas.iter_mut().find(|replica| replica.broker == broker)
    }

    pub fn size_on(&self, broker: BrokerId) -> Option<u64> {
        self.replica(broker)
            .map(|replica| if broker == self.leader { self.end } else { replica.end })
    }

    pub fn brokers(&self) -> Vec<BrokerId> {
        self.replicas.iter().map(|replica| replica.broker).collect()
    }

    pub fn isr(&self) -> impl Iterator<Item = BrokerId> {
        self.replicas.iter().filter(|replica| replica.in_isr).map(|replica| replica.broker)
    }

    pub fn is_moving(&self) -> bool {
        !self.adding.is_empty() || !self.removing.is_empty()
    }

    pub fn raise_high_watermark(&mut self) {
        let followers = self.replicas.iter().filter(|it| it.in_isr && it.broker != self.leader);
        let replicated = followers.map(|replica| replica.confirmed).fold(self.end, u64::min);
        self.high_watermark = self.high_watermark.max(replicated);
    }

    /// The new leader gets what it lacked for free: that stands for the producers' retries.
    pub fn hand_over(&mut self, leader: BrokerId) {
        let (former, end) = (self.leader, self.end);
        if let Some(replica) = self.replica_mut(former) {
            (replica.end, replica.confirmed) = (end, end);
        }
        self.leader = leader;
    }

    pub fn placement(&self, online: bool) -> Placement {
        Placement {
            leader: online.then_some(self.leader),
            replicas: self.brokers(),
            in_sync: self.isr().collect(),
        }
    }

    pub fn reassignment(&self) -> Option<Reassignment> {
        self.is_moving().then(|| Reassignment {
            replicas: self.brokers(),
            adding: self.adding.clone(),
            removing: self.removing.clone(),
        })
    }
}
