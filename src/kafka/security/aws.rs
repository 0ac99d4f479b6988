//! Gives the AWS credential chain its files, HTTP and hashes.

use bytes::Bytes;
use openssl::{hash::MessageDigest, sha};
use reqsign_core::{Context, Error, FileRead, HttpSend, OsEnv, Result, crypto::CryptoProvider};

use super::{digest::hmac, http::root_cause};
use crate::config::file::{self, SIZE_LIMIT};

pub fn context() -> Context {
    Context::new().with_env(OsEnv).with_file_read(Host).with_http_send(Host).with_crypto(Host)
}

#[derive(Debug)]
pub struct Host;

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        file::read(path.as_ref(), SIZE_LIMIT).map_err(unexpected)
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let unusable = |error| unexpected(root_cause(error));
        let client = super::http::client().build().map_err(unusable)?;
        let reply = super::http::send(client, request.try_into().map_err(unusable)?).await;
        reply.map_err(|error| unexpected(error.0))
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        sized_hmac(MessageDigest::sha1(), key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        sized_hmac(MessageDigest::sha256(), key, input)
    }
}

fn sized_hmac<const N: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    hmac(digest, key, input).map_err(unexpected)?[..].try_into().map_err(unexpected)
}

fn unexpected(cause: impl ToString) -> Error {
    Error::unexpected(cause.to_string())
}
