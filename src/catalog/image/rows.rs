//! The catalog's tables in a snapshot: a section for each, with a line of JSON for each row.

use std::io;

use serde::de::DeserializeOwned;
use watchpost_store::for_hosts::{Contents, SectionReader, SectionWriter};
use watchpost_store::{Key, Snapshot, Table, Txn, View};

use super::SnapshotError;
use super::shared_tags::{self, Groups, Pool};
use crate::catalog::Edition;
use crate::catalog::tables::{CHECKS, CatalogRow, TableVisitor, for_each_table};

pub(super) fn write(
    view: View<'_, 'static>,
    edition: Edition,
    sections: &mut SectionWriter<'_>,
) -> io::Result<()> {
    let groups = if edition >= Edition::V2 { Groups::of(view) } else { Groups::default() };
    let mut writer = TableWriter { view, groups, sections, outcome: Ok(()) };
    for_each_table(&mut writer);
    writer.outcome
}

struct TableWriter<'a, 'f> {
    view: View<'a, 'static>,
    groups: Groups<'a>,
    sections: &'a mut SectionWriter<'f>,
    outcome: io::Result<()>,
}

impl TableVisitor for TableWriter<'_, '_> {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>) {
        if self.outcome.is_err() {
            return;
        }
        self.outcome = if table.name() == CHECKS.name() {
            let others = self.view.all(&CHECKS).filter(|check| !self.groups.holds(check));
            (self.sections.section(CHECKS.name(), others))
                .and_then(|()| self.sections.section(shared_tags::TABLE, self.groups.lines()))
        } else {
            self.sections.section(table.name(), self.view.all(table))
        };
    }
}

/// Puts the catalog's rows in `txn`, and returns those of the own tables that `target` has.
pub(super) fn read(
    sections: &mut SectionReader<'_>,
    txn: &mut Txn<'_>,
    target: &Snapshot,
) -> Result<Contents, SnapshotError> {
    let (mut own, mut pool) = (Contents::default(), Pool::default());
    while let Some(name) = sections.next_section().map_err(SnapshotError::of)? {
        let mut reader = TableReader { name: &name, sections, txn, outcome: None };
        if name == CHECKS.name() {
            reader.read_rows(CHECKS.name(), &CHECKS, |check| Some(pool.share(check)))?;
        } else if name == shared_tags::TABLE {
            reader.read_rows(shared_tags::TABLE, &CHECKS, |line| pool.follow(line))?;
        } else {
            for_each_table(&mut reader);
            match reader.outcome {
                Some(outcome) => outcome?,
                None => own.read_section(&name, sections, target).map_err(SnapshotError::of)?,
            }
        }
    }
    Ok(own)
}

struct TableReader<'a, 'f, 't> {
    name: &'a str,
    sections: &'a mut SectionReader<'f>,
    txn: &'a mut Txn<'t>,
    /// `None` while no table has had the name.
    outcome: Option<Result<(), SnapshotError>>,
}

impl TableVisitor for TableReader<'_, '_, '_> {
    fn visit<R: CatalogRow, K: Key>(&mut self, table: &'static Table<R, K>) {
        if table.name() == self.name {
            self.outcome = Some(self.read_rows(table.name(), table, Some));
        }
    }
}

impl TableReader<'_, '_, '_> {
    fn read_rows<L: DeserializeOwned, R: CatalogRow, K: Key>(
        &mut self,
        table: &'static str,
        into: &Table<R, K>,
        mut to_row: impl FnMut(L) -> Option<R>,
    ) -> Result<(), SnapshotError> {
        while let Some((row, line)) = self.sections.next_row(table).map_err(SnapshotError::of)? {
            let Some(parsed) = to_row(line) else { continue };
            self.txn.insert(into, parsed).map_err(|error| SnapshotError::ClashingRow {
                table,
                row,
                reason: error.to_string(),
            })?;
        }
        Ok(())
    }
}
