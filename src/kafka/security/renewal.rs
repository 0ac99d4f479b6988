//! Where a new connection gets its settings, so that passwords and inline keys can be replaced.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use tokio::sync::watch;

use super::Security;
use crate::{config::properties, rotating::Rotating};

#[derive(Clone)]
pub enum Renewal {
    Never,
    /// From a file of client properties.
    File(PathBuf, Arc<Rotating<Security>>),
    /// From whoever holds the sender.
    Relay(watch::Receiver<Security>),
}

impl Security {
    pub(in crate::kafka) fn following(self, file: &Path) -> Self {
        if self.is_open() {
            return self;
        }
        let rotating = Rotating::new(Some(self.clone()));
        Self { renewal: Renewal::File(file.into(), rotating.into()), ..self }
    }

    /// Gives way to whatever is sent.
    pub(in crate::kafka) fn relayed(self) -> (Self, watch::Sender<Self>) {
        let (sender, receiver) = watch::channel(self.clone());
        (Self { renewal: Renewal::Relay(receiver), ..self }, sender)
    }

    /// What a new connection is to use.
    pub(in crate::kafka) fn latest(&self) -> Self {
        match &self.renewal {
            Renewal::Never => self.clone(),
            Renewal::Relay(receiver) => receiver.borrow().latest(),
            Renewal::File(file, rotating) => {
                let client = properties::load(file).map_err(|error| error.to_string());
                let latest = rotating.latest(file.display(), client, |it| self.renewed(&it));
                latest.expect("it has a fallback")
            }
        }
    }

    fn renewed(&self, client: &properties::Properties) -> Result<Self, String> {
        let renewed = Self::from_properties(client).map_err(|error| error.to_string())?;
        if !renewed.has_protocol_of(self) {
            return Err("a change of security.protocol needs a restart".into());
        }
        Ok(renewed)
    }
}
