//! A place in an index, for going on from where a page of rows ended.

use std::fmt;

use watchpost_internals::KeyBytes;
use watchpost_watch::for_stores::IndexName;

use crate::handle::Source;
use crate::key::{Encoder, Key};

/// Begins a cursor's text. It must change whenever the encoding of any key does.
const VERSION: &str = "c2";

/// The place of one row in a table or an index, for [`Rows::after`](crate::Rows::after) and
/// [`Rows::before`](crate::Rows::before).
///
/// It holds in any snapshot, whether or not the row is still there. Its `Display` is a text for a
/// client to send back, from which the row's keys can be read. Its `Debug` leaves them out.
///
/// ```
/// use watchpost_store::{Cursor, Index, Store, Table};
///
/// static TASKS: Table<(u32, &str), u32> = Table::new("tasks", |task| task.0);
/// static BY_NODE: Index<(u32, &str), String> = Index::new(&TASKS, "node", |task| task.1);
///
/// let store = Store::builder().table(&TASKS).index(&BY_NODE).build()?;
/// let mut txn = store.write();
/// txn.sync(&TASKS, [(1, "ash"), (2, "birch"), (3, "ash"), (4, "ash")])?;
/// let snapshot = txn.commit();
///
/// let mut rows = snapshot.view().all(&BY_NODE);
/// assert!(rows.by_ref().take(2).map(|task| task.0).eq([1, 3]));
/// let text = rows.cursor().unwrap().to_string();
///
/// let cursor = Cursor::parse(&BY_NODE, &text)?;
/// assert_eq!(cursor, Cursor::new(&BY_NODE, "ash", &(3, "ash")));
/// assert!(snapshot.view().all(&BY_NODE).after(&cursor).map(|task| task.0).eq([4, 2]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Cursor {
    pub(crate) index: IndexName,
    pub(crate) entry: KeyBytes,
}

/// Why [`Cursor::parse`] refused a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CursorError {
    /// It is no cursor, or one of a release that orders keys otherwise.
    #[error("this is not the text of a cursor, or it is from another release")]
    Malformed,
    /// Its checksum does not fit this table or index.
    #[error("this cursor was cut short or changed, or is for another table or index")]
    Mismatched,
}

impl Cursor {
    /// The place that `row` has, or would have, under `key`. The key is needed because an index
    /// may file a row under several.
    pub fn new<S: Source>(source: &S, key: <S::Key as Key>::Ref<'_>, row: &S::Row) -> Self {
        let mut entry = Encoder::new();
        entry.part::<S::Key>(&key);
        source.break_tie(row, &mut entry);
        Self { index: source.identity().name, entry: entry.finish() }
    }

    /// Reads what `Display` wrote.
    ///
    /// # Errors
    ///
    /// If the text is not that of a cursor in `source`.
    pub fn parse(source: &impl Source, text: &str) -> Result<Self, CursorError> {
        let digits = text.trim().strip_prefix(VERSION).ok_or(CursorError::Malformed)?;
        let bytes = hex::decode(digits).map_err(|_| CursorError::Malformed)?;
        let (checksum, entry) = bytes.split_first_chunk().ok_or(CursorError::Malformed)?;
        let cursor = Self { index: source.identity().name, entry: KeyBytes::new(entry) };
        if cursor.checksum() == *checksum { Ok(cursor) } else { Err(CursorError::Mismatched) }
    }

    fn checksum(&self) -> [u8; 4] {
        let mut sum = Encoder::new();
        sum.push::<(String, Option<String>)>((self.index.table, self.index.index));
        sum.raw(&self.entry);
        crc32fast::hash(sum.bytes()).to_be_bytes()
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}{}{}", hex::encode(self.checksum()), hex::encode(&*self.entry))
    }
}

impl fmt::Debug for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cursor({})", self.index)
    }
}
