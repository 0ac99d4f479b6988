//! What operators say to the running instances.

use std::fmt;

use derive_more::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::BrokerId;
use crate::units::Rate;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub action: Action,
    /// `user@host`, as the command's own machine reported it.
    pub by: String,
    pub at: Timestamp,
    /// `None` lasts until `flyball resume`.
    pub until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Display, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", tag = "kind")]
pub enum Action {
    /// No new moves, and every rate at its floor.
    #[display("paused")]
    Pause,
    /// Everything is put back, and instances only watch.
    #[display("released")]
    Release,
    #[display("every broker limited to {rate}")]
    Limit { rate: Rate },
    #[display("broker {broker} limited to {rate}")]
    LimitBroker { rate: Rate, broker: BrokerId },
}

impl Override {
    pub fn in_force(&self, wall: Timestamp) -> bool {
        self.until.is_none_or(|until| wall < until)
    }
}

impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} by {} at {:.0}, ", self.action, self.by, self.at)?;
        match self.until {
            Some(until) => write!(f, "until {until:.0}"),
            None => write!(f, "until `flyball resume`"),
        }
    }
}
