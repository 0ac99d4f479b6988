//! Parts of the cluster, and of the network, fail in the middle of two moves.

use super::*;

#[test]
fn moves_outlive_the_controller_both_of_their_ends_a_rolling_restart_and_a_cut_network() {
    let spec = three_brokers().setting(FOLLOWER_RATE, 66_000_000);
    let lab = with_bulk(spec.setting("broker.session.timeout.ms", 6000), &[[1, 2]; 2]);
    let kafka = lab.cluster();
    kafka.fill("bulk", 100 * MB);
    let flyball = owner(&lab, &[]);
    crawl(&lab);
    kafka.reassign(&Plan::new().with("bulk", 0, &[2, 3]));
    let plan = start_plan(&lab, &Plan::new().with("bulk", 1, &[2, 3]));
    becomes(2, || kafka.reassignments().iter().filter(|it| it.topic == "bulk").count());
    let is_whole_again = || {
        wait_until_in_sync(kafka);
        strip_list(kafka);
        becomes(lists("0:1,0:2,1:1,1:2", "0:3,1:3"), || bulk_lists(kafka));
    };

    kafka.kill_controller();
    // With ZooKeeper a broker is the controller. It still knows the moves, but no topic's settings.
    let lost = if kafka.has_zookeeper() { "cannot read" } else { "cannot read the reassignments" };
    wait_for_alert(&flyball, lost);
    kafka.restart_controller();
    is_whole_again();

    kafka.kill(1);
    becomes((None, Some("0:3,1:3".into())), || bulk_lists(kafka));
    wait_until_paced(kafka, 2, 3);
    kafka.restart(1);
    is_whole_again();

    kafka.kill(3);
    becomes(vec![1, 2], || kafka.live_brokers());
    kafka.restart(3);
    is_whole_again();

    for broker in kafka.broker_ids() {
        kafka.stop(broker);
        kafka.restart(broker);
        is_whole_again();
    }

    kafka.cut_off(&[3], || wait_for_alert(&flyball, "10.77.0.3"));
    kafka.cut_off(&[1, 2, 3], || wait_until("its lease ends", || !has_role(&flyball, "active")));
    wait_until("it is the owner again", || has_role(&flyball, "active"));
    is_whole_again();

    finish(&lab);
    assert!(plan.wait_for_exit(PATIENCE).success(), "{}", plan.log());
    assert_eq!(kafka.replicas("bulk"), [[2, 3], [2, 3]]);
    // The static rate was never taken for a dynamic one.
    becomes([].into(), || kafka.throttles());
    becomes(Vec::new(), || alerts(&flyball));
}

/// Of every replica that a move is not adding.
fn wait_until_in_sync(kafka: &Cluster) {
    wait_until("the replicas are in sync", || {
        kafka.topics().iter().all(|topic| {
            let in_sync = |it: &lab::Partition| it.isr.len() + usize::from(topic == "bulk");
            kafka.partitions(topic).iter().all(|it| in_sync(it) >= it.replicas.len())
        })
    });
}
