//! `flyball limit`

use std::time::Duration;

use itertools::Itertools;

use super::{Cluster, ClusterFlags, Failure};
use crate::{
    config::typed,
    model::{Action, BrokerId, Override},
    units::Rate,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The most that each broker may carry, such as 20MB/s
    rate: Rate,
    /// Limit only this broker
    #[arg(long, value_name = "ID")]
    broker: Option<BrokerId>,
    /// How long the limit lasts, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = typed::period)]
    lasting: Duration,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(&Args { rate, broker, lasting, ref flags }: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&flags.load()?).await?;
    let brokers = cluster.client.brokers();
    let action = match broker {
        None => Action::Limit { rate },
        Some(broker) if brokers.contains(&broker) => Action::LimitBroker { rate, broker },
        Some(broker) => {
            let live = brokers.iter().sorted().format(", ");
            return Err(Failure::bad_input(format!(
                "--broker {broker}: the live brokers are {live}"
            )));
        }
    };
    cluster.impose(&Override::new(action, Some(lasting))).await
}
