//! `flyball man`

use std::{fs, path::PathBuf};

use clap::CommandFactory;

use super::{Cli, Failure};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to put them, such as ~/.local/share/man/man1
    directory: PathBuf,
}

pub fn run(Args { directory }: &Args) -> Result<(), Failure> {
    fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .map_err(|cause| {
            Failure::failed(format!("cannot write in {}: {cause}", directory.display()))
        })
}
