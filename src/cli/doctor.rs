//! `flyball doctor`

use std::path::PathBuf;

use super::{Failure, SidecarFlags, print};
use crate::doctor::{self, Report};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also judge the Java producer that has these properties, as if it ran here (repeatable)
    #[arg(long, value_name = "FILE")]
    producer_config: Vec<PathBuf>,
    #[command(flatten)]
    flags: SidecarFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let facts = doctor::gather(&args.flags.load()?, &args.producer_config).await;
    let report = Report::new(&facts.map_err(|error| match error.is_bad_input() {
        true => Failure::bad_input(error),
        false => Failure::failed(error),
    })?);
    let printed = match args.json {
        true => print(serde_json::to_string(&report).map_err(Failure::failed)?),
        false => print(&report),
    };
    match report.serious() {
        0 => printed,
        serious => Err(Failure::failed(format!("serious findings: {serious}"))),
    }
}
