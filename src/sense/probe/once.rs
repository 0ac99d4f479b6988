//! Times a cluster once, for `flyball doctor`. The quickest of a few tries is kept: load only
//! ever adds to it.

use std::{collections::BTreeMap, slice, time::Duration};

use futures_util::{StreamExt, stream};
use kafka_protocol::messages::ApiVersionsRequest;

use super::{lane::request, pool::Pool};
use crate::{
    clock,
    kafka::{self, Client, Partial},
    model::{BrokerId, Lane, Layout, Topic},
};

const TRIES: usize = 10;
const LANES_AT_ONCE: usize = 16;

pub async fn round_trip(client: &Client, broker: BrokerId) -> kafka::Result<Duration> {
    let mut connection = client.dedicated(broker).await?;
    let name = || "flyball".into();
    let hello = ApiVersionsRequest::default()
        .with_client_software_name(name())
        .with_client_software_version(name());
    quickest(async || connection.send(&hello).await.map(drop)).await
}

/// Times a write on each lane that the probe topic has a partition for now.
pub async fn floors(
    client: &Client,
    layout: &Layout,
    topic: &Topic,
) -> Partial<BTreeMap<Lane, Duration>> {
    let pool = Pool { topic, layout };
    let lanes = BTreeMap::from_iter(pool.ready().map(|(path, slot)| (path.lane, slot)));
    // A follower that is still fetching an `acks=1` write would hold up the next `acks=all` one.
    let (alone, paired): (Vec<_>, _) = lanes.iter().partition(|(lane, _)| lane.follower.is_none());
    let mut timed = Vec::new();
    for lanes in [paired, alone] {
        let timings = stream::iter(lanes).map(async |(&lane, slot)| {
            let mut connection = client.dedicated(lane.leader).await?;
            let write = async || request(&mut connection, lane, slice::from_ref(slot)).await;
            Ok((lane, quickest(write).await?))
        });
        timed.extend(timings.buffered(LANES_AT_ONCE).collect::<Vec<_>>().await);
    }
    timed.into_iter().collect()
}

async fn quickest(mut attempt: impl AsyncFnMut() -> kafka::Result<()>) -> kafka::Result<Duration> {
    let mut quickest = Duration::MAX;
    for _ in 0..TRIES {
        let sent = clock::now();
        attempt().await?;
        quickest = quickest.min(clock::now().since(sent));
    }
    Ok(quickest)
}
