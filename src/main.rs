use std::{
    panic,
    process::{self, ExitCode},
};

use clap::Parser;
use flyball::cli::Cli;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // A task that dies must not leave half a sidecar running.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        report(info);
        process::abort();
    }));
    Cli::parse().run().await
}
