//! The contents: for each table a line with its name, then a line of JSON for each row.

use std::io::{self, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;
use watchpost_store::{Key, Table, Txn, View};

use super::SnapshotError;
use super::frames::{FrameReader, FrameWriter};
use super::shared_tags::{self, Groups, Pool};
use crate::catalog::Edition;
use crate::catalog::tables::{CHECKS, CatalogRow, TableVisitor, for_each_table};
use crate::model::clip;

/// Starts a table's name. No JSON value starts so.
const HEADING: &str = "#";
/// A parser's message may quote a value of any size.
const LONGEST_REASON: usize = 400;

pub(super) fn write(
    view: View<'_, 'static>,
    edition: Edition,
    frames: &mut FrameWriter<'_>,
) -> io::Result<()> {
    let groups = if edition >= Edition::V2 { Groups::of(view) } else { Groups::default() };
    let mut writer = TableWriter { view, groups, frames, outcome: Ok(()) };
    for_each_table(&mut writer);
    writer.outcome
}

struct TableWriter<'a, 'f> {
    view: View<'a, 'static>,
    groups: Groups<'a>,
    frames: &'a mut FrameWriter<'f>,
    outcome: io::Result<()>,
}

impl TableVisitor for TableWriter<'_, '_> {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>) {
        if self.outcome.is_err() {
            return;
        }
        self.outcome = if table.name() == CHECKS.name() {
            let others = self.view.all(&CHECKS).filter(|check| !self.groups.holds(check));
            write_table(self.frames, CHECKS.name(), others)
                .and_then(|()| write_table(self.frames, shared_tags::TABLE, self.groups.lines()))
        } else {
            write_table(self.frames, table.name(), self.view.all(table))
        };
    }
}

fn write_table(
    frames: &mut FrameWriter<'_>,
    name: &str,
    rows: impl Iterator<Item: Serialize>,
) -> io::Result<()> {
    rows.enumerate().try_for_each(|(position, row)| {
        // An empty table is left out, so that releases that lack it can read the file.
        if position == 0 {
            writeln!(frames, "{HEADING}{name}")?;
        }
        serde_json::to_writer(&mut *frames, &row)?;
        frames.write_all(b"\n")
    })
}

pub(super) fn read(frames: &mut FrameReader<'_>, txn: &mut Txn<'_>) -> Result<(), SnapshotError> {
    let (mut line, mut pool) = (Vec::new(), Pool::default());
    let mut has_line = frames.read_line(&mut line)?;
    while has_line {
        let Some(name) = line.strip_prefix(HEADING.as_bytes()) else {
            return Err(SnapshotError::Malformed("a row comes before any table's name".into()));
        };
        let name = String::from_utf8_lossy(name).into_owned();
        let mut reader = TableReader { name: &name, frames, txn, line: &mut line, outcome: None };
        has_line = if name == CHECKS.name() {
            reader.read_rows(CHECKS.name(), &CHECKS, |check| Some(pool.share(check)))?
        } else if name == shared_tags::TABLE {
            reader.read_rows(shared_tags::TABLE, &CHECKS, |line| pool.follow(line))?
        } else {
            for_each_table(&mut reader);
            reader.outcome.ok_or_else(|| SnapshotError::UnknownTable(clip(&name)))??
        };
    }
    Ok(())
}

struct TableReader<'a, 'f, 't> {
    name: &'a str,
    frames: &'a mut FrameReader<'f>,
    txn: &'a mut Txn<'t>,
    line: &'a mut Vec<u8>,
    /// `None` while no table has had the name.
    outcome: Option<Result<bool, SnapshotError>>,
}

impl TableVisitor for TableReader<'_, '_, '_> {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>) {
        if table.name() == self.name {
            self.outcome = Some(self.read_rows(table.name(), table, Some));
        }
    }
}

impl TableReader<'_, '_, '_> {
    /// Returns whether another table follows, whose heading is then in `line`.
    fn read_rows<L: DeserializeOwned, R: CatalogRow, K: Key>(
        &mut self,
        table: &'static str,
        into: &Table<R, K>,
        mut to_row: impl FnMut(L) -> Option<R>,
    ) -> Result<bool, SnapshotError> {
        let mut row = 0;
        while self.frames.read_line(self.line)? {
            if self.line.starts_with(HEADING.as_bytes()) {
                return Ok(true);
            }
            row += 1;
            let parsed = serde_json::from_slice(self.line).map_err(|error| {
                let reason = String::from_iter(error.to_string().chars().take(LONGEST_REASON));
                SnapshotError::Malformed(format!("row {row} of table `{table}`: {reason}"))
            })?;
            let Some(parsed) = to_row(parsed) else { continue };
            self.txn.insert(into, parsed).map_err(|error| SnapshotError::ClashingRow {
                table,
                row,
                reason: error.to_string(),
            })?;
        }
        Ok(false)
    }
}
