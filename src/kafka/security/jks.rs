//! Reads Java's own key store format, which OpenSSL cannot.

use std::iter;

use bytes::Buf;
use openssl::{pkey::PKey, sha::sha1, x509::X509};

use super::{
    digest::xor,
    stores::{Contents, StoreError},
};

pub const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const SHA1_SIZE: usize = 20;

/// Like Java, skips the integrity check when no password is given. The first key is the one used.
pub fn read(
    file: &[u8],
    password: Option<&str>,
    key_password: Option<&str>,
) -> Result<Contents, StoreError> {
    let (body, seal) = file.split_last_chunk::<SHA1_SIZE>().ok_or(StoreError::Damaged)?;
    let entries = entries(body).ok_or(StoreError::Damaged)?;
    let sealed_by = |password| sha1(&[&utf16(password), &b"Mighty Aphrodite"[..], body].concat());
    if password.is_some_and(|password| sealed_by(password) != *seal) {
        return Err(StoreError::Password);
    }
    let mut contents = Contents::default();
    for Entry { key, certificates } in entries {
        let chain = certificates.into_iter().map(X509::from_der).collect::<Result<Vec<_>, _>>()?;
        contents.trusted.extend(chain.first().cloned());
        if let (Some(key), Some(password), None) = (key, key_password, &contents.key) {
            contents.key = Some(PKey::private_key_from_der(&unprotect(key, password)?)?);
            contents.chain = chain;
        }
    }
    Ok(contents)
}

struct Entry<'a> {
    key: Option<&'a [u8]>,
    certificates: Vec<&'a [u8]>,
}

fn entries(mut body: &[u8]) -> Option<Vec<Entry<'_>>> {
    const PRIVATE_KEY: u32 = 1;
    let body = &mut body;
    let _magic_and_version = body.split_off(..8)?;
    let entry = |body: &mut _| {
        let has_key = Buf::try_get_u32(body).ok()? == PRIVATE_KEY;
        let (_alias, _created) = (name(body)?, Buf::try_get_u64(body).ok()?);
        let key = if has_key { Some(blob(body)?) } else { None };
        let count = if has_key { Buf::try_get_u32(body).ok()? } else { 1 };
        let certificates = (0..count).map(|_| name(body).and_then(|_kind| blob(body)));
        Some(Entry { key, certificates: certificates.collect::<Option<_>>()? })
    };
    (0..body.try_get_u32().ok()?).map(|_| entry(body)).collect()
}

fn name<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = body.try_get_u16().ok()?;
    body.split_off(..usize::from(length))
}

fn blob<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = body.try_get_u32().ok()?;
    body.split_off(..length as usize)
}

/// The key is masked by a chain of SHA-1 digests, between their salt and a checksum.
fn unprotect(mut key_info: &[u8], password: &str) -> Result<Vec<u8>, StoreError> {
    let mut split = || {
        let mut fields = der_value(&mut key_info)?;
        let _algorithm = der_value(&mut fields)?;
        let (salt, rest) = der_value(&mut fields)?.split_first_chunk::<SHA1_SIZE>()?;
        Some((salt, rest.split_last_chunk::<SHA1_SIZE>()?))
    };
    let (salt, (masked, checksum)) = split().ok_or(StoreError::Damaged)?;
    let password = utf16(password);
    let digest = |data: &[u8]| sha1(&[&password, data].concat());
    let key =
        xor(masked, iter::successors(Some(digest(salt)), |last| Some(digest(last))).flatten());
    if digest(&key) == *checksum { Ok(key) } else { Err(StoreError::KeyPassword) }
}

/// Takes the next DER element, and gives what is inside it.
fn der_value<'a>(der: &mut &'a [u8]) -> Option<&'a [u8]> {
    let _tag = der.try_get_u8().ok()?;
    let length = match der.try_get_u8().ok()? {
        short @ ..=0x7f => short.into(),
        long @ 0x80..=0x84 => der.try_get_uint(usize::from(long - 0x80)).ok()? as usize,
        _ => return None,
    };
    der.split_off(..length)
}

fn utf16(password: &str) -> Vec<u8> {
    password.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_that_overrun_the_file_are_refused() {
        for seed in 0..5_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut file = [&MAGIC[..], &[0, 0, 0, 2, 0, 0, 0, 9]].concat();
            let byte =
                |random: &mut fastrand::Rng| [0, 0, 0, 0, 1, 2, 0x82, 0xff][random.usize(..8)];
            file.extend((0..random.usize(..120)).map(|_| byte(&mut random)));
            assert!(read(&file, None, Some("word")).is_err(), "seed {seed}");
            assert!(unprotect(&file[12..], "word").is_err(), "seed {seed}");
        }
    }
}
