//! `flyball boost`

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Cluster, ClusterFlags, Failure};
use crate::{config::typed, control::mirrors::Boost, report::Status, state::Batch};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The flow as `flyball status` names it, such as 'A->B'. Connect to its target cluster
    flow: String,
    /// How long its quotas are lifted, such as 1h
    #[arg(long = "for", value_name = "DURATION", value_parser = typed::period)]
    #[arg(required_unless_present = "end")]
    lasting: Option<Duration>,
    /// End the flow's boost now
    #[arg(long, conflicts_with = "lasting")]
    end: bool,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(Args { flow, lasting, flags, .. }: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&flags.load()?).await?;
    let view = cluster.view()?;
    let reports = Status::published(&view).sorted_by_key(|status| status.at).collect_vec();
    let flows = reports.iter().rev().flat_map(|status| &status.flows);
    let kept_here = flows.filter(|(_, status)| view.scopes().contains(&status.scope)).collect_vec();
    let Some((_, status)) = kept_here.iter().find(|(id, _)| id.as_str() == flow) else {
        let known = kept_here.iter().map(|(id, _)| id.as_str()).unique().collect_vec();
        return Err(Failure::bad_input(format!(
            "{flow:?} is not among the flows into this cluster, {known:?}: \
             put the name in quotes, and give its target as --bootstrap-server"
        )));
    };
    let mut batch = Batch::default();
    let done = match lasting.map(|lasting| Timestamp::now() + lasting) {
        Some(until) => {
            batch.put(&status.scope, flow, &Boost { until });
            format!("{flow} has no quota from flyball until {until:.0}")
        }
        None => {
            batch.delete::<Boost>(&status.scope, flow);
            format!("{flow} is governed again")
        }
    };
    cluster.command(&batch, &done).await
}
