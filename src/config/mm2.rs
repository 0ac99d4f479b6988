//! Reads `mm2.properties` as MirrorMaker does in dedicated mode (`MirrorMakerConfig`).

use std::path::Path;

use itertools::Itertools;

use super::{
    Config, Properties,
    connector::{
        DEDICATED, Definition, Error, Runtime,
        clients::CLIENT,
        keys::{starting_with, under},
    },
    properties,
};

/// The connector settings that may stand at the top of the file, for every flow.
const COMMON: [&str; 11] = [
    "source.cluster.alias",
    "target.cluster.alias",
    "tasks.max",
    "topics",
    "errors.tolerance",
    "replication.policy",
    "offset-syncs.topic.location",
    "offset.lag.max",
    "emit.",
    "replication.factor",
    "refresh.topics",
];

/// The flows that the file enables.
pub fn load(path: &Path, config: &Config) -> Result<Vec<Definition>, Error> {
    let file = properties::read(path)?;
    if file.contains_key("apiVersion") {
        return Err(Error::Manifest(path.into()));
    } else if !file.contains_key("clusters") {
        return Err(Error::NoClusters(path.into()));
    }
    let file = properties::resolve(&file)?;
    let aliases =
        file["clusters"].split(',').map(str::trim).filter(|alias| !alias.is_empty()).unique();
    let pairs = aliases.permutations(2).map(|pair| (pair[0], pair[1]));
    let is_enabled = |(source, target): &(&str, &str)| {
        let flag = |key: &str| file.get(key).map(|value| value.eq_ignore_ascii_case("true"));
        let own = |key: &str| flag(&format!("{source}->{target}.{key}"));
        // A top-level `enabled` reaches only the pairs that are started for their heartbeats.
        let beats = own("emit.heartbeats.enabled").or(flag("emit.heartbeats.enabled"));
        own("enabled").unwrap_or(flag("enabled") == Some(true) && beats != Some(false))
    };
    let flows =
        pairs.filter(is_enabled).map(|(source, target)| flow(&file, source, target, config));
    let flows: Vec<_> = flows.try_collect()?;
    if flows.is_empty() { Err(Error::NoFlows(path.into())) } else { Ok(flows) }
}

fn flow(
    file: &Properties,
    source: &str,
    target: &str,
    config: &Config,
) -> Result<Definition, Error> {
    let id = format!("{source}->{target}");
    let mut connector = starting_with(file, &COMMON);
    for (side, alias) in [("source", source), ("target", target)] {
        connector.entry(format!("{side}.cluster.alias")).or_insert(alias.into());
        connector.extend(cluster(file, alias).into_iter().map(|(key, value)| {
            let of_client = ["consumer", "producer", "admin"].iter().any(|it| key.starts_with(it));
            (
                if of_client { format!("{side}.{key}") } else { format!("{side}.cluster.{key}") },
                value,
            )
        }));
    }
    connector.insert("name".into(), file.get("name").map_or(DEDICATED, String::as_str).into());
    connector.extend(under(file, &format!("{id}.")));

    let mut worker = cluster(file, target);
    worker.extend(starting_with(file, &["config.storage", "status.storage"]));
    let topic = |key: &str, kind: &str| {
        let default = format!("mm2-{kind}.{source}.internal");
        worker.get(key).unwrap_or(&default).as_str().into()
    };
    let runtime = Runtime::Dedicated {
        configs: topic("config.storage.topic", "configs"),
        statuses: topic("status.storage.topic", "status"),
    };
    Definition::new(id.as_str().into(), connector, &worker, runtime, config)
}

fn cluster(file: &Properties, alias: &str) -> Properties {
    let mut settings = starting_with(file, &CLIENT);
    settings.extend(under(file, &format!("{alias}.")));
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FetchOnly;

    const CLUSTERS: &str = "clusters = A, B, C
        A.bootstrap.servers = a:1\nB.bootstrap.servers = b:1\nC.bootstrap.servers = c:1\n";

    fn try_flows(text: &str) -> Result<Vec<Definition>, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        load(file.path(), &Config::default())
    }

    fn only(settings: &str) -> Definition {
        let flows = try_flows(&format!("{CLUSTERS}A->B.enabled = true\n{settings}")).unwrap();
        flows.into_iter().exactly_one().ok().unwrap()
    }

    #[test]
    fn a_plain_flow_has_kafkas_names() {
        let found = only("");
        assert_eq!(
            (found.source.to_string(), found.target.to_string()),
            ("a:1".into(), "b:1".into())
        );
        assert_eq!(
            found.flow.producer.client_id.of_task(1),
            "connector-producer-MirrorSourceConnector-1"
        );
        assert_eq!(
            found.flow.consumer.client_id.of_task(1),
            "A->B|MirrorSourceConnector-1|replication-consumer"
        );
        assert_eq!(found.naming.target_topic(&"orders".into()).as_str(), "A.orders");
        assert_eq!(
            (found.naming.syncs.as_str(), found.naming.syncs_at_target),
            ("mm2-offset-syncs.B.internal", false)
        );
        assert!(found.naming.would_mirror("orders") && found.naming.would_mirror("heartbeats"));
        assert!(
            !found.naming.would_mirror("B.orders")
                && !found.naming.would_mirror("__consumer_offsets")
        );
    }

    #[test]
    fn policies_and_separators_rename_topics() {
        let identity =
            "replication.policy.class=org.apache.kafka.connect.mirror.IdentityReplicationPolicy";
        for (settings, orders, heartbeats, syncs) in [
            (identity, "orders", "A.heartbeats", "mm2-offset-syncs.B.internal"),
            (
                "replication.policy.separator=_",
                "A_orders",
                "A_heartbeats",
                "mm2-offset-syncs_B_internal",
            ),
            (
                "offset-syncs.topic.location=target",
                "A.orders",
                "A.heartbeats",
                "mm2-offset-syncs.A.internal",
            ),
            (
                "replication.policy.separator=\nA->B.source.cluster.alias=
                 replication.policy.internal.topic.separator.enabled=false",
                "orders",
                "heartbeats",
                "mm2-offset-syncs.B.internal",
            ),
        ] {
            let found = only(settings);
            assert_eq!(found.naming.target_topic(&"orders".into()).as_str(), orders);
            assert_eq!(found.naming.target_topic(&"heartbeats".into()).as_str(), heartbeats);
            assert_eq!(found.naming.syncs.as_str(), syncs);
        }
    }

    #[test]
    fn empty_aliases_at_the_top_take_the_prefix_off() {
        let found =
            only("replication.policy.separator=\nsource.cluster.alias=\ntarget.cluster.alias=");
        assert_eq!(found.naming.target_topic(&"orders".into()).as_str(), "orders");
        assert_eq!(found.naming.syncs.as_str(), "mm2-offset-syncsinternal");
        assert!(found.naming.would_mirror("orders") && found.sync_spacing.is_some());
    }

    #[test]
    fn overridden_ids_and_logins_are_followed() {
        let found = only(
            "A.consumer.client.id=dr\nB.producer.client.id=one
             A.consumer.sasl.jaas.config=x.PlainLoginModule required username=\"ada\" password=\"p\";
             A.consumer.security.protocol=SASL_PLAINTEXT",
        );
        assert!(found.flow.consumer.client_id.of_task(0).starts_with("dr|A->B|"));
        assert_eq!(found.flow.consumer.user.as_deref(), Some("ada"));
        assert_eq!(found.flow.producer.client_id.of_task(3), "one");
        assert_eq!(found.flow.producer.user.as_deref(), Some("ANONYMOUS"));
        assert_eq!(found.flow.fetch_only, Some(FetchOnly::SharesIdWithHeartbeats));
    }

    #[test]
    fn clients_take_only_addresses_and_logins_from_their_cluster() {
        let stray =
            "A.client.id=a\nB.client.id=b\nA.isolation.level=read_committed\nB.batch.size=1";
        assert_eq!(only(stray).flow, only("").flow);
        assert!(!only(stray).read_committed);
    }

    #[test]
    fn a_name_changes_only_the_consumers_id() {
        for line in ["name=dr", "A->B.name=dr"] {
            let named = only(line);
            assert_eq!(named.flow.consumer.client_id.of_task(0), "A->B|dr-0|replication-consumer");
            assert_eq!(named.flow.producer, only("").flow.producer);
            assert_eq!(named.connector_name(), DEDICATED);
        }
    }

    #[test]
    fn a_top_level_switch_enables_the_pairs_that_run() {
        let switches = "enabled=true\nA->B.enabled=false\nA->C.emit.heartbeats.enabled=false";
        let flows = try_flows(&format!("{CLUSTERS}{switches}")).unwrap();
        let pairs = flows.iter().map(|flow| flow.naming.pair.as_str()).collect_vec();
        assert_eq!(pairs, ["B->A", "B->C", "C->A", "C->B"]);
    }

    #[test]
    fn a_producer_that_can_drop_records_gets_no_quota() {
        let (tolerant, finite) =
            ("errors.tolerance=all\n", "B.producer.delivery.timeout.ms=120000\n");
        assert_eq!(only(tolerant).flow.fetch_only, None);
        assert_eq!(only(finite).flow.fetch_only, None);
        assert_eq!(
            only(&[tolerant, finite].concat()).flow.fetch_only,
            Some(FetchOnly::DropsRecords)
        );
    }

    #[test]
    fn a_file_that_cannot_be_governed_is_refused_with_the_cause() {
        let enabled = format!("{CLUSTERS}A->B.enabled=true\n");
        for (text, cause) in [
            ("bootstrap.servers=${file:/absent:servers}".into(), "has no `clusters`"),
            ("apiVersion: v1\nspec:\n  clusters:\n  - alias: A".into(), "Kubernetes resource"),
            (CLUSTERS.into(), "enables no flow"),
            (format!("{enabled}tasks.max=many"), "tasks.max"),
            (format!("{enabled}B.bootstrap.servers=b"), "its target cluster"),
            (format!("{enabled}A.bootstrap.servers="), "source cluster has no bootstrap.servers"),
            (format!("{enabled}emit.offset-syncs.enabled=false"), "emit.offset-syncs.enabled"),
        ] {
            let refusal = try_flows(&text).err().unwrap().to_string();
            assert!(refusal.contains(cause), "{refusal}");
        }
    }
}
