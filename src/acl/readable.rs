//! What it takes to read each kind of row.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::caller::Caller;
use super::config::{may_read_intention, require_entry};
use crate::catalog::{AgentNode, IngressBinding, NodeInfo, NodeServices};
use crate::model::config::{ConfigEntry, Intention};
use crate::model::{Access, Check, Node, Resource, Service, ServiceHealth, ServiceNode};

/// A row of a query's result, for [`Authorizer::readable`](super::Authorizer::readable).
///
/// A row needs read access to its node and to its service, where it names them. An intention
/// needs it to its destination or its source, and a config entry to the service that it is named
/// for. Anyone may read `proxy-defaults` and `mesh`; `exported-services` takes mesh or operator access.
///
/// This trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Readable: Redact {}

pub(super) trait Redact: Sized {
    fn readable_by(self, caller: &impl Caller) -> Option<Self>;
}

pub(super) fn keep_readable<T: Redact>(
    caller: &impl Caller,
    rows: impl IntoIterator<Item = T>,
) -> Vec<T> {
    rows.into_iter().filter_map(|row| row.readable_by(caller)).collect()
}

pub(crate) fn may_read(caller: &impl Caller, node: Option<&str>, service: Option<&str>) -> bool {
    let mut resources = node.map(Resource::Node).into_iter().chain(service.map(Resource::Service));
    resources.all(|resource| caller.has(resource) >= Access::Read)
}

macro_rules! whole_rows {
    ($($row:ty => |$it:ident| $node:expr, $service:expr;)*) => {$(
        impl Readable for $row {}

        impl Redact for $row {
            fn readable_by(self, caller: &impl Caller) -> Option<Self> {
                Some(self).filter(|$it| may_read(caller, $node, $service))
            }
        }
    )*};
}

whole_rows! {
    Arc<Node> => |node| Some(&node.name), None;
    Arc<Service> => |service| None, Some(&service.name);
    Arc<Check> => |check| Some(&check.node), Some(&*check.service_name).filter(|it| !it.is_empty());
    ServiceNode => |row| Some(&row.node.name), Some(&row.service.name);
    ServiceHealth => |row| Some(&row.node.name), Some(&row.service.name);
    IngressBinding => |binding| None, Some(&binding.service);
    // The rows of `service_names` and `services`.
    String => |name| None, Some(name);
    (String, BTreeSet<String>) => |row| None, Some(&row.0);
}

impl Readable for ConfigEntry {}

impl Redact for ConfigEntry {
    fn readable_by(self, caller: &impl Caller) -> Option<Self> {
        require_entry(caller, self.kind(), self.name(), Access::Read).is_ok().then_some(self)
    }
}

impl Readable for Intention {}

impl Redact for Intention {
    fn readable_by(self, caller: &impl Caller) -> Option<Self> {
        let Self { source_name, source_peer, destination_name, .. } = &self;
        may_read_intention(caller, source_name, source_peer, destination_name).then_some(self)
    }
}

impl Readable for NodeServices {}

impl Redact for NodeServices {
    fn readable_by(self, caller: &impl Caller) -> Option<Self> {
        Some(Self {
            node: self.node.readable_by(caller)?,
            services: keep_readable(caller, self.services),
        })
    }
}

impl Readable for NodeInfo {}

impl Redact for NodeInfo {
    fn readable_by(self, caller: &impl Caller) -> Option<Self> {
        Some(Self {
            node: self.node.readable_by(caller)?,
            services: keep_readable(caller, self.services),
            checks: keep_readable(caller, self.checks),
        })
    }
}

impl Readable for AgentNode {}

impl Redact for AgentNode {
    fn readable_by(mut self, caller: &impl Caller) -> Option<Self> {
        // The node's own agent must see what it is to remove.
        if caller.has(Resource::Node(&self.node.clone()?.readable_by(caller)?.name)) < Access::Write
        {
            self.services.retain(|it| Arc::clone(&it.record).readable_by(caller).is_some());
            self.checks.retain(|it| Arc::clone(&it.record).readable_by(caller).is_some());
        }
        Some(self)
    }
}
