//! Short ways to read the catalog's answers.

use std::sync::Arc;

use watchpost::{Catalog, CatalogView, Check, Indexed, Node, ServiceHealth, TxnOp, Verb};

pub use crate::catalog::*;

pub fn check_op(verb: Verb, node: &str, check: Check) -> TxnOp {
    TxnOp::check(verb, check.with_node(node))
}

/// Each row as `node/instance`.
pub fn instances(rows: Indexed<Vec<ServiceHealth>>) -> Vec<String> {
    rows.value.iter().map(|row| format!("{}/{}", row.node.name, row.service.id)).collect()
}

pub fn node_names(nodes: Indexed<Vec<Arc<Node>>>) -> Vec<String> {
    nodes.value.iter().map(|node| node.name.clone()).collect()
}

pub fn check_ids(checks: &[Arc<Check>]) -> Vec<&str> {
    checks.iter().map(|check| &*check.id).collect()
}

pub trait Finding: Shorthand {
    #[track_caller]
    fn found<T>(&self, query: impl FnOnce(CatalogView<'_, '_>) -> Indexed<Option<T>>) -> T {
        self.ask(query).value.expect("the record exists")
    }
}

impl Finding for Catalog {}
