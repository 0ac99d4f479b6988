//! `flyball run`

use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, SidecarFlags};
use crate::{control::Mandate, report::Reporter, sidecar::Sidecar, state::Preference};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: SidecarFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let config = args.flags.load()?;
    let sidecar = Sidecar::new(&config, Mandate::Everything, Preference::Full);
    let sidecar = sidecar.map_err(Failure::bad_input)?;
    let stop = stop_signal()?;
    let reporter = Reporter::start(config.listen).await.map_err(Failure::failed)?;
    sidecar.run(Some(reporter), stop).await;
    Ok(())
}

/// Listens from now on, and is ready at the first Ctrl-C or SIGTERM.
fn stop_signal() -> Result<impl Future<Output = ()>, Failure> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Failure::failed)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(Failure::failed)?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        tracing::info!("stopping");
    })
}
