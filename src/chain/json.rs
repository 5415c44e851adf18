//! A chain as Consul's JSON.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{Chain, ChainNode, NodeKey, ResolverNode, Target, TargetId};
use crate::model::GoDuration;

/// Writes an entry only if it is `wanted`.
fn entry_if<M: SerializeMap>(
    wanted: bool,
    map: &mut M,
    key: &str,
    value: &impl Serialize,
) -> Result<(), M::Error> {
    if wanted { map.serialize_entry(key, value) } else { Ok(()) }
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
        let Self { customization_hash: hash, service_meta: meta, envoy_extensions, .. } = self;
        let virtual_ips = Some(&self.virtual_ips).filter(|it| !it.is_empty());
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("ServiceName", &self.service_name)?;
        map.serialize_entry("Namespace", "default")?;
        map.serialize_entry("Partition", "default")?;
        map.serialize_entry("Datacenter", &self.datacenter)?;
        entry_if(!hash.is_empty(), &mut map, "CustomizationHash", hash)?;
        entry_if(self.default, &mut map, "Default", &true)?;
        map.serialize_entry("Protocol", &self.protocol)?;
        entry_if(!meta.is_empty(), &mut map, "ServiceMeta", meta)?;
        entry_if(!envoy_extensions.is_empty(), &mut map, "EnvoyExtensions", envoy_extensions)?;
        map.serialize_entry("StartNode", &self.start_node)?;
        map.serialize_entry("Nodes", &Nodes(&self.nodes))?;
        map.serialize_entry("Targets", &self.targets)?;
        map.serialize_entry("AutoVirtualIPs", &virtual_ips)?;
        map.serialize_entry("ManualVirtualIPs", &())?;
        map.end()
    }
}

struct Nodes<'a>(&'a BTreeMap<NodeKey, ChainNode>);

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, node)| (key, Named(key, node))))
    }
}

/// A node with its key, from which its type and name come.
struct Named<'a>(&'a NodeKey, &'a ChainNode);

impl Serialize for Named<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(key, node) = self;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("Type", key.kind())?;
        map.serialize_entry("Name", &key.name())?;
        let balancer = match node {
            ChainNode::Router(router) => {
                map.serialize_entry("Routes", &router.routes)?;
                &None
            }
            ChainNode::Splitter(splitter) => {
                map.serialize_entry("Splits", &splitter.splits)?;
                &splitter.load_balancer
            }
            ChainNode::Resolver(resolver) => {
                map.serialize_entry("Resolver", &Resolver(resolver))?;
                &resolver.load_balancer
            }
        };
        entry_if(balancer.is_some(), &mut map, "LoadBalancer", balancer)?;
        map.end()
    }
}

/// The part of a resolver node that Consul nests under `Resolver`.
struct Resolver<'a>(&'a ResolverNode);

impl Serialize for Resolver<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self(node) = self;
        // Clients read this one as a signed count of nanoseconds, not as text.
        let request_timeout = i64::try_from(node.request_timeout.as_nanos()).unwrap_or(i64::MAX);
        let failover = Failover { targets: &node.failover };
        let mut map = to.serialize_map(None)?;
        entry_if(node.default, &mut map, "Default", &true)?;
        map.serialize_entry("ConnectTimeout", &GoDuration(node.connect_timeout).to_string())?;
        entry_if(request_timeout > 0, &mut map, "RequestTimeout", &request_timeout)?;
        map.serialize_entry("Target", &node.target)?;
        entry_if(!node.failover.is_empty(), &mut map, "Failover", &failover)?;
        map.end()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failover<'a> {
    targets: &'a [TargetId],
}

impl Serialize for Target {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let id = &self.id;
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("ID", id)?;
        map.serialize_entry("Service", &id.service)?;
        entry_if(!id.subset.is_empty(), &mut map, "ServiceSubset", &id.subset)?;
        map.serialize_entry("Namespace", "default")?;
        map.serialize_entry("Partition", "default")?;
        entry_if(!id.datacenter.is_empty(), &mut map, "Datacenter", &id.datacenter)?;
        entry_if(id.is_imported(), &mut map, "Peer", &id.peer)?;
        map.serialize_entry("MeshGateway", &self.mesh_gateway)?;
        map.serialize_entry("Subset", &self.subset)?;
        map.serialize_entry("TransparentProxy", &self.transparent_proxy)?;
        map.serialize_entry("ConnectTimeout", &GoDuration(self.connect_timeout).to_string())?;
        entry_if(self.external, &mut map, "External", &true)?;
        entry_if(!self.sni.is_empty(), &mut map, "SNI", &self.sni)?;
        entry_if(!self.name.is_empty(), &mut map, "Name", &self.name)?;
        map.end()
    }
}
