use std::{collections::BTreeMap, sync::Arc};

use itertools::Itertools;

use super::{
    Batch, Fault, Record,
    record::{Key, Value},
};
use crate::model::Scope;

/// The records of one kind in one scope, by name.
type Shelf = BTreeMap<Arc<str>, Arc<Value>>;
/// Records that could not be understood, by their raw key, with their scope if it is known.
type Unreadable = BTreeMap<Vec<u8>, (Option<Scope>, Fault)>;

/// A snapshot of the state topic. Clones share their records, and each record is parsed once.
#[derive(Clone, Debug, Default)]
pub struct View {
    shelves: BTreeMap<(Scope, String), Arc<Shelf>>,
    unreadable: Arc<Unreadable>,
}

impl View {
    /// Fails if this record is unreadable, or if [`View::check`] does.
    pub fn get<R: Record>(&self, scope: &Scope, name: &str) -> Result<Option<Arc<R>>, Fault> {
        self.check(scope)?;
        self.read(&Key::of::<R>(scope, name))
    }

    /// Every record of one kind, by name. Fails as [`View::get`] does.
    pub fn all<R: Record>(&self, scope: &Scope) -> Result<BTreeMap<Arc<str>, Arc<R>>, Fault> {
        self.check(scope)?;
        let values = self.shelf::<R>(scope).into_iter().flatten();
        values.map(|(name, value)| Ok((name.clone(), value.parse()?))).collect()
    }

    /// The scopes that have any record, readable or not.
    pub fn scopes(&self) -> impl Iterator<Item = &Scope> {
        let faulty = self.unreadable.values().filter_map(|(scope, _)| scope.as_ref());
        self.shelves.keys().map(|(scope, _)| scope).chain(faulty).sorted().dedup()
    }

    /// Fails if a record that is, or may be, in this scope is not in a known format.
    pub fn check(&self, scope: &Scope) -> Result<(), Fault> {
        let mut faults = self.unreadable.values();
        let fault = faults.find(|(of, _)| of.as_ref().is_none_or(|of| of == scope));
        fault.map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }

    /// Becomes what the topic would hold after the batch.
    pub fn apply(&mut self, batch: &Batch) {
        batch.records().for_each(|(key, value)| self.ingest(&key, value.as_deref()));
    }

    /// Takes in the topic's next record. One without a value deletes its key.
    pub fn ingest(&mut self, raw_key: &[u8], json: Option<&[u8]>) {
        if self.unreadable.contains_key(raw_key) {
            Arc::make_mut(&mut self.unreadable).remove(raw_key);
        }
        let key = Key::decode(raw_key);
        let scope = key.as_ref().ok().map(|key| key.scope.clone());
        if let Ok(key) = &key {
            self.remove(key);
        }
        let Some(json) = json else { return };
        match key.and_then(|key| Ok((key, Value::decode(raw_key, json)?))) {
            Ok((Key { scope, kind, name }, value)) => {
                let shelf = self.shelves.entry((scope, kind)).or_default();
                Arc::make_mut(shelf).insert(name, Arc::new(value));
            }
            Err(fault) => {
                Arc::make_mut(&mut self.unreadable).insert(raw_key.to_vec(), (scope, fault));
            }
        }
    }

    /// One record, whatever the state of the others.
    pub(super) fn read<R: Record>(&self, key: &Key) -> Result<Option<Arc<R>>, Fault> {
        if let Some((_, fault)) = self.unreadable.get(&*key.encode()) {
            return Err(fault.clone());
        }
        let value = self.shelf::<R>(&key.scope).and_then(|shelf| shelf.get(&key.name));
        value.map(|value| value.parse()).transpose()
    }

    fn shelf<R: Record>(&self, scope: &Scope) -> Option<&Shelf> {
        self.shelves.get(&(scope.clone(), R::KIND.to_owned())).map(Arc::as_ref)
    }

    fn remove(&mut self, key: &Key) {
        let place = (key.scope.clone(), key.kind.clone());
        let Some(shelf) = self.shelves.get_mut(&place) else { return };
        Arc::make_mut(shelf).remove(&key.name);
        if shelf.is_empty() {
            self.shelves.remove(&place);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde::{Deserialize, Serialize};

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Count(u32);

    impl Record for Count {
        const KIND: &'static str = "count";
    }

    const MOVES: &Scope = &Scope::Moves;
    const KEY: &[u8] = br#"{"scope":"moves","kind":"count","name":"a"}"#;

    fn flow() -> Scope {
        Scope::Flow("A->B".into())
    }

    #[test]
    fn a_snapshot_keeps_its_records_and_shares_their_parse() {
        let mut view = View::default();
        view.apply(Batch::default().put(MOVES, "a", &Count(1)).put(MOVES, "b", &Count(2)));
        let before = view.clone();
        view.apply(Batch::default().delete::<Count>(MOVES, "a").put(&flow(), "a", &Count(3)));

        assert_eq!(before.get(MOVES, "a"), Ok(Some(Arc::new(Count(1)))));
        assert_eq!(view.all(MOVES), Ok([("b".into(), Arc::new(Count(2)))].into()));
        assert_eq!(view.scopes().collect_vec(), [MOVES, &flow()]);
        let b = |view: &View| view.get::<Count>(MOVES, "b").unwrap().unwrap();
        assert!(Arc::ptr_eq(&b(&before), &b(&view)));
    }

    #[test]
    fn an_unreadable_value_is_a_fault_of_its_scope_and_is_not_overwritten() {
        for (json, complaint) in [
            ("{", "is corrupt"),
            (r#"{"data":1}"#, "is corrupt"),
            (r#"{"version":1,"data":"one"}"#, "is corrupt"),
            (r#"{"version":2,"data":1}"#, "has format 2"),
        ] {
            let mut view = View::default();
            view.ingest(KEY, Some(json.as_bytes()));
            let fault = view.all::<Count>(MOVES).unwrap_err();
            assert!(fault.to_string().contains(complaint), "{json}: {fault}");
            assert_eq!(view.get::<Count>(&flow(), "a"), Ok(None));
            assert_eq!(Batch::default().delete::<Count>(MOVES, "a").check(&view), Err(fault));
            assert_eq!(Batch::default().put(MOVES, "b", &Count(1)).check(&view), Ok(()));

            view.ingest(KEY, None);
            assert_eq!(view.get::<Count>(MOVES, "a"), Ok(None));
        }
    }

    #[test]
    fn an_unreadable_key_is_a_fault_of_every_scope_until_it_is_deleted() {
        for key in [&b"\xff\n"[..], br#"{"scope": "moves", "kind": "count", "name": "a"}"#] {
            let mut view = View::default();
            view.ingest(key, Some(br#"{"version":1,"data":1}"#));
            assert!(view.check(MOVES).is_err() && view.check(&flow()).is_err());
            view.ingest(key, None);
            assert_eq!(view.check(MOVES), Ok(()));
        }
    }
}
