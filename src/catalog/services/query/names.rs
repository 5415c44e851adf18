//! Queries for services' names, which do not go through their instances.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{self, Excluded, Included, Unbounded};

use watchpost_store::View;

use crate::catalog::services::variants::{VARIANTS, typical_spelling};
use crate::catalog::services::{INSTANCES_BY_CONNECT_NAME, JOINED};
use crate::catalog::{CatalogView, Counted, HOME, Indexed, Place, Placed, weight};
use crate::model::{ServiceKind, folded};

impl CatalogView<'_, '_> {
    /// The names of the services that are neither proxies nor gateways, in lower-cased order.
    /// Its watchers wake only when that list changes. A selection does not apply.
    pub fn typical_service_names(self) -> Indexed<Vec<String>> {
        const TYPICAL: u8 = ServiceKind::Typical as u8;
        self.across(|place, names| {
            let view = self.view.untracked();
            let first_from = |bound| {
                let found = view.range(&VARIANTS, (bound, Unbounded)).first();
                found.filter(|it| it.place.place().is_same(place) && it.kind as u8 == TYPICAL)
            };
            let firsts =
                std::iter::successors(first_from(Included((place, TYPICAL, ""))), |last| {
                    first_from(Excluded((place, TYPICAL, &*last.name)))
                });
            let spellings = firsts.filter_map(|it| typical_spelling(view, place, &it.name));
            names.extend(spellings.map(str::to_owned));
            self.index_of_kind(place, Counted::TypicalNames)
        })
    }

    /// Whether a local service has a sidecar or a Connect-native instance.
    pub(crate) fn has_connect_instances(self, service: &str) -> bool {
        self.view.list(&INSTANCES_BY_CONNECT_NAME, (HOME, service)).first().is_some()
    }

    /// The local services, or a peer's, that have a sidecar or a Connect-native instance, folded.
    pub(crate) fn connect_names(self, peer: &str) -> Vec<String> {
        let place = Place::new(peer, "", "");
        let first_from = |bound: Bound<(Place<'_>, &str)>| {
            let found = self.view.range(&INSTANCES_BY_CONNECT_NAME, (bound, Unbounded)).first()?;
            found.service.connect_name().filter(|_| found.service.place().is_same(place))
        };
        let names = std::iter::successors(first_from(Included((place, ""))), |last| {
            first_from(Excluded((place, last)))
        });
        names.map(folded).collect()
    }

    /// [`services`](Self::services), whatever the selection.
    pub(super) fn all_services(self) -> Indexed<BTreeMap<String, BTreeSet<String>>> {
        let (view, mut all) = (self.view.untracked(), TagsByName::default());
        let indexed = self.across::<()>(|place, _| {
            let first_new = all.names.len();
            let variants = self.view.under(&VARIANTS, (place,));
            for variant in variants.take_while(|it| self.spend(weight(it.tags.len(), 0))) {
                all.add(&variant.name, &variant.tags);
            }
            for name in all.names[first_new..].iter_mut().filter(|it| it.has_other_spellings) {
                let first = view.under(&JOINED, (place, name.spelling)).first();
                name.spelling = first.map_or(name.spelling, |it| &it.service.name);
            }
            self.highest(place, &[Counted::Services])
        });
        indexed.map(|_| all.finish())
    }
}

/// Gathers tags under the first spelling of each name.
#[derive(Default)]
pub(super) struct TagsByName<'s> {
    names: Vec<Name<'s>>,
    /// By folded name.
    positions: HashMap<String, usize>,
}

struct Name<'s> {
    spelling: &'s str,
    has_other_spellings: bool,
    tags: BTreeSet<String>,
}

impl<'s> TagsByName<'s> {
    pub(super) fn add(&mut self, spelling: &'s str, tags: &[String]) {
        let position = *self.positions.entry(folded(spelling)).or_insert_with(|| {
            self.names.push(Name { spelling, has_other_spellings: false, tags: BTreeSet::new() });
            self.names.len() - 1
        });
        let name = &mut self.names[position];
        name.has_other_spellings |= name.spelling != spelling;
        for tag in tags {
            if !name.tags.contains(tag) {
                name.tags.insert(tag.clone());
            }
        }
    }

    pub(super) fn finish(self) -> BTreeMap<String, BTreeSet<String>> {
        self.names.into_iter().map(|name| (name.spelling.to_owned(), name.tags)).collect()
    }
}

/// Steps from name to name, past however many instances each has.
pub(in crate::catalog) fn distinct_names(view: View<'_, 'static>, place: Place<'_>) -> Vec<String> {
    let first_from = |bound| {
        let found = view.range(&JOINED, (bound, Unbounded)).first();
        found.filter(|it| it.service.place().is_same(place))
    };
    let firsts = std::iter::successors(first_from(Included((place, ""))), |last| {
        first_from(Excluded((place, &*last.service.name)))
    });
    firsts.map(|it| it.service.name.clone()).collect()
}
