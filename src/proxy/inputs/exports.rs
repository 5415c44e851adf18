//! Which peers' calls may reach which services.

use std::collections::{BTreeMap, BTreeSet};

use crate::catalog::CatalogView;
use crate::chain::ChainRequest;
use crate::model::config::{ConfigKind, ExportedServices};
use crate::model::{folded, same_name};

/// Every name is folded.
pub(in crate::proxy) type PeersByService = BTreeMap<String, Vec<String>>;

pub(super) fn consumers(view: CatalogView<'_, '_>) -> BTreeSet<String> {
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

/// The services that the chain of another, exported one leads to.
pub(super) fn by_target(view: CatalogView<'_, '_>, datacenter: &str) -> PeersByService {
    let entries = ConfigKind::ROUTING.into_iter().flat_map(|kind| view.config_entries(kind).value);
    let mut reached = BTreeMap::<_, BTreeSet<_>>::new();
    for name in BTreeSet::from_iter(entries.map(|entry| folded(entry.name()))) {
        let peers = view.peers_importing(&name).value;
        if peers.is_empty() {
            continue;
        }
        // Only server names hold the trust domain, and none is read here.
        let chain = view.discovery_chain(&ChainRequest::new(&name, datacenter, "any"));
        for target in chain.iter().flat_map(|chain| chain.value.targets.keys()) {
            if same_name(&target.datacenter, datacenter) && !same_name(&target.service, &name) {
                let peers = peers.iter().map(|peer| folded(peer));
                reached.entry(folded(&target.service)).or_default().extend(peers);
            }
        }
    }
    reached.into_iter().map(|(service, peers)| (service, Vec::from_iter(peers))).collect()
}
