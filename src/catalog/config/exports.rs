//! The exported-services entry, taken apart by service. One entry lists every export, so a reader
//! of it would go through them all, and wake when any changed.

use std::collections::{BTreeMap, HashSet};

use watchpost_store::{Folded, Table, Txn, View};

use super::{ENTRIES, SERVERS};
use crate::catalog::schema::Unsaved;
use crate::catalog::{HOME, written};
use crate::model::config::{Entry, ExportedServices};
use crate::model::{WILDCARD, folded, same_name};

/// A name that the entry lists, or `*`.
#[derive(Clone, PartialEq)]
pub(super) struct Export {
    service: String,
    /// In the entry's order, less those that `*` has named before: a peer keeps its first spelling.
    peers: Vec<String>,
}

pub(super) static EXPORTS: Table<Export, Folded> = Table::new("exports", |export| &export.service);

pub(in crate::catalog) static UNSAVED: Unsaved =
    Unsaved { tables: &[&EXPORTS], fill: &[sync_exports] };

/// The peers that a service is exported to, by name and then through `*`. They may repeat.
pub(super) fn peers_of<'s>(view: View<'s, '_>, service: &str) -> impl Iterator<Item = &'s String> {
    let names = (!same_name(service, SERVERS)).then_some([service, WILDCARD]);
    let exports = names.into_iter().flatten().filter_map(move |name| view.get(&EXPORTS, name));
    exports.flat_map(|export| &export.peers)
}

pub(super) fn is_exported(view: View<'_, '_>, service: &str) -> bool {
    peers_of(view, service).next().is_some()
}

/// Makes the table follow the entry.
pub(super) fn sync_exports(txn: &mut Txn<'_>) {
    let key = (HOME, ExportedServices::KIND.as_str(), ExportedServices::NAME);
    let entry = txn.view().get(&ENTRIES, key).and_then(ExportedServices::of);
    let (mut by_service, mut of_wildcard) = (BTreeMap::<_, Vec<_>>::new(), HashSet::new());
    for listed in entry.iter().flat_map(|entry| &entry.services) {
        let peers = by_service.entry(folded(&listed.name)).or_default();
        for peer in listed.consumers.iter().map(|consumer| &consumer.peer) {
            if !of_wildcard.contains(&folded(peer)) {
                peers.push(peer.clone());
                of_wildcard.extend((listed.name == WILDCARD).then(|| folded(peer)));
            }
        }
    }
    let exports = by_service.into_iter().map(|(service, peers)| Export { service, peers });
    written(txn.sync(&EXPORTS, exports));
}
