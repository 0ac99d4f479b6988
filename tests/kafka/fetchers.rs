//! Fetcher threads are raised for the length of a move, and put back however flyball ends.

use lab::{Cluster, ClusterSpec, Lab, Link, MB, Plan, Resource};

use crate::faults::{becomes, crawl, owner};

const THREADS: &str = "num.replica.fetchers";

#[test]
fn a_destinations_threads_are_raised_within_the_bound_and_always_put_back() {
    let lab = Lab::start(ClusterSpec::brokers(2).link(Link::Mbit(400)));
    let kafka = lab.cluster();
    kafka.create_topic("bulk", &[[1]]);
    kafka.fill("bulk", 200 * MB);
    let command = |args: &[&str]| lab.flyball(crate::BINARY).args(args).on(kafka);
    // Four responses of 10 MiB fit, and eight do not.
    let raise = ["--raise-fetchers-to", "16", "--fetcher-memory", "50MB", "--max-rate", "1MB/s"];

    let first = owner(&lab, &raise);
    crawl(&lab);
    kafka.reassign(&Plan::for_topic("bulk", &[[2]]));
    becomes([None, Some(4)], || threads(kafka));
    assert!(first.stop().success());
    becomes([None, None], || threads(kafka));

    kafka.set_config(Resource::Broker(2), THREADS, 2);
    let second = owner(&lab, &raise);
    becomes([None, Some(4)], || threads(kafka));
    second.kill();
    assert!(command(&["release"]).succeed().contains("num.replica.fetchers on broker 2"));
    assert_eq!(threads(kafka), [None, Some(2)]);

    kafka.delete_config(Resource::Broker(2), THREADS);
    command(&["resume"]).succeed();
    let third = owner(&lab, &raise);
    becomes([None, Some(4)], || threads(kafka));
    third.kill();
    // A KRaft broker that restarts refuses a stored value so far from that in its file.
    kafka.stop(2);
    kafka.restart(2);
    kafka.cancel_reassignment("bulk", 0);
    let _fourth = owner(&lab, &[]);
    becomes([None, None], || threads(kafka));
    becomes([].into(), || kafka.throttles());
}

fn threads(kafka: &Cluster) -> [Option<u32>; 2] {
    [1, 2].map(|id| Some(kafka.config(Resource::Broker(id), THREADS)?.parse().unwrap()))
}
