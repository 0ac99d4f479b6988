//! Writes the topics and ACLs down for a cluster's administrator.

use itertools::Itertools;
use serde_json::json;

use super::{Acl, Resource, Role, acls};
use crate::{config::Config, model::Topic, sense::probe, state};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// Commands for Kafka's own tools
    Commands,
    /// KafkaTopic and KafkaUser resources
    Strimzi,
}

/// Both formats take `#` comments.
pub fn grants(config: &Config, servers: &str, role: &Role, user: &str, format: Format) -> String {
    let (topics, acls) = (topics(config, role), acls(config, role));
    let rules = acls.chunk_by(|a, b| a.resource == b.resource);
    let body = match format {
        Format::Commands => {
            let topics = topics.iter().map(|topic| topic.command(servers));
            topics.chain(rules.map(|rule| acl_command(rule, servers, user))).join("\n")
        }
        Format::Strimzi => {
            topics.iter().map(OwnTopic::resource).chain([kafka_user(rules, user)]).join("\n")
        }
    };
    format!("# The cluster at {servers}. flyball creates the topics itself if it may.\n{body}")
}

struct OwnTopic<'a> {
    name: &'a Topic,
    /// What it is for, which is also a valid Kubernetes name.
    role: &'static str,
    /// `None` if flyball adds partitions, which an operator must not be told to undo.
    partitions: Option<u8>,
    replicas: i16,
    configs: Vec<(&'static str, String)>,
}

fn topics<'a>(config: &'a Config, role: &Role) -> Vec<OwnTopic<'a>> {
    let probe = config.probe.then(|| OwnTopic {
        name: &config.probe_topic,
        role: "flyball-probe",
        partitions: None,
        replicas: 2,
        configs: probe::TOPIC_CONFIGS.map(|(key, value)| (key, value.into())).into(),
    });
    let state = role.keeps_state.then(|| OwnTopic {
        name: &config.state_topic,
        role: "flyball-state",
        partitions: Some(1),
        replicas: state::MOST_REPLICAS,
        configs: state::topic_configs(state::MOST_REPLICAS),
    });
    probe.into_iter().chain(state).collect()
}

impl OwnTopic<'_> {
    fn command(&self, servers: &str) -> String {
        let configs =
            self.configs.iter().map(|(key, value)| format!(" \\\n  --config {key}={value}"));
        format!(
            "kafka-topics.sh --bootstrap-server {} \"$@\" --create --if-not-exists \\\n  \
             --topic {} --partitions 1 --replication-factor {}{}",
            quoted(servers),
            quoted(self.name.as_str()),
            self.replicas,
            configs.format("")
        )
    }

    fn resource(&self) -> String {
        let mut lines =
            vec![heading("KafkaTopic", self.role), format!("  topicName: {}", json!(self.name))];
        lines.extend(self.partitions.map(|count| format!("  partitions: {count}")));
        lines.push(format!("  replicas: {}\n  config:", self.replicas));
        lines
            .extend(self.configs.iter().map(|(key, value)| format!("    {key}: {}", json!(value))));
        lines.join("\n")
    }
}

fn acl_command(rule: &[Acl], servers: &str, user: &str) -> String {
    let Pattern { flag, name, prefix, .. } = pattern(&rule[0].resource);
    format!(
        "kafka-acls.sh --bootstrap-server {} \"$@\" --add --allow-principal {} \\\n  {flag}{}{} {}",
        quoted(servers),
        quoted(&format!("User:{user}")),
        name.map(|name| format!(" {}", quoted(name))).unwrap_or_default(),
        if prefix { " --resource-pattern-type prefixed" } else { "" },
        rule.iter().map(|acl| format!("--operation {}", acl.operation)).format(" "),
    )
}

fn kafka_user<'a>(rules: impl Iterator<Item = &'a [Acl]>, user: &str) -> String {
    let rules = rules.map(|rule| {
        let Pattern { kind, name, prefix, .. } = pattern(&rule[0].resource);
        let style = if prefix { "prefix" } else { "literal" };
        let name = name.map(|name| format!(", name: {}, patternType: {style}", json!(name)));
        format!(
            "      - resource: {{ type: {kind}{} }}\n        operations: [{}]",
            name.unwrap_or_default(),
            rule.iter().map(|acl| acl.operation).format(", ")
        )
    });
    format!(
        "{}\n  authentication:\n    type: scram-sha-512\n  authorization:\n    type: simple\n    acls:\n{}",
        heading("KafkaUser", user),
        rules.format("\n")
    )
}

fn heading(kind: &str, name: &str) -> String {
    format!(
        "---\napiVersion: kafka.strimzi.io/v1\nkind: {kind}\nmetadata:\n  name: {}\n  labels:\n    \
         strimzi.io/cluster: my-cluster # your Kafka resource\nspec:",
        json!(name)
    )
}

struct Pattern<'a> {
    flag: &'static str,
    kind: &'static str,
    name: Option<&'a str>,
    prefix: bool,
}

fn pattern(resource: &Resource) -> Pattern<'_> {
    let own = Some(state::GROUP_PREFIX);
    let (flag, kind, name, prefix) = match resource {
        Resource::Cluster => ("--cluster", "cluster", None, false),
        Resource::EveryTopic => ("--topic", "topic", Some("*"), false),
        Resource::Topic(topic) => ("--topic", "topic", Some(topic.as_str()), false),
        Resource::EveryGroup => ("--group", "group", Some("*"), false),
        Resource::OwnGroups => ("--group", "group", own, true),
        Resource::OwnTransactions => ("--transactional-id", "transactionalId", own, true),
    };
    Pattern { flag, kind, name, prefix }
}

/// One word to a POSIX shell, whatever is in it.
pub fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
