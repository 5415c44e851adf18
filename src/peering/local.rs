//! The transport between catalogs in one process.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::shared::Shared;
use super::{Code, Connection, Destination, Peerings, Status, Transport};
use crate::model::Secret;
use crate::runtime::{BoxFuture, Job, spawn};

/// A network inside the process, on which addresses are just names. Clones are the same network.
#[derive(Clone, Default)]
pub struct LocalTransport(Arc<Mutex<HashMap<String, Weak<Listener>>>>);

/// Keeps an address reachable. Dropping it cuts the streams that were dialled to the address.
#[must_use = "the address is reachable only while this is held"]
pub struct Listening(Arc<Listener>);

struct Listener {
    peerings: Weak<Shared>,
    /// `None` once closed.
    streams: Mutex<Option<Vec<Job>>>,
}

impl LocalTransport {
    /// A network with nobody on it.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `peerings` the one that answers at `address`, such as `east:8502`.
    pub fn listen(&self, address: impl Into<String>, peerings: &Peerings) -> Listening {
        let streams = Mutex::new(Some(Vec::new()));
        let listener = Arc::new(Listener { peerings: Arc::downgrade(&peerings.shared), streams });
        let mut listeners = self.0.lock();
        listeners.retain(|_, listener| listener.strong_count() > 0);
        listeners.insert(address.into(), Arc::downgrade(&listener));
        Listening(listener)
    }

    fn find(&self, to: &Destination) -> Result<(Arc<Listener>, Arc<Shared>), Status> {
        let listener = self.0.lock().get(&to.address).and_then(Weak::upgrade);
        let found = listener.and_then(|it| it.peerings.upgrade().map(|shared| (it, shared)));
        found.ok_or_else(|| {
            Status::new(Code::UNAVAILABLE, format!("nobody listens at {:?}", to.address))
        })
    }
}

impl Transport for LocalTransport {
    fn exchange_secret(
        &self,
        to: Destination,
        peer_id: String,
        secret: Secret,
    ) -> BoxFuture<'_, Result<Secret, Status>> {
        Box::pin(async move { self.find(&to)?.1.exchange_secret(&peer_id, &secret).await })
    }

    fn connect(&self, to: Destination) -> BoxFuture<'_, Result<Connection, Status>> {
        Box::pin(async move {
            let ((listener, shared), (ours, theirs)) = (self.find(&to)?, Connection::pair());
            if let Some(streams) = &mut *listener.streams.lock() {
                streams.retain(|job| !job.is_finished());
                streams.push(spawn(async move { shared.accept(theirs).await }));
            }
            Ok(ours)
        })
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        *self.0.streams.lock() = None;
    }
}

impl fmt::Debug for LocalTransport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalTransport").finish_non_exhaustive()
    }
}

impl fmt::Debug for Listening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listening").finish_non_exhaustive()
    }
}
