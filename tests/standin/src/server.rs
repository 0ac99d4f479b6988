//! A listener for each broker, and one thread that answers for all of them.

use std::{
    io,
    net::TcpListener,
    sync::{Arc, LazyLock, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use fastrand::Rng;
use kafka_protocol::{
    messages::{ApiKey, FetchRequest, RequestHeader, ResponseHeader},
    protocol::{Decodable, Encodable, decode_request_header_from_buffer},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::{Builder, Handle},
    sync::Notify,
    time::timeout,
};

use crate::{calls, model::Model};

static RUNTIME: LazyLock<Handle> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    handle
});

/// It serves until the process ends.
#[derive(Clone)]
pub struct Cluster(Arc<Shared>);

#[derive(Default)]
struct Shared {
    model: Mutex<Model>,
    traffic: Mutex<Vec<Traffic>>,
    scrambler: Mutex<Option<Rng>>,
    appended: Notify,
}

/// What one broker has seen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub requests: u64,
    /// Both ways.
    pub bytes: u64,
}

/// Serves a free loopback port, and returns it.
pub fn listen<F>(serve: impl FnOnce(tokio::net::TcpListener) -> F) -> u16
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    listener.set_nonblocking(true).unwrap();
    let _entered = RUNTIME.enter();
    RUNTIME.spawn(serve(listener.try_into().unwrap()));
    port
}

impl Cluster {
    pub(crate) fn start(id: &str, brokers: i32) -> Self {
        let cluster = Self(Arc::default());
        let ports = (0..brokers).map(|broker| listen(|on| cluster.clone().accept(broker, on)));
        *cluster.model() = Model { id: id.into(), ports: ports.collect(), ..Model::default() };
        cluster.take_traffic();
        cluster
    }

    pub fn bootstrap(&self) -> String {
        format!("127.0.0.1:{}", self.model().ports[0])
    }

    /// By broker, since the last call.
    pub fn take_traffic(&self) -> Vec<Traffic> {
        let fresh = vec![Traffic::default(); self.model().ports.len()];
        std::mem::replace(&mut self.0.traffic.lock().unwrap(), fresh)
    }

    /// With a seed, overwrites a few bytes of some of the replies that flyball's sensors read.
    pub fn scramble(&self, seed: Option<u64>) {
        *self.0.scrambler.lock().unwrap() = seed.map(Rng::with_seed);
    }

    pub fn moves(&self) -> usize {
        self.model().moving.len()
    }

    pub fn quotas(&self) -> usize {
        self.model().quotas.len()
    }

    pub(crate) fn model(&self) -> MutexGuard<'_, Model> {
        self.0.model.lock().unwrap()
    }

    async fn accept(self, broker: i32, listener: tokio::net::TcpListener) {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(self.clone().serve(broker, stream));
        }
    }

    async fn serve(self, broker: i32, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let mut request = vec![0; stream.read_u32().await? as usize];
            let received = stream.read_exact(&mut request).await?;
            let reply = self.answer(broker, request.into()).await;
            {
                let traffic = &mut self.0.traffic.lock().unwrap()[broker as usize];
                traffic.requests += 1;
                traffic.bytes += (received + reply.len()) as u64;
            }
            stream.write_all(&[&(reply.len() as u32).to_be_bytes(), &reply[..]].concat()).await?;
        }
    }

    async fn answer(&self, broker: i32, mut request: Bytes) -> BytesMut {
        let RequestHeader { request_api_key, request_api_version: version, correlation_id, .. } =
            decode_request_header_from_buffer(&mut request).unwrap();
        let call = ApiKey::try_from(request_api_key).unwrap();
        if call == ApiKey::Fetch {
            self.wait_for_records(FetchRequest::decode(&mut request.clone(), version).unwrap())
                .await;
        }
        let mut reply = BytesMut::new();
        let header = ResponseHeader::default().with_correlation_id(correlation_id);
        header.encode(&mut reply, call.response_header_version(version)).unwrap();
        let model = &mut self.model();
        calls::answer(model, broker, (call, version), request.clone(), &mut reply);
        if call == ApiKey::Produce {
            self.0.appended.notify_waiters();
        }
        if let Some(random) = &mut *self.0.scrambler.lock().unwrap()
            && let Some(from) = calls::open_to_scrambling(model, (call, version), &request)
        {
            scramble(reply.get_mut(from..).unwrap_or_default(), random);
        }
        reply
    }

    async fn wait_for_records(&self, request: FetchRequest) {
        let waiting = async {
            while !calls::has_records(&self.model(), &request) {
                self.0.appended.notified().await;
            }
        };
        _ = timeout(Duration::from_millis(request.max_wait_ms as u64), waiting).await;
    }
}

fn scramble(bytes: &mut [u8], random: &mut Rng) {
    if bytes.is_empty() || random.u8(..3) > 0 {
        return;
    }
    for _ in 0..random.usize(1..4) {
        let values = [0, 1, 0x7f, 0x80, 0xff, random.u8(..)];
        bytes[random.usize(..bytes.len())] = values[random.usize(..values.len())];
    }
}
