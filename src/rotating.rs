//! Keeps what was made from credentials' files up to date with them.

use std::{
    fmt::Display,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Mutex,
};

/// A value that is made again when its source changes. A source caught half-way through its
/// replacement leaves the earlier value in use.
#[derive(Debug)]
pub struct Rotating<T>(Mutex<State<T>>);

#[derive(Debug)]
struct State<T> {
    value: Option<T>,
    /// A hash of what the value was made from, so that no secret is kept here.
    version: Option<u64>,
    /// Why the last try failed, so that this is told once.
    flaw: Option<String>,
}

impl<T: Clone> Rotating<T> {
    /// The `fallback` serves until a value has been made.
    pub fn new(fallback: Option<T>) -> Self {
        Self(Mutex::new(State { value: fallback, version: None, flaw: None }))
    }

    /// Fails only while there is no earlier value. `name` is for the log.
    pub fn latest<S: Hash, E: Display>(
        &self,
        name: impl Display,
        source: Result<S, E>,
        make: impl FnOnce(S) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut state = self.0.lock().expect("nothing panics under this lock");
        let renewal = source.and_then(|source| {
            let version = Some(hash(&source));
            if version != state.version {
                state.value = Some(make(source)?);
                if std::mem::replace(&mut state.version, version).is_some() {
                    tracing::info!("took up a change to {name}");
                }
            }
            Ok(())
        });
        let flaw = renewal.as_ref().err().map(E::to_string);
        let Some(value) = state.value.clone() else {
            return Err(renewal.expect_err("a success leaves a value"));
        };
        if let Some(flaw) = flaw.as_ref().filter(|_| flaw != state.flaw) {
            tracing::warn!("cannot take up a change to {name}, so nothing changes: {flaw}");
        }
        state.flaw = flaw;
        Ok(value)
    }
}

fn hash(source: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_made_once_for_each_source_and_outlasts_a_bad_one() {
        let rotating = Rotating::new(None);
        let latest = |source, made| rotating.latest("it", source, |_| made);
        assert_eq!(latest(Err("absent"), Ok(0)), Err("absent"));
        assert_eq!(latest(Ok("first"), Ok(1)), Ok(1));
        assert_eq!(latest(Ok("first"), Ok(2)), Ok(1));
        assert_eq!(latest(Err("absent"), Ok(3)), Ok(1));
        assert_eq!(latest(Ok("second"), Err("its key is yet to come")), Ok(1));
        assert_eq!(latest(Ok("second"), Ok(4)), Ok(4));
    }
}
