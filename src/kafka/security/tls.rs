//! TLS, with stores that may be replaced while flyball runs.

use std::{fmt, pin::Pin};

use itertools::Itertools;
use openssl::{
    error::ErrorStack,
    ssl::{self, SslConnector, SslConnectorBuilder, SslMethod, SslVersion},
    x509::{X509VerifyResult, store::X509StoreBuilder, verify::X509VerifyFlags},
};
use tokio::net::TcpStream;
use tokio_openssl::SslStream;

use super::{
    options::Options,
    stores::{Contents, Store, reason},
};
use crate::{
    kafka::{Address, EndpointError, Error},
    rotating::Rotating,
};

pub struct Tls {
    /// Without one, the system's authorities are trusted.
    trust: Option<Store>,
    identity: Option<Store>,
    verify_host: bool,
    versions: (SslVersion, SslVersion),
    connector: Rotating<SslConnector>,
}

impl Tls {
    pub(super) fn new(options: Options) -> Result<Self, EndpointError> {
        options.class("ssl.engine.factory.class", &["DefaultSslEngineFactory"])?;
        let key = "ssl.endpoint.identification.algorithm";
        let verify_host = match options.raw(key) {
            Some("") => false,
            Some(other) if !other.eq_ignore_ascii_case("https") => {
                return Err(options.not_one_of(key, "https, or nothing at all after the `=`"));
            }
            _ => true,
        };
        let tls = Self {
            trust: Store::trust(options, "ssl.truststore")?,
            identity: Store::identity(options)?,
            verify_host,
            versions: versions(options)?,
            connector: Rotating::new(None),
        };
        tls.connector()?;
        Ok(tls)
    }

    pub async fn connect(
        &self,
        address: &Address,
        stream: TcpStream,
    ) -> Result<SslStream<TcpStream>, Error> {
        let refused = |cause| Error::Authentication { address: address.clone(), cause };
        let connector = self.connector().expect("the stores were loaded at the start");
        let session = connector.configure().and_then(|session| {
            SslStream::new(
                session.verify_hostname(self.verify_host).into_ssl(&address.host)?,
                stream,
            )
        });
        let mut stream = session.map_err(|stack| refused(reason(&stack).into()))?;
        let Err(error) = Pin::new(&mut stream).connect().await else { return Ok(stream) };
        Err(match stream.ssl().verify_result() {
            X509VerifyResult::OK => Self::alert(address, &error).unwrap_or_else(|| {
                let cause = "it broke off the TLS handshake: does the listener speak TLS?".into();
                Error::Unreachable { address: address.clone(), cause }
            }),
            flaw => refused(format!("its certificate fails the check: {}", flaw.error_string())),
        })
    }

    /// The broker's refusal, if this is one. In TLS 1.3 it comes only with the first read.
    pub fn alert(address: &Address, error: &ssl::Error) -> Option<Error> {
        let alert = error.ssl_error().map(reason).filter(|reason| reason.contains("alert"))?;
        let cause =
            format!("it refuses the TLS session ({alert}): check the ssl.keystore settings");
        Some(Error::Authentication { address: address.clone(), cause })
    }

    /// With the stores as they are now.
    fn connector(&self) -> Result<SslConnector, EndpointError> {
        let stores = [&self.trust, &self.identity].into_iter().flatten();
        let files = stores.map(Store::bytes).try_collect();
        self.connector.latest("the TLS stores", files, |files| self.load(files))
    }

    /// `files` has the bytes of each store that there is.
    fn load(&self, files: Vec<Vec<u8>>) -> Result<SslConnector, EndpointError> {
        let mut builder = self.builder().map_err(|stack| EndpointError::Property {
            key: "security.protocol".into(),
            problem: format!("OpenSSL cannot set up TLS: {}", reason(&stack)),
        })?;
        let stores = [&self.trust, &self.identity].into_iter().zip([trust, present]);
        let stores = stores.filter_map(|(store, install)| Some((store.as_ref()?, install)));
        for ((store, install), bytes) in stores.zip(files) {
            install(&mut builder, store.parse(&bytes)?).map_err(|stack| store.refuse(stack))?;
        }
        Ok(builder.build())
    }

    fn builder(&self) -> Result<SslConnectorBuilder, ErrorStack> {
        let mut builder = SslConnector::builder(SslMethod::tls_client())?;
        builder.set_min_proto_version(Some(self.versions.0))?;
        builder.set_max_proto_version(Some(self.versions.1))?;
        Ok(builder)
    }
}

/// As in Java, these replace the system's authorities, and each is an anchor, root or not.
fn trust(builder: &mut SslConnectorBuilder, contents: Contents) -> Result<(), ErrorStack> {
    let mut anchors = X509StoreBuilder::new()?;
    anchors.set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
    contents.trusted.into_iter().try_for_each(|certificate| anchors.add_cert(certificate))?;
    builder.set_cert_store(anchors.build());
    Ok(())
}

fn present(builder: &mut SslConnectorBuilder, contents: Contents) -> Result<(), ErrorStack> {
    let mut chain = contents.chain.into_iter();
    if let (Some(own), Some(key)) = (chain.next(), contents.key) {
        builder.set_certificate(&own)?;
        builder.set_private_key(&key)?;
    }
    chain.try_for_each(|issuer| builder.add_extra_chain_cert(issuer))?;
    builder.check_private_key()
}

/// The oldest and the newest that are enabled. Anything before 1.2 is never offered.
fn versions(options: Options) -> Result<(SslVersion, SslVersion), EndpointError> {
    let key = "ssl.enabled.protocols";
    let enabled = options.get(key).unwrap_or("TLSv1.2,TLSv1.3").split(',').map(str::trim);
    let enabled = enabled.collect_vec();
    let known = [("TLSv1.2", SslVersion::TLS1_2), ("TLSv1.3", SslVersion::TLS1_3)];
    let usable = known.iter().filter(|(name, _)| enabled.contains(name)).collect_vec();
    let range = usable.first().zip(usable.last()).map(|(oldest, newest)| (oldest.1, newest.1));
    range.ok_or_else(|| options.not_one_of(key, "TLSv1.2 or TLSv1.3"))
}

impl fmt::Display for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.trust {
            Some(store) => write!(f, "TLS trusting {store}")?,
            None => write!(f, "TLS trusting the system's authorities")?,
        }
        if let Some(store) = &self.identity {
            write!(f, ", with a client certificate from {store}")?;
        }
        if !self.verify_host {
            write!(f, ", host names not verified")?;
        }
        Ok(())
    }
}
