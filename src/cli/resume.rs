//! `flyball resume`

use itertools::Itertools;

use super::{Cluster, ClusterFlags, Failure, print};
use crate::{
    model::{Action, Override},
    report::printable,
    state::Batch,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also end every `flyball limit`
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&args.flags.load()?).await?;
    // A limit may be a colleague's, and must not go by accident.
    let ends = |set: &Override| args.all || matches!(set.action, Action::Pause | Action::Release);
    let (ended, kept): (Vec<_>, Vec<_>) = cluster.overrides()?.into_iter().partition(ends);
    if ended.is_empty() {
        print("nothing to resume")?;
    } else {
        let mut batch = Batch::default();
        for set in &ended {
            batch.lift(set);
        }
        cluster.command(&batch, &lines("ended", &ended)).await?;
    }
    if kept.is_empty() { Ok(()) } else { print(lines("still in force (see --all)", &kept)) }
}

fn lines(label: &str, overrides: &[Override]) -> String {
    overrides.iter().map(|set| printable(&format!("{label}: {set}"))).join("\n")
}
