//! Config entries. Those of the kind `service-intentions` also belong to the topic of intentions.

mod exports;
mod graph;
mod query;
mod write;

use std::collections::HashSet;

use watchpost_store::{Folded, Index, Table, View};

pub(super) use self::exports::UNSAVED;
pub use self::query::IngressBinding;
pub(super) use self::query::in_name_order;
pub(super) use self::write::prepare_entry;
use super::{HOME, PlaceKey, Schema};
use crate::chain::referenced_services;
use crate::model::config::{ConfigEntry, IngressGateway};
use crate::model::folded;

/// The service of the catalog's own servers, which no wildcard stands for.
pub(crate) const SERVERS: &str = "consul";

/// The key of a config entry: the default place, its kind as in JSON, and its name.
pub type EntryKey = (PlaceKey, String, Folded);

/// The config entries, which hold the intentions too.
pub static ENTRIES: Table<ConfigEntry, EntryKey> =
    Table::new("config-entries", |entry| (HOME, entry.kind().as_str(), entry.name()));

/// Routers, splitters and resolvers, by each other service that they name.
static ENTRIES_BY_REFERENCE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "reference", |entry, keys| {
        referenced_services(entry).into_iter().for_each(|service| keys.add((HOME, service)));
    });

/// Ingress gateways, by each name on their listeners.
static GATEWAYS_BY_SERVICE: Index<ConfigEntry, (PlaceKey, Folded)> =
    Index::multi(&ENTRIES, "served", |entry, keys| {
        if let ConfigEntry::IngressGateway(gateway) = entry {
            listed_services(gateway).for_each(|service| keys.add((HOME, service)));
        }
    });

pub(super) static SCHEMA: Schema =
    Schema { tables: &[&ENTRIES], indexes: &[&ENTRIES_BY_REFERENCE, &GATEWAYS_BY_SERVICE] };

/// A service, and then all whose routers, splitters and resolvers may lead to it. Those that
/// `followed` holds are passed over, and the others are added to it.
fn with_referrers<'s>(
    view: View<'s, '_>,
    service: &'s str,
    followed: &mut HashSet<String>,
) -> Vec<&'s str> {
    let (mut found, mut pending) = (Vec::new(), vec![service]);
    while let Some(service) = pending.pop() {
        if followed.insert(folded(service)) {
            found.push(service);
            pending
                .extend(view.list(&ENTRIES_BY_REFERENCE, (HOME, service)).map(ConfigEntry::name));
        }
    }
    found
}

/// The names on all listeners, `*` included.
fn listed_services(gateway: &IngressGateway) -> impl Iterator<Item = &str> {
    gateway.listeners.iter().flat_map(|listener| &listener.services).map(|service| &*service.name)
}
