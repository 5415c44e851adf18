//! Only what a saved fixture holds is known to stay readable, so the fixtures must hold it all.

use std::collections::BTreeSet;

use crate::catalog::tables::saved_tables;
use crate::catalog::{Catalog, CatalogSnapshot};
use crate::model::InvalidRecord;
use crate::model::config::ConfigKind;

fn fixtures() -> Vec<CatalogSnapshot> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data"));
    let paths = folder.expect("the folder exists").map(|it| it.expect("it is listed").path());
    let saved = paths.filter(|path| path.extension().is_some_and(|it| it == "snap"));
    saved.map(|path| Catalog::open(path).expect("a fixture stays readable").read()).collect()
}

fn tables_without_rows(snapshots: &[CatalogSnapshot]) -> Vec<&'static str> {
    let mut empty = Vec::from_iter(saved_tables().map(|table| table.name()));
    for snapshot in snapshots {
        for table in snapshot.0.fork().stats().tables {
            empty.retain(|name| *name != table.name || table.rows == 0);
        }
    }
    empty
}

#[test]
fn every_table_has_a_row_in_some_fixture() {
    let missing = tables_without_rows(&fixtures());
    assert!(missing.is_empty(), "keep the old fixtures, and add one with rows in {missing:?}");
    assert!(tables_without_rows(&[Catalog::new().read()]).contains(&"nodes"));
}

#[test]
fn every_kind_of_config_entry_is_in_some_fixture() {
    let Err(InvalidRecord::UnknownValue { choices, .. }) = "".parse::<ConfigKind>() else {
        panic!("the error lists every kind");
    };
    let entries = fixtures().into_iter().flat_map(|it| it.view().all_config_entries().value);
    let saved = BTreeSet::from_iter(entries.map(|entry| entry.kind().as_str()));
    assert_eq!(saved, BTreeSet::from_iter(choices.iter().copied()));
}
