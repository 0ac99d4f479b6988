//! `flyball run`

use futures_util::{Stream, StreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};

use super::{Failure, SidecarFlags};
use crate::{control::Mandate, report::Reporter, sidecar::Sidecar, state::Preference};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: SidecarFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let reloads = hangups()?.map(|()| args.flags.reload());
    let config = args.flags.load()?;
    let sidecar = Sidecar::new(&config, Mandate::Everything, Preference::Full);
    let sidecar = sidecar.map_err(Failure::bad_input)?;
    let stop = stop_signal()?;
    let reporter = Reporter::start(config.listen).await.map_err(Failure::failed)?;
    sidecar.run_reloading(Some(reporter), stop, reloads).await;
    Ok(())
}

/// Listens from now on, and yields at each SIGHUP.
fn hangups() -> Result<impl Stream<Item = ()>, Failure> {
    let mut hangup = signal(SignalKind::hangup()).map_err(Failure::failed)?;
    Ok(stream::poll_fn(move |context| hangup.poll_recv(context)))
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
