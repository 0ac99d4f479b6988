//! The command line: one file a command.

mod check;
mod flags;
mod logging;

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
pub use flags::{ClusterFlags, SidecarFlags};

use crate::config;

#[derive(Debug, Parser)]
#[command(version, about, after_help = "Exit status: 0 done, 1 failed, 2 bad input.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Read the configuration and the files it names, and print what they mean. Offline
    Check(check::Args),
}

impl Cli {
    pub async fn run(self) -> ExitCode {
        let outcome = match self.command {
            Command::Check(args) => check::run(&args),
        };
        outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }
}

/// Why a command did not finish. Only the message is shown, so it must include its cause.
#[derive(Debug)]
pub enum Failure {
    /// Nothing was changed.
    BadInput(Box<dyn Error>),
    Failed(Box<dyn Error>),
    /// Whoever was reading the output, such as `head`, has had enough.
    OutputClosed,
}

impl Failure {
    pub fn bad_input(error: impl Into<Box<dyn Error>>) -> Self {
        Self::BadInput(error.into())
    }

    pub fn failed(error: impl Into<Box<dyn Error>>) -> Self {
        Self::Failed(error.into())
    }

    fn report(self) -> ExitCode {
        let (error, status) = match self {
            Self::OutputClosed => return ExitCode::SUCCESS,
            Self::Failed(error) => (error, 1),
            Self::BadInput(error) => (error, 2),
        };
        eprintln!("error: {error}");
        ExitCode::from(status)
    }
}

impl From<config::Error> for Failure {
    fn from(error: config::Error) -> Self {
        Self::bad_input(error)
    }
}

/// Like `println!`, but a closed pipe ends the command and does not panic.
fn print(text: impl Display) -> Result<(), Failure> {
    writeln!(io::stdout(), "{text}").map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => Failure::OutputClosed,
        _ => Failure::failed(error),
    })
}
