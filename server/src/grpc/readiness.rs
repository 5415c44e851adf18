//! Reports this server as the one ready server of its cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use watchpost::{RaftRole, ReadyServers, ServerState, WatchSet};

use crate::agent::{Agent, advertised};

/// Reports before it returns, so that no client sees an empty list. It then follows the node,
/// since a restore or a registration can change its ID.
pub fn keep_reporting(agent: Arc<Agent>, ready: ReadyServers, bound: SocketAddr) {
    let report = move || {
        let watch = WatchSet::new();
        let id = agent.node_id(agent.catalog.read().watching(&watch));
        let own = id.map(|id| {
            ServerState::new(id, advertised(bound).to_string())
                .with_version(env!("CARGO_PKG_VERSION"))
                .with_role(RaftRole::Leader)
                .with_healthy(true)
        });
        ready.update(Vec::from_iter(own));
        watch
    };
    let mut watch = report();
    tokio::spawn(async move {
        loop {
            watch.changed().await;
            watch = report();
        }
    });
}
