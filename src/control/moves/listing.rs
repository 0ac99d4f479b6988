//! Which replicas of a moving partition are on the throttle lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    traffic::Traffic,
    transfer::{Move, Stage},
};
use crate::{
    model::{BrokerId, Listing, Partition, Side},
    units::{Bytes, Rate},
};

/// A replica is let go this long, plus one fetch or two, before it would catch up at [`BRISK`] or less.
const LEAD: (Duration, Bytes) = (Duration::from_millis(500), Bytes::mib(2));
/// A faster copy's gate opens several times a second, so it could not keep a replica out for long.
/// Live traffic would feel a longer stretch more.
const BRISK: Rate = Rate::mb_per_second(4.0);

/// A replica that joins the ISR while listed can be shut out by the follower gate, and then
/// `acks=all` writes wait for it. So one that takes writes runs its last stretch unlisted.
#[derive(Clone, Debug, Default)]
pub struct Listings {
    let_go: BTreeSet<(Partition, BrokerId)>,
}

impl Listings {
    pub fn decide(
        &mut self,
        moves: &[Move],
        traffic: &BTreeMap<BrokerId, Traffic>,
        pace: impl Fn(BrokerId) -> Rate,
    ) -> BTreeMap<Partition, Listing> {
        let was_let_go = std::mem::take(&mut self.let_go);
        // Bounds the bytes that run unthrottled at once, however many small partitions there are.
        let mut unthrottled = BTreeMap::<BrokerId, Bytes>::new();
        let mut listings = BTreeMap::new();
        for moving in moves {
            let mut listing: Listing =
                senders(moving, traffic).map(|b| (Side::Leader, b)).collect();
            for (&to, &left) in &moving.destinations {
                let copies = traffic[&to].sources.values().sum::<usize>().max(1);
                let stretch =
                    ((pace(to) / copies as f64).min(BRISK) + moving.ingest) * LEAD.0 + LEAD.1;
                let replica = (moving.partition.clone(), to);
                // Sizes are read at different instants, so what is left jitters.
                let near = Bytes(stretch.0 * if was_let_go.contains(&replica) { 4 } else { 1 });
                let spent = unthrottled.entry(to).or_default();
                let ending = left.filter(|&left| left <= near && spent.0 <= 4 * stretch.0);
                match ending.filter(|_| moving.live && moving.stage == Stage::Copying) {
                    Some(left) => {
                        *spent += left;
                        self.let_go.insert(replica);
                    }
                    None => _ = listing.insert((Side::Follower, to)),
                }
            }
            // A partition's running move comes before one of its own that is over.
            listings.entry(moving.partition.clone()).or_insert(listing);
        }
        listings
    }
}

/// The leader gate holds back every follower that is out of sync, so a partition with an original
/// replica to bring back is not listed there. Nor is one that must pass a gate shut for parking.
fn senders<'a>(
    moving: &'a Move,
    traffic: &'a BTreeMap<BrokerId, Traffic>,
) -> impl Iterator<Item = BrokerId> + 'a {
    let may_hold = move |broker: &BrokerId| moving.stage == Stage::Parked || !traffic[broker].parks;
    moving.originals.iter().copied().filter(|_| moving.whole).filter(may_hold)
}
