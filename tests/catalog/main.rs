//! The catalog's behaviour, through its public API.

mod blocked;
mod blocking;
mod commands;
mod counters;
mod deregister;
mod limits;
mod lookups;
mod node_conflicts;
mod places;
mod register;
mod restore;
mod scopes;
mod selections;
mod support;
mod transactions;
mod virtual_ips;
mod wakeups;

#[path = "../common/catalog.rs"]
mod catalog;
#[path = "../common/waiting.rs"]
mod waiting;
