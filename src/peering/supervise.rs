//! The leader's standing work: a dialler for each peering that needs one, and purges.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::yield_now;
use watchpost_store::{Signal, WatchSet};

use super::shared::Shared;
use super::status::Happened;
use super::{Code, Peering, PeeringState, Status};
use crate::catalog::{CatalogView, PeeringOp};
use crate::runtime::{Backoff, Job, restart_on_panic, spawn_tracked};

const BETWEEN_PURGE_BATCHES: Duration = Duration::from_millis(10);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Duty {
    Dial(String),
    Purge(String),
}

impl Shared {
    /// Jobs are only started here. Each ends by itself, so that a dialler can say farewell.
    pub(super) async fn supervise(self: Arc<Self>) {
        let mut running = HashMap::<Duty, (Job, Signal)>::new();
        loop {
            let watch = WatchSet::named("peerings");
            running.retain(|_, (_, done)| !done.is_fired());
            for duty in self.duties(&watch) {
                let start = || spawn_tracked(Arc::clone(&self).perform(duty.clone()));
                running.entry(duty.clone()).or_insert_with(start);
            }
            running.values().for_each(|(_, done)| watch.add_signal(done));
            watch.changed().await;
            yield_now().await;
        }
    }

    async fn perform(self: Arc<Self>, duty: Duty) {
        let clock = self.clock().clone();
        match &duty {
            Duty::Dial(id) => {
                let report =
                    |panic| self.note(id, Happened::DialFailed(Status::new(Code::INTERNAL, panic)));
                restart_on_panic(clock, || self.dial(id), report).await;
            }
            Duty::Purge(id) => restart_on_panic(clock, || self.purge(id.clone()), drop).await,
        }
    }

    fn duties(&self, watch: &WatchSet) -> Vec<Duty> {
        let snapshot = self.catalog.read();
        let view = snapshot.watching(watch);
        let peerings = view.peerings().value;
        self.tracker.keep_only(&peerings);
        if self.require_leader(watch).is_err() {
            return Vec::new();
        }
        let duties = peerings.iter().filter_map(|peering| self.duty(view, peering, watch));
        let untold =
            view.untold_peerings().into_iter().filter(|it| self.untold(&it.id, watch).is_some());
        duties.chain(untold.map(|it| Duty::Dial(it.id))).collect()
    }

    fn duty(&self, view: CatalogView<'_, '_>, peering: &Peering, watch: &WatchSet) -> Option<Duty> {
        let id = peering.id.clone();
        match peering.state {
            PeeringState::Deleting => Some(Duty::Purge(id)),
            PeeringState::Terminated => {
                view.has_imports_from(&peering.name).then_some(Duty::Purge(id))
            }
            _ if self.is_suspended(peering, watch) => None,
            _ => view.peering_secrets(&id).dialling.map(|_| Duty::Dial(id)),
        }
    }

    async fn purge(&self, id: String) {
        let mut retry = Backoff::new(Duration::from_secs(1), Duration::from_secs(64));
        let is_due = || {
            let (snapshot, unused) = (self.catalog.read(), WatchSet::new());
            let peering = snapshot.view().peering_by_id(&id);
            let duty = peering.and_then(|it| self.duty(snapshot.view(), &it, &unused));
            matches!(duty, Some(Duty::Purge(_))) && self.require_leader(&unused).is_ok()
        };
        while is_due() {
            let pause = match self.write(PeeringOp::Purge { id: id.clone() }).await {
                Ok(()) if !is_due() => return,
                Ok(()) => self.clock().timer(BETWEEN_PURGE_BATCHES),
                Err(error) => {
                    tracing::warn!(%error, "a peer's imports could not be removed");
                    self.clock().pause(retry.fail())
                }
            };
            pause.elapsed().await;
        }
    }
}
