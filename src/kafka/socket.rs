//! One open socket to a broker, with one request in flight at a time.

use std::{fmt::Display, io};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::FutureExt;
use kafka_protocol::{
    messages::{ApiKey, ApiVersionsRequest, RequestHeader, ResponseHeader},
    protocol::{Decodable, Encodable, HeaderVersion, Request},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::Instant,
};
use tokio_openssl::SslStream;
use tokio_util::either::Either;

use super::{
    Address, Error, Result, Security,
    security::Tls,
    versions::{Versions, key},
    wire::text,
};
use crate::units;

/// Several times the metadata of 200,000 partitions.
const MAX_REPLY: units::Bytes = units::Bytes::mib(64);
const CLIENT_ID: &str = "flyball";

type Stream = Either<TcpStream, SslStream<TcpStream>>;

/// After an error, or a call that was dropped half-way, a socket must not be used again.
pub struct Socket {
    address: Address,
    stream: Stream,
    versions: Versions,
    correlation_id: i32,
    /// Shortly before its SASL session ends. A new socket then logs in afresh.
    retire_at: Option<Instant>,
    /// A SASL listener tells anyone its versions, and then hangs up without a word.
    may_need_sasl: bool,
}

impl Socket {
    pub async fn open(address: &Address, security: &Security) -> Result<Self> {
        let security = &security.latest();
        let mut socket = Self {
            address: address.clone(),
            stream: connect(address, security).await?,
            versions: Versions::default(),
            correlation_id: 0,
            retire_at: None,
            may_need_sasl: false,
        };
        // Every broker answers version 0, and later ones add nothing that flyball uses.
        let reply = socket.exchange(&ApiVersionsRequest::default(), 0).await?;
        Error::check(ApiKey::ApiVersions, reply.error_code, None, address)?;
        socket.versions = Versions::new(&reply);
        socket.may_need_sasl = security.sasl.is_none();
        if let Some(sasl) = &security.sasl {
            let started = Instant::now();
            let session = sasl.authenticate(&mut socket).await?;
            socket.retire_at = session.and_then(|session| started.checked_add(session * 4 / 5));
        }
        Ok(socket)
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub fn versions(&self) -> &Versions {
        &self.versions
    }

    /// An idle socket has nothing to read unless the broker has closed it.
    pub fn is_usable(&mut self) -> bool {
        self.retire_at.is_none_or(|at| Instant::now() < at)
            && self.stream.read_u8().now_or_never().is_none()
    }

    pub async fn send<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        let version = self.versions.choose::<R>().map_err(|needed| Error::TooOld {
            address: self.address.clone(),
            call: key::<R>(),
            needed,
        })?;
        self.exchange(request, version).await
    }

    async fn exchange<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response> {
        let call = key::<R>();
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let frame = self.encode(request, version)?;
        self.stream.write_all(&frame).await.map_err(|cause| self.lost(cause))?;

        let mut reply = self.read_frame(call).await?;
        self.may_need_sasl = false;
        let header = ResponseHeader::decode(&mut reply, R::Response::header_version(version))
            .map_err(|cause| self.senseless(call, cause))?;
        if header.correlation_id != self.correlation_id {
            return Err(self.senseless(call, "it answers another request"));
        }
        R::Response::decode(&mut reply, version).map_err(|cause| self.senseless(call, cause))
    }

    fn encode<R: Request>(&self, request: &R, version: i16) -> Result<BytesMut> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(self.correlation_id)
            .with_client_id(Some(text(CLIENT_ID)));
        let mut frame = BytesMut::with_capacity(256);
        frame.put_u32(0);
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|cause| Error::Unencodable { call: key::<R>(), cause: cause.to_string() })?;
        let length = frame.len() as u32 - 4;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        Ok(frame)
    }

    async fn read_frame(&mut self, call: ApiKey) -> Result<Bytes> {
        let length = self.stream.read_u32().await.map_err(|cause| self.lost(cause))?;
        if u64::from(length) > MAX_REPLY.0 {
            return Err(self.senseless(call, oversized(length)));
        }
        // The buffer grows with what arrives, not with what is announced.
        let mut frame = Vec::new();
        let read = (&mut self.stream).take(length.into()).read_to_end(&mut frame).await;
        if read.map_err(|cause| self.lost(cause))? < length as usize {
            return Err(self.lost(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(frame.into())
    }

    fn lost(&self, cause: io::Error) -> Error {
        let tls_error = cause.get_ref().and_then(|inner| inner.downcast_ref());
        if let Some(alert) = tls_error.and_then(|error| Tls::alert(&self.address, error)) {
            return alert;
        }
        let cause = match cause.kind() {
            io::ErrorKind::UnexpectedEof if self.may_need_sasl => {
                "the broker closed it at the first request: does the listener need SASL?".into()
            }
            io::ErrorKind::UnexpectedEof => "the broker closed it".into(),
            _ => cause.to_string(),
        };
        Error::Disconnected { address: self.address.clone(), cause }
    }

    fn senseless(&self, call: ApiKey, cause: impl Display) -> Error {
        Error::senseless(call, format_args!("{cause:#} (from {})", self.address))
    }
}

async fn connect(address: &Address, security: &Security) -> Result<Stream> {
    let unreachable = |cause: io::Error| Error::Unreachable {
        address: address.clone(),
        cause: cause.to_string(),
    };
    let stream = TcpStream::connect((&*address.host, address.port)).await.map_err(unreachable)?;
    stream.set_nodelay(true).map_err(unreachable)?;
    match &security.tls {
        None => Ok(Either::Left(stream)),
        Some(tls) => tls.connect(address, stream).await.map(Either::Right),
    }
}

/// Another protocol's first bytes read as a huge length.
fn oversized(length: u32) -> String {
    match &length.to_be_bytes() {
        [0x15, 0x03, ..] => {
            "the listener speaks TLS: set security.protocol to SSL or SASL_SSL".into()
        }
        b"HTTP" => "the port speaks HTTP, not Kafka".into(),
        _ => format!("it announces {}, over the limit of {MAX_REPLY}", units::Bytes(length.into())),
    }
}
