//! `flyball report`

use std::{fs, path::PathBuf};

use super::{Cluster, ClusterFlags, Failure, print};
use crate::{
    report::{self, Account, Table, show_time},
    units::show_duration,
};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A plan's id, or another from --list [default: the latest move]
    id: Option<String>,
    /// The HTML file to write. "-" is standard output [default: flyball-report-ID.html]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print the report's data as JSON instead
    #[arg(long, conflicts_with = "output")]
    json: bool,
    /// List the moves that can be reported on
    #[arg(long, conflicts_with_all = ["id", "output", "json"])]
    list: bool,
    #[command(flatten)]
    flags: ClusterFlags,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let cluster = Cluster::open(&args.flags.load()?).await?;
    let accounts = Account::all(&cluster.view()?).map_err(Failure::failed)?;
    if accounts.is_empty() {
        return Err(Failure::failed(
            "no move has been recorded: flyball has governed none in this cluster, or uses \
             another --state-topic",
        ));
    }
    if args.list {
        return print(listed(&accounts));
    }
    let asked = |account: &&Account| args.id.as_ref().is_none_or(|id| account.id == *id);
    let account = accounts.iter().rfind(asked).ok_or_else(|| {
        Failure::bad_input(format!("there is no such move. These are kept:\n{}", listed(&accounts)))
    })?;
    if args.json {
        return print(serde_json::to_string(account).map_err(Failure::failed)?);
    }
    let page = report::html(account, cluster.client.cluster_id());
    let path = args.output.clone().unwrap_or_else(|| file_name(&account.id));
    if path == *"-" {
        return print(page);
    }
    let shown = path.display();
    fs::write(&path, page)
        .map_err(|cause| Failure::failed(format!("cannot write {shown}: {cause}")))?;
    print(format_args!("{}\nwritten to {shown}", listed(std::slice::from_ref(account))))
}

/// The id comes from the state topic, and must not lead out of this directory.
fn file_name(id: &str) -> PathBuf {
    format!("flyball-report-{}.html", id.replace(|c: char| !c.is_ascii_digit() && c != '.', "-"))
        .into()
}

fn listed(accounts: &[Account]) -> String {
    let mut table = Table::default();
    table.row(&[&"ID", &"BEGAN", &"TOOK", &"COPIED", &"OUTCOME", &"GOAL"]);
    for account @ Account { id, began, copied, outcome, goal, .. } in accounts {
        let copied = format!("{copied}{}", if account.copied_at_least { " or more" } else { "" });
        table.row(&[
            id,
            &show_time(*began),
            &show_duration(account.duration()),
            &copied,
            outcome,
            goal,
        ]);
    }
    table.to_string().trim_end().into()
}
