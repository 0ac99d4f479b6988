//! Fetcher threads are raised for the length of a move, and put back however flyball ends.

use lab::{Cluster, ClusterSpec, Lab, Link, MB, Plan, Resource};

use crate::faults::{becomes, crawl, owner};

const THREADS: &str = "num.replica.fetchers";

#[test]
fn a_destinations_threads_are_raised_within_the_bound_and_always_put_back() {
    let lab = Lab::start(ClusterSpec::brokers(2).link(Link::Mbit(400)).setting(THREADS, 2));
    let kafka = lab.cluster();
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 200 * MB);
    let command = |args: &[&str]| lab.flyball(crate::BINARY).args(args).on(kafka);
    let raise = ["--raise-fetchers-to", "16", "--max-rate", "1MB/s"];

    let first = owner(&lab, &raise);
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[2]]));
    becomes([None, Some(4)], || threads(kafka));
    assert!(first.stop().success());
    becomes([None, None], || threads(kafka));

    kafka.set_config(Resource::Broker(2), THREADS, 1);
    let second = owner(&lab, &raise);
    becomes([None, Some(4)], || threads(kafka));
    second.kill();
    assert!(command(&["release"]).succeed().contains("num.replica.fetchers on broker 2"));
    assert_eq!(threads(kafka), [None, Some(1)]);

    kafka.delete_config(Resource::Broker(2), THREADS);
    command(&["resume"]).succeed();
    let third = owner(&lab, &raise);
    becomes([None, Some(4)], || threads(kafka));
    becomes(true, || is_throttled(kafka));
    third.kill();
    // With any more threads, a KRaft broker would come back without its dynamic settings.
    kafka.stop(2);
    kafka.restart(2);
    becomes((true, [None, Some(4)]), || (is_throttled(kafka), threads(kafka)));
    kafka.cancel_reassignment("bulk", 0);
    let _fourth = owner(&lab, &[]);
    becomes([None, None], || threads(kafka));
    becomes([].into(), || kafka.throttles());
}

fn is_throttled(kafka: &Cluster) -> bool {
    kafka.config(Resource::Broker(2), "follower.replication.throttled.rate").is_some()
}

fn threads(kafka: &Cluster) -> [Option<u32>; 2] {
    [1, 2].map(|id| Some(kafka.config(Resource::Broker(id), THREADS)?.parse().unwrap()))
}
