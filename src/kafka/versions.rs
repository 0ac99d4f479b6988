//! Chooses the version of each call, and finds the brokers that are too old for one.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use itertools::Itertools;
use kafka_protocol::{
    messages::{ApiKey, ApiVersionsResponse},
    protocol::{Request, VersionRange},
};

use super::{Client, Partial, pool::within};
use crate::model::BrokerId;

/// The calls that flyball makes, by what it cannot do without them.
const NEEDS: [(&str, &[ApiKey]); 8] = {
    use ApiKey::*;
    [
        ("see the cluster", &[Metadata, DescribeConfigs, DescribeLogDirs]),
        ("govern moves", &[ListPartitionReassignments, IncrementalAlterConfigs]),
        ("run plans", &[AlterPartitionReassignments, AlterReplicaLogDirs, ElectLeaders]),
        ("govern mirrors", &[DescribeClientQuotas, AlterClientQuotas]),
        ("see consumer lag", &[ListGroups, OffsetFetch, ListOffsets]),
        (
            "elect an owner",
            &[FindCoordinator, JoinGroup, SyncGroup, Heartbeat, LeaveGroup, DescribeGroups],
        ),
        ("keep its journal", &[InitProducerId, AddPartitionsToTxn, EndTxn]),
        ("use its topics", &[CreateTopics, CreatePartitions, Produce, Fetch]),
    ]
};

/// A broker that lacks calls.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
#[display("broker {broker} is too old: flyball needs {}", lacks.join("; "))]
pub struct Outdated {
    pub broker: BrokerId,
    lacks: Vec<String>,
}

impl Client {
    /// Asks every broker, as a cluster may be halfway through an upgrade.
    pub async fn outdated_brokers(&self) -> Partial<Vec<Outdated>> {
        let ask = async |broker| {
            let pool = self.pool(broker).await?;
            let lacks =
                within(self.timeout(), &pool.address, pool.open()).await?.versions().lacks();
            Ok((!lacks.is_empty()).then_some(Outdated { broker, lacks }))
        };
        let answers = join_all(self.brokers().into_iter().map(ask)).await;
        answers.into_iter().flatten_ok().collect()
    }
}

/// The versions that one broker speaks, by API key.
#[derive(Debug, Default)]
pub struct Versions(BTreeMap<i16, VersionRange>);

impl Versions {
    pub fn new(reply: &ApiVersionsResponse) -> Self {
        let apis = reply.api_keys.iter();
        let ranges = apis
            .map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version }));
        Self(ranges.collect())
    }

    /// The newest version that both sides speak, or else the oldest that flyball could use.
    pub fn choose<R: Request>(&self) -> Result<i16, i16> {
        self.choose_among(key::<R>(), R::VERSIONS)
    }

    fn choose_among(&self, call: ApiKey, encodable: VersionRange) -> Result<i16, i16> {
        let ours = encodable.intersect(&usable(call));
        let shared = self.0.get(&(call as i16)).map(|theirs| theirs.intersect(&ours));
        shared.filter(|shared| !shared.is_empty()).map(|shared| shared.max).ok_or(ours.min)
    }

    fn lacks(&self) -> Vec<String> {
        let calls =
            NEEDS.iter().flat_map(|(purpose, calls)| calls.iter().map(move |&it| (purpose, it)));
        let lacking = calls.filter_map(|(purpose, call)| {
            let needed = self.choose_among(call, call.valid_versions()).err()?;
            Some(format!("version {needed} of {call:?} to {purpose}"))
        });
        lacking.collect()
    }

    /// A KRaft broker passes requests on to the controller. Only KRaft has a quorum to describe.
    pub fn forwards_to_controller(&self) -> bool {
        self.0.contains_key(&(ApiKey::DescribeQuorum as i16))
    }
}

pub fn key<R: Request>() -> ApiKey {
    ApiKey::try_from(R::KEY).expect("every request type has a known key")
}

/// The versions in which a call has the shape that flyball fills in.
fn usable(call: ApiKey) -> VersionRange {
    let (min, max) = match call {
        // Version 4 is the first that can decline to create the topics it names.
        ApiKey::Metadata => (4, i16::MAX),
        // Later versions name topics by id.
        ApiKey::Fetch => (4, 12),
        ApiKey::OffsetFetch => (8, 9),
        // Later versions belong to brokers, or to transactions that bump the epoch at each commit.
        ApiKey::Produce => (3, 11),
        ApiKey::AddPartitionsToTxn => (0, 3),
        ApiKey::EndTxn => (0, 4),
        ApiKey::InitProducerId => (0, 5),
        // Earlier versions lack batches, group states, isolation levels and framed SASL.
        ApiKey::FindCoordinator | ApiKey::ListGroups => (4, i16::MAX),
        ApiKey::ListOffsets => (2, i16::MAX),
        ApiKey::SaslHandshake => (1, i16::MAX),
        _ => (0, i16::MAX),
    };
    VersionRange { min, max }
}

/// Whether a call changes nothing, so that two brokers may be asked at once.
pub fn only_reads(call: ApiKey) -> bool {
    use ApiKey::*;
    matches!(
        call,
        Metadata
            | FindCoordinator
            | DescribeCluster
            | DescribeConfigs
            | DescribeClientQuotas
            | ListPartitionReassignments
    )
}
