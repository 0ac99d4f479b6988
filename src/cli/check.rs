//! `flyball check`: says what the configuration means, without touching the network.

use super::{Failure, SidecarFlags, print};
use crate::units::show_duration;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: SidecarFlags,
}

pub fn run(args: &Args) -> Result<(), Failure> {
    let config = args.flags.load()?;
    let latency = config.latency.map_or("derived from idle latency".into(), show_duration);
    let max_rate = config.max_rate.map_or("none".into(), |rate| rate.to_string());
    print(format_args!("latency   {latency}\nmax-rate  {max_rate}"))
}
