//! From a real consumer's commits to the verdict that it is falling behind.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use flyball::{
    clock,
    control::lag::LagWatch,
    kafka::{Client, Endpoint},
    model::BrokerId,
    sense::groups::{Focus, GroupSensor},
};
use lab::{ClusterSpec, Lab, LoadSpec};

use crate::wire::eventually;

#[test]
fn only_a_wanted_live_group_that_falls_behind_is_reported() {
    Lab::builder().cluster(ClusterSpec::brokers(1)).run_inside(async |lab| {
        let kafka = lab.cluster();
        let _loads = ["live", "mirrored"].map(|topic| {
            kafka.create_topic(topic, &[[1], [1]]);
            kafka.produce(LoadSpec::new(topic, 100.0).record_bytes(10))
        });
        let consume = |group, topic| kafka.consume(group, topic, Duration::from_secs(1));
        let readers = consume("readers", "live");
        let others = [consume("excluded", "live"), consume("downstream", "mirrored")];
        let leaving = consume("leaving", "live");

        let client =
            Client::connect(Endpoint::plaintext(&kafka.bootstrap()).unwrap()).await.unwrap();
        let topology = Arc::new(client.topology().await.unwrap());
        let sensor = GroupSensor::start(client, |group| group != "excluded");
        sensor.focus(Focus { copying: true, topology, ignored: ["mirrored".into()].into() });
        let partitions = async || {
            let lags = sensor.latest().into_iter();
            Vec::from_iter(lags.map(|(id, lag)| format!("{id}: {}", lag.value.partitions.len())))
        };
        let listed = |lines: &[&str]| Vec::from_iter(lines.iter().map(|line| line.to_string()));
        eventually(listed(&["downstream: 0", "leaving: 2", "readers: 2"]), partitions).await;
        drop(leaving);
        eventually(listed(&["downstream: 0", "readers: 2"]), partitions).await;

        let mut watch = LagWatch::default();
        let mut commits = BTreeSet::new();
        eventually(true, async || {
            let lags = sensor.latest();
            watch.update(clock::now(), &lags, true);
            commits.insert(Vec::from_iter(
                lags["readers"].value.partitions.values().map(|at| at.committed),
            ));
            commits.len() > 4
        })
        .await;
        let mut behind =
            async || Vec::from_iter(watch.update(clock::now(), &sensor.latest(), true));
        others.iter().chain([&readers]).for_each(|group| group.set_paused(true));
        eventually(vec![("readers".into(), [BrokerId(1)].into())], &mut behind).await;
        readers.set_paused(false);
        eventually(Vec::new(), &mut behind).await;
    });
}
