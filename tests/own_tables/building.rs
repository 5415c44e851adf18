//! What may be declared beside the catalog's tables.

use std::sync::Arc;

use watchpost::store::{BuildError, Index, Store, StoreBuilder, Table, UniqueIndex};
use watchpost::tables::{NODES, NodeKey};
use watchpost::{Catalog, Node, SnapshotError};

use crate::support::*;

fn refusal(tables: StoreBuilder) -> BuildError {
    Catalog::builder().tables(tables).build().expect_err("the tables break a rule")
}

#[test]
fn the_catalogs_names_are_taken() {
    static TOKENS: Table<u32, u32> = Table::new("tokens", |token| *token);
    static ID: Index<Arc<Node>, String> = Index::new(&NODES, "id", |node| &node.address);
    let error = refusal(Store::builder().saved_table(&TOKENS));
    assert!(matches!(error, BuildError::DuplicateTable { table: "tokens", .. }));
    let error = refusal(Store::builder().saved_table(&NODES));
    assert!(matches!(error, BuildError::DuplicateTable { table: "nodes", .. }));
    let error = refusal(Store::builder().index(&ID));
    assert!(matches!(error, BuildError::DuplicateIndex { table: "nodes", index: "id", .. }));
}

#[test]
fn the_catalogs_tables_cannot_be_constrained_or_derived() {
    static ADDRESS: UniqueIndex<Arc<Node>, String> =
        UniqueIndex::new(&NODES, "address", |it| &it.address);
    static WANTED: Table<Arc<Node>, NodeKey> = Table::new("wanted", |node| NODES.key(node));
    let error = refusal(Store::builder().index(&ADDRESS));
    assert!(matches!(error, BuildError::Reserved { table: "nodes", .. }), "{error}");
    let error = refusal(
        Store::builder().saved_table(&WANTED).derive(&NODES, &WANTED, |_, it| Some(it.clone())),
    );
    assert!(matches!(error, BuildError::Reserved { table: "nodes", .. }), "{error}");
}

#[test]
fn a_table_that_snapshots_would_lose_is_refused() {
    let error = refusal(Store::builder().table(&NOTES));
    assert!(matches!(error, BuildError::Undeclared { table: "notes", .. }));
    let builder = Catalog::builder().tables(Store::builder().table(&NOTES));
    let opening = builder.read_from(&bytes_of(&Catalog::new().read())[..]).unwrap_err();
    assert!(matches!(opening, SnapshotError::Tables(it) if it == error));
}

#[test]
fn the_catalogs_records_can_be_indexed() {
    static BY_ADDRESS: Index<Arc<Node>, String> = Index::new(&NODES, "address", |it| &it.address);
    let catalog = with(Store::builder().index(&BY_ADDRESS));
    catalog.apply(on("ash", "web")).unwrap();
    assert_eq!(catalog.read().view().tables().list(&BY_ADDRESS, "10.0.0.1").count(), 1);
}

#[test]
fn a_starting_index_holds_for_own_writes_and_opened_snapshots() {
    let catalog = builder().starting_at(100).build().unwrap();
    let revision = put_rack(&catalog, "ash", 1);
    assert_eq!(catalog.read().view().index_of(&RACKS), 101);
    for (start, last) in [(50, 101), (500, 500)] {
        let opened =
            builder().starting_at(start).read_from(&bytes_of(&catalog.read())[..]).unwrap().read();
        assert_eq!(opened.last_index(), last);
        assert_eq!(opened.view().tables().stored(&RACKS, "ash").unwrap().revision(), revision);
    }
}
