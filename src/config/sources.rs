//! Where settings come from, and how to name each place in a message.

use std::path::Path;

use figment::{
    Figment, Metadata, Profile, Provider,
    error::{Kind, OneOf},
    providers::{Env, Format, Toml},
    value::{Dict, Map, Value},
};
use serde::Serialize;

use super::{Error, file};

const PREFIX: &str = "FLYBALL_";

/// Flags over variables over the file. `flags` serializes under the file's keys.
pub fn gather(file: Option<&Path>, flags: &impl Serialize) -> Result<Figment, Error> {
    let named_in_environment = Env::var("FLYBALL_CONFIG").filter(|path| !path.is_empty());
    let mut figment = Figment::new();
    if let Some(path) = file.or(named_in_environment.as_deref().map(Path::new)) {
        figment = figment.merge(toml(path)?);
    }
    Ok(figment.merge(variables()).merge(command_line(flags)?))
}

struct Layer {
    metadata: Metadata,
    settings: Dict,
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        self.metadata.clone()
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.settings.clone()))
    }
}

fn toml(path: &Path) -> Result<Layer, Error> {
    let text = file::read_text(path, file::SIZE_LIMIT)?;
    let settings = Toml::from_str(&text).map_err(|error| {
        // The line itself is left out: it may hold a secret.
        let (before, rest) = text.split_at(error.span().map_or(0, |span| span.start));
        let problem = match (rest.chars().next(), error.message().trim()) {
            (Some('\u{a0}'), _) => "a no-break space, as in text from a web page".into(),
            (Some('“' | '”' | '‘' | '’'), _) => "a curly quote".into(),
            (Some('`'), _) => "a backtick, as in Markdown".into(),
            (_, "") => {
                "an unexpected character, such as a carriage return with no line feed".into()
            }
            (_, message) => message.replace('\n', ": "),
        };
        Error::Toml { path: path.into(), line: before.split('\n').count(), problem }
    })?;
    let shown = path.display().to_string();
    let place = move |_: &Profile, key: &[&str]| format!("{} in {shown}", key.join("."));
    Ok(Layer { metadata: Metadata::from("file", path).interpolater(place), settings })
}

/// Values stay text, since figment's own guess would turn a name such as `007` into a number.
fn variables() -> Layer {
    let variables = Env::prefixed(PREFIX);
    let settings = variables
        .iter()
        .map(|(name, value)| (name.as_str().replace('_', "-"), value))
        .filter(|(key, value)| !value.is_empty() && key != "config" && !set_by_kubernetes(key))
        .map(|(key, value)| (key, value.into()));
    let place = |_: &Profile, key: &[&str]| {
        format!("{PREFIX}{}", key.join("_").replace('-', "_").to_uppercase())
    };
    Layer {
        metadata: Metadata::named("variable").interpolater(place),
        settings: settings.collect(),
    }
}

/// A Service named `flyball` or `flyball-…` puts its address in every pod of its namespace.
fn set_by_kubernetes(key: &str) -> bool {
    key.ends_with("service-host") || key.split('-').any(|word| word == "port")
}

fn command_line(flags: &impl Serialize) -> Result<Layer, Error> {
    let mut settings = Value::serialize(flags)?.into_dict().unwrap_or_default();
    settings.retain(|_, value| value.to_empty().is_none() && value.as_array() != Some(&[]));
    let place = |_: &Profile, key: &[&str]| format!("--{}", key.first().unwrap_or(&""));
    Ok(Layer { metadata: Metadata::named("flag").interpolater(place), settings })
}

impl From<figment::Error> for Error {
    fn from(error: figment::Error) -> Self {
        let place = match &error.metadata {
            Some(source) => source.interpolate(&Profile::Default, &error.path),
            None => error.path.join("."),
        };
        let problem = match error.kind {
            Kind::UnknownField(_, keys) => format!("no such setting: expected {}", OneOf(keys)),
            Kind::UnknownVariant(value, allowed) => {
                format!("{value:?} is not allowed: expected {}", OneOf(allowed))
            }
            // What was found in its place may be a URL with a password.
            Kind::InvalidType(_, wanted) if wanted.starts_with("struct") || wanted == "a map" => {
                "expected a table of settings, under a [heading]".into()
            }
            other => other.to_string(),
        };
        Self::Setting { place, problem }
    }
}
