//! Which peers' calls may reach which services.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::CatalogView;
use crate::chain::ChainRequest;
use crate::model::config::ExportedServices;
use crate::model::{folded, same_name};

/// Every name is folded.
pub(in crate::proxy) type PeersByService = BTreeMap<String, Vec<String>>;

fn consumers(view: CatalogView<'_, '_>) -> BTreeSet<String> {
    let entry = view.config::<ExportedServices>(ExportedServices::NAME).value;
    let exports = entry.iter().flat_map(|entry| &entry.services);
    exports.flat_map(|it| &it.consumers).map(|it| folded(&it.peer)).collect()
}

pub(super) fn all(view: CatalogView<'_, '_>) -> PeersByService {
    let mut exports = PeersByService::new();
    for peer in consumers(view) {
        for name in view.exported_names(&peer) {
            exports.entry(folded(&name)).or_default().push(peer.clone());
        }
    }
    exports
}

/// Where an export's chain ends in this datacenter, and who imports it. Every name is folded.
#[derive(PartialEq)]
pub(in crate::proxy) struct Routed {
    pub(in crate::proxy) targets: BTreeSet<String>,
    pub(in crate::proxy) peers: Vec<String>,
}

pub(super) fn routed(view: CatalogView<'_, '_>, export: &str, datacenter: &str) -> Routed {
    // Only server names hold the trust domain, and none is read here.
    let chain = view.discovery_chain(&ChainRequest::new(export, datacenter, "any"));
    let targets = chain.iter().flat_map(|chain| chain.value.targets.keys());
    let local = targets.filter(|target| same_name(&target.datacenter, datacenter));
    Routed {
        targets: local.map(|target| folded(&target.service)).collect(),
        peers: view.peers_importing(export).value.iter().map(|peer| folded(peer)).collect(),
    }
}
