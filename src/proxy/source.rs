//! The config source: registers proxies from the catalog for as long as somebody watches them.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::ending::Ending;
use super::limiter::Limiter;
use super::sync::{ProxySync, may_wait};
use super::{LocalSource, Manager, Owner, ProxyError, ProxyId, ProxyWatch};
use crate::catalog::CatalogView;
use crate::model::SecretHash;
use crate::runtime::{Job, Member, Pool, Wakes, spawn};

/// The settings of a [`ConfigSource`].
#[derive(Clone)]
pub struct SourceOptions {
    local: Option<Arc<dyn LocalSource>>,
    grace_period: Duration,
    watch_limit: usize,
    eviction_interval: Duration,
}

impl SourceOptions {
    /// No local source, no grace period and no limit.
    pub fn new() -> Self {
        let eviction_interval = Duration::from_millis(10);
        Self { local: None, grace_period: Duration::ZERO, watch_limit: 0, eviction_interval }
    }

    /// Asks `local` first about every proxy.
    #[must_use]
    pub fn with_local(self, local: Arc<dyn LocalSource>) -> Self {
        Self { local: Some(local), ..self }
    }

    /// Keeps a proxy registered for this long after its last watcher has gone, so that one that
    /// reconnects finds its queries running and its certificate issued.
    #[must_use]
    pub fn with_grace_period(self, grace_period: Duration) -> Self {
        Self { grace_period, ..self }
    }

    /// Refuses watches beyond this many; 0 for no limit. Those of the local source do not count.
    #[must_use]
    pub fn with_watch_limit(self, watch_limit: usize) -> Self {
        Self { watch_limit, ..self }
    }

    /// Sets the time between two evictions after the limit is lowered, which is 10 ms by default.
    #[must_use]
    pub fn with_eviction_interval(self, eviction_interval: Duration) -> Self {
        Self { eviction_interval, ..self }
    }
}

impl Default for SourceOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for SourceOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOptions")
            .field("grace_period", &self.grace_period)
            .finish_non_exhaustive()
    }
}

/// Gives out [`ProxyWatch`]es. Dropping it shuts it down. Use one for each [`Manager`].
#[must_use = "dropping it shuts it down"]
pub struct ConfigSource {
    manager: Manager,
    options: SourceOptions,
    limiter: Limiter,
    proxies: Pool<ProxyId, Mutex<Demand>>,
    closed: Ending,
}

/// Its lock orders one proxy's start and end, and holds up no other proxy.
type SharedDemand = Arc<Member<ProxyId, Mutex<Demand>>>;

#[derive(Default)]
struct Demand {
    watchers: usize,
    /// How many watchers there have ever been, which tells one grace period from the next.
    arrivals: u64,
    sync: Option<ProxySync>,
    grace: Option<Job>,
}

/// One watcher's share in a proxy's sync.
struct Share {
    demand: SharedDemand,
    manager: Manager,
    grace_period: Duration,
}

impl ConfigSource {
    /// A source that registers the proxies of `manager`'s catalog with it.
    pub fn new(manager: &Manager, options: SourceOptions) -> Self {
        let (limiter, (proxies, closed)) = (Limiter::new(options.watch_limit), Default::default());
        Self { manager: manager.clone(), options, limiter, proxies, closed }
    }

    /// Watches the proxy with this ID on a node, for the caller who presented `token`.
    ///
    /// The proxy need not be in the catalog yet, and may leave it and return. The first snapshot
    /// holds every write that was applied before this call.
    ///
    /// # Errors
    ///
    /// If the limit is reached, the instance is no proxy, the token may not write the service that
    /// it stands for, or the source has shut down. Nothing is then left behind.
    pub fn watch(
        &self,
        node: &str,
        service_id: &str,
        token: Option<SecretHash>,
    ) -> Result<ProxyWatch, ProxyError> {
        self.closed.check()?;
        let watch = match self.options.local.as_ref().and_then(|it| it.watch(node, service_id)) {
            Some(local) => local,
            None => self.watch_catalog(&ProxyId::new(node, service_id, token))?,
        };
        let mut watch = watch.only_for(token)?;
        watch.end_with(self.closed.clone());
        Ok(watch)
    }

    /// Changes the limit on watches; 0 for none. Any excess is evicted, at random and one at a time.
    pub fn set_watch_limit(&self, limit: usize) {
        let clock = self.manager.catalog().clock();
        self.limiter.set_limit(limit, clock, self.options.eviction_interval);
    }

    /// How many watches count against the limit.
    pub fn watches(&self) -> usize {
        self.limiter.held()
    }

    /// Deregisters every proxy, ends every watch and refuses later ones. It may be called again.
    pub fn shutdown(&self) {
        let mut wakes = Wakes::default();
        self.closed.end(ProxyError::Shutdown, &mut wakes);
        self.proxies.members().iter().for_each(|demand| demand.lock().stop(&mut wakes));
    }

    fn watch_catalog(&self, id: &ProxyId) -> Result<ProxyWatch, ProxyError> {
        let permit = self.limiter.admit()?;
        may_wait(self.manager.catalog().read().view(), id.token())?;

        let shared = self.proxies.join(id, Mutex::default);
        let mut wakes = Wakes::default();
        let mut demand = shared.lock();
        self.closed.check()?;
        let mut join = |sync: ProxySync| {
            let watch = self.manager.watch(id);
            sync.catch_up(&mut wakes).map(|()| (watch, sync))
        };
        // A sync that has failed may have done so for a reason that no longer holds.
        let joined = demand.sync.take().and_then(|running| join(running).ok());
        let (mut watch, sync) = joined.map_or_else(|| join(self.start_sync(id)), Ok)?;
        watch.end_with(sync.ending().clone());
        let (watchers, arrivals) = (demand.watchers + 1, demand.arrivals + 1);
        *demand = Demand { watchers, arrivals, sync: Some(sync), grace: None };
        drop(demand);

        let (manager, grace_period) = (self.manager.clone(), self.options.grace_period);
        watch.end_with(permit.evicted.clone());
        watch.hold((Share { demand: shared, manager, grace_period }, permit));
        Ok(watch)
    }

    fn start_sync(&self, id: &ProxyId) -> ProxySync {
        let key = id.clone();
        let find =
            move |view: CatalogView<'_, '_>| view.service(key.node(), key.service_id()).value;
        ProxySync::start(&self.manager, id, (Owner::Catalog, id.token()), find)
    }
}

impl Demand {
    fn stop(&mut self, wakes: &mut Wakes) {
        self.grace = None;
        self.sync.take().into_iter().for_each(|sync| sync.stop(wakes));
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut wakes = Wakes::default();
        let mut demand = self.demand.lock();
        demand.watchers -= 1;
        if demand.watchers > 0 {
            return;
        }
        let is_running = demand.sync.as_ref().is_some_and(|sync| sync.ending().check().is_ok());
        if !is_running || self.grace_period.is_zero() {
            return demand.stop(&mut wakes);
        }
        let grace = self.manager.catalog().clock().timer(self.grace_period);
        let (shared, arrivals) = (Arc::clone(&self.demand), demand.arrivals);
        // The slot is held too, so that an absent proxy keeps its index.
        let slot = self.manager.watch(self.demand.key());
        demand.grace = Some(spawn(async move {
            grace.elapsed().await;
            let mut wakes = Wakes::default();
            let mut demand = shared.lock();
            if demand.arrivals == arrivals {
                demand.stop(&mut wakes);
            }
            drop(slot);
        }));
    }
}

impl Drop for ConfigSource {
    fn drop(&mut self) {
        self.shutdown();
    }
}

impl fmt::Debug for ConfigSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigSource").field("watches", &self.watches()).finish_non_exhaustive()
    }
}
