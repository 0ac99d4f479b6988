//! Record batches: encoding them, and reading what was committed.

use std::collections::BTreeSet;

use bytes::{Buf, Bytes, BytesMut};
use jiff::Timestamp;
use kafka_protocol::{
    messages::{ApiKey, fetch_response::AbortedTransaction},
    records::{
        self, Compression, NO_PARTITION_LEADER_EPOCH, NO_PRODUCER_EPOCH, NO_PRODUCER_ID,
        NO_SEQUENCE, NO_TIMESTAMP, RecordBatchDecoder, RecordBatchEncoder, RecordEncodeOptions,
        TimestampType,
    },
};

use super::{Error, Result, decompress::decompress};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub timestamp: Option<Timestamp>,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
}

/// An encoded batch, cheap to clone.
#[derive(Clone, Debug)]
pub struct Batch {
    pub(super) bytes: Bytes,
    pub(super) transactional_id: Option<String>,
}

/// Who writes a transactional batch.
#[derive(Clone, Copy, Debug)]
pub struct Transactional<'a> {
    pub id: &'a str,
    pub producer_id: i64,
    pub producer_epoch: i16,
    /// Of the batch's first record.
    pub sequence: i32,
}

impl Batch {
    /// Encodes keys and values, stamped with the present time.
    pub fn new(
        entries: impl IntoIterator<Item = (Option<Bytes>, Option<Bytes>)>,
        writer: Option<Transactional<'_>>,
    ) -> Result<Self> {
        Self::compressed(entries, writer, Compression::None)
    }

    pub fn compressed(
        entries: impl IntoIterator<Item = (Option<Bytes>, Option<Bytes>)>,
        writer: Option<Transactional<'_>>,
        compression: Compression,
    ) -> Result<Self> {
        let first_sequence = writer.map_or(NO_SEQUENCE, |writer| writer.sequence);
        let record = |(index, (key, value)): (i32, _)| records::Record {
            transactional: writer.is_some(),
            control: false,
            delete_horizon: false,
            partition_leader_epoch: NO_PARTITION_LEADER_EPOCH,
            producer_id: writer.map_or(NO_PRODUCER_ID, |writer| writer.producer_id),
            producer_epoch: writer.map_or(NO_PRODUCER_EPOCH, |writer| writer.producer_epoch),
            timestamp_type: TimestampType::Creation,
            offset: index.into(),
            // The encoder starts a new batch wherever sequences and offsets fall out of step.
            sequence: first_sequence.wrapping_add(index),
            // A broker refuses a time from a clock that is an hour fast, and needs none.
            timestamp: NO_TIMESTAMP,
            key,
            value,
            headers: Default::default(),
        };
        let records: Vec<_> = (0..).zip(entries).map(record).collect();
        let options = RecordEncodeOptions { version: 2, compression };
        let mut bytes = BytesMut::new();
        RecordBatchEncoder::encode(&mut bytes, &records, &options).map_err(|cause| {
            Error::Unencodable { call: ApiKey::Produce, cause: cause.to_string() }
        })?;
        Ok(Self { bytes: bytes.freeze(), transactional_id: writer.map(|writer| writer.id.into()) })
    }
}

/// The committed records from `offset` on, and the offset to fetch next.
pub(super) fn committed(
    partition: i32,
    mut offset: i64,
    mut log: Bytes,
    mut aborted: Vec<AbortedTransaction>,
) -> Result<(Vec<Record>, i64)> {
    aborted.sort_by_key(|transaction| transaction.first_offset);
    let mut aborted = aborted.into_iter().peekable();
    let mut aborting = BTreeSet::new();
    let mut records = Vec::new();
    while let Some(header) = Header::peek(&log)? {
        let mut batch = log.split_to(header.length);
        while let Some(begun) = aborted.next_if(|next| next.first_offset <= header.last_offset) {
            aborting.insert(begun.producer_id.0);
        }
        if header.control {
            aborting.remove(&header.producer_id);
        } else if !(header.transactional && aborting.contains(&header.producer_id)) {
            let inflate = |bytes: &mut Bytes, codec| Ok(decompress(bytes, codec)?);
            let decoded =
                RecordBatchDecoder::decode_with_custom_compression(&mut batch, Some(inflate))
                    .map_err(|cause| Error::senseless(ApiKey::Fetch, cause))?;
            let wanted = decoded.records.into_iter().filter(|record| record.offset >= offset);
            records.extend(wanted.map(|record| Record {
                partition,
                offset: record.offset,
                timestamp: header.timestamp(record.timestamp),
                key: record.key,
                value: record.value,
            }));
        }
        offset = offset.max(header.last_offset.saturating_add(1));
    }
    Ok((records, offset))
}

/// What the decoder does not tell. Compaction can remove a batch's last records, or all of them,
/// so only the header says where the next one starts.
struct Header {
    length: usize,
    last_offset: i64,
    appended_at: Option<i64>,
    producer_id: i64,
    transactional: bool,
    control: bool,
}

impl Header {
    const SIZE: usize = 61;
    /// The base offset and the length field, which the length does not count.
    const PREFIX: usize = 12;

    /// `None` at the end, where a broker may cut the last batch short.
    fn peek(log: &[u8]) -> Result<Option<Self>> {
        let Some(mut header) = log.get(..Self::SIZE) else { return Ok(None) };
        let base_offset = header.get_i64();
        let length = header.get_u32() as usize + Self::PREFIX;
        let (_leader_epoch, magic, _crc) = (header.get_i32(), header.get_i8(), header.get_u32());
        if magic != 2 || length < Self::SIZE {
            return Err(Error::senseless(ApiKey::Fetch, "a batch is not in record format 2"));
        }
        let attributes = header.get_i16();
        let flag = |bit: u8| attributes & (1 << bit) != 0;
        let last_offset = base_offset.saturating_add(header.get_i32().into());
        let (_base_timestamp, max_timestamp) = (header.get_i64(), header.get_i64());
        Ok((length <= log.len()).then(|| Self {
            length,
            last_offset,
            appended_at: flag(3).then_some(max_timestamp),
            producer_id: header.get_i64(),
            transactional: flag(4),
            control: flag(5),
        }))
    }

    fn timestamp(&self, created_at: i64) -> Option<Timestamp> {
        let millis = self.appended_at.unwrap_or(created_at);
        Timestamp::from_millisecond(millis).ok().filter(|_| millis >= 0)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::ProducerId;

    use super::*;

    fn batch(offset: i64, producer_id: Option<i64>, values: &[&'static str]) -> Vec<u8> {
        let writer = producer_id.map(|producer_id| Transactional {
            id: "t",
            producer_id,
            producer_epoch: 0,
            sequence: 0,
        });
        let entries = values.iter().map(|&value| (None, Some(value.into())));
        let mut bytes = Batch::new(entries, writer).unwrap().bytes.to_vec();
        bytes[..8].copy_from_slice(&offset.to_be_bytes());
        bytes
    }

    fn marker(offset: i64, producer_id: i64) -> Vec<u8> {
        let mut bytes = batch(offset, Some(producer_id), &["marker"]);
        bytes[22] |= 1 << 5;
        bytes
    }

    fn read(from: i64, log: Vec<u8>, aborted: Vec<AbortedTransaction>) -> (Vec<Bytes>, i64) {
        let (records, next) = committed(0, from, log.into(), aborted).unwrap();
        (records.into_iter().filter_map(|record| record.value).collect(), next)
    }

    #[test]
    fn drops_only_the_aborted_transaction() {
        let log = [
            batch(0, Some(7), &["before"]),
            marker(1, 7),
            batch(2, Some(7), &["aborted", "too"]),
            batch(4, Some(8), &["beside"]),
            batch(5, None, &["plain"]),
            marker(6, 7),
            batch(7, Some(7), &["after"]),
            marker(8, 7),
        ];
        let aborted = AbortedTransaction::default().with_producer_id(ProducerId(7));
        let (values, next) = read(0, log.concat(), vec![aborted.with_first_offset(2)]);
        assert_eq!(values, ["before", "beside", "plain", "after"]);
        assert_eq!(next, 9);
    }

    #[test]
    fn starts_inside_a_batch_and_stops_before_a_cut_one() {
        let last = batch(2, None, &["c"]);
        for kept in 0..last.len() {
            let log = [&batch(0, None, &["a", "b"]), &last[..kept]].concat();
            assert_eq!(read(1, log, Vec::new()), (vec!["b".into()], 2));
        }
    }

    #[test]
    fn a_damaged_record_is_an_error() {
        let mut log = batch(0, None, &["value"]);
        log[Header::SIZE + 7] ^= 1;
        assert!(matches!(committed(0, 0, log.into(), Vec::new()), Err(Error::Senseless { .. })));
    }

    #[test]
    fn a_batch_that_inflates_past_the_limit_is_refused() {
        let zeros = Bytes::from(vec![0; (32 << 20) + 1]);
        let batch = Batch::compressed([(None, Some(zeros))], None, Compression::Zstd).unwrap();
        let error = committed(0, 0, batch.bytes, Vec::new()).unwrap_err();
        assert!(error.to_string().contains("inflates to more than"), "{error}");
    }
}
