//! Logs go to standard error, which leaves standard output to results.

use std::{
    env,
    io::{self, IsTerminal},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::config::LogFormat;

/// `RUST_LOG=flyball=debug` shows more.
pub fn start(format: LogFormat, level: Level) {
    let asked = env::var("RUST_LOG").ok().filter(|filter| !filter.is_empty());
    let filter = asked.and_then(|filter| filter.parse().ok());
    let filter = filter.unwrap_or_else(|| Targets::new().with_default(level));
    let lines = fmt::layer().with_writer(io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
        LogFormat::Text if io::stderr().is_terminal() => lines.boxed(),
        LogFormat::Text => lines.with_ansi(false).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
}
