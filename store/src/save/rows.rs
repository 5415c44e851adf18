//! One saved table's rows, each with its revision: writing them, reading them, and putting them back.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{SaveErrorKind, reason_of};
use super::loading::Renumbering;
use super::sections::{SectionReader, SectionWriter};
use crate::handle::Table;
use crate::handle::sealed::Identified;
use crate::key::{Key, encode};
use crate::stored::Stored;
use crate::txn::Txn;
use crate::view::View;

/// A saved table with its types erased.
pub(super) trait SavedTable: Identified {
    fn write(&self, view: View<'_, '_>, out: &mut SectionWriter<'_>) -> Result<(), SaveErrorKind>;
    fn read(&'static self, input: &mut SectionReader<'_>)
    -> Result<Box<dyn Staged>, SaveErrorKind>;
    fn copy(&'static self, view: View<'_, '_>) -> Box<dyn Staged>;
}

/// Rows that are yet to be put in a store.
pub(super) trait Staged {
    fn highest_revision(&self) -> u64;
    fn put(
        self: Box<Self>,
        txn: &mut Txn<'_>,
        revisions: &mut Renumbering,
    ) -> Result<(), SaveErrorKind>;
}

struct Rows<R: 'static, K: Key> {
    table: &'static Table<R, K>,
    rows: Vec<Stored<R>>,
}

impl<R, K: Key> SavedTable for Table<R, K>
where
    R: Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static,
{
    fn write(&self, view: View<'_, '_>, out: &mut SectionWriter<'_>) -> Result<(), SaveErrorKind> {
        let (table, mut line) = (self.name(), Vec::new());
        for (row, stored) in (1..).zip(view.all(self).stored()) {
            if row == 1 {
                // In quotes, any name fits on a line and differs from every other kind of heading.
                out.heading(&serde_json::Value::from(table).to_string())?;
            }
            encode_faithfully(self, stored, &mut line)
                .map_err(|reason| SaveErrorKind::UnsaveableRow { table, row, reason })?;
            out.line(&line)?;
        }
        Ok(())
    }

    fn read(
        &'static self,
        input: &mut SectionReader<'_>,
    ) -> Result<Box<dyn Staged>, SaveErrorKind> {
        let mut rows = Vec::new();
        while let Some((_, (revision, row))) = input.next_row::<(u64, R)>(self.name())? {
            let key = encode::<K>(&self.key(&row));
            rows.push(Stored::new(key, revision, row));
        }
        Ok(Box::new(Rows { table: self, rows }))
    }

    fn copy(&'static self, view: View<'_, '_>) -> Box<dyn Staged> {
        Box::new(Rows { table: self, rows: view.all(self).stored().cloned().collect() })
    }
}

/// JSON silently turns some values into others, so each line is read back before it is trusted.
fn encode_faithfully<R, K: Key>(
    table: &Table<R, K>,
    row: &Stored<R>,
    line: &mut Vec<u8>,
) -> Result<(), String>
where
    R: PartialEq + Serialize + DeserializeOwned,
{
    line.clear();
    serde_json::to_writer(&mut *line, &(row.revision().0, &**row)).map_err(|it| reason_of(&it))?;
    if line.contains(&b'\n') {
        return Err("it holds raw JSON with a line break".into());
    }
    let (_, loaded): (u64, R) = serde_json::from_slice(line)
        .map_err(|error| format!("its JSON would not load: {}", reason_of(&error)))?;
    if loaded != **row || encode::<K>(&table.key(&loaded)) != *row.key() {
        return Err(
            "it would load as a different row, as with a NaN, a `Some(None)` or a skipped field"
                .into(),
        );
    }
    Ok(())
}

impl<R: Clone + PartialEq + Send + Sync, K: Key> Staged for Rows<R, K> {
    fn highest_revision(&self) -> u64 {
        self.rows.iter().map(|row| row.revision().0).max().unwrap_or(0)
    }

    fn put(
        self: Box<Self>,
        txn: &mut Txn<'_>,
        revisions: &mut Renumbering,
    ) -> Result<(), SaveErrorKind> {
        let table = self.table.name();
        (1..).zip(self.rows).try_for_each(|(row, stored)| {
            txn.insert_stamped(self.table, revisions.stamp(self.table, stored))
                .map_err(|reason| SaveErrorKind::ClashingRow { table, row, reason })
        })
    }
}
