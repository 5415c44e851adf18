//! The two ends of a stream, and the trait that carries one to another cluster.

use std::sync::{Arc, OnceLock};

use async_channel::{Receiver, Sender};

use super::{Code, Message, Status};
use crate::model::{Peering, Secret};
use crate::runtime::BoxFuture;

/// Small, so that updates for a slow peer wait in the exporter, where they are coalesced.
const BUFFERED_MESSAGES: usize = 4;

/// Reaches other clusters' servers. Those hand each call to
/// [`Peerings::exchange_secret`](super::Peerings::exchange_secret) and
/// [`Peerings::accept`](super::Peerings::accept).
pub trait Transport: Send + Sync {
    /// Trades a token's secret for that of the stream.
    fn exchange_secret(
        &self,
        to: Destination,
        peer_id: String,
        secret: Secret,
    ) -> BoxFuture<'_, Result<Secret, Status>>;

    /// Opens a stream. Make a [`Connection::pair`], return one end, and pass messages between the
    /// other and the wire until either closes.
    fn connect(&self, to: Destination) -> BoxFuture<'_, Result<Connection, Status>>;
}

/// One server of a peer, and how to know it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Destination {
    /// Its `host:port`.
    pub address: String,
    /// The roots that its certificate must lead to; empty if it does not use TLS.
    pub ca_pems: Vec<String>,
    /// The name that its certificate must have; empty for the address's host.
    pub server_name: String,
}

impl Destination {
    pub(super) fn of(peering: &Peering, address: &str) -> Self {
        Self {
            address: address.to_owned(),
            ca_pems: peering.peer_ca_pems.clone(),
            server_name: peering.peer_server_name.clone(),
        }
    }
}

/// One end of a stream of messages, in order and with back-pressure. Dropping it closes the stream.
#[derive(Debug)]
#[must_use = "dropping it ends the stream"]
pub struct Connection {
    outgoing: Sender<Message>,
    incoming: Receiver<Message>,
    ending: Arc<OnceLock<Status>>,
}

impl Connection {
    /// Two ends: what one sends, the other receives.
    pub fn pair() -> (Self, Self) {
        let [(to_right, from_left), (to_left, from_right)] =
            [(); 2].map(|()| async_channel::bounded(BUFFERED_MESSAGES));
        let ending = Arc::default();
        let left = Self { outgoing: to_right, incoming: from_right, ending: Arc::clone(&ending) };
        (left, Self { outgoing: to_left, incoming: from_left, ending })
    }

    /// Waits for room, and sends.
    ///
    /// # Errors
    ///
    /// What the stream was closed with.
    pub async fn send(&self, message: Message) -> Result<(), Status> {
        self.outgoing.send(message).await.map_err(|_| self.status())
    }

    /// The next message. Those that were sent before the stream closed still come. Dropping the
    /// future loses nothing.
    ///
    /// # Errors
    ///
    /// What the stream was closed with.
    pub async fn recv(&self) -> Result<Message, Status> {
        self.incoming.recv().await.map_err(|_| self.status())
    }

    /// Closes the stream in both directions. The first status stands.
    pub fn close(&self, status: Status) {
        _ = self.ending.set(status);
        self.outgoing.close();
        self.incoming.close();
    }

    fn status(&self) -> Status {
        self.ending.get_or_init(|| Status::new(Code::UNAVAILABLE, "the connection closed")).clone()
    }
}
