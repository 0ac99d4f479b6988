use std::{collections::BTreeMap, fmt::Display, time::Duration};

use kafka_protocol::{messages::ApiKey, protocol::StrBytes};

use super::{Address, Code};
use crate::model::{BrokerId, ClusterId, Partition};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One result for each partition that was asked for.
pub type Outcomes<T = ()> = BTreeMap<Partition, Result<T>>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: Address, cause: String },
    #[error("{address} did not answer within {limit:.1?}")]
    TimedOut { address: Address, limit: Duration },
    #[error("lost the connection to {address}: {cause}")]
    Disconnected { address: Address, cause: String },
    #[error("cannot authenticate with {address}: {cause}")]
    Authentication { address: Address, cause: String },
    #[error("{address} is too old: flyball needs version {needed} of the {call:?} call")]
    TooOld { address: Address, call: ApiKey, needed: i16 },
    #[error("the reply to {call:?} makes no sense: {cause}")]
    Senseless { call: ApiKey, cause: String },
    #[error("cannot encode a {call:?} request: {cause}")]
    Unencodable { call: ApiKey, cause: String },
    #[error("the address now leads to cluster {found}, not {expected}")]
    OtherCluster { expected: ClusterId, found: ClusterId },
    #[error("broker {0} is not among the cluster's live brokers")]
    NoBroker(BrokerId),
    #[error("{0} has no leader")]
    NoLeader(Partition),
    #[error("missing ACL: {call:?} needs {acl}")]
    Denied { call: ApiKey, code: Code, acl: String },
    #[error("Kafka refused {call:?} for {subject}: {code}{detail}")]
    Refused { call: ApiKey, code: Code, subject: String, detail: String },
}

impl Error {
    /// Turns a reply's error code into a result. `subject` reads like `topic orders`.
    pub fn check(
        call: ApiKey,
        code: i16,
        message: Option<&StrBytes>,
        subject: impl Display,
    ) -> Result<()> {
        let Some(code) = Code::try_from_code(code) else { return Ok(()) };
        if let Some(acl) = missing_acl(call, code, &subject) {
            return Err(Self::Denied { call, code, acl });
        }
        let message = message.filter(|message| !message.is_empty());
        let detail = message.map(|message| format!(" ({:.500})", message.as_str()));
        let (subject, detail) = (subject.to_string(), detail.unwrap_or_default());
        Err(Self::Refused { call, code, subject, detail })
    }

    pub fn senseless(call: ApiKey, cause: impl Display) -> Self {
        Self::Senseless { call, cause: format!("{cause:#}") }
    }

    pub(super) fn unanswered(call: ApiKey, subject: impl Display) -> Self {
        Self::senseless(call, format_args!("it leaves out {subject}"))
    }

    pub(crate) fn unknown(subject: impl Display) -> Self {
        let (call, code) = (ApiKey::Metadata, Code::UnknownTopicOrPartition);
        Self::Refused { call, code, subject: subject.to_string(), detail: String::new() }
    }

    /// Kafka's own error code, if Kafka answered with one.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Denied { code, .. } | Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_unknown_topic(&self) -> bool {
        self.code() == Some(Code::UnknownTopicOrPartition)
    }

    /// Whether trying again is useless until a person changes something.
    pub fn needs_operator(&self) -> bool {
        matches!(
            self,
            Self::Authentication { .. }
                | Self::TooOld { .. }
                | Self::OtherCluster { .. }
                | Self::Denied { .. }
        )
    }
}

fn missing_acl(call: ApiKey, code: Code, subject: &impl Display) -> Option<String> {
    use ApiKey::*;
    let operation = match call {
        DescribeConfigs | DescribeClientQuotas => "DescribeConfigs",
        IncrementalAlterConfigs | AlterClientQuotas => "AlterConfigs",
        AlterPartitionReassignments | AlterReplicaLogDirs | ElectLeaders | CreatePartitions => {
            "Alter"
        }
        CreateTopics => "Create",
        Produce | InitProducerId | AddPartitionsToTxn | EndTxn => "Write",
        Fetch | JoinGroup | SyncGroup | Heartbeat | LeaveGroup => "Read",
        _ => "Describe",
    };
    match code {
        Code::ClusterAuthorizationFailed => Some(format!("{operation} on the cluster")),
        Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed => {
            Some(format!("{operation} on {subject}"))
        }
        Code::TransactionalIdAuthorizationFailed => {
            Some(format!("Write on the transactional id used for {subject}"))
        }
        _ => None,
    }
}

/// What could be read from several brokers or resources, and why the rest could not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partial<T> {
    pub found: T,
    pub errors: Vec<Error>,
}

impl<T> Partial<T> {
    /// Everything, or the first reason why not.
    pub fn complete(self) -> Result<T> {
        self.errors.into_iter().next().map_or(Ok(self.found), Err)
    }
}

impl<T: Default + Extend<Item>, Item> FromIterator<Result<Item>> for Partial<T> {
    fn from_iter<I: IntoIterator<Item = Result<Item>>>(results: I) -> Self {
        let mut partial = Self::default();
        for result in results {
            match result {
                Ok(item) => partial.found.extend([item]),
                // One cause often fails a long run of entries.
                Err(error) if partial.errors.last() == Some(&error) => {}
                Err(error) => partial.errors.push(error),
            }
        }
        partial
    }
}

/// Gives everything that was asked for a result, even if the request failed or the reply is short.
pub(super) fn match_up<K: Ord + Display, T>(
    call: ApiKey,
    asked: impl IntoIterator<Item = K>,
    mut answers: Result<BTreeMap<K, Result<T>>>,
) -> BTreeMap<K, Result<T>> {
    let mut results = BTreeMap::new();
    for key in asked {
        results.entry(key).or_insert_with_key(|key| match &mut answers {
            Ok(answers) => answers.remove(key).unwrap_or_else(|| Err(Error::unanswered(call, key))),
            Err(error) => Err(error.clone()),
        });
    }
    results
}
