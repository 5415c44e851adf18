//! An agent on a clock that stands still, linked to a catalog that can be cut off.

mod checks;
mod heartbeats;
mod registering;
mod rights;
mod saving;
mod support;
mod syncing;
#[path = "../common/waiting.rs"]
mod waiting;
