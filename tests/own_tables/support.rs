//! A few own tables, and shorthands for using them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use watchpost::store::{Revision, Store, StoreBuilder, Table, UniqueIndex};
use watchpost::tables::{NODES, NodeKey, Place};
use watchpost::{
    Catalog, CatalogBuilder, CatalogSnapshot, CatalogView, Node, Registration, Service,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rack {
    pub node: String,
    pub slot: u32,
}

/// A node, with what is on it and where it is.
#[derive(Debug, PartialEq)]
pub struct Summary {
    pub node: Arc<Node>,
    pub instances: usize,
    pub slot: Option<u32>,
}

pub static RACKS: Table<Rack, String> = Table::new("racks", |rack| &rack.node);
pub static BY_SLOT: UniqueIndex<Rack, u32> = UniqueIndex::new(&RACKS, "slot", |rack| rack.slot);
pub static SUMMARIES: Table<Summary, NodeKey> = Table::new("summaries", |it| NODES.key(&it.node));
pub static NOTES: Table<String, String> = Table::new("notes", |note| note);

pub fn tables() -> StoreBuilder {
    let own = Store::builder().saved_table(&RACKS).index(&BY_SLOT).table(&SUMMARIES);
    own.derive(&SUMMARIES, &NODES, |view, node| {
        let instances = CatalogView::new(view).node_services(&node.name).value?.services.len();
        let slot = view.get(&RACKS, &node.name).map(|rack| rack.slot);
        Some(Summary { node: Arc::clone(node), instances, slot })
    })
}

pub fn builder() -> CatalogBuilder {
    Catalog::builder().tables(tables())
}

pub fn with(tables: StoreBuilder) -> Catalog {
    Catalog::builder().tables(tables).build().expect("the tables are valid")
}

pub fn new_catalog() -> Catalog {
    with(tables())
}

pub fn on(node: &str, service: &str) -> Registration {
    Registration::new(Node::new(node, "10.0.0.1")).with_service(Service::new(service))
}

pub fn rack(node: &str, slot: u32) -> Rack {
    Rack { node: node.into(), slot }
}

pub fn put_rack(catalog: &Catalog, node: &str, slot: u32) -> Revision {
    let mut txn = catalog.write();
    txn.put(&RACKS, rack(node, slot)).expect("the slot is free");
    txn.commit().view().tables().stored(&RACKS, node).expect("it was put").revision()
}

pub fn summary(view: CatalogView<'_, '_>, node: &str) -> Option<(usize, Option<u32>)> {
    view.tables().get(&SUMMARIES, (Place::default(), node)).map(|it| (it.instances, it.slot))
}

pub fn bytes_of(snapshot: &CatalogSnapshot) -> Vec<u8> {
    let mut bytes = Vec::new();
    snapshot.write_to(&mut bytes).expect("the catalog can be saved");
    bytes
}
