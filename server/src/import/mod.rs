//! Copies a running Consul into a running Watchpost, as a client of both.
//!
//! Each round reads Consul, compares, and writes the difference by check-and-set. The `ledger` says
//! which records the import has brought, and it changes and removes no others.

mod claims;
mod endpoint;
mod follow;
mod ledger;
mod mesh;
mod nodes;
mod report;
mod rights;
mod round;
mod state;

pub use self::endpoint::Endpoint;
pub use self::follow::follow;
pub use self::state::{Import, Mode};
