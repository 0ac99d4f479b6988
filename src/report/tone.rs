//! How much attention something deserves.

use derive_more::Display;
use serde::Serialize;

use super::Why;

/// It is displayed as its CSS class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, Serialize)]
#[display(rename_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum Tone {
    Good,
    Plain,
    Notice,
    Alarm,
}

impl Tone {
    /// Whatever is more than the ordinary course of steering is an intervention.
    pub fn of(reason: &Why) -> Self {
        match &*reason.kind {
            "idle" | "starting" | "steering" | "no-live-traffic" | "not-binding" | "peer"
            | "caught-up" | "catching-up" => Self::Plain,
            "stalled" | "task-failed" | "not-running" | "heartbeats-stopped" | "rpo-missed"
            | "retention-near" | "records-lost" | "interference" => Self::Alarm,
            _ if reason.is_harm() => Self::Alarm,
            _ => Self::Notice,
        }
    }
}

impl Why {
    /// Whether a rate was cut at once, for live traffic's sake.
    pub fn is_cut(&self) -> bool {
        matches!(&*self.kind, "emergency" | "consumer-lag" | "isr-shrank")
    }

    /// Whether live traffic suffers, be it by a copy or not.
    pub fn is_harm(&self) -> bool {
        let kind = &*self.kind;
        self.is_cut()
            || matches!(kind, "external" | "guard-exceeded" | "floor-conflict" | "window-too-wide")
    }

    pub fn is_blind(&self) -> bool {
        matches!(&*self.kind, "blind" | "guard-blind")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{BrokerId, Concern, Diagnosis, Hold, Partition, Reason::*};

    #[test]
    fn the_kinds_are_spelled_as_the_reasons_spell_them() {
        let routine = [Idle, Starting, Steering, NoLiveTraffic, NotBinding, Peer(BrokerId(1))];
        let mirroring = [Diagnosis::CaughtUp, Diagnosis::CatchingUp];
        let mut plain = routine.iter().map(Why::of).chain(mirroring.iter().map(Why::of));
        assert!(plain.all(|reason| Tone::of(&reason) == Tone::Plain));

        let cuts = [Emergency, ConsumerLag("g".into()), IsrShrank];
        assert!(cuts.iter().all(|reason| Why::of(reason).is_cut()));
        assert!([Blind, GuardBlind("g".into())].iter().all(|reason| Why::of(reason).is_blind()));

        let harms = [External, GuardExceeded("g".into()), FloorConflict, WindowTooWide];
        let failures = [Concern::TaskFailed(0), Concern::NotRunning, Concern::HeartbeatsStopped];
        let losses = [Concern::RpoMissed, Concern::RetentionNear, Concern::RecordsLost];
        let halt = Hold::Interference(Partition::new("t", 0), String::new());
        let mut alarms = (harms.iter().map(Why::of))
            .chain(failures.iter().chain(&losses).map(Why::of))
            .chain([Why::of(&Diagnosis::Stalled), Why::of(&halt)]);
        assert!(alarms.all(|reason| Tone::of(&reason) == Tone::Alarm));
    }
}
