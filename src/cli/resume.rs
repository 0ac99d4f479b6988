//! `flyball resume`

use itertools::Itertools;

use super::{Cluster, ClusterFlags, Failure, print};
use crate::{
    model::{Action, Override},
    plan::journal,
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
    let plan = journal::resume(&cluster.view()?).map_err(Failure::failed)?;
    if !plan.is_empty() {
        cluster
            .command(&plan, "the plan goes on, without the moves that someone else changed")
            .await?;
    } else if ended.is_empty() {
        print("nothing to resume")?;
    }
    if !ended.is_empty() {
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
