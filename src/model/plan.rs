//! How a running plan stands.

use std::{fmt, time::Duration};

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{BrokerId, Partition};
use crate::units::{Bytes, Rate};

#[derive(Clone, Debug, PartialEq)]
pub struct PlanProgress {
    pub id: String,
    pub goal: String,
    pub by: String,
    pub moves: MoveCounts,
    pub copied: Bytes,
    pub remaining: Bytes,
    pub rate: Rate,
    /// Unknown in the first seconds, and while nothing advances.
    pub eta: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    /// The tighter of the plan's and the instance's.
    pub latency: Option<Duration>,
    pub max_rate: Option<Rate>,
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MoveCounts {
    pub waiting: usize,
    pub copying: usize,
    pub soaking: usize,
    pub switching: usize,
    pub undoing: usize,
    pub done: usize,
    pub failed: usize,
}

/// Why moves are not starting, other than that the windows are full.
#[derive(Clone, Debug, PartialEq, Display, Serialize)]
#[serde(rename_all = "kebab-case", tag = "kind", content = "of")]
pub enum Hold {
    #[display("cancelling, at the request of {_0}")]
    Cancelling(String),
    #[display("paused by an operator: `flyball resume` goes on")]
    Paused,
    #[display(
        "paused at {_0}: {_1}. `flyball resume` goes on without that move, `flyball cancel` ends the plan"
    )]
    Interference(Partition, String),
    #[display("waiting: a time window or `flyball release` allows no new moves")]
    Schedule,
    #[display("waiting for the cluster to answer")]
    Stale,
    #[display("waiting: {_0} is not as the plan left it")]
    Changed(Partition),
    #[display("waiting: broker {_0} is down")]
    BrokerDown(BrokerId),
    #[display("waiting: broker {_0} has replicas that are out of sync")]
    BrokerLagging(BrokerId),
    #[display("waiting: broker {_0} has not described its log directories")]
    Unsurveyed(BrokerId),
    #[display("waiting: {_0} has a replica that is out of sync")]
    OutOfSync(Partition),
    #[display("waiting: the next move would take a disk of broker {broker} past {percent}%")]
    DiskFull { broker: BrokerId, percent: u8 },
    #[display("changing leaders slowly: live latency on broker {_0} is over the objective")]
    Tense(BrokerId),
    #[display("retrying: {_0}")]
    Retrying(String),
    #[display("waiting: {_0}")]
    Stranded(String),
}

impl PlanProgress {
    /// By how much the deadline is expected to be missed.
    pub fn late_by(&self, wall: Timestamp) -> Option<Duration> {
        let late = self.eta.unwrap_or(wall).duration_since(self.deadline?);
        Duration::try_from(late).ok().filter(|late| !late.is_zero())
    }
}

impl MoveCounts {
    pub fn named(&self) -> [(&'static str, usize); 7] {
        [
            ("done", self.done),
            ("switching", self.switching),
            ("soaking", self.soaking),
            ("copying", self.copying),
            ("waiting", self.waiting),
            ("undoing", self.undoing),
            ("failed", self.failed),
        ]
    }

    pub fn total(&self) -> usize {
        self.named().iter().map(|(_, count)| count).sum()
    }
}

impl fmt::Display for MoveCounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} moves done", self.done, self.total())?;
        let mut others = self.named().into_iter().skip(1).filter(|&(_, count)| count > 0);
        others.try_for_each(|(phase, count)| write!(f, ", {count} {phase}"))
    }
}
