use std::process::ExitCode;

use clap::Parser;
use flyball::cli::Cli;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    Cli::parse().run().await
}
