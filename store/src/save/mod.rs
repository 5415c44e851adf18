//! Saving a store, and loading one. `docs/saving.md` describes the format.

#![expect(clippy::missing_errors_doc, reason = "what only hosts can name is not documented API")]

mod contents;
mod declarations;
mod error;
mod file;
pub mod for_hosts;
mod frames;
mod loading;
mod rows;
mod sections;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use self::contents::Contents;
pub(crate) use self::declarations::Declarations;
pub use self::error::{SaveError, SaveErrorKind};
use self::frames::Magic;
use self::loading::Loading;
use self::sections::{SectionReader, SectionWriter};
use crate::snapshot::Snapshot;
use crate::store::Store;

const MAGIC: Magic = *b"WPSTOR\r\n";

impl Snapshot {
    /// Saves the [saved tables](crate::StoreBuilder::saved_table), with their revisions and
    /// readiness, in a file that only its owner may read (mode 0600 on Unix). The file is replaced
    /// atomically, and is on disk when this returns. Writers are not held up.
    ///
    /// ```
    /// use watchpost_store::{Store, Table};
    ///
    /// static PORTS: Table<u16, u16> = Table::new("ports", |port| *port);
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("ports.store");
    /// let store = Store::builder().saved_table(&PORTS).build()?;
    /// let mut txn = store.write();
    /// txn.put(&PORTS, 443)?;
    /// txn.commit().save(&path)?;
    ///
    /// let restarted = Store::builder().saved_table(&PORTS).build()?;
    /// assert_eq!(restarted.load(&path)?.view().get(&PORTS, 443), Some(&443));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As [`write_to`](Self::write_to), which leaves the old file as it was. If only the final sync
    /// of the folder fails, the new file is in place but may not outlast a crash.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), SaveError> {
        let path = path.as_ref();
        file::replace_file(path, |file| self.write_sections(file))
            .map_err(|kind| SaveError::new(kind, Some(path)))
    }

    /// Streams what [`save`](Self::save) saves to `output`, which needs no buffer, and flushes it.
    ///
    /// # Errors
    ///
    /// If a table is not saved, transient or derived, if a row would not load as itself, or if
    /// `output` fails. What has been written by then does not load.
    pub fn write_to(&self, mut output: impl Write) -> Result<(), SaveError> {
        self.write_sections(&mut output).map_err(|kind| SaveError::new(kind, None))
    }

    fn write_sections(&self, output: &mut dyn Write) -> Result<(), SaveErrorKind> {
        self.0.check_declared()?;
        let mut sections = SectionWriter::start(output, MAGIC)?;
        Contents::write(self, &mut sections)?;
        Ok(sections.finish()?)
    }
}

impl Store {
    /// [Replaces](Self::replace) the store's contents with those of a file that
    /// [`save`](Snapshot::save) wrote, and returns the resulting state.
    ///
    /// Derived tables are derived afresh, and a table that the file lacks is empty. In a store that
    /// has yet to be written, every row has its saved revision. In any other, a row whose revision
    /// the store may have used gets a new one, unless the store holds that very write. So a
    /// compare-and-swap that was stale stays stale.
    ///
    /// # Errors
    ///
    /// If the file cannot be read or is not one whole saved store, if its rows do not fit the
    /// store's tables, or if a table is not saved, transient or derived. Nothing changes then.
    ///
    /// # Panics
    ///
    /// As [`write`](Self::write) and [`commit`](crate::Txn::commit) do.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Snapshot, SaveError> {
        let path = path.as_ref();
        let file = File::open(path).map_err(SaveErrorKind::Io);
        file.and_then(|mut file| self.load_sections(&mut file))
            .map_err(|kind| SaveError::new(kind, Some(path)))
    }

    /// As [`load`](Self::load), from what [`write_to`](Snapshot::write_to) wrote. Writers wait only
    /// once all of `input` has been read.
    ///
    /// # Errors
    ///
    /// As [`load`](Self::load).
    pub fn load_from(&self, mut input: impl Read) -> Result<Snapshot, SaveError> {
        self.load_sections(&mut input).map_err(|kind| SaveError::new(kind, None))
    }

    fn load_sections(&self, input: &mut dyn Read) -> Result<Snapshot, SaveErrorKind> {
        let (target, mut contents) = (self.read(), Contents::default());
        target.0.check_declared()?;
        let mut sections = SectionReader::start(input, MAGIC)?;
        while let Some(heading) = sections.next_section()? {
            contents.read_section(&heading, &mut sections, &target)?;
        }
        Ok(Loading::begin(self).fill(contents)?.commit())
    }
}
