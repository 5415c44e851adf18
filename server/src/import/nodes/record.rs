//! A node, an instance or a check, so that one set of rules serves all three.

use std::sync::Arc;

use serde::Serialize;
use watchpost::mesh::VirtualIp;
use watchpost::unstable::folded;
use watchpost::{Check, Node, NodeId, Service, TxnOp, TxnResult, Verb};

use crate::import::report::Sort;

pub const NODE_KEY: &str = "node";
/// The ID under which a server lists itself, in Consul and in Watchpost.
pub const SERVER_ID: &str = "consul";

#[derive(Clone, PartialEq, Serialize)]
pub enum Record {
    Node(Node),
    Instance(Service),
    Check(Check),
}

pub fn instance_key(id: &str) -> String {
    format!("instance/{}", folded(id))
}

pub fn check_key(id: &str) -> String {
    format!("check/{}", folded(id))
}

impl Record {
    pub fn of(result: TxnResult) -> Option<Self> {
        match result {
            TxnResult::Node(it) => Some(Self::Node(Arc::unwrap_or_clone(it))),
            TxnResult::Service(it) => Some(Self::Instance(Arc::unwrap_or_clone(it))),
            TxnResult::Check(it) => Some(Self::Check(Arc::unwrap_or_clone(it))),
            _ => None,
        }
    }

    /// Unique on its node, within the default namespace.
    pub fn key(&self) -> String {
        match self {
            Self::Node(_) => NODE_KEY.to_owned(),
            Self::Instance(it) => instance_key(&it.id),
            Self::Check(it) => check_key(&it.id),
        }
    }

    /// The key of the instance or the node that this is, or that this checks.
    pub fn subject(&self) -> String {
        match self {
            Self::Check(it) if it.service_id.is_empty() => NODE_KEY.to_owned(),
            Self::Check(it) => instance_key(&it.service_id),
            _ => self.key(),
        }
    }

    pub fn node_id(&self) -> Option<NodeId> {
        match self {
            Self::Node(it) => it.id,
            _ => None,
        }
    }

    pub fn sort(&self) -> Sort {
        match self {
            Self::Node(_) => Sort::Nodes,
            Self::Instance(_) => Sort::Instances,
            Self::Check(_) => Sort::Checks,
        }
    }

    pub fn describe(&self, node: &str) -> String {
        match self {
            Self::Node(_) => format!("node {node:?}"),
            Self::Instance(it) => format!("instance {:?} on node {node:?}", it.id),
            Self::Check(it) => format!("check {:?} on node {node:?}", it.id),
        }
    }

    /// Of its creation, and of its last change.
    pub fn indexes(&self) -> (u64, u64) {
        match self {
            Self::Node(it) => (it.create_index, it.modify_index),
            Self::Instance(it) => (it.create_index, it.modify_index),
            Self::Check(it) => (it.create_index, it.modify_index),
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        self.contents() == other.contents()
    }

    /// Without what each catalog fills in for itself.
    pub fn contents(&self) -> Self {
        let mut record = self.at(0);
        if let Self::Instance(it) = &mut record {
            it.tagged_addresses.remove(VirtualIp::TAG);
        }
        record
    }

    /// `index` is the `ModifyIndex` that the stored record must have, or 0 if there must be none.
    pub fn operation(&self, verb: Verb, node: &str, index: u64) -> TxnOp {
        match self.at(index) {
            Self::Node(it) => TxnOp::node(verb, it),
            Self::Instance(it) => TxnOp::service(verb, node, it),
            Self::Check(it) => TxnOp::check(verb, it),
        }
    }

    fn at(&self, index: u64) -> Self {
        let mut record = self.clone();
        match &mut record {
            Self::Node(it) => (it.create_index, it.modify_index) = (0, index),
            Self::Instance(it) => (it.create_index, it.modify_index) = (0, index),
            Self::Check(it) => (it.create_index, it.modify_index) = (0, index),
        }
        record
    }
}
