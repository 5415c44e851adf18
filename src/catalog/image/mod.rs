//! Saved snapshots: the catalog as bytes, and back. `docs/snapshots.md` describes the format.

mod error;
mod frames;
mod rows;
mod shared_tags;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

pub use self::error::SnapshotError;
use self::frames::{FrameReader, FrameWriter};
use super::{Catalog, CatalogSnapshot, Edition};

impl CatalogSnapshot {
    /// Streams the snapshot to `output`, which needs no buffer, and flushes it. The same contents
    /// give the same bytes, and the catalog's writers are not held up.
    ///
    /// ```
    /// use watchpost::{Catalog, Deregistration, Node, Registration};
    ///
    /// let catalog = Catalog::new();
    /// catalog.apply(Registration::new(Node::new("host-1", "10.0.0.1")))?;
    /// let mut bytes = Vec::new();
    /// catalog.read().write_to(&mut bytes)?;
    ///
    /// catalog.apply(Deregistration::node("host-1"))?;
    /// catalog.restore(&Catalog::read_from(&bytes[..])?.read());
    /// assert!(catalog.read().view().node("host-1").value.is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `output` fails.
    pub fn write_to(&self, output: impl Write) -> Result<(), SnapshotError> {
        self.write_for(Edition::LATEST, output)
    }

    /// As [`write_to`](Self::write_to), in a format that every release with `edition` can read.
    ///
    /// # Errors
    ///
    /// If `output` fails, or such a release would lose some of the contents.
    pub fn write_for(&self, edition: Edition, mut output: impl Write) -> Result<(), SnapshotError> {
        if edition < Edition::V2 && super::peerings::has_new_fields(self.0.view()) {
            return Err(SnapshotError::NeedsEdition(Edition::V2));
        }
        self.write_frames(edition, &mut output).map_err(SnapshotError::Io)
    }

    /// Saves the snapshot in a file that only its owner may read (mode 0600 on Unix). The file is
    /// replaced atomically, and is on disk when this returns.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, which leaves the old one as it was. If only the final sync
    /// of the folder fails, the new file is in place but may not outlast a crash.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), SnapshotError> {
        let path = path.as_ref();
        self.replace_file(path).map_err(|cause| SnapshotError::Io(cause).in_file(path))
    }

    fn write_frames(&self, edition: Edition, output: &mut dyn Write) -> io::Result<()> {
        let mut frames = FrameWriter::start(output)?;
        rows::write(self.0.view(), edition, &mut frames)?;
        frames.finish()
    }

    fn replace_file(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        // Only Unix can sync a folder. It is opened first, while a failure still changes nothing.
        let to_sync = cfg!(unix).then(|| File::open(folder)).transpose()?;
        // `tempfile` creates with mode 0600, and removes the file unless it is persisted.
        let mut draft = tempfile::Builder::new().prefix(".snapshot-").tempfile_in(folder)?;
        self.write_frames(Edition::LATEST, draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        to_sync.map_or(Ok(()), |folder| folder.sync_all())
    }
}

impl Catalog {
    /// Reads what [`write_to`](CatalogSnapshot::write_to) wrote into a new catalog. Pass its
    /// snapshot to [`restore`](Self::restore) to replace one that is in use.
    ///
    /// # Errors
    ///
    /// If `input` fails, or holds anything but one whole snapshot that this version can read.
    pub fn read_from(mut input: impl Read) -> Result<Self, SnapshotError> {
        let mut frames = FrameReader::start(&mut input)?;
        let catalog = Self::new();
        let mut txn = catalog.store.replace();
        rows::read(&mut frames, &mut txn)?;
        txn.commit();
        catalog.abandon_indexes(catalog.read().last_index());
        catalog.restored_peerings.note(Self::new().read().view(), catalog.read().view());
        Ok(catalog)
    }

    /// Reads a file that [`save`](CatalogSnapshot::save) wrote into a new catalog. Later writes
    /// to the catalog do not reach the file.
    ///
    /// # Errors
    ///
    /// As [`read_from`](Self::read_from), or if the file cannot be opened.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, SnapshotError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(SnapshotError::Io);
        file.and_then(Self::read_from).map_err(|error| error.in_file(path))
    }
}
