//! The snapshot that stands for the compacted part of the log: a file in the catalog's own format.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Write};
use std::sync::Arc;

use tokio::sync::Mutex;
use watchpost::{Catalog, CatalogSnapshot, Edition};

use super::database::{Change, Database, SnapshotRecord};
use super::folder::Folder;
use crate::cluster::types::{SnapshotMeta, Types};

pub type Snapshot = openraft::type_config::alias::SnapshotOf<Types, Image>;

const PREFIX: &str = "snapshot-";

/// A snapshot's contents, and the edition that the cluster had reached.
#[derive(Debug)]
pub enum Image {
    Saved(File, Edition),
    /// One from the leader, which is read and checked before Raft hears of it.
    Received(CatalogSnapshot, Edition),
}

impl Image {
    pub(super) fn load(self) -> io::Result<(CatalogSnapshot, Edition)> {
        match self {
            Self::Received(contents, edition) => Ok((contents, edition)),
            Self::Saved(file, edition) => Catalog::read_from(BufReader::new(file))
                .map(|it| (it.read(), edition))
                .map_err(io::Error::other),
        }
    }
}

/// The first edition goes without saying, in what its members must be able to read.
pub fn unless_first(edition: Edition) -> Option<Edition> {
    Some(edition).filter(|it| *it > Edition::V1)
}

#[derive(Clone)]
pub(super) struct Snapshots {
    folder: Arc<Folder>,
    database: Database,
    current: Arc<parking_lot::Mutex<Option<SnapshotRecord>>>,
    /// One that is being built may finish after a newer one has been installed.
    saving: Arc<Mutex<()>>,
}

impl Snapshots {
    pub(super) fn new(
        folder: Arc<Folder>,
        database: Database,
        current: Option<SnapshotRecord>,
    ) -> Self {
        Self { folder, database, current: Arc::new(current.into()), saving: Arc::default() }
    }

    pub(super) fn current(&self) -> io::Result<Option<Snapshot>> {
        let current = self.current.lock();
        let Some(SnapshotRecord { meta, file, edition }) = &*current else { return Ok(None) };
        let opened = File::open(self.folder.path().join(file));
        let opened =
            opened.map_err(|error| io::Error::new(error.kind(), format!("{file}: {error}")))?;
        Ok(Some(Snapshot {
            meta: meta.clone(),
            snapshot: Image::Saved(opened, edition.unwrap_or(Edition::V1)),
        }))
    }

    /// Makes this the current snapshot, unless that is newer.
    pub(super) async fn save(
        &self,
        meta: SnapshotMeta,
        contents: CatalogSnapshot,
        edition: Edition,
    ) -> io::Result<()> {
        let _one_at_a_time = self.saving.lock().await;
        if self.current.lock().as_ref().is_some_and(|it| it.meta.last_log_id > meta.last_log_id) {
            return Ok(());
        }
        let file = format!("{PREFIX}{}.snap", meta.last_log_id.map_or(0, |last| last.index));
        let (folder, name) = (Arc::clone(&self.folder), file.clone());
        let write = move || {
            folder.raise_version(edition)?;
            folder.write(&name, |file| {
                let mut output = BufWriter::new(file);
                contents.write_for(edition, &mut output).map_err(io::Error::other)?;
                output.flush()
            })
        };
        tokio::task::spawn_blocking(write).await??;
        let record = SnapshotRecord { meta, file: file.clone(), edition: unless_first(edition) };
        self.database.save(Change::Snapshot(record.clone())).await?;
        *self.current.lock() = Some(record);

        // One that cannot be removed now, as it is being sent, goes next time.
        for entry in fs::read_dir(self.folder.path())?.flatten() {
            if entry.file_name().to_str().is_some_and(|it| it.starts_with(PREFIX) && it != file) {
                _ = fs::remove_file(entry.path());
            }
        }
        Ok(())
    }
}
