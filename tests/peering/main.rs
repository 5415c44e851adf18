//! Peering through the public API: whole clusters, and one cluster against a hand-driven peer.

mod accepting;
mod ending;
mod importing;
mod refusals;
mod replicating;
mod servers;
mod support;
mod tokens;
