//! Reads the files that people hand to flyball, up to a size limit.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::units::Bytes;

/// The limit on configuration and properties files.
pub const SIZE_LIMIT: Bytes = Bytes::mb(1);

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{path} is over the size limit of {limit}")]
    TooLarge { path: PathBuf, limit: Bytes },
    #[error("{path} is not UTF-8 text: save it as UTF-8")]
    NotUtf8 { path: PathBuf },
}

/// Stops at the limit, so that a device or a pipe with no end is refused too.
pub fn read(path: &Path, limit: Bytes) -> Result<Vec<u8>, FileError> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes))
        .map_err(|cause| FileError::Unreadable { path: path.into(), cause })?;
    if bytes.len() as u64 > limit.0 {
        return Err(FileError::TooLarge { path: path.into(), limit });
    }
    Ok(bytes)
}

/// UTF-8, without any byte order mark.
pub fn read_text(path: &Path, limit: Bytes) -> Result<String, FileError> {
    let bytes = read(path, limit)?;
    let text = str::from_utf8(&bytes).map_err(|_| FileError::NotUtf8 { path: path.into() })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
