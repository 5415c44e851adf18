//! Consul's gRPC server discovery and peering stream, with reflection and health.

mod dataplane;
mod discovery;
mod layers;
pub mod peering;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use axum::{Router, middleware};
use tonic::service::Routes;
use tonic_reflection::pb::{v1, v1alpha};
use tonic_reflection::server::Builder;
use watchpost::ready_servers::{RaftRole, ReadyServers, ServerState};
use watchpost::stream::Publisher;

use self::dataplane::{Dataplane, DataplaneServiceServer};
use self::discovery::Discovery;
use self::proto::server_discovery_service_server::ServerDiscoveryServiceServer;
use crate::agent::Agent;
use crate::peers::Peers;

#[allow(clippy::doc_markdown, reason = "the code is generated")]
mod proto {
    tonic::include_proto!("hashicorp.consul.serverdiscovery");

    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");
}

/// No request holds more than a flag or a name.
const MOST_MESSAGE_BYTES: usize = 16 << 10;

/// Its streams work for as long as `publisher` lives.
pub fn ready_servers(
    agent: &Arc<Agent>,
    publisher: &Publisher,
    bound: SocketAddr,
) -> Result<Arc<ReadyServers>> {
    let ready = ReadyServers::new(publisher)?;
    let own = agent.node.id.map(|id| {
        ServerState::new(id, agent.advertised(bound).to_string())
            .with_node_name(&agent.node.name)
            .with_version(env!("CARGO_PKG_VERSION"))
            .with_role(RaftRole::Leader)
            .with_healthy(true)
    });
    // A cluster feeds it from its members' health.
    ready.update(Vec::from_iter(own.filter(|_| agent.cluster.is_none())));
    Ok(Arc::new(ready))
}

pub async fn router(
    agent: &Arc<Agent>,
    ready: Arc<ReadyServers>,
    peers: &Arc<Peers>,
    bound: SocketAddr,
) -> Result<Router> {
    let discovery = Discovery { agent: Arc::clone(agent), ready };

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<ServerDiscoveryServiceServer<Discovery>>().await;
    reporter.set_serving::<DataplaneServiceServer<Dataplane>>().await;
    reporter.set_service_status(peering::SERVICE, tonic_health::ServingStatus::Serving).await;

    let discovery = ServerDiscoveryServiceServer::new(discovery);
    let dataplane = DataplaneServiceServer::new(Dataplane(Arc::clone(agent)));
    Ok(Routes::new(discovery.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(dataplane.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(health.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .into_axum_router()
        .layer(middleware::from_fn_with_state((Arc::clone(agent), bound), layers::guard))
        // Unguarded: a peer may know this server by a relay's name, and a web page has no secret.
        .merge(peering::router(Arc::clone(peers)))
        .layer(middleware::map_response_with_state(
            agent.shutdown.clone(),
            layers::end_at_shutdown,
        )))
}

/// Left to itself, each version of reflection would leave the other out.
fn reflection() -> Builder<'static> {
    [
        proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        v1::FILE_DESCRIPTOR_SET,
        v1alpha::FILE_DESCRIPTOR_SET,
    ]
    .into_iter()
    .fold(Builder::configure(), Builder::register_encoded_file_descriptor_set)
    .include_reflection_service(false)
}
