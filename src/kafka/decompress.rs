//! Inflates a record batch up to a limit, which the codec's own decompressors do not have.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use kafka_protocol::records::Compression;

use crate::units;

const LIMIT: units::Bytes = units::Bytes::mib(32);

pub fn decompress(bytes: &Bytes, codec: Compression) -> io::Result<Bytes> {
    match codec {
        Compression::None => Ok(bytes.clone()),
        Compression::Gzip => read(flate2::read::GzDecoder::new(&bytes[..])),
        Compression::Lz4 => read(lz4::Decoder::new(&bytes[..])?),
        Compression::Zstd => read(zstd::Decoder::new(&bytes[..])?),
        Compression::Snappy => snappy(bytes),
    }
}

fn read(decoder: impl Read) -> io::Result<Bytes> {
    let mut inflated = Vec::new();
    check(decoder.take(LIMIT.0 + 1).read_to_end(&mut inflated)?)?;
    Ok(inflated.into())
}

/// Java clients write a header and then blocks with lengths. Others write one bare block.
fn snappy(bytes: &[u8]) -> io::Result<Bytes> {
    let mut inflated = Vec::new();
    let mut append = |block: &[u8]| {
        check(inflated.len() + snap::raw::decompress_len(block)?)?;
        inflated.extend(snap::raw::Decoder::new().decompress_vec(block)?);
        io::Result::Ok(())
    };
    match bytes.strip_prefix(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01") {
        None => append(bytes)?,
        Some(mut blocks) => {
            while !blocks.is_empty() {
                let length = blocks.try_get_u32()? as usize;
                append(blocks.split_off(..length).ok_or(io::ErrorKind::UnexpectedEof)?)?;
            }
        }
    }
    Ok(inflated.into())
}

fn check(size: usize) -> io::Result<()> {
    if size as u64 > LIMIT.0 {
        return Err(io::Error::other(format!("a batch inflates to more than {LIMIT}")));
    }
    Ok(())
}
