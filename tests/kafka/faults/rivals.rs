//! Other tools and people change what flyball depends on.

use super::*;

const STATE: &str = "__flyball_state";
const PROBE: &str = "__flyball_probe";

#[test]
fn other_tools_and_people_interfere() {
    let spec = ClusterSpec::brokers(2)
        .link(Link::Mbit(200))
        .with_authorizer()
        .setting("allow.everyone.if.no.acl.found", true);
    let lab = with_bulk(spec, &[[1]; 3]);
    let flyball = owner(&lab, &[]);
    crawl(&lab);
    a_plans_move_that_is_cancelled_at_once_stays_cancelled(&lab);
    cruise_controls_throttle_is_never_an_original(&lab, &flyball);
    the_stock_tool_is_mended_after_and_a_persons_rate_stays(&lab);
    a_fight_raises_an_alert(&lab, &flyball);
    a_deleted_probe_topic_comes_back(&lab);
    a_standby_with_other_settings_is_reported(&lab, &flyball);
    it_holds_without_its_journal(&lab, &flyball);
}

fn a_plans_move_that_is_cancelled_at_once_stays_cancelled(lab: &Lab) {
    let kafka = lab.cluster();
    let plan = start_plan(lab, &Plan::new().with("bulk", 0, &[2]));
    // The probe's partitions move too.
    let is_moving = || kafka.reassignments().iter().any(|it| it.topic == "bulk");
    let deadline = Instant::now() + PATIENCE;
    while !is_moving() {
        assert!(Instant::now() < deadline, "the move was never submitted");
    }
    kafka.cancel_reassignment("bulk", 0);
    wait_until("the plan gives up", || {
        assert!(!is_moving(), "the move is back");
        !plan.is_running()
    });
    assert!(plan.log().contains("someone else cancelled"), "{}", plan.log());
    becomes([].into(), || kafka.throttles());
}

fn cruise_controls_throttle_is_never_an_original(lab: &Lab, flyball: &Flyball) {
    let kafka = lab.cluster();
    let unthrottled = || flyball.metrics().get("flyball_unthrottled_bytes_total", &[]).unwrap();
    assert_eq!(unthrottled(), 0.0, "a plan's throttles come before its moves");

    // flyball is frozen so that the batch surely has a head start.
    flyball.signal(Signal::STOP);
    kafka.reassign(&Plan::new().with("bulk", 0, &[2]));
    wait_until("the copy runs free", || kafka.bytes_on(2, "bulk") > 5 * MB);
    flyball.signal(Signal::CONT);
    wait_until_paced(kafka, 1, 2);
    wait_until("its bytes are counted", || unthrottled() > 5e6);
    kafka.cancel_reassignment("bulk", 0);
    flyball.wait_for_log("ran unthrottled");
    becomes([].into(), || kafka.throttles());

    // Its clearing is left out, which would hide a rate that flyball had put back.
    kafka.set_config(Resource::Topic("bulk"), LEADER_LIST, "1:1");
    kafka.set_config(Resource::Topic("bulk"), FOLLOWER_LIST, "1:2");
    for (broker, key) in [1, 2].into_iter().cartesian_product([LEADER_RATE, FOLLOWER_RATE]) {
        kafka.set_config(Resource::Broker(broker), key, 2_000_000);
    }
    kafka.reassign(&Plan::new().with("bulk", 1, &[2]));
    wait_until_paced(kafka, 1, 2);
    kafka.cancel_reassignment("bulk", 1);
    becomes([].into(), || kafka.throttles());
}

fn the_stock_tool_is_mended_after_and_a_persons_rate_stays(lab: &Lab) {
    let kafka = lab.cluster();
    kafka.reassign(&Plan::for_topic("bulk", &[[2]; 2]));
    becomes(lists("0:1,1:1", "0:2,1:2"), || bulk_lists(kafka));
    let tool = kafka.stock_tool(&Plan::new().with("bulk", 1, &[2]));
    tool.verify();
    tool.cancel();
    becomes(lists("0:1", "0:2"), || bulk_lists(kafka));
    wait_until_paced(kafka, 1, 2);

    kafka.meddle(Resource::Broker(2), FOLLOWER_RATE, Some("3000000"));
    sleep(A_WHILE);
    wait_until_paced(kafka, 1, 2);
    kafka.cancel_reassignment("bulk", 0);
    let kept = [(format!("broker 2 {FOLLOWER_RATE}"), "3000000".into())];
    becomes(kept.into(), || kafka.throttles());
    kafka.delete_config(Resource::Broker(2), FOLLOWER_RATE);
}

fn a_fight_raises_an_alert(lab: &Lab, flyball: &Flyball) {
    let kafka = lab.cluster();
    kafka.reassign(&Plan::new().with("bulk", 2, &[2]));
    let strip = || {
        let listed = bulk_lists(kafka).1.is_some();
        listed.then(|| strip_list(kafka)).is_some()
    };
    wait_until("the fight is reported", || {
        strip();
        alerts(flyball).iter().any(|alert| alert.contains("someone else keeps changing"))
    });
    assert_eq!(flyball.metrics().get("flyball_config_contested", &[]), Some(1.0));
    let (began, mut mends) = (Instant::now(), 0);
    while began.elapsed() < A_WHILE * 2 {
        mends += u64::from(strip());
        sleep(Duration::from_millis(100));
    }
    assert!(mends <= 2 + began.elapsed().as_secs() / 10, "{mends} mends");
    becomes(lists("2:1", "2:2"), || bulk_lists(kafka));
}

fn a_deleted_probe_topic_comes_back(lab: &Lab) {
    let kafka = lab.cluster();
    kafka.create_topic("live", &[[1, 2]]);
    let _load = kafka.produce(LoadSpec::new("live", 10.0));
    let is_probing = || kafka.logs(1).iter().any(|log| log.topic == PROBE && log.bytes > 0);
    wait_until("it probes", is_probing);
    // The topic may be back before the lab could see it gone.
    kafka.run_tool("org.apache.kafka.tools.TopicCommand", &["--delete", "--topic", PROBE]);
    sleep(A_WHILE);
    wait_until("it probes again", is_probing);
}

fn a_standby_with_other_settings_is_reported(lab: &Lab, flyball: &Flyball) {
    let standby = start(lab, &["--max-rate", "7MB/s"]);
    wait_for_alert(flyball, "instances disagree about moves: max-rate is");
    assert_eq!(standby.metrics().get("flyball_broker_latency_seconds", &[]), None);
    assert!(standby.stop().success());
    wait_until("the alert ends", || !alerts(flyball).concat().contains("disagree"));
}

fn it_holds_without_its_journal(lab: &Lab, flyball: &Flyball) {
    let kafka = lab.cluster();
    let holds = |why| {
        wait_for_alert(flyball, why);
        becomes((None, Some("2:2".into())), || bulk_lists(kafka));
        let (written, held) = (writes(flyball), kafka.config(Resource::Broker(2), FOLLOWER_RATE));
        sleep(A_WHILE);
        assert_eq!(kafka.config(Resource::Broker(2), FOLLOWER_RATE), held);
        assert!(held.is_some() && writes(flyball) == written);
    };
    let acl = |action: &[&str]| {
        let deny = ["--deny-principal", "User:*", "--operation", "Read", "--topic", STATE];
        kafka.run_tool("org.apache.kafka.tools.AclCommand", &[action, &deny].concat());
    };
    acl(&["--add"]);
    holds("missing ACL");
    acl(&["--remove", "--force"]);
    becomes(lists("2:1", "2:2"), || bulk_lists(kafka));

    kafka.burst(STATE, 1, &[], false);
    holds("is corrupt");
}
