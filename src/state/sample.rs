//! Topics in the field hold format 1, so every later build must read its sample the same way.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    Fault, Record, View,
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
    report::{Chronicle, Status},
};

const SAMPLE: &str = include_str!("../../tests/samples/state-format-1.tsv");

type Reader = fn(&View, &Key) -> Result<Value, Fault>;

fn kind<R: Record>() -> (&'static str, Reader) {
    (R::KIND, |view, key| Ok(serde_json::to_value(view.read::<R>(key)?).unwrap()))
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

fn kinds() -> Vec<(&'static str, Reader)> {
    vec![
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
        kind::<Chronicle>(),
    ]
}

#[test]
fn every_kind_of_record_keeps_its_meaning() {
    let mut view = View::default();
    let records = SAMPLE.lines().map(|line| {
        let (key, value) = line.split_once('\t').unwrap();
        view.ingest(key.as_bytes(), Some(value.as_bytes()));
        (Key::decode(key.as_bytes()).unwrap(), serde_json::from_str::<Value>(value).unwrap())
    });
    let mut records = records.into_group_map_by(|(key, _)| key.kind.clone());
    for (kind, read) in kinds() {
        for (key, stored) in records.remove(kind).expect(kind) {
            let now = read(&view, &key).unwrap();
            assert!(keeps(&now, &stored["data"]), "{kind} is now {now}, and was {stored}");
        }
    }
    assert!(records.is_empty(), "kinds that are no longer read: {:?}", records.keys());
}

/// Puts an extreme or ill-typed value in place of some part of `json`.
fn damage(json: &mut Value, random: &mut Rng) {
    let parts = match json {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(part) = random.choice(parts).filter(|_| random.u8(..8) > 0) {
        return damage(part, random);
    }
    let misfits = json!([null, -1, 0, u64::MAX, 1e308, "", "9999-12-31T23:59:59Z", [], {}, true]);
    *json = random.choice(misfits.as_array().unwrap()).unwrap().clone();
}

#[test]
fn a_damaged_record_is_read_or_is_a_fault_that_names_it() {
    let records = SAMPLE.lines().map(|line| line.split_once('\t').unwrap()).collect_vec();
    let readers = BTreeMap::from_iter(kinds());
    let mut faults = 0;
    for seed in 0..5_000 {
        let random = &mut Rng::with_seed(seed);
        let (raw_key, stored) = *random.choice(&records).unwrap();
        let mut json = serde_json::from_str(stored).unwrap();
        damage(&mut json, random);
        let mut bytes = json.to_string().into_bytes();
        if random.u8(..4) == 0 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }

        let (mut view, key) = (View::default(), Key::decode(raw_key.as_bytes()).unwrap());
        let read = readers[&*key.kind];
        view.ingest(raw_key.as_bytes(), Some(&bytes));
        if let Err(fault) = read(&view, &key) {
            assert!(fault.to_string().contains(raw_key), "seed {seed}: {fault}");
            faults += 1;
        }
        view.ingest(raw_key.as_bytes(), Some(stored.as_bytes()));
        assert!(read(&view, &key).is_ok() && view.check(&key.scope).is_ok(), "seed {seed}");
    }
    assert!((1_000..5_000).contains(&faults), "{faults} were faults");
}
