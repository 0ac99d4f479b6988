//! The client against stand-in brokers on loopback that misbehave as no real one can be made to.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::{Buf, Bytes};
use kafka_protocol::{
    messages::{
        self, ApiKey, ApiVersionsResponse, DescribeLogDirsResponse, ElectLeadersResponse,
        MetadataResponse,
        api_versions_response::ApiVersion,
        metadata_response::{
            MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
        },
    },
    protocol::{Encodable, HeaderVersion},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::{
    wire::{text, topic_name},
    *,
};
use crate::model::{BrokerId, Partition};

type Alteration = dyn Fn(&mut Vec<u8>) + Send + Sync;

/// What a stand-in does with its honest reply.
#[derive(Clone, Default)]
enum Fault {
    #[default]
    None,
    Silent,
    /// Alters the frame, sends it, and hangs up.
    Alter(Arc<Alteration>),
}

#[derive(Default)]
struct State {
    metadata: MetadataResponse,
    faults: [Fault; 2],
    calls: Vec<(usize, ApiKey)>,
}

/// Brokers 0 and 1 of a ZooKeeper cluster, with 1 as the controller.
#[derive(Clone, Default)]
struct StandIn(Arc<Mutex<State>>);

impl StandIn {
    async fn start() -> (Self, Client) {
        let cluster = Self::default();
        let partition = MetadataResponsePartition::default().with_replica_nodes(vec![0.into()]);
        let topic = MetadataResponseTopic::default().with_name(Some(topic_name(&"t".into())));
        cluster.0.lock().unwrap().metadata = MetadataResponse::default()
            .with_cluster_id(Some(text("stand-in")))
            .with_controller_id(1.into())
            .with_brokers(vec![MetadataResponseBroker::default(); 2])
            .with_topics(vec![topic.with_partitions(vec![partition])]);
        let port = cluster.listen(0).await;
        cluster.listen(1).await;
        let endpoint = Endpoint::plaintext(&format!("127.0.0.1:{port}")).unwrap();
        (cluster, Client::connect(endpoint).await.unwrap())
    }

    /// Gives a broker a new port, and advertises it.
    async fn listen(&self, broker: usize) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        self.0.lock().unwrap().metadata.brokers[broker] = MetadataResponseBroker::default()
            .with_node_id(messages::BrokerId(broker as i32))
            .with_host(text("127.0.0.1"))
            .with_port(port.into());
        let cluster = self.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(cluster.clone().serve(broker, port, stream));
            }
        });
        port
    }

    async fn serve(self, broker: usize, port: u16, mut stream: TcpStream) -> std::io::Result<()> {
        loop {
            let mut request = vec![0; stream.read_u32().await? as usize];
            stream.read_exact(&mut request).await?;
            if self.0.lock().unwrap().metadata.brokers[broker].port != i32::from(port) {
                return Ok(());
            }
            match self.answer(broker, request.into()) {
                (Fault::None, frame) => stream.write_all(&frame).await?,
                (Fault::Silent, _) => {}
                (Fault::Alter(alter), mut frame) => {
                    alter(&mut frame);
                    return stream.write_all(&frame).await;
                }
            }
        }
    }

    fn answer(&self, broker: usize, mut request: Bytes) -> (Fault, Vec<u8>) {
        let call = ApiKey::try_from(request.get_i16()).unwrap();
        let (version, id) = (request.get_i16(), request.get_i32());
        let mut state = self.0.lock().unwrap();
        state.calls.push((broker, call));
        let frame = match call {
            ApiKey::Metadata => frame(id, version, &state.metadata),
            ApiKey::DescribeLogDirs => frame(id, version, &DescribeLogDirsResponse::default()),
            ApiKey::ElectLeaders => frame(id, version, &ElectLeadersResponse::default()),
            _ => frame(id, version, &versions()),
        };
        match &state.faults[broker] {
            Fault::Alter(_) if call == ApiKey::ApiVersions => (Fault::None, frame),
            fault => (fault.clone(), frame),
        }
    }

    fn set(&self, broker: usize, fault: Fault) {
        self.0.lock().unwrap().faults[broker] = fault;
    }

    fn alter_all(&self, alter: impl Fn(&mut Vec<u8>) + Send + Sync + 'static) {
        self.0.lock().unwrap().faults.fill(Fault::Alter(Arc::new(alter)));
    }

    fn take_calls(&self) -> Vec<(usize, ApiKey)> {
        std::mem::take(&mut self.0.lock().unwrap().calls)
    }
}

fn versions() -> ApiVersionsResponse {
    let calls = [(ApiKey::Metadata, 12), (ApiKey::DescribeLogDirs, 4), (ApiKey::ElectLeaders, 2)];
    let api = |(call, max)| ApiVersion::default().with_api_key(call as i16).with_max_version(max);
    ApiVersionsResponse::default().with_api_keys(calls.map(api).into())
}

fn frame<R: Encodable + HeaderVersion>(id: i32, version: i16, reply: &R) -> Vec<u8> {
    let mut body = bytes::BytesMut::new();
    let header = messages::ResponseHeader::default().with_correlation_id(id);
    header.encode(&mut body, R::header_version(version)).unwrap();
    reply.encode(&mut body, version).unwrap();
    [&(body.len() as u32).to_be_bytes(), &body[..]].concat()
}

async fn eventually<T>(attempt: impl AsyncFn() -> Result<T>) {
    let succeed = async {
        while attempt().await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), succeed).await.unwrap();
}

#[tokio::test]
async fn bad_frames_are_named_and_the_client_recovers() {
    type Alter = fn(&mut Vec<u8>);
    let cases: [(Alter, &str); 6] = [
        (|frame| frame.truncate(20), "the broker closed it"),
        (|frame| frame[..4].fill(0xff), "over the limit"),
        (|frame| frame[..4].copy_from_slice(b"HTTP"), "speaks HTTP"),
        (|frame| frame[..2].copy_from_slice(&[0x15, 0x03]), "speaks TLS"),
        (|frame| frame[7] ^= 1, "answers another request"),
        (|frame| frame[3] = 12, "makes no sense"),
    ];
    let (cluster, client) = StandIn::start().await;
    for (alter, expected) in cases {
        cluster.alter_all(alter);
        let message = client.topology().await.unwrap_err().to_string();
        assert!(message.contains(expected) && message.contains("127.0.0.1"), "{message}");
    }
    cluster.set(0, Fault::None);
    assert_eq!(client.topology().await.unwrap().topics.len(), 1);
}

#[tokio::test]
async fn scrambled_replies_cause_no_panic() {
    let (cluster, client) = StandIn::start().await;
    let request = messages::MetadataRequest::default();
    let mut connection = client.connection(BrokerId(0));
    let mut refused = 0;
    for seed in 0..500 {
        cluster.alter_all(move |frame| {
            let mut random = fastrand::Rng::with_seed(seed);
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..frame.len());
                frame[at] = random.u8(..);
            }
        });
        // The raw call, so that no scrambled address is ever dialled.
        refused += usize::from(connection.send(&request).await.is_err());
    }
    assert!(refused > 50, "only {refused} were refused");
}

#[tokio::test]
async fn a_silent_broker_is_passed_over_until_it_answers_again() {
    let (cluster, client) = StandIn::start().await;
    cluster.set(0, Fault::Silent);
    client.topology().await.unwrap();
    cluster.take_calls();
    client.topology().await.unwrap();
    assert_eq!(cluster.take_calls()[0], (1, ApiKey::Metadata));

    let hasty = client.with_timeout(Duration::from_millis(50));
    let timed_out = hasty.log_dirs(BrokerId(0), None).await.unwrap_err();
    assert!(matches!(timed_out, Error::TimedOut { .. }));
    // The error still names the short limit, so this call did not wait out its own.
    assert_eq!(client.log_dirs(BrokerId(0), None).await.unwrap_err(), timed_out);
    client.log_dirs(BrokerId(1), None).await.unwrap();

    cluster.set(0, Fault::None);
    eventually(async || client.log_dirs(BrokerId(0), None).await).await;
}

#[tokio::test]
async fn a_broker_is_followed_to_its_new_address() {
    let (cluster, client) = StandIn::start().await;
    client.log_dirs(BrokerId(1), None).await.unwrap();
    cluster.listen(1).await;
    eventually(async || client.log_dirs(BrokerId(1), None).await).await;
    assert_eq!(client.log_dirs(BrokerId(2), None).await.unwrap_err(), Error::NoBroker(BrokerId(2)));
}

#[tokio::test]
async fn a_write_goes_to_the_controller_once_and_a_short_reply_is_no_success() {
    let (cluster, client) = StandIn::start().await;
    let partition = Partition::new("t", 0);
    let outcomes = client.elect_preferred_leaders(std::slice::from_ref(&partition)).await;
    assert!(outcomes[&partition].as_ref().unwrap_err().to_string().contains("leaves out t-0"));
    let mut calls = cluster.take_calls();
    calls.retain(|&(_, call)| call == ApiKey::ElectLeaders);
    assert_eq!(calls, [(1, ApiKey::ElectLeaders)]);
}

#[tokio::test]
async fn an_old_broker_and_another_cluster_are_named() {
    let (cluster, client) = StandIn::start().await;
    let message = client.quotas().await.unwrap_err().to_string();
    assert!(message.contains("too old") && message.contains("DescribeClientQuotas"), "{message}");
    let outdated = client.outdated_brokers().await.complete().unwrap();
    let message = outdated[1].to_string();
    assert!(message.starts_with("broker 1 is too old"), "{message}");
    assert!(message.contains("version 8 of OffsetFetch to see consumer lag"), "{message}");
    assert!(!message.contains("Metadata"), "{message}");

    cluster.0.lock().unwrap().metadata.cluster_id = Some(text("other"));
    assert!(matches!(client.topology().await, Err(Error::OtherCluster { .. })));
}
