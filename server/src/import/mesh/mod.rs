//! Config entries, and intentions, which are stored as entries whatever their form in Consul.

mod copy;
mod order;
mod read;

pub(super) use self::read::read;
