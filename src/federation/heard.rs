//! Listens to one of the primary's tables.

use std::sync::Arc;

use watchpost_store::WatchSet;

use crate::datacenters::Replica;
use crate::runtime::{Clock, SourceError, Updates, Watched, follow};

type Reply<T> = Result<Arc<Replica<T>>, SourceError>;

/// The primary's last word on a table.
pub(super) struct Heard<T>(Watched<Option<Reply<T>>>);

impl<T> Default for Heard<T> {
    fn default() -> Self {
        Self(Watched::default())
    }
}

impl<T: Eq> Heard<T> {
    pub(super) async fn listen(
        &self,
        open: impl Fn() -> Box<dyn Updates<Replica<T>>>,
        clock: Clock,
    ) {
        follow(open, clock, |reply| self.0.set(Some(reply.map(Arc::new)))).await;
    }

    pub(super) fn read(&self, watch: &WatchSet) -> Option<Reply<T>> {
        self.0.read(watch)
    }
}
