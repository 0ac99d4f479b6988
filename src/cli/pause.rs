//! `flyball pause`

use std::time::Duration;

use super::{Cluster, ClusterFlags, Failure};
use crate::{
    config::typed,
    model::{Action, Override},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Resume by itself after this long, such as 2h [default: wait for `flyball resume`]
    #[arg(long = "for", value_name = "DURATION", value_parser = typed::period)]
    lasting: Option<Duration>,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&args.flags.load()?).await?;
    cluster.impose(&Override::new(Action::Pause, args.lasting)).await
}
