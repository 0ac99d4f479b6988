//! How one record is spelled in the state topic. `docs/state.md` describes the format.

use std::{
    any::Any,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::model::{Scope, Topic};

/// The format that this build writes, and the newest that it reads.
const VERSION: u32 = 1;

/// A type that is kept in the state topic, as JSON: its maps need string or integer keys.
pub trait Record: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its name in keys, which no other type may share.
    const KIND: &'static str;
}

/// Why a scope's state cannot be trusted. Whoever meets one holds, and says why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("the state record {key} is corrupt ({cause}): repair or delete it")]
    Corrupt { key: String, cause: String },
    #[error(
        "the state record {key} has format {version}, and this flyball reads format {VERSION}: \
         upgrade it"
    )]
    Newer { key: String, version: u32 },
    #[error(
        "the state topic {0} was deleted, cut back or made anew, and the journal is lost: \
         check the throttles and quotas by hand, then restart flyball"
    )]
    Lost(Topic),
    #[error("cannot read the state topic: {0}")]
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Key {
    pub scope: Scope,
    pub kind: String,
    pub name: Arc<str>,
}

impl Key {
    pub fn of<R: Record>(scope: &Scope, name: &str) -> Self {
        Self { scope: scope.clone(), kind: R::KIND.into(), name: name.into() }
    }

    pub fn encode(&self) -> Bytes {
        serde_json::to_vec(self).expect("a key holds only strings").into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Fault> {
        let key: Self = serde_json::from_slice(bytes).map_err(|error| corrupt(bytes, error))?;
        // Compaction compares bytes, so a second spelling would be a second record.
        if key.encode() != bytes {
            return Err(corrupt(bytes, "its key is not spelled as flyball spells it"));
        }
        Ok(key)
    }
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    version: u32,
    data: T,
}

/// A record's JSON, parsed the first time that someone asks for it.
#[derive(Debug)]
pub(super) struct Value {
    key: Bytes,
    json: Bytes,
    parsed: OnceLock<Result<Arc<dyn Any + Send + Sync>, Fault>>,
}

impl Value {
    pub fn encode<R: Record>(record: &R) -> Bytes {
        let envelope = Envelope { version: VERSION, data: record };
        serde_json::to_vec(&envelope).expect("a record type can be written as JSON").into()
    }

    /// Checks all that can be checked without knowing the type.
    pub fn decode(key: &[u8], json: &[u8]) -> Result<Self, Fault> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        match serde_json::from_slice(json).map_err(|error| corrupt(key, error))? {
            // Copied, or one small record would keep a whole fetch response alive.
            Header { version: VERSION } => Ok(Self {
                key: Bytes::copy_from_slice(key),
                json: Bytes::copy_from_slice(json),
                parsed: OnceLock::new(),
            }),
            Header { version: 0 } => Err(corrupt(key, "there is no format 0")),
            Header { version } => Err(Fault::Newer { key: quote(key), version }),
        }
    }

    pub fn parse<R: Record>(&self) -> Result<Arc<R>, Fault> {
        let parsed = self.parsed.get_or_init(|| match serde_json::from_slice(&self.json) {
            Ok(Envelope::<R> { data, .. }) => Ok(Arc::new(data)),
            Err(error) => Err(corrupt(&self.key, error)),
        });
        Ok(parsed.clone()?.downcast().expect("each kind has one type"))
    }
}

fn corrupt(key: &[u8], cause: impl ToString) -> Fault {
    Fault::Corrupt { key: quote(key), cause: cause.to_string() }
}

/// Anyone's bytes, made fit for a one-line message.
fn quote(key: &[u8]) -> String {
    String::from_utf8_lossy(key).chars().filter(|c| !c.is_control()).take(300).collect()
}
