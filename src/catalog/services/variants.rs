//! Which services there are, and with which tags, at a cost that does not follow their instances.

use std::collections::HashMap;

use sha2::{Digest, Sha256};
use watchpost_store::for_hosts::checkpoint;
use watchpost_store::{Folded, Table, Txn, View};

use super::tables::{INSTANCES, INSTANCES_BY_NAME};
use crate::catalog::place::KnownPlace;
use crate::catalog::{Place, PlaceKey, Placed, written};
use crate::model::{Service, ServiceKind, Tags};

/// The instances in one place that have the same kind, the same spelling of a name and the same tags.
#[derive(Clone, PartialEq)]
pub(super) struct Variant {
    instances: usize,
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

/// Counts `new` in place of `old`, which is the same instance.
pub(super) fn replace(txn: &mut Txn<'_>, old: Option<&Service>, new: Option<&Service>) {
    if old.map(traits) != new.map(traits) {
        old.into_iter().for_each(|old| count(txn, old, -1));
        new.into_iter().for_each(|new| count(txn, new, 1));
    }
}

pub(super) fn fill(txn: &mut Txn<'_>) {
    let loaded = checkpoint(txn);
    let mut groups = HashMap::new();
    for service in loaded.view().all(&INSTANCES).map(|it| &it.service) {
        // Equal tags were mostly given one copy as they were loaded.
        let place = Some(service.place()).filter(|it| !it.is_home()).map(Place::parts);
        let key = (place, service.kind, &service.name, service.tags.as_ptr());
        groups.entry(key).or_insert((service, 0)).1 += 1;
    }
    groups.into_values().for_each(|(service, instances)| count(txn, service, instances));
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
    let mut instances = view.list(&INSTANCES_BY_NAME, (place, name)).map(|it| &it.service);
    instances.find(|it| it.kind == ServiceKind::Typical).map(|it| &*it.name)
}

fn traits(service: &Service) -> (ServiceKind, &str, &Tags) {
    (service.kind, &service.name, &service.tags)
}

/// No two lists can be found that have the same.
pub(super) fn digest(texts: &[String]) -> u128 {
    let mut hash = Sha256::new();
    for text in texts {
        hash.update(text.len().to_le_bytes());
        hash.update(text);
    }
    u128::from_le_bytes(*hash.finalize().first_chunk().expect("it has 32 bytes"))
}

fn count(txn: &mut Txn<'_>, service: &Service, more: isize) {
    let (place, kind, name) = (service.place().into(), service.kind, service.name.clone());
    let (tags, digest) = (service.tags.clone(), digest(&service.tags));
    let mut variant = Variant { place, kind, name, tags, digest, instances: 0 };
    let held = txn.view().get(&VARIANTS, VARIANTS.key(&variant)).map_or(0, |it| it.instances);
    variant.instances = held.checked_add_signed(more).expect("each instance was counted");
    if variant.instances == 0 {
        written(txn.delete(&VARIANTS, VARIANTS.key(&variant)));
    } else {
        written(txn.put(&VARIANTS, variant));
    }
}
