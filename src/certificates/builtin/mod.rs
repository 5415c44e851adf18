//! The built-in certificate authority, and how it keeps its record in the catalog.

mod names;
mod rotation;
mod signer;
mod updates;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use watchpost_store::WatchSet;

use self::rotation::{HOUR, Step};
use self::signer::Signer;
use crate::catalog::{Apply, ApplyError, Catalog, Command, Edition};
use crate::model::{Authority, CaRoots};
use crate::runtime::{SourceError, Timer, Turns};

const DEFAULT_LEAF_LIFETIME: Duration = HOUR.saturating_mul(72);
const MIN_LEAF_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LEAF_LIFETIME: Duration = HOUR.saturating_mul(24 * 365);
/// How long a replicated catalog may take to show the write that won a race.
const CATCH_UP: Duration = Duration::from_secs(30);

/// A certificate authority that keeps its roots and its key in the catalog. It needs the `ca`
/// feature.
///
/// When first used it makes a P-256 root that lasts ten years, in a random trust domain, and it
/// [rotates](Self::rotate) before a leaf would outlive that. All authorities on one catalog, or on
/// its replicas, share the roots. The catalog's snapshots hold the active root's private key.
///
/// Each leaf has a key of its own, and is replaced after 60% to 90% of its lifetime. The service
/// and the datacenter must have names of 1 to 1,024 bytes. The DNS names must be ASCII host names,
/// which may begin with `*.`, and may take 32 KiB together.
///
/// ```
/// use futures_lite::future::block_on;
/// use watchpost::certificates::{BuiltinCa, Certificates, LeafRequest};
/// use watchpost::Catalog;
///
/// let ca = BuiltinCa::new(&Catalog::new());
/// let domain = block_on(ca.current_roots())?.trust_domain;
/// let leaf = block_on(ca.leaf(&LeafRequest::new("web", "dc1")).next())?;
/// assert_eq!(leaf.service_uri, format!("spiffe://{domain}/ns/default/dc/dc1/svc/web"));
/// # Ok::<(), watchpost::runtime::SourceError>(())
/// ```
#[derive(Clone)]
pub struct BuiltinCa {
    catalog: Catalog,
    apply: Arc<dyn Apply>,
    leaf_lifetime: Duration,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// The key that signed last, parsed.
    signer: Mutex<Option<Arc<Signer>>>,
    /// Lets one caller write at a time, so that a crowd of proxies sends one write between them.
    turns: Mutex<Turns>,
}

/// A record whose active root can sign now.
struct Usable {
    authority: Arc<Authority>,
    /// Fires when the record changes, or its next root is due.
    watch: WatchSet,
    _until_due: Option<Timer>,
}

impl BuiltinCa {
    /// How long [`rotate`](Self::rotate) lets a root be known before it signs.
    pub const NOTICE: Duration = Duration::from_secs(60);

    /// An authority that writes straight to `catalog`, and takes the time from its clock.
    pub fn new(catalog: &Catalog) -> Self {
        Self {
            catalog: catalog.clone(),
            apply: Arc::new(catalog.clone()),
            leaf_lifetime: DEFAULT_LEAF_LIFETIME,
            shared: Arc::default(),
        }
    }

    /// Sends writes through `apply`, which must lead to the same catalog.
    #[must_use]
    pub fn with_apply(self, apply: Arc<dyn Apply>) -> Self {
        Self { apply, ..self }
    }

    /// Sets how long leaves last, in place of 72 hours. Less than a minute counts as a minute, and
    /// more than 365 days as 365 days.
    #[must_use]
    pub fn with_leaf_lifetime(self, lifetime: Duration) -> Self {
        Self { leaf_lifetime: lifetime.clamp(MIN_LEAF_LIFETIME, MAX_LEAF_LIFETIME), ..self }
    }

    /// The roots, after making one if there is none or the active one is near its end.
    ///
    /// # Errors
    ///
    /// If a root was needed and could not be made or stored.
    pub async fn current_roots(&self) -> Result<CaRoots, SourceError> {
        Ok(self.usable_authority().await?.authority.roots.clone())
    }

    /// Publishes a new root in the same trust domain. After [`NOTICE`](Self::NOTICE), when proxies,
    /// peers and other datacenters have come to trust it, it becomes the active one and every leaf
    /// is replaced. The four latest of the earlier roots stay trusted, unless they have expired.
    ///
    /// # Errors
    ///
    /// If the root could not be made or stored.
    pub async fn rotate(&self) -> Result<CaRoots, SourceError> {
        self.rotate_after(Self::NOTICE).await
    }

    /// As [`rotate`](Self::rotate), with a notice of up to 30 days. With none, handshakes fail
    /// until both ends have the root. It takes the place of a root that does not sign yet.
    ///
    /// # Errors
    ///
    /// If the notice is too long, or the root could not be made or stored.
    pub async fn rotate_after(&self, notice: Duration) -> Result<CaRoots, SourceError> {
        if notice > 30 * 24 * HOUR {
            return Err(SourceError::new("the notice of a new root is at most 30 days"));
        }
        loop {
            let (old, watch) = self.stored_authority();
            if let Some(roots) = self.try_step(Step::Add(notice), old.as_deref(), &watch).await? {
                return Ok(roots);
            }
        }
    }

    fn now(&self) -> SystemTime {
        self.catalog.clock().now()
    }

    fn stored_authority(&self) -> (Option<Arc<Authority>>, WatchSet) {
        let watch = WatchSet::new();
        (self.catalog.read().watching(&watch).authority().value, watch)
    }

    async fn usable_authority(&self) -> Result<Usable, SourceError> {
        loop {
            let ((stored, watch), now) = (self.stored_authority(), self.now());
            let can_announce = self.apply.edition() >= Edition::V2;
            let due = Step::due(stored.as_deref(), now, self.leaf_lifetime, can_announce);
            if let (Some(authority), None) = (stored.clone(), due) {
                let left = rotation::until_next_signs(&authority, now);
                // Timers do not notice when the wall clock jumps.
                let timer = left.map(|left| self.catalog.clock().timer(left.min(HOUR)));
                timer.iter().for_each(|timer| watch.add_signal(timer.signal()));
                if left.is_some_and(|left| self.now() >= now + left) {
                    continue;
                }
                return Ok(Usable { authority, watch, _until_due: timer });
            }
            let step = due.unwrap_or(Step::Add(Duration::ZERO));
            // Boxed, to keep this rare path out of the future that each idle proxy holds.
            Box::pin(self.try_step(step, stored.as_deref(), &watch)).await?;
        }
    }

    /// Gives `None` if another write came first, once the record is worth reading again.
    /// `watch` holds the read of `old`.
    async fn try_step(
        &self,
        step: Step,
        old: Option<&Authority>,
        watch: &WatchSet,
    ) -> Result<Option<CaRoots>, SourceError> {
        let turn = self.shared.turns.lock().take();
        let _turn = match turn {
            Ok(_) if watch.fired().is_some() => return Ok(None),
            Ok(turn) => turn,
            Err(other_write_ended) => {
                watch.add_signal(&other_write_ended);
                watch.changed().await;
                return Ok(None);
            }
        };
        let new = step.after(old, self.now())?;
        let roots = new.roots.clone();
        let written = match self.apply.apply_async(Command::SetAuthority(Box::new(new))).await {
            Ok(_) => Some(roots),
            Err(ApplyError::Stale { .. }) => None,
            Err(cause) => return Err(not_stored(cause)),
        };
        let patience = self.catalog.clock().timer(CATCH_UP);
        watch.add_signal(patience.signal());
        watch.changed().await;
        if patience.signal().is_fired() {
            return Err(not_stored("the local catalog has not caught up with the write"));
        }
        Ok(written)
    }

    fn signer(&self, authority: &Arc<Authority>) -> Result<Arc<Signer>, SourceError> {
        match &mut *self.shared.signer.lock() {
            Some(signer) if signer.signs_for(authority) => Ok(Arc::clone(signer)),
            stale => Ok(Arc::clone(stale.insert(Arc::new(Signer::new(authority)?)))),
        }
    }
}

fn not_stored(cause: impl fmt::Display) -> SourceError {
    SourceError::new(format_args!("cannot store a new root certificate: {cause}"))
}

impl fmt::Debug for BuiltinCa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BuiltinCa")
            .field("leaf_lifetime", &self.leaf_lifetime)
            .finish_non_exhaustive()
    }
}
