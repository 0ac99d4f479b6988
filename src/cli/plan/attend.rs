//! Stays with a plan until it ends, and runs it whenever no sidecar is there to.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
    sync::Arc,
    thread,
    time::Duration,
};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::screen::Screen;
use crate::{
    cli::{Cluster, Failure},
    config::Config,
    control::Mandate,
    plan::journal::{Cancel, Plan, SCOPE, Summary},
    report::{Reporter, Status, printable},
    sidecar::Sidecar,
    state::{self, Candidate, Preference, View},
};

/// How often to look whether the other instance is still there.
const ROLL_CALL: Duration = Duration::from_secs(2);

pub async fn attend(cluster: &Cluster, config: &Config, plan: &Plan) -> Result<Summary, Failure> {
    let stop = CancellationToken::new();
    let hosting = async {
        let _stop_following = stop.drop_guard_ref();
        host(cluster, config, &stop).await
    };
    let following = async {
        let _stop_hosting = stop.drop_guard_ref();
        stop.run_until_cancelled(follow(cluster, plan)).await
    };
    let (hosted, followed) = tokio::join!(hosting, following);
    hosted?;
    followed.unwrap_or_else(|| Err(left(plan)))
}

pub async fn order_cancel(cluster: &Cluster, plan: &Plan) -> Result<(), Failure> {
    let cancel = plan.put(&Cancel { by: state::operator() });
    cluster.store.write(&cancel).await.map_err(Failure::failed)
}

/// Once started, the instance in this process gives way to any sidecar that appears.
async fn host(cluster: &Cluster, config: &Config, stop: &CancellationToken) -> Result<(), Failure> {
    if stop.run_until_cancelled(vacancy(cluster, config)).await.is_none() {
        return Ok(());
    }
    eprintln!(
        "warning: no sidecar is running, so the plan runs in this process and depends on this \
         terminal. If it ends early, `flyball run` or the same command goes on from there"
    );
    let instance = Sidecar::new(config, Mandate::PlanOnly, Preference::Fallback);
    let instance = instance.map_err(Failure::bad_input)?;
    let reporter = Reporter::start(config.listen).await.map_err(Failure::failed)?;
    instance.run(Some(reporter), stop.cancelled()).await;
    Ok(())
}

/// Returns once no instance stands for the moves scope, or that cannot be told.
async fn vacancy(cluster: &Cluster, config: &Config) {
    let mut announced = None;
    while let Ok(roster) = cluster.store.roster(SCOPE).await {
        let Some(candidate) = roster.owner.iter().chain(&roster.standbys).next() else { return };
        if announced.replace(candidate.preference) != Some(candidate.preference) {
            announce(candidate, config);
        }
        sleep(ROLL_CALL).await;
    }
}

fn announce(Candidate { name, preference }: &Candidate, config: &Config) {
    if *preference == Preference::Fallback {
        let name = printable(name);
        return eprintln!(
            "the command of {name} has the plan. This one takes over if that has ended"
        );
    }
    eprintln!("a sidecar has the plan, so this terminal may be closed");
    if !config.time_windows.is_empty() {
        eprintln!("warning: the sidecar's time windows apply, and not this command's");
    }
}

async fn follow(cluster: &Cluster, plan: &Plan) -> Result<Summary, Failure> {
    let listen = |kind| signal(kind).map_err(Failure::failed);
    let mut interrupts = listen(SignalKind::interrupt())?;
    let mut terminations = listen(SignalKind::terminate())?;
    let (mut store, mut screen) = (cluster.store.clone(), Screen::new());
    let mut seen = status(&cluster.view()?)?;
    loop {
        let view = cluster.view()?;
        if let Some(summary) = plan.get(&view).map_err(Failure::failed)? {
            return Ok(Arc::unwrap_or_clone(summary));
        }
        let latest = status(&view)?;
        // The first one found may be the last word of an instance that is long gone.
        if latest != seen {
            latest.iter().for_each(|status| screen.show(status, &plan.id));
            seen = latest;
        }
        tokio::select! {
            () = store.changed() => {}
            _ = terminations.recv() => return Err(left(plan)),
            _ = interrupts.recv() => {
                screen.clear();
                match ask(&mut interrupts).await.to_lowercase().trim() {
                    "c" | "cancel" => order_cancel(cluster, plan).await?,
                    "l" | "leave" => return Err(left(plan)),
                    _ => {}
                }
            }
        }
    }
}

fn status(view: &View) -> Result<Option<Arc<Status>>, Failure> {
    Ok(view.all(SCOPE).map_err(Failure::failed)?.into_values().next())
}

/// The answer is "leave" when nobody is there to ask, or on a second interrupt.
async fn ask(interrupts: &mut Signal) -> String {
    let (answer, answered) = oneshot::channel();
    // Standard input may have held the plan.
    let terminal = File::open("/dev/tty").ok().filter(|_| io::stderr().is_terminal());
    // The runtime would wait for a blocking task at exit. A thread just ends with the process.
    thread::spawn(move || {
        let terminal = BufReader::new(terminal?);
        eprint!("\n[l]eave the plan as it is, [c]ancel it, or press Enter to stay with it: ");
        answer.send(terminal.lines().next()?.ok()?).ok()
    });
    tokio::select! {
        answer = answered => answer.unwrap_or("leave".into()),
        _ = interrupts.recv() => "leave".into(),
    }
}

fn left(plan: &Plan) -> Failure {
    Failure::failed(format!(
        "plan {} is not finished. A running sidecar carries it on. Without one, copies in flight \
         go on at a safe rate and no more start. To resume, run the same command again or \
         `flyball run`; to end it, `flyball cancel`",
        plan.id
    ))
}
