//! The plain data that passes between the stages. Nothing here does I/O.

mod crossing;
mod decision;
mod fetchers;
mod flow;
mod flow_report;
mod guard;
mod ids;
mod observation;
mod overrides;
mod plan;
mod policy;
mod settings;
mod topology;

pub use crossing::*;
pub use decision::*;
pub use fetchers::*;
pub use flow::*;
pub use flow_report::*;
pub use guard::*;
pub use ids::*;
pub use observation::*;
pub use overrides::*;
pub use plan::*;
pub use policy::*;
pub use settings::*;
pub use topology::*;
