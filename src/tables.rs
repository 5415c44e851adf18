//! The catalog's records as tables, to keep tables of your own beside them.
//!
//! Give yours to [`CatalogBuilder::tables`](crate::CatalogBuilder::tables), write them in a
//! [`CatalogTxn`](crate::CatalogTxn), and read them through
//! [`CatalogView::tables`](crate::CatalogView::tables). The tables here can be read, indexed,
//! [followed](crate::Catalog::follow), [reconciled](crate::Catalog::work_queue) and derived from.
//! Only commands write them.
//!
//! ```
//! use std::sync::Arc;
//! use watchpost::store::{Store, Table};
//! use watchpost::tables::{NODES, NodeKey, Place};
//! use watchpost::{Catalog, CatalogView, Node, Registration, Service};
//!
//! // Each node, with its number of instances.
//! static LOAD: Table<(Arc<Node>, usize), NodeKey> = Table::new("load", |load| NODES.key(&load.0));
//!
//! let own = Store::builder().table(&LOAD).derive(&LOAD, &NODES, |view, node| {
//!     let on_node = CatalogView::new(view).node_services(&node.name).value?;
//!     Some((Arc::clone(node), on_node.services.len()))
//! });
//! let catalog = Catalog::builder().tables(own).build()?;
//!
//! catalog.apply(Registration::new(Node::new("ash", "10.0.0.1")).with_service(Service::new("web")))?;
//! assert_eq!(catalog.read().view().tables().get(&LOAD, (Place::default(), "ash")).unwrap().1, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub use crate::catalog::{
    CHECKS, ENTRIES as CONFIG_ENTRIES, EntryKey, INSTANCES, Instance, NODES, NodeKey, OnNodeKey,
    Place,
};
