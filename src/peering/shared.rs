//! What the diallers, the streams and the purges of one catalog have in common.

use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::or;
use watchpost_store::{Pace, WatchSet};

use super::export::Facts;
use super::status::Happened;
use super::tracker::Tracker;
use super::{
    Code, Connection, Destination, Message, Open, Peering, PeeringError, PeeringOptions, Status,
};
use crate::catalog::{Apply, Catalog, Edition, PeeringOp};
use crate::model::{BestAddress, Secret};
use crate::ready_servers::ReadyServers;
use crate::runtime::{Clock, Watched, follow, restart_on_panic};

/// For a peer to answer a dial, to open the stream that it has dialled, or to hang up.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);

pub(super) struct Shared {
    pub(super) catalog: Catalog,
    pub(super) apply: Arc<dyn Apply>,
    pub(super) options: PeeringOptions,
    pub(super) facts: Facts,
    pub(super) tracker: Tracker,
    /// What to tell a peer while this server takes no streams.
    pub(super) refusal: Watched<Option<Status>>,
}

impl Shared {
    pub(super) fn clock(&self) -> &Clock {
        self.catalog.clock()
    }

    pub(super) fn require_leader(&self, watch: &WatchSet) -> Result<(), Status> {
        self.refusal.read(watch).map_or(Ok(()), Err)
    }

    pub(super) fn note(&self, id: &str, happened: Happened) {
        self.tracker.note(id, happened, self.clock().now());
    }

    pub(super) async fn write(&self, operation: PeeringOp) -> Result<(), PeeringError> {
        self.apply.apply_async(operation.into()).await?;
        Ok(())
    }

    /// Not until every member of a replicated catalog can apply them.
    pub(super) fn can_write_new_changes(&self) -> bool {
        self.apply.edition() >= Edition::V2
    }

    pub(super) fn stored(&self, name: &str) -> Option<Arc<Peering>> {
        self.catalog.read().view().peering(name).value
    }

    /// A stream counts as open only once the peer has said something on it.
    pub(super) async fn open(
        &self,
        to: Destination,
        peering: &Peering,
        secret: Secret,
    ) -> Result<(Connection, Message), Status> {
        let connection = self.options.transport.connect(to).await?;
        let open = Open::new(&peering.peer_id, secret, &self.options.datacenter)
            .with_sender_id(&peering.id);
        connection.send(Message::Open(open)).await?;
        let first = connection.recv().await?;
        Ok((connection, first))
    }

    pub(super) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        let deadline = self.clock().timer(TIME_TO_ANSWER);
        or(call, async {
            deadline.elapsed().await;
            Err(Status::new(Code::DEADLINE_EXCEEDED, "the other side did not answer in time"))
        })
        .await
    }

    pub(super) async fn follow_roots(self: Arc<Self>) {
        let open = || self.options.certificates.roots();
        follow(open, self.clock().clone(), |outcome| {
            if let Ok(roots) = outcome {
                self.facts.roots.set(Some(roots));
            }
        })
        .await;
    }

    pub(super) async fn follow_addresses(self: Arc<Self>, ready: Arc<ReadyServers>) {
        let copy = || async {
            let mut pace = Pace::new();
            loop {
                let watch = WatchSet::named("peerings");
                self.facts.addresses.set(own_addresses(&ready, &watch));
                pace.wait(watch.changed()).await;
            }
        };
        restart_on_panic(self.clock().clone(), copy, drop).await;
    }
}

/// Where peers can dial this cluster.
pub(super) fn own_addresses(ready: &ReadyServers, watch: &WatchSet) -> Vec<String> {
    let servers = ready.list(watch).servers.into_iter().filter(|server| server.grpc_port != 0);
    let addresses = servers.map(|server| {
        let address = server.address_for(true).to_owned();
        BestAddress { index: 0, address, port: server.grpc_port }.to_string()
    });
    addresses.collect()
}

/// Asks `holds` again whenever something that it read changes.
pub(super) async fn wait_while(holds: impl Fn(&WatchSet) -> bool) {
    let mut pace = Pace::new();
    loop {
        let watch = WatchSet::new();
        if !holds(&watch) {
            return;
        }
        pace.wait(watch.changed()).await;
    }
}
