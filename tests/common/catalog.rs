//! Short ways to build records, apply commands and ask questions.

use watchpost::{
    Applied, Catalog, CatalogView, Check, CheckStatus, Command, Indexed, Node, NodeId,
    Registration, Service, TxnOp, Verb, WatchSet,
};

pub const X: NodeId = NodeId::from_u128(1);
pub const Y: NodeId = NodeId::from_u128(2);

pub fn node(name: &str) -> Node {
    Node::new(name, "10.0.0.1")
}

pub fn host(name: &str) -> Registration {
    Registration::new(node(name))
}

/// An instance whose ID is its name.
pub fn on(name: &str, service: &str) -> Registration {
    host(name).with_service(Service::new(service))
}

pub fn proxy(name: &str, destination: &str) -> Service {
    Service::connect_proxy(name, destination).with_port(21000)
}

pub fn passing(id: &str) -> Check {
    Check::new(id, CheckStatus::Passing)
}

pub fn import(peer: &str, mut request: Registration) -> Command {
    request.node.peer = peer.to_owned();
    Command::Import(Box::new(request))
}

pub fn node_op(verb: Verb, node: Node) -> TxnOp {
    TxnOp::node(verb, node)
}

pub fn service_op(verb: Verb, node: &str, service: Service) -> TxnOp {
    TxnOp::service(verb, node, service)
}

pub trait Shorthand {
    /// Applies a command that must succeed.
    fn at(&self, index: u64, command: impl Into<Command>) -> Applied;
    fn ask<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> T;
    fn watch<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> WatchSet;

    /// The index and the number of rows of a service's health.
    fn health(&self, service: &str) -> (u64, usize) {
        self.ask(|view| index_and_len(view.health(service)))
    }
}

pub fn index_and_len<T>(rows: Indexed<Vec<T>>) -> (u64, usize) {
    (rows.index, rows.value.len())
}

impl Shorthand for Catalog {
    #[track_caller]
    fn at(&self, index: u64, command: impl Into<Command>) -> Applied {
        self.apply_at(index, command).expect("the command is accepted")
    }

    fn ask<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> T {
        query(self.read().view())
    }

    fn watch<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> T) -> WatchSet {
        let watch = WatchSet::new();
        query(self.read().watching(&watch));
        watch
    }
}

pub fn woke(watch: &WatchSet) -> bool {
    watch.fired().is_some()
}

/// A catalog that has applied one command.
#[track_caller]
pub fn catalog_with(index: u64, command: impl Into<Command>) -> Catalog {
    let catalog = Catalog::new();
    catalog.at(index, command);
    catalog
}
