//! The counters that queries take their indexes from.
//!
//! A write raises each counter whose queries it may change. A counter for one name is dropped
//! with the name's last record, and an *extinction* counter is raised to stand in for it, so
//! that deleted names take no room and no index falls. So for a whole place, which goes with
//! all its counters.

use serde::{Deserialize, Serialize};
use watchpost_store::for_hosts::{get_each, is_deriving, put_with};
use watchpost_store::{Folded, Table, Txn, View, WriteError};

use super::place::KnownPlace;
use super::{HOME, Place, PlaceKey, Placed};
use crate::model::ServiceKind;

/// The index of an empty catalog. Clients take 0 to mean "do not block".
pub(super) const FIRST_INDEX: u64 = 1;

const KIND_CLASS: u8 = 9;

/// What a counter covers, within one place.
#[derive(Clone, Copy)]
pub(super) enum Counted<'a> {
    Everything,
    Nodes,
    /// Which ID belongs to which node.
    NodeIds,
    /// A node and its instances.
    Node(&'a str),
    NodeExtinction,
    Services,
    /// The instances with a name, their nodes and their checks. So for the next two.
    Service(&'a str),
    ConnectName(&'a str),
    Kind(ServiceKind),
    ServiceExtinction,
    Checks,
    SystemMetadata,
    Tokens,
    ConfigEntries,
    /// Which typical services there are, and how their names are spelled.
    TypicalNames,
    VirtualIps,
    Authority,
    TrustBundles,
    Peerings,
    LegacyIntentions,
    /// The last time that any place was freed.
    PlaceExtinction,
    /// What that was when this place came into use. No query of the place has a lower index.
    Floor,
    /// Stands in for `Kind` and `TypicalNames` where they have been dropped.
    KindExtinction,
    /// A whole table, by its name: one of the user's, or one of ours that has no variant above.
    Table(&'a str),
    /// Never raised.
    Nothing,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Counter {
    place: KnownPlace,
    class: u8,
    name: String,
    index: u64,
}

pub(super) static COUNTERS: Table<Counter, (PlaceKey, u8, Folded)> =
    Table::new("indexes", |counter| (counter.place.place(), counter.class, &counter.name));

impl<'a> Counted<'a> {
    /// The numbers are saved in snapshots. Counters of nodes are kept in the partition's place,
    /// whichever namespace is asked.
    fn key(self, place: Place<'a>) -> (Place<'a>, u8, &'a str) {
        match self {
            Self::Everything => (HOME, 0, ""),
            Self::SystemMetadata => (HOME, 1, ""),
            Self::Nodes => (place.of_nodes(), 2, ""),
            Self::NodeIds => (place.of_nodes(), 3, ""),
            Self::Node(name) => (place.of_nodes(), 4, name),
            Self::NodeExtinction => (place.of_nodes(), 5, ""),
            Self::Services => (place, 6, ""),
            Self::Service(name) => (place, 7, name),
            Self::ConnectName(name) => (place, 8, name),
            Self::Kind(kind) => (place, KIND_CLASS, kind.as_str()),
            Self::ServiceExtinction => (place, 10, ""),
            Self::Checks => (place, 11, ""),
            Self::Tokens => (HOME, 12, ""),
            Self::ConfigEntries => (place, 13, ""),
            Self::TypicalNames => (place, 14, ""),
            Self::VirtualIps => (HOME, 15, ""),
            Self::Authority => (HOME, 16, ""),
            Self::TrustBundles => (HOME, 17, ""),
            Self::Peerings => (HOME, 18, ""),
            Self::LegacyIntentions => (place, 19, ""),
            Self::PlaceExtinction => (HOME, 20, ""),
            Self::Floor => (place, 21, ""),
            Self::KindExtinction => (place, 22, ""),
            Self::Table(name) => (HOME, 23, name),
            Self::Nothing => (HOME, u8::MAX, ""),
        }
    }

    /// A derivation finds no counters. All its reads count, so it would run again for far more than
    /// its records, and it needs no counter to stand in for them.
    pub(super) fn read(self, view: View<'_, '_>, place: Place<'a>) -> Option<u64> {
        if is_deriving(view) {
            return None;
        }
        view.get(&COUNTERS, self.key(place)).map(|counter| counter.index)
    }

    /// Reads the counters of all kinds, which between them cover every instance.
    pub(super) fn watch_kinds(view: View<'_, '_>, place: Place<'a>) -> u64 {
        if is_deriving(view) {
            return 0;
        }
        view.under(&COUNTERS, (place, KIND_CLASS)).map(|counter| counter.index).max().unwrap_or(0)
    }

    /// Brings counters that are about to be raised into the cache, all at once.
    pub(super) fn prefetch(view: View<'_, '_>, each: impl Iterator<Item = (Place<'a>, Self)>) {
        get_each(view, &COUNTERS, each.map(|(place, counter)| counter.key(place)));
    }

    pub(super) fn raise(
        self,
        txn: &mut Txn<'_>,
        place: Place<'a>,
        index: u64,
    ) -> Result<(), WriteError> {
        let key @ (place, class, name) = self.key(place);
        let raised = || Counter { place: place.into(), class, name: name.into(), index };
        put_with(txn, &COUNTERS, key, |held| held.is_none_or(|it| it.index != index).then(raised))
            .map(drop)
    }

    pub(super) fn remove(self, txn: &mut Txn<'_>, place: Place<'a>) -> Result<(), WriteError> {
        txn.delete(&COUNTERS, self.key(place)).map(drop)
    }
}

pub(super) fn last_index(view: View<'_, '_>) -> u64 {
    Counted::Everything.read(view.untracked(), HOME).unwrap_or(FIRST_INDEX)
}

/// Records a read that no commit changes, so that the set fires on a restore whatever else it holds.
pub(super) fn watch_for_restore(view: View<'_, '_>) {
    Counted::Nothing.read(view, HOME);
}
