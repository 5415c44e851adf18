//! Peering through the public API: whole clusters, and one cluster against a hand-driven peer.

mod accepting;
mod ending;
mod farewells;
mod importing;
mod lost_state;
mod panics;
mod quota;
mod refusals;
mod replicating;
mod saved;
mod servers;
mod support;
mod suspending;
mod tokens;

#[path = "../common/fixed_roots.rs"]
mod fixed_roots;
#[path = "../common/waiting.rs"]
mod waiting;
