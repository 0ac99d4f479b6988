//! Chooses the version of each call.

use std::collections::BTreeMap;

use kafka_protocol::{
    messages::{ApiKey, ApiVersionsResponse},
    protocol::{Request, VersionRange},
};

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
        let ours = R::VERSIONS.intersect(&usable(key::<R>()));
        let shared = self.0.get(&R::KEY).map(|theirs| theirs.intersect(&ours));
        shared.filter(|shared| !shared.is_empty()).map(|shared| shared.max).ok_or(ours.min)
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
