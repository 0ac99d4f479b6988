//! `flyball cancel`

use super::{
    Cluster, Failure, PacingFlags,
    plan::{attend, describe, order_cancel},
    print,
};
use crate::plan::journal::Plan;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: PacingFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let config = args.flags.load()?;
    let cluster = Cluster::open(&config).await?;
    let Some(plan) = Plan::unfinished(&cluster.view()?).map_err(Failure::failed)? else {
        return print("no plan to cancel. flyball does not cancel other people's moves");
    };
    if config.dry_run {
        return print(format_args!("dry run, so not cancelled: plan {}", describe::title(&plan)));
    }
    order_cancel(&cluster, &plan).await?;
    _ = print(format_args!("cancelling plan {}", describe::title(&plan)));
    print(describe::summary(&plan, &attend(&cluster, &config, &plan).await?))
}
