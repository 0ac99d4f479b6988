use std::{borrow::Borrow, cmp::Ordering, sync::Arc};

use derive_more::{Display, FromStr};
use serde::{Deserialize, Serialize};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Display,
    FromStr,
    Serialize,
    Deserialize,
)]
pub struct BrokerId(pub i32);

/// Declares a name that is cheap to clone and can be looked up by `&str`.
macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash)]
        #[derive(Display, Serialize, Deserialize)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        /// Most comparisons in a large cluster are of a name with its own clone.
        impl Ord for $name {
            fn cmp(&self, other: &Self) -> Ordering {
                if Arc::ptr_eq(&self.0, &other.0) { Ordering::Equal } else { self.0.cmp(&other.0) }
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
                Some(self.cmp(other))
            }
        }

        impl From<&str> for $name {
            fn from(name: &str) -> Self {
                Self(name.into())
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
    };
}

name!(
    /// The id that a cluster reports, the same through every address.
    ClusterId
);
name!(Topic);
name!(
    /// What the operator calls a guard.
    GuardId
);
name!(
    /// A consumer group.
    GroupId
);
name!(
    /// A MirrorMaker 2 flow as people write it, such as `A->B`.
    FlowId
);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[display("{topic}-{index}")]
pub struct Partition {
    pub topic: Topic,
    pub index: i32,
}

impl Partition {
    pub fn new(topic: impl Into<Topic>, index: i32) -> Self {
        Self { topic: topic.into(), index }
    }

    /// Which of a follower's `threads` fetches this partition (`AbstractFetcherManager`).
    pub fn fetcher_thread(&self, threads: u32) -> u32 {
        let step = |hash: i32, next: i32| hash.wrapping_mul(31).wrapping_add(next);
        let java_hash = self.topic.as_str().encode_utf16().map(i32::from).fold(0, step);
        step(java_hash, self.index).checked_abs().unwrap_or(0).unsigned_abs() % threads.max(1)
    }
}

/// A broker of one cluster among several.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Node {
    pub cluster: ClusterId,
    pub broker: BrokerId,
}

/// What one instance at a time is elected to govern. A flow's scope is kept at its target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    #[display("moves")]
    Moves,
    #[display("flow {_0}")]
    Flow(FlowId),
}
