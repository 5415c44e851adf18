//! The migration of intentions and the replication of config entries, through the public API.

mod files;
mod gate;
mod legacy_table;
mod primary;
mod remote;
mod replication;
mod routines;
mod saved;
mod secondary;
mod support;
