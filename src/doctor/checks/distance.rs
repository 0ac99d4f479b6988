//! What the distance between brokers costs. The way from this machine is taken out, as producers
//! may be nearer.

use std::time::Duration;

use itertools::chain;

use crate::{
    doctor::{
        facts::{
            Site,
            key::{RECEIVE_BUFFER, SEND_BUFFER},
        },
        finding::{Finding, Severity::*},
        measures::Floor,
        producer::USUAL_IN_FLIGHT,
    },
    model::BrokerId,
    units::{Bytes, Rate, show_duration},
};

/// Zones are a few milliseconds apart, and regions tens.
const ANOTHER_REGION: Duration = Duration::from_millis(50);
/// From here on the wait is the network's, and not the brokers' own work.
const LONG_LINK: Duration = Duration::from_millis(15);
const SLOW_COPY: Rate = Rate::mb_per_second(10.0);

pub fn check(site: &Site, objective: Option<Duration>) -> Vec<Finding> {
    let Some(slowest) = site.floors().max_by_key(Floor::replication) else { return Vec::new() };
    let out_of_reach = objective.and_then(|objective| out_of_reach(site, slowest, objective));
    chain!(out_of_reach, cross_region(site, slowest), socket_buffers(site)).collect()
}

fn describe(site: &Site, floor: Floor) -> String {
    let name = |id: BrokerId| match site.topology().rack(id) {
        Some(rack) => format!("broker {id} (rack {rack})"),
        None => format!("broker {id}"),
    };
    let [all, one, wait] = [floor.acks_all, floor.acks_one, floor.replication()].map(show_duration);
    let (leader, follower) = (name(floor.leader), name(floor.follower));
    format!("{leader} waits {wait} for {follower}: acks=all takes {all}, and acks=1 {one}")
}

fn out_of_reach(site: &Site, floor: Floor, objective: Duration) -> Option<Finding> {
    // A record waits for the request being served, and then for all that are in flight.
    let busy = floor.replication() * (USUAL_IN_FLIGHT + 1);
    let (severity, who) = match floor.replication() >= objective {
        true => (Serious, "no acks=all write can meet".to_owned()),
        false if busy > objective => {
            (Warning, format!("a busy producer feels {}, over", show_duration(busy)))
        }
        false => return None,
    };
    let evidence = format!(
        "{}. So {who} the objective of {}",
        describe(site, floor),
        show_duration(objective)
    );
    let fix = format!(
        "pass --latency {}ms, or keep a partition's replicas nearer to each other. A lower \
         min.insync.replicas does not help, as acks=all waits for every in-sync replica",
        (busy.as_millis() * 2).next_multiple_of(10)
    );
    Some(site.finding(severity, "objective-out-of-reach", evidence, fix))
}

fn cross_region(site: &Site, floor: Floor) -> Option<Finding> {
    let evidence = format!("{}. That is the distance between regions", describe(site, floor));
    let fix = "run a cluster in each region and mirror between them with MirrorMaker 2, unless no \
               acknowledged write may be lost with a region";
    (floor.replication() >= ANOTHER_REGION)
        .then(|| site.finding(Warning, "cross-region", evidence, fix))
}

/// TCP carries one buffer in each round trip. A size of -1 lets the kernel grow it.
fn socket_buffers(site: &Site) -> Option<Finding> {
    let ceilings =
        site.floors().filter(|floor| floor.replication() >= LONG_LINK).filter_map(|floor| {
            let ends = [(floor.follower, RECEIVE_BUFFER), (floor.leader, SEND_BUFFER)].into_iter();
            let (size, key) =
                ends.filter_map(|(id, key)| Some((site.broker_value(id, key)?, key))).min()?;
            Some((Bytes(size) / floor.replication(), size, key, floor))
        });
    let (ceiling, size, key, floor) = ceilings.min_by_key(|&(ceiling, ..)| ceiling)?;
    let evidence = format!(
        "{}. With {key}={size}, a fetcher thread copies only about {ceiling}",
        describe(site, floor)
    );
    let fix =
        format!("set {RECEIVE_BUFFER}=-1 and {SEND_BUFFER}=-1 in server.properties, and restart");
    (ceiling < SLOW_COPY).then(|| site.finding(Warning, "socket-buffers", evidence, fix))
}
