//! Pairs up two sorted sequences in one pass. Among thousands of names, a lookup for each costs more.

use std::{borrow::Borrow, iter::Peekable};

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
