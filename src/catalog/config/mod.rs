//! Config entries. Those of the kind `service-intentions` also belong to the topic of intentions.

mod graph;
mod query;
mod write;

use watchpost_store::{Folded, Index, Table, View};

pub use self::query::IngressBinding;
pub(super) use self::query::in_name_order;
pub(super) use self::write::prepare_entry;
use super::{HOME, PlaceKey, Schema};
use crate::chain::referenced_services;
use crate::model::config::{ConfigEntry, IngressGateway};
use crate::model::{WILDCARD, same_name};

/// The service of the catalog's own servers, which no wildcard stands for.
pub(crate) const SERVERS: &str = "consul";

/// The key of a config entry: the default place, its kind as in JSON, and its name.
pub type EntryKey = (PlaceKey, String, Folded);

/// The config entries, which hold the intentions too.
pub static ENTRIES: Table<ConfigEntry, EntryKey> =
    Table::new("config-entries", |entry| (HOME, entry.kind().as_str(), entry.name()));

/// Routers, splitters, resolvers and ingress gateways, by each service that they name.
static ENTRIES_BY_REFERENCE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "reference", |entry, keys| match entry {
        ConfigEntry::IngressGateway(gateway) => {
            listed_services(gateway).for_each(|service| keys.add((HOME, service)));
        }
        _ => referenced_services(entry).into_iter().for_each(|service| keys.add((HOME, service))),
    });

/// The exported-services entry, by each name that it lists.
static ENTRIES_BY_EXPORT: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "export", |entry, keys| {
        if let ConfigEntry::ExportedServices(exports) = entry {
            exports.services.iter().for_each(|service| keys.add((HOME, &service.name)));
        }
    });

pub(super) static SCHEMA: Schema =
    Schema { tables: &[&ENTRIES], indexes: &[&ENTRIES_BY_REFERENCE, &ENTRIES_BY_EXPORT] };

/// By name or through `*`. A watcher of a service that is not exported sleeps through other exports.
fn is_exported(view: View<'_, '_>, service: &str) -> bool {
    let is_listed = |name| view.list(&ENTRIES_BY_EXPORT, (HOME, name)).first().is_some();
    !same_name(service, SERVERS) && (is_listed(service) || is_listed(WILDCARD))
}

/// The names on all listeners, `*` included.
fn listed_services(gateway: &IngressGateway) -> impl Iterator<Item = &str> {
    gateway.listeners.iter().flat_map(|listener| &listener.services).map(|service| &*service.name)
}
