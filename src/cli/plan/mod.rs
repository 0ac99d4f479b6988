//! What `flyball move` and `flyball cancel` are made of.

mod attend;
pub mod describe;
mod request;
mod screen;

pub use attend::{attend, order_cancel};
pub use request::{Request, judge, read_file};
