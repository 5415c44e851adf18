//! `WatchServers`: the ready servers, at once and after each change.

use std::sync::Arc;

use futures_util::stream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};
use watchpost::acl::{Access, AclError, Authorizer, Resource, SecretHash};
use watchpost::ready_servers::{ReadyServerList, ReadyServers};
use watchpost::stream::{Event, StreamError, Subscribe, Subscription};

use super::proto::discovery::server_discovery_service_server::ServerDiscoveryService;
use super::proto::discovery::{self as wire, WatchServersRequest, WatchServersResponse};
use crate::net::header::secret;
use crate::node::Server;

#[derive(Clone)]
pub struct Discovery {
    pub server: Arc<Server>,
    pub ready: Arc<ReadyServers>,
}

/// One call, which may outlast many subscriptions.
struct Call {
    discovery: Discovery,
    secret: Option<SecretHash>,
    subscription: Subscription<ReadyServerList>,
    last_sent: u64,
}

#[tonic::async_trait]
impl ServerDiscoveryService for Discovery {
    type WatchServersStream = BoxStream<WatchServersResponse>;

    async fn watch_servers(
        &self,
        request: Request<WatchServersRequest>,
    ) -> Result<Response<Self::WatchServersStream>, Status> {
        let (metadata, _, WatchServersRequest { wan }) = request.into_parts();
        let secret = secret(&metadata.into_headers());
        let subscription = self.subscribe(secret, 0).map_err(status)?;
        let call = Call { discovery: self.clone(), secret, subscription, last_sent: 0 };
        Ok(Response::new(Box::pin(stream::try_unfold(call, move |mut call| async move {
            let list = call.next_list().await.map_err(status)?;
            Ok(Some((response(&list, wan), call)))
        }))))
    }
}

impl Discovery {
    fn subscribe(
        &self,
        secret: Option<SecretHash>,
        index: u64,
    ) -> Result<Subscription<ReadyServerList>, StreamError> {
        let subscription =
            self.ready.topic().subscribe(Subscribe::to(()).after(index).for_caller(secret))?;
        // Checked second, so that any later change to the token closes the subscription.
        self.server.permissions(secret)?.require(Resource::AnyService, Access::Write)?;
        Ok(subscription)
    }
}

impl Call {
    async fn next_list(&mut self) -> Result<Arc<ReadyServerList>, StreamError> {
        loop {
            match self.subscription.recv_async().await {
                Ok(Event::Batch { index, mut payloads, .. }) if index > self.last_sent => {
                    if let Some(list) = payloads.pop() {
                        self.last_sent = index;
                        return Ok(list);
                    }
                }
                // Each list is whole, so the markers add nothing.
                Ok(_) => {}
                Err(error) if error.can_resubscribe() => {
                    self.subscription = self.discovery.subscribe(self.secret, self.last_sent)?;
                }
                Err(error) => return Err(error),
            }
        }
    }
}

fn response(list: &ReadyServerList, wan: bool) -> WatchServersResponse {
    let servers = list.servers.iter().map(|server| wire::Server {
        id: server.id.to_string(),
        address: server.address_for(wan).to_owned(),
        version: server.version.clone(),
    });
    WatchServersResponse { servers: servers.collect() }
}

fn status(error: StreamError) -> Status {
    let cause = error.to_string();
    match error {
        StreamError::Acl(AclError::UnknownToken) => Status::unauthenticated(cause),
        StreamError::Acl(_) => Status::permission_denied(cause),
        StreamError::Shutdown => Status::unavailable(cause),
        _ => Status::internal(cause),
    }
}
