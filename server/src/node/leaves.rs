//! Certificates for applications that speak the mesh's TLS themselves. All who ask for a service's
//! get the same one, until it is renewed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use watchpost::Indexed;
use watchpost::certificates::{BuiltinCa, CaRoots, Certificates, Leaf, LeafRequest};
use watchpost::runtime::SourceError;

use super::index::unused_index;

const MOST_KEPT: usize = 10_000;

/// `None` until the first has been issued.
pub type LeafWatch = watch::Receiver<Option<Result<Indexed<Arc<Leaf>>, String>>>;

pub struct Leaves {
    ca: Arc<BuiltinCa>,
    kept: Arc<Mutex<HashMap<LeafRequest, LeafWatch>>>,
}

impl Leaves {
    pub(super) fn new(ca: Arc<BuiltinCa>) -> Self {
        Self { ca, kept: Arc::default() }
    }

    pub async fn rotate(&self, notice: Duration) -> Result<CaRoots, SourceError> {
        let roots = self.ca.rotate_after(notice).await?;
        // A root begins to sign when somebody follows the authority, and there may be no proxy.
        let is_announced = |roots: CaRoots| roots.roots.first().is_some_and(|it| !it.active);
        let mut updates = self.ca.roots();
        tokio::spawn(async move { while updates.next().await.is_ok_and(is_announced) {} });
        Ok(roots)
    }

    pub fn follow(&self, request: LeafRequest) -> LeafWatch {
        let mut kept = self.kept.lock();
        if let Some(known) = kept.get(&request) {
            return known.clone();
        }
        if kept.len() >= MOST_KEPT {
            // Its task ends with its last receiver.
            let any = kept.keys().next().cloned();
            kept.remove(&any.unwrap_or_else(|| request.clone()));
        }
        let ((tell, leaf), mut updates) = (watch::channel(None), self.ca.leaf(&request));
        kept.insert(request.clone(), leaf.clone());
        let kept = Arc::clone(&self.kept);
        tokio::spawn(async move {
            loop {
                let issued = tokio::select! {
                    issued = updates.next() => issued.map_err(|cause| cause.to_string()),
                    () = tell.closed() => return,
                };
                let mut kept = kept.lock();
                // Nobody is waiting for a renewal, or the next caller should try afresh.
                let is_over =
                    issued.is_err() || tell.borrow().is_some() && tell.receiver_count() == 1;
                tell.send_replace(Some(
                    issued.map(|leaf| Indexed::new(unused_index(), Arc::new(leaf))),
                ));
                if is_over {
                    kept.remove(&request);
                    return;
                }
            }
        });
        leaf
    }
}
