//! The server's catalog, and the systems that run on it.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use watchpost::acl::Token;
use watchpost::agent::{Agent, AgentOptions, CatalogLink, Heartbeats, Link};
use watchpost::certificates::BuiltinCa;
use watchpost::federation::{Federation, FederationOptions};
use watchpost::peering::{PeeringOptions, Transport};
use watchpost::proxy::{ConfigSource, Manager, ManagerOptions};
use watchpost::ready_servers::{RaftRole, ReadyServers, ServerState};
use watchpost::stream::Publisher;
use watchpost::{Apply, Catalog, Node, Signal};
use watchpost_xds::Ads;

use super::leaves::Leaves;
use super::own_agent::ThroughCluster;
use super::own_records::OwnRecords;
use super::peering::Peers;
use super::settings::{Ports, Settings};
use crate::agent::AgentFile;
use crate::cluster::{Cluster, ThroughLog};
use crate::remote::Remotes;

pub struct Server {
    pub catalog: Catalog,
    /// Present with `--data-dir`.
    pub cluster: Option<Arc<Cluster>>,
    pub own: OwnRecords,
    /// Where it listens for HTTP.
    pub bound: SocketAddr,
    /// Where clients reach that.
    pub address: SocketAddr,
    pub ports: Ports,
    /// That of its own node.
    pub agent: Agent,
    /// Those of the other nodes' agents.
    pub(super) heartbeats: Mutex<Heartbeats>,
    pub leaves: Leaves,
    /// Fires once a member's flags and record have reached the catalog.
    pub(super) settled: Signal,
    /// Ends every blocked query and gRPC stream.
    pub shutdown: Signal,
    pub remotes: Arc<Remotes>,
    pub federation: Federation,
    pub manager: Manager,
    pub proxies: Arc<ConfigSource>,
    /// Serves those to Envoy.
    pub ads: Ads,
    pub peers: Peers,
    /// Present with `--grpc`.
    pub ready_servers: Option<Arc<ReadyServers>>,
    /// Dropping it would end the streams of `ready_servers`.
    _publisher: Option<Publisher>,
    /// Those of `--tokens`, for a catalog that has none.
    pub(super) tokens: Option<Vec<Token>>,
    /// Why tokens would not be safe with this server, if they would not.
    pub exposure: Option<String>,
}

impl Server {
    /// Starts the systems. Without a cluster they lead at once, and with one that is left to its
    /// [`Duties`](super::Duties). `dialler` reaches peers.
    pub async fn start(
        catalog: Catalog,
        cluster: Option<Arc<Cluster>>,
        settings: Settings,
        dialler: Arc<dyn Transport>,
    ) -> Result<Arc<Self>> {
        let (own, is_alone) = (OwnRecords::new(&settings), cluster.is_none());
        if is_alone {
            own.add_to(&catalog).await.context("could not set up the catalog")?;
        }
        let Settings { datacenter, advertised, remotes, .. } = &settings;
        let writer: Arc<dyn Apply> = match &cluster {
            Some(cluster) => Arc::new(ThroughLog(Arc::clone(cluster))),
            None => Arc::new(catalog.clone()),
        };
        let (settled, local) =
            (Signal::new(), CatalogLink::new(&catalog).with_apply(Arc::clone(&writer)));
        let link: Arc<dyn Link> = match cluster.clone() {
            Some(cluster) => {
                let (catalog, settled) = (catalog.clone(), settled.clone());
                Arc::new(ThroughCluster {
                    local,
                    catalog,
                    cluster,
                    settled,
                    runtime: Handle::current(),
                })
            }
            None => Arc::new(local),
        };
        let mut options = AgentOptions::new();
        if let Some(folder) = &settings.data_dir {
            options = options.with_storage(Arc::new(AgentFile::new(folder)));
        }
        let agent = Agent::start(own.node.clone(), link, options)?;

        let ca = Arc::new(BuiltinCa::new(&catalog).with_apply(Arc::clone(&writer)));
        let options = ManagerOptions::new(datacenter, ca.clone()).with_datacenters(remotes.clone());
        let manager = Manager::new(&catalog, options);
        let proxies =
            Arc::new(ConfigSource::new(&manager, settings.proxies.clone().with_agent(&agent)));

        let role = match remotes.primary() {
            Some(primary) => FederationOptions::secondary(&primary.name, remotes.clone()),
            None => FederationOptions::primary(),
        };
        let federation = Federation::new(&catalog, role.with_apply(Arc::clone(&writer)));
        if is_alone {
            federation.lead().await;
        }

        let mut peering = PeeringOptions::new(datacenter, dialler, ca.clone()).with_apply(writer);
        if !is_alone {
            peering = peering.start_as_follower();
        }
        // Made only for gRPC, since every commit pays for its change feed.
        let (mut publisher, mut ready_servers) = (None, None);
        if let Some(grpc) = settings.grpc {
            let ready = Arc::new(ReadyServers::new(publisher.insert(Publisher::new(&catalog)))?);
            if is_alone {
                ready.update(Vec::from_iter(sole_server(&own.node, advertised.address(grpc))));
            }
            peering = peering.with_ready_servers(Arc::clone(&ready));
            ready_servers = Some(ready);
        }

        Ok(Arc::new(Self {
            peers: Peers::start(&catalog, &settings, peering),
            address: advertised.address(settings.http),
            ads: Ads::new(Arc::clone(&proxies)).with_default_node(&own.node.name),
            proxies,
            ports: Ports { grpc: settings.grpc, dns: settings.dns, has_tls: advertised.has_tls() },
            agent,
            heartbeats: Mutex::default(),
            leaves: Leaves::new(ca),
            catalog,
            cluster,
            own,
            bound: settings.http,
            settled,
            shutdown: Signal::new(),
            remotes: settings.remotes,
            federation,
            manager,
            ready_servers,
            _publisher: publisher,
            tokens: settings.tokens,
            exposure: settings.exposure,
        }))
    }

    /// If this server leads a cluster, it passes that on, which spares the others an election.
    pub async fn hand_over(&self) {
        if let Some(cluster) = &self.cluster {
            cluster.hand_over().await;
        }
    }
}

fn sole_server(node: &Node, grpc: SocketAddr) -> Option<ServerState> {
    let state = ServerState::new(node.id?, grpc.to_string())
        .with_node_name(&node.name)
        .with_version(env!("CARGO_PKG_VERSION"))
        .with_role(RaftRole::Leader)
        .with_healthy(true);
    Some(state)
}
