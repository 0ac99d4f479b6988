//! Made-up Kafka clusters of any size, which speak the wire protocol on loopback.
//!
//! They keep just enough state for flyball to govern them: logs grow at a set rate, a copy takes a
//! set time whatever its throttle, and a group has one member. They show what flyball costs and
//! what it survives. How well it steers is for the lab and the simulator.

mod calls;
mod connect;
mod instance;
mod model;
mod scene;
mod server;

pub use instance::Instance;
pub use scene::{Scene, Size};
pub use server::{Cluster, Traffic};
