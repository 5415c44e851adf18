//! The receiving end: one watcher of one proxy.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_lite::future::block_on;
use watchpost_store::{Pace, WatchSet};

use super::build::Claim;
use super::ending::Ending;
use super::managed::ManagedProxy;
use super::published::Status;
use super::{Fault, ProxyError, ProxySnapshot};
use crate::catalog::{Indexed, Wait, reruns};
use crate::model::SecretHash;
use crate::runtime::Clock;

/// Yields a proxy's snapshots. It holds only the latest, so a slow reader skips some and holds
/// nobody up. Dropping it cancels the watch.
///
/// After an error that [is final](ProxyError::is_final), every call gives that error.
#[must_use = "dropping it cancels the watch"]
pub struct ProxyWatch {
    /// What the watch gives back when it is dropped.
    guards: Vec<Box<dyn Send + Sync>>,
    proxy: Arc<ManagedProxy>,
    endings: Vec<Ending>,
    seen: Option<Arc<ProxySnapshot>>,
    seen_fault: Option<Fault>,
    /// `None` unless the watcher's access is to be checked.
    reader: Option<Reader>,
}

#[derive(Clone, Copy)]
struct Reader {
    token: Option<SecretHash>,
}

type Delivery = Result<Arc<ProxySnapshot>, ProxyError>;

impl ProxyWatch {
    pub(super) fn new(proxy: Arc<ManagedProxy>) -> Self {
        let endings = vec![proxy.common.closed.clone(), proxy.published.lock().ending.clone()];
        Self { proxy, endings, seen: None, seen_fault: None, reader: None, guards: Vec::new() }
    }

    pub(super) fn end_with(&mut self, ending: Ending) {
        self.endings.push(ending);
    }

    pub(super) fn hold(&mut self, guard: impl Send + Sync + 'static) {
        self.guards.push(Box::new(guard));
    }

    /// Ends the watch once `token` may not have the proxy, which somebody else may register.
    pub(super) fn only_for(mut self, token: Option<SecretHash>) -> Result<Self, ProxyError> {
        self.reader = Some(Reader { token });
        self.look(&WatchSet::new())?;
        Ok(self)
    }

    /// Blocks until there is a snapshot that differs from the last one received.
    ///
    /// # Errors
    ///
    /// If the watch has ended, or certificates cannot be had for a new reason.
    pub fn recv(&mut self) -> Delivery {
        block_on(self.recv_async())
    }

    /// As [`recv`](Self::recv), but gives `None` after `timeout`, which may be zero and is real
    /// time whatever the catalog's clock.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub fn recv_timeout(
        &mut self,
        timeout: Duration,
    ) -> Result<Option<Arc<ProxySnapshot>>, ProxyError> {
        let deadline = Clock::system().timer(timeout);
        let delivery = async { self.recv_async().await.map(Some) };
        block_on(futures_lite::future::or(delivery, async {
            deadline.elapsed().await;
            Ok(None)
        }))
    }

    /// As [`recv`](Self::recv), on any executor. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// As for [`recv`](Self::recv).
    pub async fn recv_async(&mut self) -> Delivery {
        let mut pace = Pace::new();
        loop {
            let watch = WatchSet::new();
            match self.look(&watch)?.value {
                Status::Ready(snapshot) if self.seen.as_ref() != Some(&snapshot) => {
                    (self.seen, self.seen_fault) = (Some(Arc::clone(&snapshot)), None);
                    return Ok(snapshot);
                }
                Status::Pending(Some(fault)) if self.seen_fault.as_ref() != Some(&fault) => {
                    // The snapshot that ends this state is news, even if it is the last one again.
                    self.seen = None;
                    return Err(ProxyError::NotReady(self.seen_fault.insert(fault).to_string()));
                }
                _ => _ = pace.wait(watch.changed()).await,
            }
        }
    }

    /// A blocking query: the snapshot, or `None` if the proxy is not registered, once its index
    /// differs from that of `wait` or the wait is over. It always waits for a first snapshot's certificates.
    ///
    /// The indexes are this manager's own. They rise with every snapshot, and never fall. So a
    /// higher one in `wait` is from another process, and is answered at once. A restore that
    /// changes the snapshot ends the wait with the restored one.
    ///
    /// # Errors
    ///
    /// If the watch has ended, or there are no certificates.
    pub fn wait(&mut self, wait: &Wait) -> Result<Indexed<Option<Arc<ProxySnapshot>>>, ProxyError> {
        block_on(self.wait_async(wait))
    }

    /// As [`wait`](Self::wait), on any executor.
    ///
    /// # Errors
    ///
    /// As for [`wait`](Self::wait).
    pub async fn wait_async(
        &mut self,
        wait: &Wait,
    ) -> Result<Indexed<Option<Arc<ProxySnapshot>>>, ProxyError> {
        let clock = self.proxy.clock().clone();
        let is_answer = |_: Option<&_>, now: &Result<Indexed<Status>, ProxyError>| match now {
            Ok(Indexed { value: Status::Pending(fault), .. }) => fault.is_some(),
            Ok(Indexed { index, .. }) => *index != wait.index(),
            Err(_) => true,
        };
        let found = wait.block(&clock, reruns(|watch| self.look(watch)), is_answer).await?;
        let value = match found.value {
            Status::Ready(snapshot) => Some(snapshot),
            Status::Absent => None,
            Status::Pending(Some(fault)) => return Err(ProxyError::NotReady(fault.to_string())),
            Status::Pending(None) => {
                return Err(ProxyError::NotReady("they are still being issued".to_owned()));
            }
        };
        Ok(Indexed { index: found.index, value })
    }

    /// `watch` fires when there is more to see.
    fn look(&mut self, watch: &WatchSet) -> Result<Indexed<Status>, ProxyError> {
        let (now, claim, changed) = {
            let published = self.proxy.published.lock();
            let now = Indexed { index: published.index, value: published.status.clone() };
            (now, published.claim.clone(), published.changed.clone())
        };
        watch.add_signal(&changed);
        // The registration's own query checks the token that the proxy was registered with.
        if let (Some(Reader { token }), Some(claim)) = (self.reader, claim)
            && token != claim.token
        {
            let catalog = self.proxy.common.inputs.catalog.read();
            if let Err(refusal) = (Claim { token, ..claim }).check(catalog.watching(watch)) {
                self.endings.push(Ending::past(refusal));
                self.reader = None;
            }
        }
        for ending in &self.endings {
            watch.add_signal(ending.signal());
            if let Err(cause) = ending.check() {
                // Whatever else ends later, the cause stays the same.
                self.endings = vec![ending.clone()];
                return Err(cause);
            }
        }
        Ok(now)
    }
}

impl fmt::Debug for ProxyWatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ProxyWatch").field(self.proxy.key()).finish()
    }
}
