//! Topics in the field hold format 1, so every later build must read its sample the same way.

use itertools::Itertools;
use serde_json::Value;

use super::{
    Record, View,
    claims::{FetcherClaim, LimitClaim, ListClaim},
    record::Key,
};
use crate::{
    control::{
        mirrors::{Boost, Origin, Peaks, RaisedTasks},
        peers::Usage,
    },
    model::Override,
    plan::journal::{Cancel, Moves, Phases, Plan, Resume, Summary},
    report::Status,
};

const SAMPLE: &str = include_str!("../../tests/samples/state-format-1.tsv");

type Reader = fn(&View, &Key) -> Value;

fn kind<R: Record>() -> (&'static str, Reader) {
    (R::KIND, |view, key| serde_json::to_value(view.read::<R>(key).unwrap()).unwrap())
}

/// Whether `now` says all that `stored` does. It may have gained fields.
fn keeps(now: &Value, stored: &Value) -> bool {
    match (now, stored) {
        (Value::Object(now), Value::Object(stored)) => {
            stored.iter().all(|(field, value)| now.get(field).is_some_and(|now| keeps(now, value)))
        }
        (Value::Array(now), Value::Array(stored)) => {
            now.len() == stored.len() && now.iter().zip(stored).all(|(a, b)| keeps(a, b))
        }
        _ => now == stored,
    }
}

#[test]
fn every_kind_of_record_keeps_its_meaning() {
    let kinds = [
        kind::<LimitClaim>(),
        kind::<ListClaim>(),
        kind::<FetcherClaim>(),
        kind::<Override>(),
        kind::<Plan>(),
        kind::<Moves>(),
        kind::<Phases>(),
        kind::<Cancel>(),
        kind::<Resume>(),
        kind::<Summary>(),
        kind::<Boost>(),
        kind::<RaisedTasks>(),
        kind::<Peaks>(),
        kind::<Origin>(),
        kind::<Status>(),
        kind::<Usage>(),
    ];
    let mut view = View::default();
    let records = SAMPLE.lines().map(|line| {
        let (key, value) = line.split_once('\t').unwrap();
        view.ingest(key.as_bytes(), Some(value.as_bytes()));
        (Key::decode(key.as_bytes()).unwrap(), serde_json::from_str::<Value>(value).unwrap())
    });
    let mut records = records.into_group_map_by(|(key, _)| key.kind.clone());
    for (kind, read) in kinds {
        for (key, stored) in records.remove(kind).expect(kind) {
            let now = read(&view, &key);
            assert!(keeps(&now, &stored["data"]), "{kind} is now {now}, and was {stored}");
        }
    }
    assert!(records.is_empty(), "kinds that are no longer read: {:?}", records.keys());
}
