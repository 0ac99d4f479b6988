use derive_more::Display;
use serde::Serialize;

use crate::model::ClusterId;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    /// A name from `docs/doctor.md`.
    pub check: &'static str,
    pub cluster: ClusterId,
    pub evidence: String,
    /// A command, or a setting.
    pub fix: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Severity {
    /// It does harm now.
    #[display("SERIOUS")]
    Serious,
    /// It will do harm under load, or when a broker fails.
    #[display("warning")]
    Warning,
    #[display("note")]
    Note,
}
