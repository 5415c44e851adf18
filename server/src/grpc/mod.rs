//! Consul's gRPC server discovery and peering stream, and Envoy's xDS, with reflection and health.

mod dataplane;
mod discovery;
mod layers;
pub mod peering;
mod proto;
mod xds;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::{Router, middleware};
use tonic::service::Routes;
use tonic_reflection::pb::{v1, v1alpha};
use tonic_reflection::server::Builder;

use self::dataplane::Dataplane;
use self::discovery::Discovery;
use self::proto::MOST_MESSAGE_BYTES;
use self::proto::dataplane::dataplane_service_server::DataplaneServiceServer;
use self::proto::discovery::server_discovery_service_server::ServerDiscoveryServiceServer;
use crate::node::Server;

/// `bound` is where it listens.
pub async fn router(server: &Arc<Server>, bound: SocketAddr) -> Result<Router> {
    let ready = server.ready_servers.clone().context("the server was started without gRPC")?;
    let discovery = Discovery { server: Arc::clone(server), ready };

    let (reporter, health) = tonic_health::server::health_reporter();
    reporter.set_serving::<ServerDiscoveryServiceServer<Discovery>>().await;
    reporter.set_serving::<DataplaneServiceServer<Dataplane>>().await;
    reporter.set_service_status(peering::SERVICE, tonic_health::ServingStatus::Serving).await;

    let discovery = ServerDiscoveryServiceServer::new(discovery);
    let dataplane = DataplaneServiceServer::new(Dataplane(Arc::clone(server)));
    Ok(Routes::new(discovery.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(dataplane.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(health.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(reflection().build_v1()?.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .add_service(reflection().build_v1alpha()?.max_decoding_message_size(MOST_MESSAGE_BYTES))
        .into_axum_router()
        .merge(xds::router(server))
        .layer(middleware::from_fn_with_state((Arc::clone(server), bound), layers::guard))
        // Unguarded: a peer may know this server by a relay's name, and a web page has no secret.
        .merge(peering::router(Arc::clone(server)))
        .layer(middleware::map_response_with_state(
            server.shutdown.clone(),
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
