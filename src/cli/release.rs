//! `flyball release`

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;
use tokio::time::timeout;

use super::{Cluster, Failure, SidecarFlags, print};
use crate::{
    actuate::Claims,
    control::Mandate,
    model::{Action, Override},
    report::printable,
    sidecar::Sidecar,
    state::{Batch, Preference},
};

/// Long enough for the session of an instance that has just died to run out.
const PATIENCE: Duration = Duration::from_secs(45);

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: SidecarFlags,
}

/// A running instance does the work if there is one. Otherwise this process is elected to.
pub async fn run(args: &Args) -> Result<(), Failure> {
    let config = args.flags.load()?;
    let sidecar = Sidecar::new(&config, Mandate::Everything, Preference::Fallback);
    let sidecar = sidecar.map_err(Failure::bad_input)?;
    let mut clusters = Vec::new();
    for home in sidecar.homes().await {
        clusters.push(Cluster::open_at(home, &config).await?);
    }
    clusters = clusters.into_iter().unique_by(|c| c.client.cluster_id().clone()).collect();
    let held = claimed(&clusters)?;
    if config.dry_run {
        return print(format_args!("dry run, so not put back:\n{}", listed(&held)));
    }
    let release = Override::new(Action::Release, None);
    for cluster in &clusters {
        cluster.store.write(Batch::default().impose(&release)).await.map_err(Failure::failed)?;
    }
    let emptied = async {
        while !claimed(&clusters).is_ok_and(|left| left.is_empty()) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    _ = sidecar.run(None, timeout(PATIENCE, emptied)).await;

    let left = claimed(&clusters)?;
    if !left.is_empty() {
        return Err(Failure::failed(format!(
            "these could not be put back. Their broker is down, or they are a mirror's and need \
             its --mm2-config or --connect-url:\n{}",
            listed(&left)
        )));
    }
    for cluster in &clusters {
        let moves = cluster.client.reassignments().await.map_err(Failure::failed)?.len();
        if moves > 0 {
            eprintln!(
                "warning: {moves} partitions are still moving, now without flyball's throttles"
            );
        }
    }
    print(format_args!("put back:\n{}\ninstances only watch until `flyball resume`", listed(&held)))
}

/// Everything in the journals, in words.
fn claimed(clusters: &[Cluster]) -> Result<BTreeSet<String>, Failure> {
    let mut settings = BTreeSet::new();
    for cluster in clusters {
        let view = cluster.view()?;
        for scope in view.scopes() {
            let claims = Claims::read(&view, scope, cluster.client.cluster_id());
            settings.extend(claims.map_err(Failure::failed)?.describe());
        }
    }
    Ok(settings)
}

fn listed(settings: &BTreeSet<String>) -> String {
    let lines = settings.iter().map(|setting| printable(setting));
    lines.pad_using(1, |_| "nothing".into()).map(|line| format!("  {line}")).join("\n")
}
