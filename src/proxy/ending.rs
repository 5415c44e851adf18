//! How the parts that feed a watch end it.

use std::sync::{Arc, OnceLock};

use watchpost_store::Signal;

use super::ProxyError;
use crate::runtime::Wakes;

/// Ends the watches that hold it, and tells them why.
#[derive(Clone, Default)]
pub(super) struct Ending(Arc<Shared>);

#[derive(Default)]
struct Shared {
    signal: Signal,
    cause: OnceLock<ProxyError>,
}

impl Ending {
    /// One that has come about already. Its signal never fires.
    pub(super) fn past(cause: ProxyError) -> Self {
        Self(Arc::new(Shared { signal: Signal::new(), cause: cause.into() }))
    }

    /// The first cause stays.
    pub(super) fn end(&self, cause: ProxyError, wakes: &mut Wakes) {
        _ = self.0.cause.set(cause);
        wakes.add(self.signal().clone());
    }

    pub(super) fn check(&self) -> Result<(), ProxyError> {
        self.0.cause.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn signal(&self) -> &Signal {
        &self.0.signal
    }
}
