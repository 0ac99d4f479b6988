//! Brings the clusters in line with a decision. Drift, restart and clean-up are all this one thing.

mod actuator;
mod connect;
mod contest;
mod orders;
mod recent;
mod reconcile;
mod settings;

pub use actuator::{Actuator, Instruction, Standing};
pub use connect::TaskSetter;
pub use reconcile::{Claims, Round, reconcile};
pub use settings::Clients;
