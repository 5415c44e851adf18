//! An agent's settings, and where it keeps its definitions.

use std::fmt;
use std::sync::Arc;

use crate::catalog::Host;
use crate::runtime::{BoxFuture, Clock, SourceError};

/// Keeps an agent's definitions across restarts, as text under keys. The text may hold secrets.
pub trait Storage: Send + Sync {
    /// Every value that has been written and not removed, in any order.
    ///
    /// # Errors
    ///
    /// If they cannot all be read.
    fn load(&self) -> Result<Vec<String>, SourceError>;

    /// Sets each key, or removes it for `None`: all of them durably, or none.
    fn write(
        &self,
        entries: Vec<(String, Option<String>)>,
    ) -> BoxFuture<'_, Result<(), SourceError>>;
}

/// The settings of an [`Agent`](super::Agent).
#[derive(Clone, Default)]
pub struct AgentOptions {
    pub(super) clock: Clock,
    pub(super) storage: Option<Arc<dyn Storage>>,
    pub(super) host: Option<Host>,
}

impl AgentOptions {
    /// For an agent beside its catalog, that keeps nothing and follows real time.
    pub fn new() -> Self {
        Self::default()
    }

    /// Tells time by `clock`.
    #[must_use]
    pub fn with_clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// Starts from what `storage` holds, and keeps it current.
    #[must_use]
    pub fn with_storage(self, storage: Arc<dyn Storage>) -> Self {
        Self { storage: Some(storage), ..self }
    }

    /// For an agent that can die or be cut off while the catalog lives. It keeps its node's record
    /// and liveness check too, and the catalog's side must hear its [`Heartbeats`](super::Heartbeats).
    #[must_use]
    pub fn with_host(self, host: Host) -> Self {
        Self { host: Some(host), ..self }
    }
}

impl fmt::Debug for AgentOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AgentOptions").field("host", &self.host).finish_non_exhaustive()
    }
}
