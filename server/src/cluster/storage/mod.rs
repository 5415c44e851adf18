//! What a server keeps in its data folder: the log, its vote, and the latest snapshot.

mod database;
mod folder;
mod log;
mod machine;
mod snapshots;
#[cfg(test)]
mod tests;
mod upload;
mod weight;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use watchpost::Catalog;

use self::database::Database;
pub use self::folder::{Folder, Identity};
pub use self::log::Log;
pub use self::machine::{Ledger, Machine, Outcome, RESTORE_INTERRUPTED, Raft};
use self::snapshots::Snapshots;
pub use self::snapshots::{Image, Snapshot, unless_first};

/// Checks all that is stored, and loads the snapshot. Raft applies the rest.
pub fn open(folder: &Arc<Folder>, catalog: &Catalog) -> Result<(Log, Machine)> {
    let (database, stored) = Database::open(&folder.log_path())?;
    let covered = stored.snapshot.as_ref().and_then(|it| it.meta.last_log_id);
    ensure!(stored.purged <= covered, "the log was compacted further than its snapshot reaches");
    let snapshots = Snapshots::new(Arc::clone(folder), database.clone(), stored.snapshot.clone());
    let machine = Machine::new(catalog, snapshots).context("could not load the snapshot")?;
    Ok((Log::new(database, stored), machine))
}
