//! A second catalog that imports from the first, and the comparison of the two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_lite::future::block_on;
use watchpost::certificates::BuiltinCa;
use watchpost::peering::{Invitation, Listening, LocalTransport, PeeringOptions, Peerings};
use watchpost::{Catalog, CatalogView, Node, Scope, Service, ServiceHealth, WatchSet};

use crate::site::DATACENTER;
use crate::{PATIENCE, Verdict};

/// Each side's name for the other.
pub const IMPORTER: &str = "importer";
const EXPORTER: &str = "exporter";
const ADDRESS: &str = "exporter:8502";

pub struct Peer {
    pub catalog: Catalog,
    _sides: [Peerings; 2],
    _listening: Listening,
}

impl Peer {
    pub fn connect(exporter: &Catalog) -> Self {
        let (network, catalog) = (LocalTransport::new(), Catalog::new());
        let sides = [(exporter, DATACENTER), (&catalog, "dc2")].map(|(catalog, datacenter)| {
            let (network, authority) = (network.clone(), BuiltinCa::new(catalog));
            let options = PeeringOptions::new(datacenter, Arc::new(network), Arc::new(authority));
            Peerings::start(catalog, options)
        });
        let listening = network.listen(ADDRESS, &sides[0]);
        let invitation = Invitation::new(IMPORTER).with_address(ADDRESS);
        let token = block_on(sides[0].generate_token(invitation)).expect("the invitation is valid");
        block_on(sides[1].establish(EXPORTER, token.reveal(), BTreeMap::new()))
            .expect("the token is new");
        // After this only the churn writes to the exporter.
        let has_roots = until(exporter, |view| view.trust_bundle(IMPORTER).value.is_some());
        assert!(has_roots, "the peer's roots did not come");
        Self { catalog, _sides: sides, _listening: listening }
    }

    /// Waits until the imports are the instances of `names`, their nodes, and nothing else.
    pub fn caught_up(&self, exporter: CatalogView<'_, '_>, names: &BTreeSet<String>) -> Verdict {
        let mut nodes = BTreeSet::new();
        for name in names {
            let rows = exporter.health(name).value;
            nodes.extend(rows.iter().map(|row| row.node.name.clone()));
            self.agrees(&format!("instances of {name}"), |imports| {
                imports.health(name).value.iter().map(essence).eq(rows.iter().map(essence))
            })?;
        }
        self.agrees("service names", |imports| imports.service_names().value.iter().eq(names))?;
        self.agrees("nodes", |imports| imports.nodes().value.iter().map(|it| &it.name).eq(&nodes))
    }

    fn agrees(&self, what: &str, agree: impl Fn(CatalogView<'_, '_>) -> bool) -> Verdict {
        let scope = Scope::peer(EXPORTER);
        match until(&self.catalog, |view| agree(view.in_scope(&scope))) {
            true => Ok(()),
            false => Err(format!("the peer's {what} stay different from the exports")),
        }
    }
}

/// Whether it came to hold.
fn until(catalog: &Catalog, holds: impl Fn(CatalogView<'_, '_>) -> bool) -> bool {
    loop {
        let watch = WatchSet::new();
        if holds(catalog.read().watching(&watch)) {
            return true;
        }
        if watch.wait_timeout(PATIENCE).is_none() {
            return false;
        }
    }
}

/// What a row has in both catalogs. Indexes, scope and the checks themselves are each side's own.
fn essence(row: &ServiceHealth) -> impl PartialEq + use<> {
    let Node { name: node, address, .. } = Node::clone(&row.node);
    let Service { id, name, tags, port, .. } = Service::clone(&row.service);
    (node, address, id, name, tags, port, row.status())
}
