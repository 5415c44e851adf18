//! The one list of the topics' schemas.

use watchpost_store::{StoreBuilder, Txn};

use super::counters::COUNTERS;
use super::schema::{AnyTable, SavedTable, Unsaved};
use super::{
    PLACES, Schema, agents, config, intentions, metadata, peering, services, tokens, trust,
};

/// Snapshots hold the tables in this order.
static SCHEMAS: &[&Schema] = &[
    &services::SCHEMA,
    &metadata::SCHEMA,
    &tokens::SCHEMA,
    &config::SCHEMA,
    &services::VIRTUAL_IP_SCHEMA,
    &trust::SCHEMA,
    &intentions::SCHEMA,
    &peering::SCHEMA,
    &agents::SCHEMA,
    &Schema { tables: &[&PLACES, &COUNTERS], indexes: &[] },
];

static UNSAVED: &[&Unsaved] = &[&services::UNSAVED, &config::UNSAVED];

pub(super) fn saved_tables() -> impl Iterator<Item = &'static dyn SavedTable> {
    SCHEMAS.iter().flat_map(|schema| schema.tables).copied()
}

pub(super) fn all_tables() -> impl Iterator<Item = &'static dyn AnyTable> {
    let unsaved = UNSAVED.iter().flat_map(|it| it.tables).copied();
    saved_tables().map(|table| table as &dyn AnyTable).chain(unsaved)
}

pub(super) fn fill_unsaved_tables(txn: &mut Txn<'_>) {
    UNSAVED.iter().flat_map(|it| it.fill).for_each(|fill| fill(txn));
}

pub(super) fn add_all(builder: StoreBuilder) -> StoreBuilder {
    let indexes = SCHEMAS.iter().flat_map(|schema| schema.indexes);
    let builder = indexes.fold(builder, |builder, index| index.add_to(builder));
    all_tables().fold(builder, |builder, table| table.add_to(builder))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use regex::Regex;

    use super::*;

    fn source_under(path: &Path) -> String {
        match fs::read_dir(path) {
            Ok(entries) => entries.map(|entry| source_under(&entry.unwrap().path())).collect(),
            Err(_) => fs::read_to_string(path).unwrap(),
        }
    }

    /// A static that no schema lists compiles, and would fail only once something used it.
    #[test]
    fn every_declared_table_and_index_is_in_the_store() {
        let source = source_under(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/catalog"));
        // Not in a comment: the examples there declare tables of their own.
        let declaration =
            r"(?m)^[ a-z():]*static ([A-Z0-9_]+):[^=]*=[ \n]*[a-z_:]*(Table|Index|UniqueIndex)::";
        let declaration = Regex::new(declaration).unwrap();
        let declared =
            Vec::from_iter(declaration.captures_iter(&source).map(|it| it[1].to_owned()));

        let listed = all_tables().count() + SCHEMAS.iter().flat_map(|it| it.indexes).count();
        assert_eq!(
            declared.len(),
            listed,
            "list each of these in its topic's `SCHEMA`, and each schema in `SCHEMAS`: {declared:?}"
        );
        // The store refuses one that is listed twice, so equal counts leave none out.
        add_all(StoreBuilder::default()).build().unwrap();
    }
}
