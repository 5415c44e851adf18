//! Peering through the public API: whole clusters, and one cluster against a hand-driven peer.

mod accepting;
mod ending;
mod importing;
mod refusals;
mod replicating;
mod servers;
mod support;
mod tokens;

#[path = "../common/fixed_roots.rs"]
mod fixed_roots;
#[path = "../common/waiting.rs"]
mod waiting;
