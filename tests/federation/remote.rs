//! A primary datacenter that says only what the test tells it to.

use std::sync::Arc;

use async_channel::{Receiver, Sender};
use parking_lot::Mutex;
use watchpost::config::{ConfigEntry, Intention};
use watchpost::federation::{Datacenters, FederationOptions, Replica};
use watchpost::runtime::{BoxFuture, SourceError, Updates};
use watchpost::{ServiceHealth, Signal};

use crate::support::Datacenter;

#[derive(Default)]
pub struct Remote {
    pub entries: Table<ConfigEntry>,
    pub legacy: Table<Intention>,
}

type Reply<T> = Result<Replica<T>, SourceError>;

pub struct Table<T> {
    replies: (Sender<Reply<T>>, Receiver<Reply<T>>),
    /// One for each request so far, which fires when the request is dropped.
    requests: Mutex<Vec<Signal>>,
}

struct Request<T>(Receiver<Reply<T>>, Signal);

impl Remote {
    pub fn new() -> (Arc<Self>, FederationOptions) {
        let remote = Arc::new(Self::default());
        (remote.clone(), FederationOptions::secondary("dc1", remote))
    }

    pub fn tell_entries_of(&self, primary: &Datacenter) {
        self.entries.tell(primary.ask(|view| Replica::of_config_entries(view).value));
    }

    pub fn tell_legacy_of(&self, primary: &Datacenter) {
        self.legacy.tell(primary.ask(|view| Replica::of_legacy_intentions(view).value));
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { replies: async_channel::unbounded(), requests: Mutex::default() }
    }
}

impl<T: Send + 'static> Table<T> {
    pub fn tell(&self, replica: Replica<T>) {
        _ = self.replies.0.try_send(Ok(replica));
    }

    pub fn fail(&self, cause: &str) {
        _ = self.replies.0.try_send(Err(SourceError::new(cause)));
    }

    pub fn requests(&self) -> Vec<Signal> {
        self.requests.lock().clone()
    }

    fn open(&self) -> Box<dyn Updates<Replica<T>>> {
        let dropped = Signal::new();
        self.requests.lock().push(dropped.clone());
        Box::new(Request(self.replies.1.clone(), dropped))
    }
}

impl<T: Send> Updates<Replica<T>> for Request<T> {
    fn next(&mut self) -> BoxFuture<'_, Reply<T>> {
        Box::pin(async { self.0.recv().await.map_err(SourceError::new)? })
    }
}

impl<T> Drop for Request<T> {
    fn drop(&mut self) {
        self.1.fire();
    }
}

impl Datacenters for Remote {
    fn connect_health(&self, _: &str, _: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        unreachable!("a federation asks for no instances")
    }

    fn mesh_gateways(&self, _: &str) -> Box<dyn Updates<Vec<ServiceHealth>>> {
        unreachable!("a federation asks for no gateways")
    }

    fn config_entries(&self, _: &str) -> Box<dyn Updates<Replica<ConfigEntry>>> {
        self.entries.open()
    }

    fn legacy_intentions(&self, _: &str) -> Box<dyn Updates<Replica<Intention>>> {
        self.legacy.open()
    }
}
