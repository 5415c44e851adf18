//! The agent of a host that has no server, free of any transport but the one to its servers.

mod leftovers;
mod link;
mod local;
mod running;
mod servers;

pub use self::local::Local;
pub use self::running::{HostAgent, HostSettings};
pub use self::servers::{Call, Servers};
