//! Holds peering against a naive account of what is exported, and feeds it arbitrary messages.

mod cluster;
mod converge;
mod messages;
mod oracle;
mod steps;

#[path = "../../../tests/common/fixed_roots.rs"]
mod fixed_roots;
