//! What flyball keeps in Kafka: one compacted topic of records, and who may act on them.

mod batch;
mod overrides;
mod record;
mod view;

pub use batch::Batch;
pub use overrides::operator;
pub use record::{Fault, Record};
pub use view::View;
