use std::collections::BTreeMap;

use bytes::Bytes;

use super::{
    Fault, Record, View,
    record::{Key, Value},
};
use crate::model::Scope;

/// Puts and deletes that take effect together. The last change to a key wins.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    changes: BTreeMap<Key, Change>,
}

#[derive(Clone, Debug)]
struct Change {
    value: Option<Bytes>,
    /// Reads what the key holds now, as the type that is about to replace it.
    read_current: fn(&View, &Key) -> Result<(), Fault>,
}

impl Batch {
    pub fn put<R: Record>(&mut self, scope: &Scope, name: &str, record: &R) -> &mut Self {
        self.change::<R>(scope, name, Some(Value::encode(record)))
    }

    pub fn delete<R: Record>(&mut self, scope: &Scope, name: &str) -> &mut Self {
        self.change::<R>(scope, name, None)
    }

    /// Adds changes that come after these.
    pub fn merge(&mut self, later: Self) {
        self.changes.extend(later.changes);
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The keys and values as the topic holds them.
    pub fn records(&self) -> impl Iterator<Item = (Bytes, Option<Bytes>)> {
        self.changes.iter().map(|(key, change)| (key.encode(), change.value.clone()))
    }

    /// Fails if writing the batch would destroy a record that could not be understood.
    pub fn check(&self, view: &View) -> Result<(), Fault> {
        self.changes.iter().try_for_each(|(key, change)| (change.read_current)(view, key))
    }

    fn change<R: Record>(&mut self, scope: &Scope, name: &str, value: Option<Bytes>) -> &mut Self {
        let read_current = |view: &View, key: &Key| view.read::<R>(key).map(drop);
        self.changes.insert(Key::of::<R>(scope, name), Change { value, read_current });
        self
    }
}
