//! `flyball status`

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use jiff::Timestamp;

use super::{Cluster, ClusterFlags, Failure, print};
use crate::report::Overview;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Show it again every second, until interrupted
    #[arg(long)]
    watch: bool,
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&args.flags.load()?).await?;
    if !args.watch {
        return print(args.page(&cluster).await?.trim_end());
    }
    let clear = if io::stdout().is_terminal() && !args.json { CLEAR_SCREEN } else { "" };
    loop {
        // Brokers come and go in the course of a night's watch.
        match args.page(&cluster).await {
            Ok(page) => print(format_args!("{clear}{page}"))?,
            Err(failure) => eprintln!("warning: {failure}"),
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

impl Args {
    async fn page(&self, cluster: &Cluster) -> Result<String, Failure> {
        let view = cluster.view()?;
        let rosters = cluster.rosters(&view).await?;
        let id = cluster.client.cluster_id().clone();
        let overview = Overview::new(id, &view, rosters, Timestamp::now());
        if self.json {
            serde_json::to_string(&overview).map_err(Failure::failed)
        } else {
            Ok(overview.to_string())
        }
    }
}
