//! The catalog's tables in a snapshot: a section for each, with a line of JSON for each row.

use std::io;

use watchpost_store::for_hosts::{Contents, SectionReader, SectionWriter};
use watchpost_store::{Snapshot, Txn, View};

use super::error::SnapshotError;
use super::shared_tags;
use super::shared_tags::{Groups, LoadedTags};
use crate::catalog::Edition;
use crate::catalog::schema::{LoadError, load_section};
use crate::catalog::services::CHECKS;
use crate::catalog::tables::all_tables;

pub(super) fn write(
    view: View<'_, 'static>,
    edition: Edition,
    sections: &mut SectionWriter<'_>,
) -> io::Result<()> {
    let groups = if edition >= Edition::V2 { Groups::of(view) } else { Groups::default() };
    for table in all_tables() {
        if table.name() == CHECKS.name() {
            sections
                .section(CHECKS.name(), view.all(&CHECKS).filter(|check| !groups.holds(check)))?;
            sections.section(shared_tags::TABLE, groups.lines())?;
        } else {
            table.save(view, sections)?;
        }
    }
    Ok(())
}

/// Puts the catalog's rows in `txn`, and returns those of the own tables that `target` has.
pub(super) fn read(
    sections: &mut SectionReader<'_>,
    txn: &mut Txn<'_>,
    target: &Snapshot,
) -> Result<Contents, SnapshotError> {
    let (mut own, mut tags) = (Contents::default(), LoadedTags::default());
    while let Some(name) = sections.next_section().map_err(SnapshotError::of)? {
        let loaded = if name == CHECKS.name() {
            load_section(CHECKS.name(), sections, &mut |check| {
                txn.insert(&CHECKS, tags.share(check)).map(drop)
            })
        } else if name == shared_tags::TABLE {
            load_section(shared_tags::TABLE, sections, &mut |line| match tags.follow(line) {
                Some(check) => txn.insert(&CHECKS, check).map(drop),
                None => Ok(()),
            })
        } else if let Some(table) = all_tables().find(|table| table.name() == name) {
            table.load(sections, txn)
        } else {
            own.read_section(&name, sections, target).map_err(LoadError::Unreadable)
        };
        loaded.map_err(SnapshotError::of_load)?;
    }
    Ok(own)
}
