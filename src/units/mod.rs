//! Quantities, each its own type so that they cannot be mixed up.

mod bytes;
mod moment;
mod parse;
mod rate;
mod threshold;

pub use bytes::Bytes;
pub use moment::{Moment, Reading};
pub use parse::{UnitError, parse_duration, show_duration};
pub use rate::Rate;
pub use threshold::{Threshold, Unit};
