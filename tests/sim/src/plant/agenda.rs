use std::{cmp::Ordering, collections::BinaryHeap};

use crate::Seconds;

/// Events that have yet to happen.
pub struct Agenda<E>(BinaryHeap<Entry<E>>);

struct Entry<E>(Seconds, E);

impl<E> Agenda<E> {
    pub fn add(&mut self, time: Seconds, event: E) {
        self.0.push(Entry(time, event));
    }

    pub fn next_before(&mut self, end: Seconds) -> Option<(Seconds, E)> {
        self.0.peek().filter(|next| next.0 < end)?;
        self.0.pop().map(|Entry(time, event)| (time, event))
    }
}

impl<E> Default for Agenda<E> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}

/// The earliest is the greatest, so that the heap yields it first.
impl<E> Ord for Entry<E> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.total_cmp(&self.0)
    }
}

impl<E> PartialOrd for Entry<E> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<E> PartialEq for Entry<E> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl<E> Eq for Entry<E> {}
