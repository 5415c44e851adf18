//! Keeps a row for each peer, partition and namespace in use, and frees it with its last record.

use crate::catalog::counters::COUNTERS;
use crate::catalog::services::{CHECKS, INSTANCES, NODES};
use crate::catalog::{Counted, Edition, HOME, PLACES, Place, Placed, Writer, written};

impl Writer<'_> {
    pub(super) fn remember(&mut self, place: Place<'_>) {
        if self.view().get(&PLACES, place.parts()).is_some() {
            return;
        }
        written(self.txn.put(&PLACES, place.into()));
        // Until now its queries have had this index, and most of its counters are yet to come.
        if let Some(floor) = self.last_freed_place().filter(|_| !place.is_home()) {
            written(Counted::Floor.raise(&mut self.txn, place, floor));
        }
    }

    pub(super) fn may_free(&self, place: Place<'_>) -> bool {
        self.edition >= Edition::V2 && !place.is_home()
    }

    pub(super) fn vacate(&mut self, place: Place<'_>) {
        if self.may_free(place) {
            self.vacated.insert(place.into());
        }
    }

    pub(crate) fn free_empty_places(&mut self) {
        let mut places = Vec::from_iter(std::mem::take(&mut self.vacated));
        places.retain(|it| self.is_empty(it.place()));
        if places.is_empty() {
            return;
        }
        // The first edition freed none, so the first to go takes those with it.
        if self.last_freed_place().is_none() {
            let empty = self.view().all(&PLACES).filter(|it| self.is_empty(it.place()));
            places = empty.filter(|it| !it.place().is_home()).cloned().collect();
        }
        for place in places.iter().map(Placed::place) {
            written(self.txn.delete(&PLACES, place.parts()));
            written(self.txn.delete_all(&COUNTERS, |view| view.under(&COUNTERS, (place,))));
        }
        self.raise(HOME, &[Counted::PlaceExtinction]);
    }

    /// A partition's default namespace has its nodes, so it outlasts the others.
    fn is_empty(&self, place: Place<'_>) -> bool {
        let view = self.view();
        view.under(&NODES, (place,)).first().is_none()
            && view.under(&INSTANCES, (place,)).first().is_none()
            && view.under(&CHECKS, (place,)).first().is_none()
    }

    fn last_freed_place(&self) -> Option<u64> {
        Counted::PlaceExtinction.read(self.view(), HOME)
    }
}
