//! The built-in certificate authority, and how it keeps its record in the catalog.

mod names;
mod signer;
mod updates;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use watchpost_store::WatchSet;

use self::signer::Signer;
use crate::catalog::{Apply, ApplyError, Catalog, Command};
use crate::model::{Authority, CaRoots};
use crate::runtime::{SourceError, Turns};

const HOUR: Duration = Duration::from_secs(60 * 60);
const DEFAULT_LEAF_LIFETIME: Duration = HOUR.saturating_mul(72);
const MIN_LEAF_LIFETIME: Duration = Duration::from_secs(60);
const MAX_LEAF_LIFETIME: Duration = HOUR.saturating_mul(24 * 365);
const MAX_ROOTS: usize = 5;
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

impl BuiltinCa {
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
        Ok(self.usable_authority().await?.0.roots.clone())
    }

    /// Makes a new active root in the same trust domain, which has every leaf replaced. The four
    /// latest of the earlier roots stay trusted, unless they have expired.
    ///
    /// # Errors
    ///
    /// If the root could not be made or stored.
    pub async fn rotate(&self) -> Result<CaRoots, SourceError> {
        loop {
            let (old, watch) = self.stored_authority();
            if let Some(roots) = self.try_to_add_root(old.as_deref(), &watch).await? {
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

    /// A record whose active root outlasts a leaf, and a set that fires when it changes.
    async fn usable_authority(&self) -> Result<(Arc<Authority>, WatchSet), SourceError> {
        loop {
            match self.stored_authority() {
                (Some(it), watch) if self.outlasts_a_leaf(&it.roots) => return Ok((it, watch)),
                // Boxed, to keep this rare path out of the future that each idle proxy holds.
                (old, watch) => Box::pin(self.try_to_add_root(old.as_deref(), &watch)).await?,
            };
        }
    }

    /// A root that is not valid yet passes, or members whose clocks differ could rotate for ever.
    fn outlasts_a_leaf(&self, roots: &CaRoots) -> bool {
        let active = roots.roots.iter().find(|root| root.id == roots.active_root_id);
        let left = |end| SystemTime::from(end).duration_since(self.now()).unwrap_or_default();
        active.is_some_and(|root| left(root.not_after) >= self.leaf_lifetime)
    }

    /// Gives `None` if another write came first, once the record is worth reading again.
    /// `watch` holds the read of `old`.
    async fn try_to_add_root(
        &self,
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
        let new = with_new_root(old, self.now())?;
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

/// The successor of `old`, with the modify index that makes it replace `old` alone.
fn with_new_root(old: Option<&Authority>, now: SystemTime) -> Result<Authority, SourceError> {
    let trust_domain = match old {
        Some(old) => old.roots.trust_domain.clone(),
        None => signer::new_trust_domain()?,
    };
    let (root, signing_key) = signer::new_root(&trust_domain, now)?;
    let earlier = old.into_iter().flat_map(|old| &old.roots.roots);
    let unexpired = earlier.filter(|root| root.not_after > now.into()).cloned();
    let roots = [root].into_iter().chain(unexpired).take(MAX_ROOTS).collect();
    Ok(Authority {
        roots: CaRoots::new(trust_domain, roots),
        signing_key,
        create_index: 0,
        modify_index: old.map_or(0, |old| old.modify_index),
    })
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
