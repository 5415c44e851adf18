//! Config entries and intentions in the catalog, through the public API.

mod access;
mod deciding;
mod entries;
mod exports;
mod graph;
mod ingress;
mod intention_edits;
mod key_case;
mod replay;
mod support;
mod wakeups;

#[path = "../common/refusing.rs"]
mod refusing;
#[path = "../common/saving.rs"]
mod saving;
