//! What an import keeps from one round for the next.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::endpoint::Endpoint;
use super::ledger::Ledger;

/// The hash of each node's row when it was last copied, by folded name.
pub type Copied = HashMap<String, u64>;

#[derive(Clone, Copy)]
pub struct Mode {
    pub is_dry: bool,
    /// Whether a record that is in both is the import's, whoever but an agent wrote it.
    pub adopts: bool,
}

pub struct Import {
    pub(super) consul: Endpoint,
    pub(super) watchpost: Endpoint,
    pub(super) mode: Mode,
    pub(super) ledger: Ledger,
    pub(super) copied: Copied,
    /// The lists of entries and intentions that this Consul has.
    pub(super) mesh_paths: Vec<String>,
}

impl Import {
    pub fn new(consul: Endpoint, watchpost: Endpoint, state: &Path, mode: Mode) -> Result<Self> {
        let ledger = Ledger::open(state, !mode.is_dry)?;
        let (copied, mesh_paths) = Default::default();
        Ok(Self { consul, watchpost, mode, ledger, copied, mesh_paths })
    }
}
