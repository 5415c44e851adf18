//! When the authority's followers get new roots, or a new leaf.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use watchpost_store::Pace;

use super::rotation::HOUR;
use super::{BuiltinCa, Usable};
use crate::certificates::{Certificates, Leaf, LeafRequest};
use crate::model::{Authority, CaRoots};
use crate::runtime::{BoxFuture, SourceError, Updates};

impl Certificates for BuiltinCa {
    fn roots(&self) -> Box<dyn Updates<CaRoots>> {
        Box::new(RootUpdates { ca: self.clone(), given: None })
    }

    fn leaf(&self, request: &LeafRequest) -> Box<dyn Updates<Leaf>> {
        Box::new(LeafUpdates { ca: self.clone(), request: request.clone(), given: None })
    }
}

struct RootUpdates {
    ca: BuiltinCa,
    given: Option<Arc<Authority>>,
}

impl Updates<CaRoots> for RootUpdates {
    fn next(&mut self) -> BoxFuture<'_, Result<CaRoots, SourceError>> {
        Box::pin(async move {
            let mut pace = Pace::new();
            loop {
                let Usable { authority, watch, _until_due } = self.ca.usable_authority().await?;
                if self.given.as_ref().is_none_or(|given| given.roots != authority.roots) {
                    return Ok(self.given.insert(authority).roots.clone());
                }
                pace.wait(watch.changed()).await;
            }
        })
    }
}

struct LeafUpdates {
    ca: BuiltinCa,
    request: LeafRequest,
    given: Option<Issued>,
}

struct Issued {
    by: Arc<Authority>,
    valid_after: SystemTime,
    renew_at: SystemTime,
}

impl Issued {
    /// How much longer the leaf will do, if at all.
    fn time_left(&self, roots: &CaRoots, now: SystemTime) -> Option<Duration> {
        // A clock that is set back can leave a leaf not yet valid.
        let stands =
            self.by.roots.active_root_id == roots.active_root_id && self.valid_after <= now;
        self.renew_at.duration_since(now).ok().filter(|left| stands && !left.is_zero())
    }
}

impl LeafUpdates {
    fn issue(&mut self, by: Arc<Authority>, now: SystemTime) -> Result<Leaf, SourceError> {
        let lifetime = self.ca.leaf_lifetime;
        let leaf = self.ca.signer(&by)?.issue(&self.request, now, lifetime)?;
        // Jitter keeps proxies that started together from renewing together.
        let renew_at = now + lifetime.mul_f64(0.6 + 0.3 * fastrand::f64());
        self.given = Some(Issued { by, valid_after: leaf.valid_after.into(), renew_at });
        Ok(leaf)
    }
}

impl Updates<Leaf> for LeafUpdates {
    fn next(&mut self) -> BoxFuture<'_, Result<Leaf, SourceError>> {
        // Timers do not notice when the wall clock jumps, so it is looked at every so often.
        let longest_sleep = HOUR.min(self.ca.leaf_lifetime / 20);
        Box::pin(async move {
            let mut pace = Pace::new();
            loop {
                let Usable { authority, watch, _until_due } = self.ca.usable_authority().await?;
                let now = self.ca.now();
                let left = self.given.as_ref().and_then(|it| it.time_left(&authority.roots, now));
                let Some(left) = left else { return self.issue(authority, now) };
                let timer = self.ca.catalog.clock().timer(left.min(longest_sleep));
                // The clock may have moved on between the look at it and the timer's start.
                if self.ca.now() >= now + left {
                    continue;
                }
                watch.add_signal(timer.signal());
                pace.wait(watch.changed()).await;
            }
        })
    }
}
