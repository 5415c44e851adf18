//! Config entries, and intentions, which are stored as entries whatever their form in Consul.

mod copy;
mod order;
mod plan;
mod read;
mod write;

pub(super) use self::read::{Mesh, read};
