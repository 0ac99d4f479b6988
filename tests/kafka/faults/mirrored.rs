//! One instance governs a cluster's moves, and two others a flow into it.

use lab::Mode;

use super::*;

const PRODUCER: &[(&str, Option<&str>)] =
    &[("client-id", Some("connector-producer-MirrorSourceConnector-0"))];
const PRODUCE: &str = "producer_byte_rate";

#[test]
fn a_flow_shares_the_budget_of_another_owners_moves_and_outlives_both_clusters_and_its_owner() {
    let two = ClusterSpec::brokers(2).link(Link::Mbit(400));
    let lab = Lab::builder().cluster(ClusterSpec::brokers(1)).cluster(two).start();
    let [source, target] = lab.clusters() else { unreachable!() };
    source.create_topic("events", &[[1]]);
    target.create_topic("A.events", &[[2]]);
    target.create_topic("bulk", &[[1]]);
    target.fill("bulk", 250 * MB);
    let mut mirroring = lab.mirroring(Mode::Dedicated, &[("topics", "events")]);
    let flags = mirroring.flags();
    let govern_flow =
        || command(&lab, &["run", "--latency", "4s"]).args(&flags).listening().start();
    let (first, mover) = (govern_flow(), command(&lab, &["run", "--latency", "5s"]));
    let mover = mover.on(target).listening().start();
    for flyball in [&first, &mover] {
        flyball.wait_until_ready();
        wait_until("it is elected", || has_role(flyball, "active"));
    }
    let second = govern_flow();
    mirroring.start();

    command(&lab, &["limit", "3MB/s", "--for", "10m"]).on(target).succeed();
    target.reassign(&Plan::for_topic("bulk", &[[2]]));
    let of_destination = |name| mover.metrics().get(name, &[("broker", "2")]);
    let allowed = || of_destination("flyball_move_allowed_bytes_per_second");
    wait_until("the move has the whole cap", || allowed() > Some(2.7e6));
    let load = source.produce(LoadSpec::new("events", 100.0).record_bytes(10_000));
    wait_until("the flow's ingest is left to it", || allowed().is_some_and(|rate| rate < 2.1e6));
    becomes(Some(4.0), || of_destination("flyball_broker_objective_seconds"));
    target.cancel_reassignment("bulk", 0);
    load.set_rate(5.0);
    command(&lab, &["resume", "--all"]).on(target).succeed();

    let is_governed = |owner: &Flyball| {
        wait_until("it is the owner", || has_role(owner, "active"));
        let mirrored = target.end_offsets("A.events");
        wait_until("records pass", || target.end_offsets("A.events") > mirrored);
        target.meddle_with_quota(PRODUCER, PRODUCE, None);
        sleep(A_WHILE);
        wait_until("the quota is mended", || target.quota(PRODUCER, PRODUCE).is_some());
    };
    is_governed(&first);
    source.kill(1);
    target.kill(2);
    source.restart(1);
    target.restart(2);
    is_governed(&first);
    first.kill();
    is_governed(&second);

    load.set_rate(0.0);
    wait_until("the flow has caught up", || {
        second.metrics().get("flyball_flow_diagnosis", &[("reason", "caught-up")]).is_some()
    });
    assert!(second.stop().success());
    becomes([[].into(), [].into()], || [source.throttles(), target.throttles()]);
}
