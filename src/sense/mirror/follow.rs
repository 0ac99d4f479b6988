//! Keeps a table of what one of MM2's compacted topics says.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Buf;
use tokio::{sync::watch, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    kafka::{Client, Error, Result, Tail},
    model::{Partition, Topic},
};

/// Offset syncs come hundreds a second, and are cheaper to read in batches.
const PAUSE: Duration = Duration::from_millis(250);

pub trait Table: Send + Sync + 'static {
    /// Records that make no sense are passed over.
    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<()>;
}

#[derive(Debug)]
pub struct Follower<T> {
    /// With whether it has been read to its end, or why it cannot be.
    table: watch::Receiver<(T, Result<bool>)>,
    _task: AbortOnDropHandle<()>,
}

impl<T: Table> Follower<T> {
    pub fn start(client: &Client, topic: &Topic, empty: T) -> Self {
        let (sender, table) = watch::channel((empty, Ok(false)));
        let task = tokio::spawn(follow(client.tail(topic.clone()), sender));
        Self { table, _task: AbortOnDropHandle::new(task) }
    }

    /// `None` until the topic has been read to its end. One that MM2 has yet to create is empty.
    pub fn read<R>(&self, look: impl FnOnce(&T) -> R) -> Result<Option<R>> {
        let (table, complete) = &*self.table.borrow();
        Ok(complete.clone()?.then(|| look(table)))
    }
}

async fn follow<T: Table>(mut tail: Tail, table: watch::Sender<(T, Result<bool>)>) {
    let mut complete = false;
    loop {
        let records = tail.next().await;
        complete |= tail.at_end() || records.as_ref().is_err_and(Error::is_unknown_topic);
        let pause = if records.is_err() { PAUSE * 2 } else { PAUSE * u32::from(tail.at_end()) };
        table.send_modify(|(table, state)| {
            for record in records.iter().flatten() {
                table.apply(record.key.as_deref().unwrap_or_default(), record.value.as_deref());
            }
            *state =
                records.err().filter(|error| !error.is_unknown_topic()).map_or(Ok(complete), Err);
        });
        sleep(pause).await;
    }
}

/// Where one mirrored record is in the source and in the target (`OffsetSync`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OffsetSync {
    pub upstream: i64,
    pub downstream: i64,
}

/// The last sync of each source partition.
pub type Syncs = BTreeMap<Partition, OffsetSync>;

impl<T: Table + Clone> Table for Arc<T> {
    fn apply(&mut self, key: &[u8], value: Option<&[u8]>) -> Option<()> {
        Arc::make_mut(self).apply(key, value)
    }
}

impl Table for Syncs {
    fn apply(&mut self, mut key: &[u8], value: Option<&[u8]>) -> Option<()> {
        let length = key.try_get_u16().ok()?;
        let (topic, mut rest) = key.split_at_checked(length.into())?;
        let partition = Partition::new(str::from_utf8(topic).ok()?, rest.try_get_i32().ok()?);
        let Some(mut value) = value else { return self.remove(&partition).map(drop) };
        let mut offset = || value.try_get_i64().ok().filter(|it| (0..i64::MAX / 2).contains(it));
        self.insert(partition, OffsetSync { upstream: offset()?, downstream: offset()? });
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &[u8] = b"\0\x02ab\0\0\0\x07";
    const VALUE: &[u8] = b"\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\x09";

    #[test]
    fn a_sync_is_read_and_a_damaged_one_changes_nothing() {
        let mut syncs = Syncs::new();
        syncs.apply(KEY, Some(VALUE));
        let expected =
            Syncs::from([(Partition::new("ab", 7), OffsetSync { upstream: 256, downstream: 9 })]);
        assert_eq!(syncs, expected);
        for cut in 0..VALUE.len() {
            syncs.apply(&KEY[..cut.min(KEY.len() - 1)], Some(VALUE));
            syncs.apply(KEY, Some(&VALUE[..cut]));
        }
        syncs.apply(KEY, Some(&[0xff; 16]));
        assert_eq!(syncs, expected);
    }

    #[test]
    fn random_bytes_never_give_an_offset_that_could_overflow() {
        let mut random = fastrand::Rng::with_seed(5);
        let mut syncs = Syncs::new();
        for _ in 0..20_000 {
            let mut bytes = |most| {
                Vec::from_iter(
                    (0..random.usize(..most)).map(|_| [0, 1, 0x7f, 0xff][random.usize(..4)]),
                )
            };
            syncs.apply(&bytes(10), Some(&bytes(20)));
        }
        assert!(!syncs.is_empty());
        assert!(
            syncs.values().all(|sync| sync.upstream >= 0 && sync.upstream.checked_mul(2).is_some())
        );
    }
}
