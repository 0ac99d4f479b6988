//! A connector's definition in a file, as it would be sent to Connect's REST API.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    Config, Definition, DefinitionError, Properties, Runtime,
    file::{self, FileError, SIZE_LIMIT},
};
use crate::json::{self, JsonError};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{path}: {cause}")]
    Json { path: PathBuf, cause: JsonError },
    #[error("{path}: {key} is a list or an object, and Connect takes only text")]
    Nested { path: PathBuf, key: String },
    #[error("{0} does not have MirrorSourceConnector as its connector.class")]
    NotAMirror(PathBuf),
    #[error("{0} has no name, which the connector's client ids are made from")]
    Unnamed(PathBuf),
    #[error("{0} has a control character in its name, which Connect refuses")]
    Misnamed(PathBuf),
    #[error(transparent)]
    Definition(#[from] DefinitionError),
}

/// Takes `{"name": ..., "config": {...}}`, or the settings alone.
pub fn load(path: &Path, config: &Config) -> Result<Definition, Error> {
    let text = file::read_text(path, SIZE_LIMIT)?;
    let json: Value = json::find(&text, 0, "connector.class")
        .map_err(|cause| Error::Json { path: path.into(), cause })?;
    let mut connector = Properties::new();
    for (key, value) in json.get("config").unwrap_or(&json).as_object().into_iter().flatten() {
        match value {
            Value::Null => {}
            Value::String(text) => _ = connector.insert(key.clone(), text.clone()),
            Value::Bool(_) | Value::Number(_) => {
                connector.insert(key.clone(), value.to_string());
            }
            _ => return Err(Error::Nested { path: path.into(), key: key.clone() }),
        }
    }
    if !is_of(&connector, "MirrorSource") {
        return Err(Error::NotAMirror(path.into()));
    }
    let name = json["name"].as_str().or(json["config"]["name"].as_str()).map(str::trim);
    let name = name.filter(|name| !name.is_empty()).ok_or_else(|| Error::Unnamed(path.into()))?;
    if name.contains(char::is_control) {
        return Err(Error::Misnamed(path.into()));
    }
    connector.insert("name".into(), name.into());
    Ok(Definition::new(name.into(), connector, &Properties::new(), Runtime::Connect, config)?)
}

/// Connect takes a class with or without its package, and its `Connector`.
pub fn is_of(connector: &Properties, kind: &str) -> bool {
    let class = connector.get("connector.class").map_or("", |class| class.trim());
    class.trim_end_matches("Connector").rsplit('.').next() == Some(kind)
}
