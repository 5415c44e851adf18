//! Follows the addresses at which peers can dial this cluster.

use std::sync::Arc;

use crate::model::{Access, BestAddress, Rules};
use crate::ready_servers::{ReadyServerList, ReadyServers};
use crate::runtime::{BoxFuture, SourceError, Updates};
use crate::stream::{Event, StreamError, Subscribe, Subscription};

/// Where peers can dial the ready servers.
pub(super) struct ServerAddresses {
    ready: Arc<ReadyServers>,
    subscription: Option<Subscription<ReadyServerList>>,
}

impl ServerAddresses {
    pub(super) fn of(ready: &Arc<ReadyServers>) -> Self {
        Self { ready: Arc::clone(ready), subscription: None }
    }

    async fn next_list(&mut self) -> Result<Arc<ReadyServerList>, StreamError> {
        loop {
            let subscription = match &mut self.subscription {
                Some(open) => open,
                none => {
                    let request = Subscribe::to(()).authorized_by(Rules::everything(Access::Write));
                    none.insert(self.ready.topic().subscribe(request)?)
                }
            };
            match subscription.recv_async().await {
                Ok(Event::Batch { mut payloads, .. }) => {
                    if let Some(list) = payloads.pop() {
                        return Ok(list);
                    }
                }
                Ok(_) => {}
                Err(StreamError::Restored) => self.subscription = None,
                Err(error) => return Err(error),
            }
        }
    }
}

impl Updates<Vec<String>> for ServerAddresses {
    fn next(&mut self) -> BoxFuture<'_, Result<Vec<String>, SourceError>> {
        Box::pin(async move {
            let list = self.next_list().await.map_err(SourceError::new)?;
            let servers = list.servers.iter().filter(|server| server.grpc_port != 0);
            let addresses = servers.map(|server| {
                let (address, port) = (server.address_for(true).to_owned(), server.grpc_port);
                BestAddress { index: 0, address, port }.to_string()
            });
            Ok(addresses.collect())
        })
    }
}
