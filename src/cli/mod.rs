//! The command line: one file a command.

mod boost;
mod cancel;
mod check;
mod cluster;
mod completions;
mod doctor;
mod flags;
mod limit;
mod logging;
mod man;
mod r#move;
mod pause;
mod plan;
mod release;
mod report;
mod resume;
mod run;
mod schema;
mod split;
mod status;

use std::{
    error::Error,
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use clap::{Parser, Subcommand};
pub use cluster::Cluster;
pub use flags::{ClusterFlags, PacingFlags, PlanFlags, SidecarFlags};

use crate::config;

#[derive(Debug, Parser)]
#[command(version, about, after_help = "Exit status: 0 done, 1 failed, 2 bad input.")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Govern every reassignment in the cluster, and the mirrors that are named
    #[command(after_help = "SIGHUP reloads the configuration. SIGTERM and Ctrl-C stop it cleanly.")]
    Run(run::Args),
    /// Carry out a reassignment plan, or drain or fill brokers, without disturbing live traffic
    Move(r#move::Args),
    /// Show what is moving, how fast and why, and who has overridden what
    Status(status::Args),
    /// Write one HTML file on a finished or running move, with its charts and interventions
    Report(report::Args),
    /// Start no new moves, and hold every rate at its floor. Cancels nothing
    Pause(pause::Args),
    /// End a pause or a release, or let a plan that has paused itself go on
    Resume(resume::Args),
    /// Put back every throttle and quota, and leave instances only watching. Needs none running
    Release(release::Args),
    /// End the unfinished plan, and put back the partitions that it has not finished
    Cancel(cancel::Args),
    /// Cap background traffic for a while
    Limit(limit::Args),
    /// Lift a mirror flow's quotas for a while
    Boost(boost::Args),
    /// Print the two connectors that would give a flow's critical topics quotas of their own
    Split(split::Args),
    /// Audit replication and mirroring settings. Changes nothing, and fails if a finding is serious
    Doctor(doctor::Args),
    /// Read the configuration and the files it names, and print what they mean. Offline
    Check(check::Args),
    /// Print the JSON Schema of the TOML settings, for an editor
    Schema,
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Write the man pages into a directory
    Man(man::Args),
}

impl Cli {
    pub async fn run(self) -> ExitCode {
        let outcome = match self.command {
            Command::Run(args) => run::run(&args).await,
            Command::Release(args) => release::run(&args).await,
            Command::Move(args) => r#move::run(&args).await,
            Command::Cancel(args) => cancel::run(&args).await,
            Command::Status(args) => status::run(&args).await,
            Command::Report(args) => report::run(&args).await,
            Command::Pause(args) => pause::run(&args).await,
            Command::Resume(args) => resume::run(&args).await,
            Command::Limit(args) => limit::run(&args).await,
            Command::Boost(args) => boost::run(&args).await,
            Command::Split(args) => split::run(&args).await,
            Command::Doctor(args) => doctor::run(&args).await,
            Command::Check(args) => check::run(&args),
            Command::Schema => schema::run(),
            Command::Completions(args) => completions::run(&args),
            Command::Man(args) => man::run(&args),
        };
        outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
    }
}

/// Why a command did not finish. Only the message is shown, so it must include its cause.
#[derive(Debug, derive_more::Display)]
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
