//! Making a catalog.

use std::sync::Arc;

use watchpost_store::{BuildError, StoreBuilder, for_hosts};

use super::counters::last_index;
use super::peering::RestoredPeerings;
use super::tables::add_all;
use super::{Catalog, Counted, HOME, written};
use crate::runtime::Clock;

const DISTINCT_NAMES: &str = "the catalog's tables and indexes have distinct names";

/// Sets up a [`Catalog`]. Made by [`Catalog::builder`].
#[derive(Debug)]
#[must_use]
pub struct CatalogBuilder {
    tables: StoreBuilder,
    clock: Clock,
    pub(super) start: Option<u64>,
}

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::with_clock(Clock::system())
    }

    /// An empty catalog whose blocking queries time out by `clock`.
    pub fn with_clock(clock: Clock) -> Self {
        Self::builder().clock(clock).build().expect(DISTINCT_NAMES)
    }

    /// An empty catalog whose [last index](crate::CatalogSnapshot::last_index) is `index`.
    ///
    /// If clients outlive the catalog, give one above all that they can have seen, such as the
    /// time in microseconds. Their [blocking queries](Self::blocking_query) then return at once.
    pub fn starting_at(index: u64) -> Self {
        Self::builder().starting_at(index).build().expect(DISTINCT_NAMES)
    }

    /// Starts a catalog that has [tables of your own](crate::tables), or several settings.
    pub fn builder() -> CatalogBuilder {
        CatalogBuilder { tables: StoreBuilder::default(), clock: Clock::system(), start: None }
    }

    pub(super) fn start_at(&self, start: Option<u64>) {
        let Some(start) = start else { return };
        let mut txn = self.store.write();
        let index = start.max(last_index(txn.view()));
        written(Counted::Everything.raise(&mut txn, HOME, index));
        txn.commit();
        self.past.abandon(start);
    }
}

impl Default for Catalog {
    fn default() -> Self {
        Self::new()
    }
}

impl CatalogBuilder {
    /// Sets your own tables, indexes and derivations. Each table must be
    /// [saved](StoreBuilder::saved_table), [transient](StoreBuilder::transient_table) or derived.
    ///
    /// They may name the [catalog's tables](crate::tables), which you do not add. A second call
    /// replaces what the first gave, so put all of yours in one builder.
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
        let start = self.start;
        let catalog = self.empty()?;
        catalog.start_at(start);
        Ok(catalog)
    }

    /// Makes a catalog that nothing has been written to, so that loaded rows keep their revisions.
    /// The caller goes on with [`Catalog::start_at`].
    pub(super) fn empty(self) -> Result<Catalog, BuildError> {
        Ok(Catalog {
            store: for_hosts::build(self.tables, add_all)?,
            clock: self.clock,
            past: Arc::default(),
            sharing: Arc::default(),
            restored_peerings: RestoredPeerings::default(),
        })
    }
}
