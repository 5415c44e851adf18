//! Making a catalog.

use std::convert::identity;

use watchpost_store::{BuildError, StoreBuilder, for_hosts};

use super::counters::{Counted, last_index};
use super::{Catalog, Place, tables};
use crate::runtime::Clock;

/// Sets up a [`Catalog`]. Made by [`Catalog::builder`].
#[derive(Debug)]
#[must_use]
pub struct CatalogBuilder {
    tables: StoreBuilder,
    clock: Clock,
    start: Option<u64>,
}

impl Catalog {
    /// Starts a catalog that has [tables of your own](crate::tables), or several settings.
    pub fn builder() -> CatalogBuilder {
        CatalogBuilder { tables: StoreBuilder::default(), clock: Clock::system(), start: None }
    }
}

impl CatalogBuilder {
    /// Sets your own tables, indexes and derivations. Each table must be
    /// [saved](StoreBuilder::saved_table), [transient](StoreBuilder::transient_table) or derived.
    ///
    /// They may name the [catalog's tables](crate::tables), which you do not add.
    pub fn tables(self, tables: StoreBuilder) -> Self {
        Self { tables, ..self }
    }

    /// As [`Catalog::with_clock`].
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock, ..self }
    }

    /// As [`Catalog::starting_at`]. A snapshot that is [opened](Self::open) keeps a higher index.
    pub fn starting_at(self, index: u64) -> Self {
        Self { start: Some(index), ..self }
    }

    /// Makes an empty catalog.
    ///
    /// # Errors
    ///
    /// As [`StoreBuilder::build`], where the catalog's names count as taken. Also if one of your
    /// tables is not saved, transient or derived, or one of the catalog's is derived or given a
    /// unique index.
    pub fn build(self) -> Result<Catalog, BuildError> {
        self.build_with(identity, |_| Ok(()))
    }

    /// `fill` comes before any other write, so that loaded rows keep their revisions.
    pub(super) fn build_with<E>(
        self,
        refusal: impl FnOnce(BuildError) -> E,
        fill: impl FnOnce(&Catalog) -> Result<(), E>,
    ) -> Result<Catalog, E> {
        let store = for_hosts::build(self.tables, tables::add_tables).map_err(refusal)?;
        let (abandoned_index, restored_peerings) = Default::default();
        let catalog = Catalog { store, clock: self.clock, abandoned_index, restored_peerings };
        fill(&catalog)?;
        if let Some(start) = self.start {
            let mut txn = catalog.store.write();
            let index = start.max(last_index(txn.view()));
            Counted::Everything
                .raise(&mut txn, Place::default(), index)
                .expect("the catalog's own writes are valid");
            txn.commit();
            catalog.abandon_indexes(start);
        }
        Ok(catalog)
    }
}
