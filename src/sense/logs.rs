//! Reads each broker's log sizes: those of moving partitions often, and all of them less so.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use itertools::Itertools;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::{
    board::{Board, Sensor},
    meter::Meter,
};
use crate::{clock, kafka::Client, model::BrokerId, units::Reading};

/// The time between readings, plus what each replica that is read adds to it.
const WATCH: (Duration, Duration) = (Duration::from_millis(200), Duration::from_micros(200));
const BUSY_SURVEY: (Duration, Duration) = (Duration::from_millis(900), Duration::from_millis(3));
const IDLE_SURVEY: (Duration, Duration) = (Duration::from_millis(900), Duration::from_millis(10));
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Keeps one reader running for each live broker, so that a slow one delays no other.
pub async fn follow(client: Client, board: Board) {
    let mut readers = BTreeMap::new();
    loop {
        for &broker in board.layout().topology.brokers.keys() {
            let read = || tokio::spawn(read(client.clone(), board.clone(), broker));
            readers.entry(broker).or_insert_with(|| AbortOnDropHandle::new(read()));
        }
        _ = timeout(Duration::from_secs(1), board.rearranged.notified()).await;
    }
}

/// Outlives its broker's absences, as its running totals must never start again.
async fn read(client: Client, board: Board, broker: BrokerId) {
    let mut meter = Meter::new(broker);
    let mut surveyed: Option<Instant> = None;
    let mut replicas = 0;
    loop {
        let layout = board.layout();
        let watched = meter.watched(&layout).into_iter().collect_vec();
        let (mirroring, not_live) = {
            let posts = board.posts();
            (posts.mirroring, posts.not_live.clone())
        };
        let busy = mirroring || watched.iter().any(|it| !not_live.own.contains(&it.topic));
        let pause = pause(if busy { BUSY_SURVEY } else { IDLE_SURVEY }, replicas);
        let whole = surveyed.is_none_or(|at| at.elapsed() >= pause);
        if !layout.topology.brokers.contains_key(&broker) {
            board.posts().troubles.remove(&Sensor::Logs(broker));
        } else if whole || !watched.is_empty() {
            let sizes = client.log_dirs(broker, (!whole).then_some(&watched)).await;
            if let Some(sizes) = board.note(Sensor::Logs(broker), sizes) {
                let at = clock::now();
                let progress = Arc::new(meter.progress(&sizes, &layout));
                let count = sizes.replicas.len();
                let survey = whole.then(|| meter.survey(at, sizes, &layout, &not_live));
                let observation = &mut board.posts().observation;
                if !progress.sizes.is_empty() || observation.progress.contains_key(&broker) {
                    observation.progress.insert(broker, Reading { at, value: progress });
                }
                if let Some(value) = survey.flatten() {
                    observation.surveys.insert(broker, Reading { at, value });
                    (surveyed, replicas) = (Some(Instant::now()), count);
                }
            }
        }
        _ = timeout(self::pause(WATCH, watched.len()), board.rearranged.notified()).await;
    }
}

fn pause((least, each): (Duration, Duration), replicas: usize) -> Duration {
    (least + each * replicas as u32).min(LONGEST_PAUSE)
}
