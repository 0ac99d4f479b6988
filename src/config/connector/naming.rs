//! Which topics a connector mirrors, and what its replication policy calls them.

use super::keys::{is, text};
use crate::{
    config::{Patterns, Properties},
    model::Topic,
};

pub const HEARTBEATS: &str = "heartbeats";
/// Kafka 4's. What earlier versions also listed, their replication policy leaves out anyway.
pub const DEFAULT_EXCLUDE: &str = r"mm2.*\.internal, .*\.replica, __.*";
const DEFAULT_POLICY: &str = ".DefaultReplicationPolicy";
const IDENTITY_POLICY: &str = ".IdentityReplicationPolicy";

#[derive(Clone)]
pub struct Naming {
    /// Its clusters' aliases, as `A->B`.
    pub pair: String,
    pub syncs: Topic,
    pub syncs_at_target: bool,
    pub keeps_names: bool,
    /// Whether the policy is not one of Kafka's. It is then taken to keep names.
    pub is_custom: bool,
    prefix: String,
    /// What starts the name of a topic that came from the target.
    returning: String,
    /// `None` for Java patterns that Rust cannot read.
    filter: Option<(Patterns, Patterns)>,
}

impl Naming {
    pub fn of(connector: &Properties) -> Self {
        let text = |key, default| text(connector, key, default);
        let (from, to) =
            (text("source.cluster.alias", "source"), text("target.cluster.alias", "target"));
        let separator = text("replication.policy.separator", ".");
        let plain = is(connector, "replication.policy.internal.topic.separator.enabled", "false");
        let joint = if plain { "." } else { separator };
        let syncs_at_target = is(connector, "offset-syncs.topic.location", "target");
        let other_side = if syncs_at_target { from } else { to };
        let class = text("replication.policy.class", DEFAULT_POLICY);
        let prefix = format!("{from}{separator}");
        let patterns = |list: &str| Patterns::new(list.split(',').map(str::trim)).ok();
        let excluded = text("topics.exclude", text("topics.blacklist", DEFAULT_EXCLUDE));
        Self {
            pair: format!("{from}->{to}"),
            syncs: format!("mm2-offset-syncs{joint}{other_side}{joint}internal").as_str().into(),
            syncs_at_target,
            keeps_names: !class.ends_with(DEFAULT_POLICY) || prefix.is_empty(),
            is_custom: !class.ends_with(DEFAULT_POLICY) && !class.ends_with(IDENTITY_POLICY),
            prefix,
            returning: format!("{to}{separator}"),
            filter: patterns(text("topics", ".*")).zip(patterns(excluded)),
        }
    }

    /// Whether the two give every topic the same name, whichever they mirror.
    pub fn agrees_with(&self, other: &Self) -> bool {
        (&self.syncs, self.syncs_at_target) == (&other.syncs, other.syncs_at_target)
            && (&self.prefix, self.keeps_names) == (&other.prefix, other.keeps_names)
    }

    /// Heartbeats get a prefix under every policy, or they would go round for ever.
    pub fn target_topic(&self, topic: &Topic) -> Topic {
        if self.keeps_names && !topic.as_str().ends_with(HEARTBEATS) {
            return topic.clone();
        }
        format!("{}{topic}", self.prefix).as_str().into()
    }

    /// A forecast, for the time before MM2 has assigned any partitions.
    pub fn would_mirror(&self, topic: &str) -> bool {
        let Some((include, exclude)) = &self.filter else { return false };
        let is_cycle = !self.keeps_names && topic.starts_with(&self.returning);
        let is_internal = topic.starts_with("__") || topic == self.syncs.as_str();
        (include.matches(topic) && !exclude.matches(topic) || topic == HEARTBEATS)
            && !(is_cycle || is_internal)
    }
}
