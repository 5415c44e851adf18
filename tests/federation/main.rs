//! The migration of intentions and the replication of config entries, through the public API.

mod files;
mod gate;
mod identity;
mod legacy_table;
mod primary;
mod remote;
mod replication;
mod routines;
mod saved;
mod secondary;
mod support;

#[path = "../common/refusing.rs"]
mod refusing;
#[path = "../common/saving.rs"]
mod saving;
#[path = "../common/waiting.rs"]
mod waiting;
