//! One watcher, and what it has received. Nothing here makes the manager refresh a snapshot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use watchpost::proxy::{ProxyError, ProxySnapshot, ProxyWatch};
use watchpost::{CatalogView, Wait};

use crate::model::{Refusal, admit};
use crate::steps::Key;

pub struct Watcher {
    pub key: Key,
    pub last: Option<Arc<ProxySnapshot>>,
    pub end: Option<ProxyError>,
    /// Whether the proxy was out of the catalog at the last check point.
    pub was_absent: bool,
    watch: ProxyWatch,
    /// What the watch may have ended for. The manager can skip a state, so it need not have.
    grounds: BTreeSet<Refusal>,
}

impl Watcher {
    pub fn new(key: Key, watch: ProxyWatch) -> Self {
        let (last, end, was_absent, grounds) = Default::default();
        Self { key, last, end, was_absent, watch, grounds }
    }

    /// Takes note of a state of the catalog.
    pub fn live_through(&mut self, view: CatalogView<'_, 'static>) {
        let present = view.service(self.key.node, self.key.id).value;
        self.grounds.extend(admit(view, self.key, present.as_deref()).err());
    }

    /// Takes what has come, waiting at most `timeout` for it.
    pub fn receive(&mut self, timeout: Duration) {
        let key = self.key;
        match (self.watch.recv_timeout(timeout), &self.end) {
            (outcome, Some(end)) => assert_eq!(outcome.as_ref(), Err(end), "{key:?}"),
            (Ok(None), None) => {}
            (Ok(snapshot), None) => {
                assert_ne!(snapshot, self.last, "{key:?} got the same snapshot twice");
                self.last = snapshot;
            }
            (Err(error), None) => {
                assert!(self.grounds.contains(&Refusal::of(&error)), "{key:?} ended: {error}");
                self.end = Some(error);
            }
        }
    }

    pub fn is_deregistered(&mut self) -> bool {
        self.watch.wait(&Wait::after(0)).is_ok_and(|now| now.value.is_none())
    }
}
