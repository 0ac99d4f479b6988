//! Follows a file of client properties, so that passwords and inline keys can be replaced.

use std::{path::PathBuf, sync::Mutex};

use super::{Security, fingerprint, options::Options};
use crate::config::properties;

pub struct Renewal {
    file: PathBuf,
    state: Mutex<State>,
}

struct State {
    latest: Security,
    /// Why the file could not be used at the last try, so that this is told once.
    flaw: Option<String>,
}

impl Renewal {
    pub fn new(file: PathBuf, latest: Security) -> Self {
        Self { file, state: Mutex::new(State { latest, flaw: None }) }
    }

    /// A file caught half-way through its replacement leaves the earlier settings in use.
    pub fn latest(&self) -> Security {
        let mut state = self.state.lock().expect("nothing panics under this lock");
        let flaw = self.renew(&mut state.latest).err();
        if let Some(flaw) = flaw.as_ref().filter(|_| flaw != state.flaw) {
            tracing::warn!("keeping the settings of {} as they were: {flaw}", self.file.display());
        }
        state.flaw = flaw;
        state.latest.clone()
    }

    fn renew(&self, latest: &mut Security) -> Result<(), String> {
        let client = properties::load(&self.file).map_err(|error| error.to_string())?;
        if fingerprint(Options::of_client(&client)) == latest.fingerprint {
            return Ok(());
        }
        let renewed = Security::from_properties(&client).map_err(|error| error.to_string())?;
        let protocol = |security: &Security| (security.tls.is_some(), security.sasl.is_some());
        if protocol(&renewed) != protocol(latest) {
            return Err("a change of security.protocol needs a restart".into());
        }
        tracing::info!("new connections use the changed settings of {}", self.file.display());
        *latest = renewed;
        Ok(())
    }
}
