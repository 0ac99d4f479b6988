//! Where news is posted.

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};

use super::{Config, Error, properties, typed};

const KEY: &str = "webhook-url";

/// Reads anew any variable or file that the setting refers to. No error shows the URL.
pub fn webhook_url(setting: &SecretString) -> Result<Url, Error> {
    let text = properties::resolve_alone(KEY, setting.expose_secret())?;
    typed::http_url(text.trim()).ok_or_else(|| Error::Setting {
        place: KEY.into(),
        problem: "expected a URL that starts with https:// or http://".into(),
    })
}

impl Config {
    /// Fails if there is a webhook, and its URL cannot be had.
    pub fn try_webhook(&self) -> Result<(), Error> {
        self.webhook_url.iter().try_for_each(|setting| webhook_url(setting).map(drop))
    }
}
