//! The config source: registers proxies from the catalog for as long as somebody watches them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::ending::Ending;
use super::limiter::Limiter;
use super::managed::ManagedProxy;
use super::registration::{self, ClaimQuery, Owner};
use super::{LocalSource, Manager, ProxyError, ProxyId, ProxyWatch};
use crate::agent::Agent;
use crate::model::{SecretHash, same_name};
use crate::runtime::Wakes;

/// The settings of a [`ConfigSource`].
#[derive(Clone)]
pub struct SourceOptions {
    local: Option<Arc<dyn LocalSource>>,
    agent: Option<Agent>,
    grace_period: Duration,
    watch_limit: usize,
    eviction_interval: Duration,
}

impl SourceOptions {
    /// No local source, no grace period and no limit.
    pub fn new() -> Self {
        let eviction_interval = Duration::from_millis(10);
        Self {
            local: None,
            agent: None,
            grace_period: Duration::ZERO,
            watch_limit: 0,
            eviction_interval,
        }
    }

    /// Asks `local` first about every proxy.
    #[must_use]
    pub fn with_local(self, local: Arc<dyn LocalSource>) -> Self {
        Self { local: Some(local), ..self }
    }

    /// Takes the proxies of `agent`'s node from the agent where it has them, so that they are
    /// served before the catalog has them, and while it cannot be written.
    #[must_use]
    pub fn with_agent(self, agent: &Agent) -> Self {
        Self { agent: Some(agent.clone()), ..self }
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
    owner: Owner,
    closed: Ending,
}

/// One watch's share in a proxy's registration, which it gives up when dropped.
struct Share {
    proxy: Arc<ManagedProxy>,
    failure: Ending,
    grace_period: Duration,
}

impl ConfigSource {
    /// A source that registers the proxies of `manager`'s catalog with it.
    pub fn new(manager: &Manager, options: SourceOptions) -> Self {
        static SOURCES: AtomicU64 = AtomicU64::new(0);
        let owner = Owner::Source(SOURCES.fetch_add(1, Ordering::Relaxed));
        let limiter = Limiter::new(options.watch_limit);
        Self { manager: manager.clone(), options, limiter, owner, closed: Ending::default() }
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
        Wakes::after(|wakes| {
            self.closed.end(ProxyError::Shutdown, wakes);
            self.manager.withdraw_all(self.owner, wakes);
        });
    }

    fn watch_catalog(&self, id: &ProxyId) -> Result<ProxyWatch, ProxyError> {
        let permit = self.limiter.admit()?;
        registration::may_wait(self.manager.catalog().read().view(), id.token())?;

        let (proxy, grace_period) = (self.manager.proxy(id), self.options.grace_period);
        Wakes::after(|wakes| {
            let failure = proxy.join(self.owner, &|| self.query(id), wakes)?;
            // A shutdown at this moment may have passed the proxy before it was joined.
            self.closed.check().inspect_err(|_| self.manager.withdraw(id, self.owner, wakes))?;
            let mut watch = ProxyWatch::new(Arc::clone(&proxy));
            watch.end_with(failure.clone());
            watch.end_with(permit.evicted.clone());
            watch.hold((Share { proxy, failure, grace_period }, permit));
            Ok(watch)
        })
    }

    fn query(&self, id: &ProxyId) -> ClaimQuery {
        let agent = self.options.agent.as_ref().filter(|it| same_name(&it.node().name, id.node()));
        let (local, id) = (agent.map(|it| it.follow_service(id.service_id())), id.clone());
        registration::merged(self.manager.catalog(), id.token(), move |view| {
            let local = local.clone().and_then(|mut it| Option::clone(&*it.get().ok()?));
            local.or_else(|| view.service(id.node(), id.service_id()).value)
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        Wakes::after(|wakes| self.proxy.leave(&self.failure, self.grace_period, wakes));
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
