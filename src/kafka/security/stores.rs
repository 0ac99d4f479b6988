//! Key stores and trust stores: PEM, PKCS12 and JKS.

use std::{fmt, path::PathBuf, sync::LazyLock};

use base64::prelude::*;
use openssl::{
    error::ErrorStack,
    pkcs12::Pkcs12,
    pkey::{PKey, Private},
    provider::Provider,
    x509::X509,
};
use regex::bytes::Regex;
use secrecy::{ExposeSecret, SecretString};

use super::{jks, options::Options};
use crate::{
    config::file::{self, FileError},
    kafka::EndpointError,
    units::Bytes,
};

const SIZE_LIMIT: Bytes = Bytes::mb(4);

/// A properties file joins a value's lines, so PEM is matched without regard to line breaks.
static PEM_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s-u)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END").expect("is valid")
});

/// Java 8 encrypts PKCS12 files with RC2, which OpenSSL keeps in a module of its own.
static OLD_CIPHERS: LazyLock<Option<Provider>> =
    LazyLock::new(|| Provider::try_load(None, "legacy", true).ok());

pub struct Store {
    /// The property that names it.
    key: String,
    source: Source,
    password: Option<SecretString>,
    /// Only for a key store.
    key_password: Option<SecretString>,
}

enum Source {
    File(PathBuf),
    Inline(SecretString),
}

#[derive(Default)]
pub struct Contents {
    pub trusted: Vec<X509>,
    pub key: Option<PKey<Private>>,
    /// The key's own certificate, then its issuers.
    pub chain: Vec<X509>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("it is not a whole PEM, PKCS12 or JKS store")]
    Damaged,
    #[error("the store's password is wrong or missing")]
    Password,
    #[error("ssl.key.password is wrong or missing")]
    KeyPassword,
    #[error("the key is encrypted in OpenSSL's old way: convert it with `openssl pkcs8 -topk8`")]
    OldPem,
    #[error("it holds no certificate")]
    NoCertificate,
    #[error("it holds no private key")]
    NoKey,
    #[error("OpenSSL refuses it: {}", reason(.0))]
    OpenSsl(#[from] ErrorStack),
}

impl Store {
    /// Reads `{prefix}.location` and its companions, such as `ssl.truststore.location`.
    pub fn trust(options: Options, prefix: &str) -> Result<Option<Self>, EndpointError> {
        let key = format!("{prefix}.certificates");
        let inline = options.secret(&key);
        Self::new(options, prefix, inline.map(|pem| (key, pem)))
    }

    pub fn identity(options: Options) -> Result<Option<Self>, EndpointError> {
        let (key, chain) = ("ssl.keystore.key", "ssl.keystore.certificate.chain");
        let inline = match options.get(key).or(options.get(chain)) {
            None => None,
            Some(_) => Some([options.require(key)?, options.require(chain)?].concat().into()),
        };
        let store = Self::new(options, "ssl.keystore", inline.map(|pem| (key.into(), pem)))?;
        Ok(store.map(|store| {
            let key_password = options.secret("ssl.key.password").or(store.password.clone());
            Self { key_password: Some(key_password.unwrap_or_default()), ..store }
        }))
    }

    fn new(
        options: Options,
        prefix: &str,
        inline: Option<(String, SecretString)>,
    ) -> Result<Option<Self>, EndpointError> {
        let [location, kind, password] =
            ["location", "type", "password"].map(|name| format!("{prefix}.{name}"));
        let format = options.get(&kind).unwrap_or("JKS").to_uppercase();
        if !["JKS", "PKCS12", "PEM"].contains(&&*format) {
            return Err(options.not_one_of(&kind, "JKS, PKCS12 or PEM"));
        }
        let (key, source) = match (options.get(&location), inline) {
            (None, None) => return Ok(None),
            (Some(path), None) => (location, Source::File(path.into())),
            (None, Some((key, pem))) => (key, Source::Inline(pem)),
            (Some(_), Some((key, _))) => {
                return Err(options.refuse(&key, format_args!("cannot be set with {location}")));
            }
        };
        Ok(Some(Self { key, source, password: options.secret(&password), key_password: None }))
    }

    /// The store as it is now.
    pub fn bytes(&self) -> Result<Vec<u8>, EndpointError> {
        match &self.source {
            Source::File(path) => file::read(path, SIZE_LIMIT).map_err(|cause| self.refuse(cause)),
            Source::Inline(pem) => Ok(pem.expose_secret().into()),
        }
    }

    pub fn parse(&self, bytes: &[u8]) -> Result<Contents, EndpointError> {
        let [password, key_password] = [&self.password, &self.key_password]
            .map(|secret| secret.as_ref().map(ExposeSecret::expose_secret));
        let contents = parse(bytes, password, key_password).and_then(|contents| match contents {
            Contents { key: None, .. } if key_password.is_some() => Err(StoreError::NoKey),
            Contents { trusted, .. } if trusted.is_empty() => Err(StoreError::NoCertificate),
            contents => Ok(contents),
        });
        contents.map_err(|cause| self.refuse(cause))
    }

    pub fn refuse(&self, cause: impl Into<StoreError>) -> EndpointError {
        let problem = match cause.into() {
            StoreError::File(cause) => cause.to_string(),
            cause => format!("cannot use {self}: {cause}"),
        };
        EndpointError::Property { key: self.key.clone(), problem }
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.source {
            Source::File(path) => path.display().fmt(f),
            Source::Inline(_) => f.write_str("the inline PEM"),
        }
    }
}

/// Goes by content, as Java opens a PKCS12 file under the default type of JKS.
fn parse(
    bytes: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Contents, StoreError> {
    // OpenSSL takes C strings, and its binding panics on these.
    if password.into_iter().chain(key_password).any(|password| password.contains('\0')) {
        Err(StoreError::Password)
    } else if bytes.starts_with(&jks::MAGIC) {
        jks::read(bytes, password, key_password)
    } else if PEM_BLOCK.is_match(bytes) {
        pem(bytes, key_password)
    } else {
        pkcs12(bytes, password.unwrap_or_default())
    }
}

fn pem(text: &[u8], key_password: Option<&str>) -> Result<Contents, StoreError> {
    let (mut chain, mut key) = (Vec::new(), None);
    for (_, [label, body]) in PEM_BLOCK.captures_iter(text).map(|block| block.extract()) {
        let base64 = Vec::from_iter(body.iter().copied().filter(|c| !c.is_ascii_whitespace()));
        let der = BASE64_STANDARD.decode(&base64).map_err(|_| {
            if base64.starts_with(b"Proc-Type") { StoreError::OldPem } else { StoreError::Damaged }
        });
        match (label, key_password) {
            (b"CERTIFICATE", _) => chain.push(X509::from_der(&der?)?),
            (b"ENCRYPTED PRIVATE KEY", Some(password)) => {
                let opened = PKey::private_key_from_pkcs8_passphrase(&der?, password.as_bytes());
                key = Some(opened.map_err(|_| StoreError::KeyPassword)?);
            }
            (_, Some(_)) if label.ends_with(b"PRIVATE KEY") => {
                key = Some(PKey::private_key_from_der(&der?)?);
            }
            _ => {}
        }
    }
    Ok(Contents { trusted: chain.clone(), key, chain })
}

fn pkcs12(der: &[u8], password: &str) -> Result<Contents, StoreError> {
    LazyLock::force(&OLD_CIPHERS);
    let store = Pkcs12::from_der(der).map_err(|_| StoreError::Damaged)?;
    let store = store.parse2(password).map_err(|stack| match reason(&stack) {
        "mac verify failure" => StoreError::Password,
        _ => stack.into(),
    })?;
    let chain = Vec::from_iter(store.cert.into_iter().chain(store.ca.into_iter().flatten()));
    Ok(Contents { trusted: chain.clone(), key: store.pkey, chain })
}

/// The gist of an OpenSSL error, without its codes and source lines.
pub fn reason(stack: &ErrorStack) -> &'static str {
    stack.errors().iter().rev().find_map(|error| error.reason()).unwrap_or("no reason given")
}
