//! The catalog's tables in a snapshot: a section for each, with a line of JSON for each row.

use std::io;
use std::sync::Arc;

use serde::Deserialize;
use watchpost_store::for_hosts::{Contents, SectionReader, SectionWriter};
use watchpost_store::{Snapshot, Txn, View};

use super::error::SnapshotError;
use super::shared_tags;
use super::shared_tags::{Groups, Line};
use crate::catalog::Edition;
use crate::catalog::schema::{LoadError, load_section};
use crate::catalog::services::{CHECKS, INSTANCES, Instance, NODES};
use crate::catalog::tables::{fill_unsaved_tables, saved_tables};
use crate::model::{Check, Node, Service, Sharing, Tags};

/// An [`Instance`] before it is shared. Reading an `Arc` would box the record first.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an instance")]
struct InstanceRow {
    node: String,
    service: Service,
}

pub(super) fn write(
    view: View<'_, 'static>,
    edition: Edition,
    sections: &mut SectionWriter<'_>,
) -> io::Result<()> {
    let groups = if edition >= Edition::V2 { Groups::of(view) } else { Groups::default() };
    for table in saved_tables() {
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
    sharing: &mut Sharing,
) -> Result<Contents, SnapshotError> {
    let mut own = Contents::default();
    while let Some(name) = sections.next_section().map_err(SnapshotError::of)? {
        let loaded = if name == NODES.name() {
            load_section(NODES.name(), sections, &mut |mut node: Node| {
                sharing.share_meta(&mut node.meta);
                txn.insert(&NODES, Arc::new(node))
            })
        } else if name == INSTANCES.name() {
            load_section(INSTANCES.name(), sections, &mut |InstanceRow { node, mut service }| {
                sharing.share_tags(&mut service.tags);
                sharing.share_meta(&mut service.meta);
                txn.insert(&INSTANCES, Instance { node, service: Arc::new(service) })
            })
        } else if name == CHECKS.name() {
            load_section(CHECKS.name(), sections, &mut |mut check: Check| {
                sharing.share_tags(&mut check.service_tags);
                txn.insert(&CHECKS, Arc::new(check))
            })
        } else if name == shared_tags::TABLE {
            let mut tags = Tags::default();
            load_section(shared_tags::TABLE, sections, &mut |line| match line {
                Line::Tags(next) => {
                    tags = next;
                    sharing.share_tags(&mut tags);
                    Ok(())
                }
                Line::Check(check) => {
                    txn.insert(&CHECKS, Arc::new(Check { service_tags: tags.clone(), ..*check }))
                }
            })
        } else if let Some(table) = saved_tables().find(|table| table.name() == name) {
            table.load(sections, txn)
        } else {
            own.read_section(&name, sections, target).map_err(LoadError::Unreadable)
        };
        loaded.map_err(SnapshotError::of_load)?;
    }
    fill_unsaved_tables(txn);
    Ok(own)
}
