//! The answer to each call that flyball makes.

mod configs;
mod groups;
mod layout;
mod logs;

use bytes::{Bytes, BytesMut};
use kafka_protocol::{
    messages::{api_versions_response::ApiVersion, *},
    protocol::{Encodable, Request, StrBytes},
};

pub use self::logs::has_records;
use crate::model::Model;

const STATE_TOPIC: &str = "__flyball_state";
/// More than any reply's header.
const HEADER: usize = 5;

/// A call and its version.
type Call = (ApiKey, i16);

struct Exchange<'a> {
    version: i16,
    request: Bytes,
    reply: &'a mut BytesMut,
}

impl Exchange<'_> {
    fn by<R: Request>(mut self, handle: impl FnOnce(R) -> R::Response) {
        let request = R::decode(&mut self.request, self.version).unwrap();
        handle(request).encode(self.reply, self.version).unwrap();
    }
}

pub fn answer(model: &mut Model, broker: i32, call: Call, request: Bytes, reply: &mut BytesMut) {
    use ApiKey::*;
    let it = Exchange { version: call.1, request, reply };
    match call.0 {
        ApiVersions => it.by(|_: ApiVersionsRequest| versions()),
        DescribeCluster => it.by(|_: DescribeClusterRequest| {
            DescribeClusterResponse::default().with_cluster_authorized_operations(-1)
        }),
        Metadata => it.by(|request| layout::metadata(model, request)),
        CreateTopics => it.by(|request| layout::create_topics(model, request)),
        CreatePartitions => it.by(|request| layout::create_partitions(model, request)),
        ListPartitionReassignments => it.by(|request| layout::reassignments(model, request)),
        AlterPartitionReassignments => it.by(|request| layout::reassign(model, request)),
        ElectLeaders => it.by(|request| layout::elect(model, request)),
        DescribeConfigs => it.by(|request| configs::describe(model, request)),
        IncrementalAlterConfigs => it.by(|request| configs::alter(model, request)),
        DescribeClientQuotas => it.by(|request| configs::quotas(model, request)),
        AlterClientQuotas => it.by(|request| configs::alter_quotas(model, request)),
        DescribeLogDirs => it.by(|request| logs::sizes(model, broker, request)),
        ListOffsets => it.by(|request| logs::offsets(model, request)),
        Produce => it.by(|request| logs::produce(model, request)),
        Fetch => it.by(|request| logs::fetch(model, request)),
        InitProducerId => it.by(|_: InitProducerIdRequest| Default::default()),
        AddPartitionsToTxn => it.by(logs::begin_transaction),
        EndTxn => it.by(|_: EndTxnRequest| Default::default()),
        FindCoordinator => it.by(|request| groups::coordinators(model, request)),
        ListGroups => it.by(|request| groups::list(model, broker, request)),
        OffsetFetch => it.by(|request| groups::commits(model, request)),
        JoinGroup => it.by(|request| groups::join(model, request)),
        SyncGroup => it.by(|request| groups::sync(model, request)),
        DescribeGroups => it.by(|request| groups::describe(model, request)),
        Heartbeat => it.by(|_: HeartbeatRequest| Default::default()),
        LeaveGroup => it.by(|_: LeaveGroupRequest| Default::default()),
        other => panic!("the stand-in has no answer to {other:?}"),
    }
}

/// From which byte on a reply may be scrambled. Addresses are spared, so that none that is made up
/// gets dialled. So is the state topic, without which flyball would only hold.
pub fn open_to_scrambling(model: &Model, (call, version): Call, request: &[u8]) -> Option<usize> {
    use ApiKey::*;
    match call {
        _ if request.windows(STATE_TOPIC.len()).any(|it| it == STATE_TOPIC.as_bytes()) => None,
        Metadata => Some(HEADER + layout::brokers(model).compute_size(version).unwrap()),
        DescribeLogDirs
        | ListOffsets
        | ListGroups
        | OffsetFetch
        | ListPartitionReassignments
        | DescribeConfigs
        | DescribeClientQuotas
        | Fetch => Some(HEADER),
        _ => None,
    }
}

fn versions() -> ApiVersionsResponse {
    let apis = ApiKey::iter().map(|call| {
        ApiVersion::default().with_api_key(call as i16).with_max_version(call.valid_versions().max)
    });
    ApiVersionsResponse::default().with_api_keys(apis.collect())
}

fn text<T: From<StrBytes>>(text: &str) -> T {
    StrBytes::from_string(text.into()).into()
}
