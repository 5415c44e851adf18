//! The table of config entries, which hold the intentions too.

use watchpost_store::{Folded, Index, Table, View};

use super::place::{Place, PlaceKey};
use crate::chain::referenced_services;
use crate::model::entry::{ConfigEntry, IngressGateway, IntentionSource};
use crate::model::{WILDCARD, same_name};

/// Where every entry lives: the local default partition and namespace.
pub(super) const HOME: Place<'static> = Place { peer: "", partition: "", namespace: "" };

/// The service of the catalog's own servers, which no wildcard stands for.
pub(crate) const SERVERS: &str = "consul";

/// The key of a config entry: the default place, its kind as in JSON, and its name.
pub type EntryKey = (PlaceKey, String, Folded);

/// The config entries, which hold the intentions too.
pub static ENTRIES: Table<ConfigEntry, EntryKey> =
    Table::new("config-entries", |entry| (HOME, entry.kind().as_str(), entry.name()));

/// Routers, splitters, resolvers and ingress gateways, by each service that they name.
pub(super) static ENTRIES_BY_REFERENCE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "reference", |entry, keys| match entry {
        ConfigEntry::IngressGateway(gateway) => {
            listed_services(gateway).for_each(|service| keys.add((HOME, service)));
        }
        _ => referenced_services(entry).into_iter().for_each(|service| keys.add((HOME, service))),
    });

/// By each source that is not a peer's.
pub(super) static ENTRIES_BY_SOURCE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "source", |entry, keys| {
        let local = sources(entry).iter().filter(|source| source.peer.is_empty());
        local.for_each(|source| keys.add((HOME, &source.name)));
    });

pub(super) static ENTRIES_BY_LEGACY_ID: Index<ConfigEntry, Folded> =
    Index::multi(&ENTRIES, "legacy-id", |entry, keys| {
        let ids = sources(entry).iter().map(|source| &source.legacy_id);
        ids.filter(|id| !id.is_empty()).for_each(|id| keys.add(id));
    });

/// The exported-services entry, by each name that it lists.
pub(super) static ENTRIES_BY_EXPORT: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "export", |entry, keys| {
        if let ConfigEntry::ExportedServices(exports) = entry {
            exports.services.iter().for_each(|service| keys.add((HOME, &service.name)));
        }
    });

/// By name or through `*`. A watcher of a service that is not exported sleeps through other exports.
pub(super) fn is_exported(view: View<'_, '_>, service: &str) -> bool {
    let is_listed = |name| view.list(&ENTRIES_BY_EXPORT, (HOME, name)).first().is_some();
    !same_name(service, SERVERS) && (is_listed(service) || is_listed(WILDCARD))
}

/// The names on all listeners, `*` included.
pub(super) fn listed_services(gateway: &IngressGateway) -> impl Iterator<Item = &str> {
    gateway.listeners.iter().flat_map(|listener| &listener.services).map(|service| &*service.name)
}

fn sources(entry: &ConfigEntry) -> &[IntentionSource] {
    match entry {
        ConfigEntry::ServiceIntentions(intentions) => &intentions.sources,
        _ => &[],
    }
}
