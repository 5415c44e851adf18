//! Saved snapshots: the catalog as bytes, and back. `docs/snapshots.md` describes the format.

mod error;
mod restore;
mod rows;
mod shared_tags;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use watchpost_store::SaveErrorKind;
use watchpost_store::for_hosts::{
    Contents, Loading, Magic, SectionReader, SectionWriter, replace_file,
};

pub use self::error::SnapshotError;
use super::builder::CatalogBuilder;
use super::{Catalog, CatalogSnapshot, Edition, agents, own_tables, peering};

const MAGIC: Magic = *b"WPSNAP\r\n";

impl CatalogSnapshot {
    /// Streams the snapshot to `output`, which needs no buffer, and flushes it. The same records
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
    /// If `output` fails, or a row of one of your own tables would not load as itself.
    pub fn write_to(&self, output: impl Write) -> Result<(), SnapshotError> {
        self.write_for(Edition::LATEST, output)
    }

    /// As [`write_to`](Self::write_to), in a format that every release with `edition` can read.
    ///
    /// # Errors
    ///
    /// If `output` fails, or such a release would lose some of the contents.
    pub fn write_for(&self, edition: Edition, mut output: impl Write) -> Result<(), SnapshotError> {
        let view = self.0.view();
        let has_next_root = || self.view().authority().value.is_some_and(|it| it.next.is_some());
        if edition < Edition::V2
            && (peering::has_new_fields(view) || agents::has_agents(view) || has_next_root())
        {
            return Err(SnapshotError::NeedsEdition(Edition::V2));
        }
        self.write_sections(edition, &mut output).map_err(SnapshotError::of)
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
        replace_file(path, |file| self.write_sections(Edition::LATEST, file))
            .map_err(|cause| SnapshotError::of(cause).in_file(path))
    }

    fn write_sections(
        &self,
        edition: Edition,
        output: &mut dyn Write,
    ) -> Result<(), SaveErrorKind> {
        let mut sections = SectionWriter::start(output, MAGIC)?;
        rows::write(self.0.view(), edition, &mut sections)?;
        Contents::write(&self.0, &mut sections)?;
        Ok(sections.finish()?)
    }
}

impl Catalog {
    /// Reads what [`write_to`](CatalogSnapshot::write_to) wrote into a new catalog. Pass its
    /// snapshot to [`restore`](Self::restore) to replace one that is in use.
    ///
    /// # Errors
    ///
    /// If `input` fails, or holds anything but one whole snapshot that this version can read.
    pub fn read_from(input: impl Read) -> Result<Self, SnapshotError> {
        Self::builder().read_from(input)
    }

    /// Reads a file that [`save`](CatalogSnapshot::save) wrote into a new catalog. Later writes
    /// to the catalog do not reach the file.
    ///
    /// # Errors
    ///
    /// As [`read_from`](Self::read_from), or if the file cannot be opened. Only
    /// [`SnapshotError::File`] names the path.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, SnapshotError> {
        Self::builder().open(path)
    }
}

impl CatalogBuilder {
    /// As [`Catalog::read_from`], with your own tables' rows and revisions. A table that the
    /// snapshot lacks is empty.
    ///
    /// # Errors
    ///
    /// As [`build`](Self::build) and [`Catalog::read_from`].
    pub fn read_from(self, mut input: impl Read) -> Result<Catalog, SnapshotError> {
        self.load(&mut input)
    }

    /// As [`Catalog::open`], with your own tables' rows and revisions.
    ///
    /// # Errors
    ///
    /// As [`read_from`](Self::read_from), or if the file cannot be opened.
    pub fn open(self, path: impl AsRef<Path>) -> Result<Catalog, SnapshotError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(SnapshotError::Io);
        file.and_then(|mut file| self.load(&mut file)).map_err(|error| error.in_file(path))
    }

    fn load(self, input: &mut dyn Read) -> Result<Catalog, SnapshotError> {
        let start = self.start;
        let catalog = self.empty().map_err(SnapshotError::Tables)?;
        let mut sections = SectionReader::start(input, MAGIC).map_err(SnapshotError::of)?;
        let (empty, mut loading) = (catalog.read(), Loading::begin(&catalog.store));
        let own = rows::read(&mut sections, loading.txn(), &empty.0, &mut catalog.sharing.lock())?;
        let txn = loading.fill(own).map_err(SnapshotError::of)?;
        let loaded = CatalogSnapshot(own_tables::commit_loaded(&catalog, txn));
        catalog.past.abandon(loaded.last_index());
        catalog.restored_peerings.note(empty.view(), loaded.view());
        catalog.start_at(start);
        Ok(catalog)
    }
}
