//! How the parts that feed a watch end it.

use std::sync::{Arc, OnceLock};

use watchpost_store::Signal;

use super::ProxyError;
use crate::runtime::Wakes;

/// Ends the watches that hold it, and tells them why.
#[derive(Clone, Default)]
pub(super) struct Ending(Arc<(OnceLock<ProxyError>, Signal)>);

impl Ending {
    /// One that has come about already. Its signal never fires.
    pub(super) fn past(cause: ProxyError) -> Self {
        Self(Arc::new((cause.into(), Signal::new())))
    }

    pub(super) fn end(&self, cause: ProxyError, wakes: &mut Wakes) {
        _ = self.0.0.set(cause);
        wakes.add(self.signal().clone());
    }

    pub(super) fn check(&self) -> Result<(), ProxyError> {
        self.0.0.get().cloned().map_or(Ok(()), Err)
    }

    pub(super) fn signal(&self) -> &Signal {
        &self.0.1
    }
}
