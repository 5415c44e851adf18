//! A chain as Consul's JSON.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Chain, ChainNode, ChainRoute, ChainSplit, NodeKey, ResolverNode, Target, TargetId};
use crate::model::GoDuration;

/// Writes an object from lines of `"Key": value,`, each with an optional `=> if condition`.
macro_rules! object {
    ($to:ident, { $($key:literal: $value:expr $(=> if $wanted:expr)?,)* }) => {{
        let mut map = $to.serialize_map(None)?;
        $(if true $(&& $wanted)? {
            map.serialize_entry($key, &$value)?;
        })*
        map.end()
    }};
}

impl Serialize for TargetId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Serialize for NodeKey {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Serialize for Chain {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let nodes: BTreeMap<_, _> =
            self.nodes.iter().map(|(key, node)| (key, Named(key, node))).collect();
        object!(to, {
            "ServiceName": self.service_name,
            "Namespace": "default",
            "Partition": "default",
            "Datacenter": self.datacenter,
            "CustomizationHash": self.customization_hash => if !self.customization_hash.is_empty(),
            "Default": true => if self.default,
            "Protocol": self.protocol,
            "ServiceMeta": self.service_meta => if !self.service_meta.is_empty(),
            "EnvoyExtensions": self.envoy_extensions => if !self.envoy_extensions.is_empty(),
            "StartNode": self.start_node,
            "Nodes": nodes,
            "Targets": self.targets,
            "AutoVirtualIPs": Some(&self.virtual_ips).filter(|it| !it.is_empty()),
            "ManualVirtualIPs": (),
        })
    }
}

/// A node with its key, from which its type and name come.
struct Named<'a>(&'a NodeKey, &'a ChainNode);

impl Serialize for Named<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(key, node) = self;
        match node {
            ChainNode::Router(router) => object!(to, {
                "Type": key.kind(),
                "Name": key.name(),
                "Routes": router.routes,
            }),
            ChainNode::Splitter(splitter) => object!(to, {
                "Type": key.kind(),
                "Name": key.name(),
                "Splits": splitter.splits,
                "LoadBalancer": splitter.load_balancer => if splitter.load_balancer.is_some(),
            }),
            ChainNode::Resolver(resolver) => object!(to, {
                "Type": key.kind(),
                "Name": key.name(),
                "Resolver": Resolver(resolver),
                "LoadBalancer": resolver.load_balancer => if resolver.load_balancer.is_some(),
            }),
        }
    }
}

impl Serialize for ChainRoute {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        object!(to, {
            "Definition": self.definition,
            "NextNode": self.next_node,
        })
    }
}

impl Serialize for ChainSplit {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        object!(to, {
            "Definition": self.definition,
            "Weight": self.weight,
            "NextNode": self.next_node,
        })
    }
}

/// The part of a resolver node that Consul nests under `Resolver`.
struct Resolver<'a>(&'a ResolverNode);

impl Serialize for Resolver<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(node) = self;
        // Clients read this one as a signed count of nanoseconds, not as text.
        let request_timeout = i64::try_from(node.request_timeout.as_nanos()).unwrap_or(i64::MAX);
        object!(to, {
            "Default": true => if node.default,
            "ConnectTimeout": GoDuration(node.connect_timeout).to_string(),
            "RequestTimeout": request_timeout => if request_timeout > 0,
            "Target": node.target,
            "Failover": BTreeMap::from([("Targets", &node.failover)]) => if !node.failover.is_empty(),
        })
    }
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let id = &self.id;
        object!(to, {
            "ID": id,
            "Service": id.service,
            "ServiceSubset": id.subset => if !id.subset.is_empty(),
            "Namespace": "default",
            "Partition": "default",
            "Datacenter": id.datacenter => if !id.datacenter.is_empty(),
            "Peer": id.peer => if id.is_imported(),
            "MeshGateway": self.mesh_gateway,
            "Subset": self.subset,
            "TransparentProxy": self.transparent_proxy,
            "ConnectTimeout": GoDuration(self.connect_timeout).to_string(),
            "External": true => if self.external,
            "SNI": self.sni => if !self.sni.is_empty(),
            "Name": self.name => if !self.name.is_empty(),
        })
    }
}
