//! This server's peerings.

use std::net::SocketAddr;
use std::sync::Arc;

use watchpost::peering::{PeeringOptions, Peerings, Transport};
use watchpost::ready_servers::ReadyServers;

use crate::address::is_loopback_ip;
use crate::agent::Agent;
use crate::reach::Reach;

pub struct Peers {
    pub peerings: Peerings,
    /// Why no peer may dial this server, if none may.
    pub refusal: Option<&'static str>,
    /// Whether it listens on every interface, and was not told which address to give.
    pub lacks_address: bool,
}

impl Peers {
    /// `grpc` is where the server listens for peers, and the servers to name in tokens.
    pub fn start(
        agent: &Agent,
        reach: Reach,
        dialler: impl Transport + 'static,
        grpc: Option<(SocketAddr, &Arc<ReadyServers>)>,
    ) -> Arc<Self> {
        let listening = grpc.map(|(bound, _)| bound.ip().to_canonical());
        let refusal = match listening {
            None => Some("peers cannot dial this server: start it with --grpc"),
            Some(ip) if !is_loopback_ip(ip) && reach.ca_pems.is_empty() => Some(
                "peering off loopback needs TLS: start the server with --tls-cert and --tls-key",
            ),
            Some(_) => None,
        };
        let lacks_address =
            listening.is_some_and(|ip| ip.is_unspecified()) && reach.advertise.is_none();
        let dialler = Arc::new(dialler);
        let mut options = PeeringOptions::new(&agent.node.datacenter, dialler, agent.ca.clone())
            .with_apply(Arc::clone(&agent.writer))
            // `Agent::restore` suspends what is foreign, and the log's snapshots are our own.
            .with_own_snapshots()
            .with_import_quota(agent.import_quota)
            .with_tls(reach.ca_pems, reach.server_name);
        if agent.cluster.is_some() {
            options = options.start_as_follower();
        }
        if let Some((_, ready)) = grpc {
            options = options.with_ready_servers(Arc::clone(ready));
        }
        let peerings = Peerings::start(&agent.catalog, options);
        Arc::new(Self { peerings, refusal, lacks_address })
    }
}
