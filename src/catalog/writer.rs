//! One command's transaction, and the steps that every topic's writes are made of.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use smallvec::SmallVec;
use watchpost_store::{Key, Snapshot, Table, Txn, View, WriteError};

use super::place::KnownPlace;
use super::{ApplyError, CatalogView, Counted, Edition, HOME, Place};
use crate::model::config::ConfigKind;
use crate::model::{Check, Node, Service, Sharing, Verb};

/// Each topic adds its writes as methods.
pub(super) struct Writer<'a> {
    pub(super) txn: Txn<'a>,
    /// The catalog as the command found it.
    pub(super) before: Snapshot,
    pub(super) index: u64,
    pub(super) edition: Edition,
    pub(super) changed: bool,
    pub(super) touched: Vec<Touched>,
    /// All the checks of each instance whose checks it has changed, by its folded names.
    pub(super) edited_checks: HashMap<SmallVec<[u8; 64]>, SmallVec<[Arc<Check>; 1]>>,
    /// Whether it stored the first, or removed the last, instance with some name and tags.
    pub(super) has_other_variants: bool,
    /// The places that it removed records from.
    pub(super) vacated: BTreeSet<KnownPlace>,
    pub(super) sharing: &'a Mutex<Sharing>,
    /// The config entries that it stored or removed.
    pub(super) edited_entries: BTreeSet<(ConfigKind, String)>,
}

/// A version of a record that the command stored, or that it replaced or removed.
pub(super) enum Touched {
    Node(Arc<Node>),
    Instance { node: String, service: Arc<Service> },
    Check(Arc<Check>),
}

/// When a stored record gets a new modify index.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rewrite {
    IfItDiffers,
    Always,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        txn: Txn<'a>,
        before: Snapshot,
        index: u64,
        edition: Edition,
        sharing: &'a Mutex<Sharing>,
    ) -> Self {
        Self {
            txn,
            before,
            index,
            edition,
            changed: false,
            touched: Vec::new(),
            edited_checks: HashMap::default(),
            has_other_variants: false,
            vacated: BTreeSet::new(),
            sharing,
            edited_entries: BTreeSet::new(),
        }
    }

    pub(super) fn view(&self) -> View<'_, 'static> {
        self.txn.view()
    }

    pub(super) fn queries(&self) -> CatalogView<'_, 'static> {
        CatalogView::new(self.view())
    }

    /// Every change to a record raises some counter, so this also notes that there was one.
    pub(super) fn raise(&mut self, place: Place<'_>, counters: &[Counted<'_>]) {
        self.changed = true;
        for counter in counters {
            written(counter.raise(&mut self.txn, place, self.index));
        }
    }

    /// Gives `new` the indexes that it should be stored with, and returns whether it differs from `old`.
    pub(super) fn stamp<R: Stamped>(&self, new: &mut R, old: Option<&R>) -> bool {
        self.stamp_if(Rewrite::IfItDiffers, new, old)
    }

    pub(super) fn stamp_if<R: Stamped>(
        &self,
        rewrite: Rewrite,
        new: &mut R,
        old: Option<&R>,
    ) -> bool {
        new.set_indexes(old.map_or((self.index, self.index), R::indexes));
        let differs = rewrite == Rewrite::Always || old != Some(new);
        if differs {
            new.set_indexes((new.indexes().0, self.index));
        }
        differs
    }

    /// Stamps and stores a record that has no scope, unless it is stored already. Returns whether
    /// it was written, and fails if a unique index has one of its keys.
    pub(super) fn put_record<R: Stamped + Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<Arc<R>, K>,
        record: R,
        counter: Counted<'_>,
    ) -> Result<bool, WriteError> {
        let mut record = Arc::new(record);
        let old = self.view().get(table, table.key(&record)).map(Arc::as_ref);
        let differs = self.stamp(Arc::get_mut(&mut record).expect("it is new"), old);
        if differs {
            self.txn.put(table, record)?;
            self.raise(HOME, &[counter]);
        }
        Ok(differs)
    }

    /// Removes a record that has no scope, if it is stored.
    pub(super) fn delete_record<R: Send + Sync + 'static, K: Key>(
        &mut self,
        table: &Table<R, K>,
        key: K::Ref<'_>,
        counter: Counted<'_>,
    ) {
        if written(self.txn.delete(table, key)).is_some() {
            self.raise(HOME, &[counter]);
        }
    }
}

/// The store refuses only unknown tables and clashes of unique keys, which writers rule out first.
#[track_caller]
pub(super) fn written<T>(outcome: Result<T, WriteError>) -> T {
    outcome.expect("the catalog's own writes are valid")
}

/// Checks the index that a conditional verb expects against the stored record's.
pub(super) fn compare(verb: Verb, expected: u64, found: Option<u64>) -> Result<(), ApplyError> {
    let holds = match verb {
        Verb::Cas => found.unwrap_or(0) == expected,
        Verb::DeleteCas | Verb::Prune => found == Some(expected),
        Verb::CheckNotExists => return found.map_or(Ok(()), |_| Err(ApplyError::Exists)),
        Verb::Get | Verb::Set | Verb::Delete => true,
    };
    if holds { Ok(()) } else { Err(ApplyError::Stale { expected, found: found.unwrap_or(0) }) }
}

/// A record with a create index and a modify index.
pub(super) trait Stamped: PartialEq {
    fn indexes(&self) -> (u64, u64);
    fn set_indexes(&mut self, indexes: (u64, u64));
}

/// Implements [`Stamped`] by the fields `create_index` and `modify_index`, which no generic can name.
macro_rules! stamped {
    ($($record:ty),*) => {$(
        impl $crate::catalog::writer::Stamped for $record {
            fn indexes(&self) -> (u64, u64) {
                (self.create_index, self.modify_index)
            }

            fn set_indexes(&mut self, indexes: (u64, u64)) {
                (self.create_index, self.modify_index) = indexes;
            }
        }
    )*};
}
pub(super) use stamped;
