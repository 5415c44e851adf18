//! Talks plain gRPC to a server.

use std::task::{Context, Poll};

use hyper::Uri;
use hyper::body::Incoming;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, Service};
use tonic::{Request, Status, Streaming};
use tonic_health::pb::health_client::HealthClient;

use self::internal::peerstream::peer_stream_service_client::PeerStreamServiceClient;
use self::proto::server_discovery_service_client::ServerDiscoveryServiceClient;
use self::proto::{WatchServersRequest, WatchServersResponse};
use crate::support::{PATIENCE, Server};

#[allow(clippy::doc_markdown, reason = "the code is generated")]
mod proto {
    tonic::include_proto!("hashicorp.consul.serverdiscovery");
}

#[allow(clippy::doc_markdown, dead_code, reason = "the code is generated")]
pub mod internal {
    pub mod peerstream {
        tonic::include_proto!("hashicorp.consul.internal.peerstream");
    }
    pub mod service {
        tonic::include_proto!("hashicorp.consul.internal.service");
    }
}

#[allow(clippy::doc_markdown, reason = "the code is generated")]
mod dataplane {
    tonic::include_proto!("hashicorp.consul.dataplane");
}

#[derive(Clone)]
pub struct Channel {
    sender: SendRequest<Body>,
    origin: Uri,
}

impl Channel {
    pub async fn to(server: &Server) -> Self {
        Self::at(server.grpc_address()).await
    }

    pub async fn at(address: &str) -> Self {
        let stream = TcpStream::connect(address).await.expect("it accepts");
        let (sender, connection) =
            handshake(TokioExecutor::new(), TokioIo::new(stream)).await.expect("it speaks HTTP/2");
        tokio::spawn(connection);
        Self { sender, origin: Uri::default() }.naming(address)
    }

    /// Changes the `:authority` that requests carry, and not where they go.
    pub fn naming(self, authority: &str) -> Self {
        Self { origin: format!("http://{authority}").parse().expect("it is a URL"), ..self }
    }

    pub fn peer_stream(&self) -> PeerStreamServiceClient<Self> {
        PeerStreamServiceClient::with_origin(self.clone(), self.origin.clone())
    }

    pub fn health(&self) -> HealthClient<Self> {
        HealthClient::with_origin(self.clone(), self.origin.clone())
    }

    /// The names of those that are supported.
    pub async fn dataplane_features(&self, secret: &str) -> Result<Vec<&'static str>, Status> {
        let mut request = Request::new(dataplane::GetSupportedDataplaneFeaturesRequest {});
        request.metadata_mut().insert("x-consul-token", secret.parse().expect("it is ASCII"));
        let mut client = dataplane::dataplane_service_client::DataplaneServiceClient::with_origin(
            self.clone(),
            self.origin.clone(),
        );
        let answer = client.get_supported_dataplane_features(request).await?.into_inner();
        let supported = answer.supported_dataplane_features.iter().filter(|it| it.supported);
        Ok(supported.map(|it| it.feature_name().as_str_name()).collect())
    }

    pub async fn watch_servers(
        &self,
        wan: bool,
        metadata: Option<(&'static str, &str)>,
    ) -> Result<Streaming<WatchServersResponse>, Status> {
        let mut request = Request::new(WatchServersRequest { wan });
        if let Some((key, value)) = metadata {
            request.metadata_mut().insert(key, value.parse().expect("it is ASCII"));
        }
        let mut client =
            ServerDiscoveryServiceClient::with_origin(self.clone(), self.origin.clone());
        Ok(client.watch_servers(request).await?.into_inner())
    }
}

/// The only server of the next list.
pub async fn next(lists: &mut Streaming<WatchServersResponse>) -> Result<proto::Server, Status> {
    let list = timeout(PATIENCE, lists.message()).await.expect("something arrives")?;
    let [server] = list.expect("the stream goes on").servers.try_into().expect("it lists one");
    Ok(server)
}

impl Service<hyper::Request<Body>> for Channel {
    type Response = hyper::Response<Incoming>;
    type Error = hyper::Error;
    type Future = BoxFuture<Self::Response, Self::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<hyper::Result<()>> {
        self.sender.poll_ready(context)
    }

    fn call(&mut self, request: hyper::Request<Body>) -> Self::Future {
        Box::pin(self.sender.send_request(request))
    }
}
