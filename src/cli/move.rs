//! `flyball move`

use std::{collections::BTreeSet, path::PathBuf, sync::Arc, time::Duration};

use jiff::{Timestamp, ZonedDateTime};

use super::{
    Cluster, Failure, PlanFlags,
    plan::{Request, attend, describe, read_file},
    print,
};
use crate::{
    config::Config,
    model::BrokerId,
    plan::{
        self, Draft,
        journal::{Deadline, Goal, Plan, PlanId, Terms},
    },
    report::show_time,
    state::{self, Store},
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    /// Predict the finish against this time, date or duration: 06:00, "06:00 Europe/Berlin", 8h
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| plan::deadline(text, &ZonedDateTime::now()))]
    finish_by: Option<Timestamp>,
    /// Go only as fast as --finish-by needs
    #[arg(long, requires = "finish_by")]
    gently: bool,
    #[command(flatten)]
    flags: PlanFlags,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// The JSON of kafka-reassign-partitions, or the output of its --generate. "-" is standard input
    plan: Option<PathBuf>,
    /// Move every replica off these brokers
    #[arg(long, value_name = "BROKER", value_delimiter = ',', num_args = 1..)]
    drain: Vec<BrokerId>,
    /// Move replicas onto these brokers until they hold their share
    #[arg(long, value_name = "BROKER", value_delimiter = ',', num_args = 1..)]
    fill: Vec<BrokerId>,
    /// Print the plan that undoes the latest plan, or the one with this id
    #[arg(long, value_name = "ID")]
    print_rollback: Option<Option<String>>,
}

pub async fn run(args: &Args) -> Result<(), Failure> {
    let config = args.flags.load()?;
    config.try_webhook()?;
    let Subject { plan, drain, fill, print_rollback } = &args.subject;
    if let Some(id) = print_rollback {
        return rollback(&config, id.as_deref()).await;
    }
    let request = match plan {
        Some(path) => Request::Place(read_file(path)?),
        None if drain.is_empty() => Request::Fill(BTreeSet::from_iter(fill.iter().copied())),
        None => Request::Drain(BTreeSet::from_iter(drain.iter().copied())),
    };
    // A fault in the file is the first thing to fix, whatever else stands in the way.
    let unless_faulty = |failure| request.check_alone().err().unwrap_or(failure);
    let mut cluster = Cluster::open(&config).await.map_err(unless_faulty)?;
    let (goal, terms) = (request.goal(), args.terms(&config));

    let plan = match Plan::unfinished(&cluster.view()?).map_err(Failure::failed)? {
        Some(running) if running.goal == goal && !config.dry_run => {
            request.check_alone()?;
            continue_plan(&cluster, running, terms).await?
        }
        Some(running) if !config.dry_run => return Err(unless_faulty(busy(&running))),
        _ => {
            let Some(draft) = request.draft(&cluster.client, &config).await? else {
                return print("nothing to do: every partition is in place");
            };
            if config.dry_run {
                return print(describe::dry_run(&draft).trim_end());
            }
            let store = Store::open(cluster.client.clone(), config.state_topic.clone(), true);
            cluster.store = store.await.map_err(Failure::failed)?;
            submit(&cluster, goal, terms, &draft).await?
        }
    };
    if let Some(Deadline { at, gently }) = plan.terms.deadline {
        let manner = if gently { ", and no faster than that needs" } else { "" };
        _ = print(format_args!("to finish by {}{manner}", show_time(at)));
    }
    let summary = attend(&cluster, &config, &plan).await?;
    _ = print(describe::summary(&plan, &summary));
    if summary.succeeded() { Ok(()) } else { Err(Failure::failed("the plan was not completed")) }
}

impl Args {
    fn terms(&self, config: &Config) -> Terms {
        // The plan's objective holds at all hours, so it must leave room for a looser time window.
        let windows = config.time_windows.iter().filter_map(|window| window.latency);
        Terms {
            latency: config.latency.map(|latency| windows.fold(latency, Duration::max)),
            max_rate: config.max_rate,
            deadline: self.finish_by.map(|at| Deadline { at, gently: self.gently }),
            soak: config.soak,
            give_up_after: config.give_up_after,
            max_disk_use: config.max_disk_use,
        }
    }
}

async fn submit(
    cluster: &Cluster,
    goal: Goal,
    terms: Terms,
    draft: &Draft,
) -> Result<Plan, Failure> {
    let submitted = Timestamp::now();
    let plan = Plan { id: PlanId::at(submitted), goal, terms, submitted, by: state::operator() };
    cluster.store.write(&plan.submission(&draft.moves)).await.map_err(Failure::failed)?;
    _ = print(format_args!("plan {}: {}", plan.id, describe::size(draft)));
    Ok(plan)
}

/// This command's terms replace the earlier ones, but a limit that it leaves out stays.
async fn continue_plan(cluster: &Cluster, running: Arc<Plan>, new: Terms) -> Result<Plan, Failure> {
    let old = &running.terms;
    let terms = Terms {
        latency: new.latency.or(old.latency),
        max_rate: new.max_rate.or(old.max_rate),
        deadline: new.deadline.or(old.deadline),
        ..new
    };
    let plan = Plan { terms, ..Arc::unwrap_or_clone(running) };
    cluster.store.write(&plan.put(&plan)).await.map_err(Failure::failed)?;
    _ = print(format_args!("plan {}: continuing from {}", plan.id, show_time(plan.submitted)));
    Ok(plan)
}

fn busy(running: &Plan) -> Failure {
    Failure::failed(format!(
        "another plan is unfinished, {}: run its command again or `flyball run` to finish it, \
         or `flyball cancel` to end it",
        describe::title(running)
    ))
}

async fn rollback(config: &Config, id: Option<&str>) -> Result<(), Failure> {
    let view = Cluster::open(config).await?.view()?;
    let plans = Plan::all(&view).map_err(Failure::failed)?;
    let Some(plan) = plans.iter().rfind(|plan| id.is_none_or(|id| plan.id.as_str() == id)) else {
        let kept = plans.iter().map(|plan| format!("\n  {}", describe::title(plan)));
        let kept: String = kept.collect();
        let kept = if kept.is_empty() { " none" } else { &kept };
        return Err(Failure::bad_input(format!("there is no such plan. The journal has:{kept}")));
    };
    let chunks = plan.chunks(&view).map_err(Failure::failed)?;
    // The sidecar places the probe's partitions as it sees fit.
    let moves = chunks.iter().flat_map(|chunk| &chunk.0);
    print(plan::rollback(moves.filter(|step| step.partition.topic != config.probe_topic)))
}
