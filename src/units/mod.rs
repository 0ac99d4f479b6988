//! Quantities, each its own type so that they cannot be mixed up.

mod bytes;
mod moment;
mod rate;

pub use bytes::Bytes;
pub use moment::{Moment, Reading};
pub use rate::Rate;
