//! Sorted sequences in place of maps, for what a large cluster has thousands of at every tick.

use std::{borrow::Borrow, iter::Peekable, ops::AddAssign};

/// Passes over the entries before `key`, and takes its own if it has one.
pub fn take<K: Ord, V>(
    sorted: &mut Peekable<impl Iterator<Item = (impl Borrow<K>, V)>>,
    key: &K,
) -> Option<V> {
    while let Some((next, value)) = sorted.next_if(|(next, _)| next.borrow() <= key) {
        if next.borrow() == key {
            return Some(value);
        }
    }
    None
}

/// Sorts the entries, and adds up those that share a key.
pub fn sum_by_key<K: Ord + Copy, V: AddAssign + Copy>(entries: &mut Vec<(K, V)>) {
    entries.sort_by_key(|(key, _)| *key);
    entries.dedup_by(|later, kept| {
        let same = later.0 == kept.0;
        if same {
            kept.1 += later.1;
        }
        same
    });
}
