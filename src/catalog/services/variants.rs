//! Which services there are, and with which tags, at a cost that does not follow their instances.

use foldhash::HashMap;
use watchpost_store::for_hosts::{checkpoint, is_deriving, put_with};
use watchpost_store::{Folded, Index, Table, Txn, View};

use super::digest::digest;
use super::joined::JOINED;
use super::tables::INSTANCES;
use super::tally::Tally;
use crate::catalog::place::KnownPlace;
use crate::catalog::{Place, PlaceKey, Placed, written};
use crate::model::{Service, ServiceKind, Tags};

/// The instances in one place that have the same kind, the same spelling of a name and the same tags.
#[derive(Clone, PartialEq)]
pub(super) struct Variant {
    instances: Tally,
    pub(super) place: KnownPlace,
    pub(super) kind: ServiceKind,
    pub(super) name: String,
    pub(super) tags: Tags,
    /// Stands for the tags in the key, which would otherwise be a second copy of them.
    digest: u128,
}

pub(super) static VARIANTS: Table<Variant, (PlaceKey, u8, Folded, String, u128)> =
    Table::new("service-variants", |it| {
        (it.place.place(), it.kind as u8, &it.name, &it.name, it.digest)
    });

pub(super) static VARIANTS_BY_NAME: Index<Variant, (PlaceKey, Folded)> =
    Index::new(&VARIANTS, "name", |it| (it.place.place(), &it.name));

/// Counts `new` in place of `old`, which is the same instance. Returns whether a variant came or went.
pub(super) fn replace(txn: &mut Txn<'_>, old: Option<&Service>, new: Option<&Service>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) if traits(old) == traits(new) => {
            count(txn, new, Tally::of(new.modify_index) - Tally::of(old.modify_index))
        }
        _ => {
            let went =
                old.is_some_and(|it| count(txn, it, Tally::NONE - Tally::of(it.modify_index)));
            let came = new.is_some_and(|it| count(txn, it, Tally::of(it.modify_index)));
            went || came
        }
    }
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    let mut groups = HashMap::default();
    for service in loaded.view().all(&INSTANCES).map(|it| &it.service) {
        // Equal tags were mostly given one copy as they were loaded.
        let place = Some(service.place()).filter(|it| !it.is_home()).map(Place::parts);
        let key = (place, service.kind, &service.name, service.tags.as_ptr());
        groups.entry(key).or_insert((service, Tally::NONE)).1 += Tally::of(service.modify_index);
    }
    for (service, instances) in groups.into_values() {
        count(txn, service, instances);
    }
}

/// Stands in for reading a service's instances and not their checks. A derivation needs no stand-in,
/// since all its reads count.
pub(super) fn watch_instances(view: View<'_, '_>, place: Place<'_>, name: &str) {
    if !is_deriving(view) {
        view.list(&VARIANTS_BY_NAME, (place, name)).count();
    }
}

pub(super) fn has_kind(view: View<'_, '_>, place: Place<'_>, kind: ServiceKind) -> bool {
    view.under(&VARIANTS, (place, kind as u8)).first().is_some()
}

/// How the first instance that is neither a proxy nor a gateway spells `name`.
pub(super) fn typical_spelling<'s>(
    view: View<'s, '_>,
    place: Place<'_>,
    name: &str,
) -> Option<&'s str> {
    let mut variants = view.under(&VARIANTS, (place, ServiceKind::Typical as u8, name));
    let first = variants.next()?;
    if variants.next_back().is_none_or(|last| last.name == first.name) {
        return Some(&first.name);
    }
    let mut instances = view.under(&JOINED, (place, name)).map(|it| &it.service);
    instances.find(|it| it.kind == ServiceKind::Typical).map(|it| &*it.name)
}

/// Whether [`typical_spelling`] depends on which instance is the first.
pub(super) fn has_several_spellings(view: View<'_, '_>, place: Place<'_>, name: &str) -> bool {
    let mut variants = view.under(&VARIANTS, (place, ServiceKind::Typical as u8, name));
    variants.next().zip(variants.next_back()).is_some_and(|(first, last)| first.name != last.name)
}

fn traits(service: &Service) -> (ServiceKind, &str, &Tags) {
    (service.kind, &service.name, &service.tags)
}

/// Returns whether the variant came or went.
fn count(txn: &mut Txn<'_>, service: &Service, more: Tally) -> bool {
    let Service { kind, name, tags, .. } = service;
    let (place, digest, mut is_new) = (service.place(), digest(tags), false);
    let key = (place, *kind as u8, &**name, &**name, digest);
    let is_left = written(put_with(txn, &VARIANTS, key, |held| {
        is_new = held.is_none();
        let instances = more + held.map_or(Tally::NONE, |it| it.instances);
        let (place, kind, name, tags) = (place.into(), *kind, name.clone(), tags.clone());
        (instances != Tally::NONE).then_some(Variant { instances, place, kind, name, tags, digest })
    }));
    if !is_left {
        written(txn.delete(&VARIANTS, key));
    }
    is_new || !is_left
}
