//! A catalog that peers, on a clock that stands still.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::block_on;
use watchpost::peering::{Invitation, LocalTransport, PeeringOptions, Peerings};
use watchpost::runtime::ManualClock;
use watchpost::{Catalog, NodeInfo, Scope, Secret};

use crate::fixed_roots::fixed_roots;

/// Only a failing test waits this long.
pub const GUARD: Duration = Duration::from_secs(20);

pub struct Cluster {
    pub name: &'static str,
    pub time: ManualClock,
    pub catalog: Catalog,
    pub peerings: Peerings,
}

impl Cluster {
    pub fn new(name: &'static str, network: &LocalTransport) -> Self {
        let time = ManualClock::new();
        let catalog = Catalog::with_clock(time.clock());
        let options = PeeringOptions::new("dc1", Arc::new(network.clone()), fixed_roots("mesh"));
        Self { name, time, peerings: Peerings::start(&catalog, options), catalog }
    }

    pub fn invite(&self, peer: &str) -> Secret {
        let invitation = Invitation::new(peer).with_address(format!("{}:1", self.name));
        block_on(self.peerings.generate_token(invitation)).expect("the invitation is valid")
    }
}

/// All that is stored for a peer, or locally for `""`, with its indexes.
pub fn dump(catalog: &Catalog, peer: &str) -> Vec<NodeInfo> {
    let scope = Scope::peer(peer).with_partition("*").with_namespace("*");
    catalog.read().view().in_scope(&scope).node_dump().value
}
