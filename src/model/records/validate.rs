//! The rules that a normalised record must meet, whatever the catalog holds.
//!
//! `validate_request` is for what a client sends, and imports from peers skip it.
//! `validate_stored` is for everything that is written.

use std::collections::{BTreeMap, HashSet};
use std::iter::successors;

use super::scope::clear_default;
use super::{Check, Deregistration, Node, Registration, Service};
use crate::model::error::{MAX_DEPTH, MAX_META_KEY, MAX_META_PAIRS, MAX_META_VALUE};
use crate::model::{
    ConfigValue, InvalidRecord, Proxy, ServiceKind, Upstream, WILDCARD, clip, folded, is_too_deep,
    parse_ip, same_name,
};

type Verdict = Result<(), InvalidRecord>;

impl Registration {
    pub(crate) fn validate_request(&self) -> Verdict {
        match self.node.validate_request() {
            Err(InvalidRecord::MissingNodeAddress) if self.skip_node_update => {}
            verdict => verdict?,
        }
        self.service.iter().try_for_each(Service::validate_request)?;
        self.checks.iter().try_for_each(Check::validate_request)
    }

    pub(crate) fn validate_stored(&self) -> Verdict {
        let node = &self.node;
        node.validate_stored()?;
        if let Some(service) = &self.service {
            service.validate_stored()?;
            agree("PeerName", &node.peer, &service.peer)?;
            agree("Partition", &node.partition, &service.partition)?;
        }
        for check in &self.checks {
            check.validate_stored()?;
            agree("PeerName", &node.peer, &check.peer)?;
            agree("Partition", &node.partition, &check.partition)?;
            if let Some(service) = self.service.as_ref().filter(|service| check.is_of(service)) {
                agree("Namespace", &service.namespace, &check.namespace)?;
            }
            if !same_name(&check.node, &node.name) {
                return Err(InvalidRecord::CheckOnOtherNode {
                    check: clip(&check.id),
                    expected: clip(&node.name),
                    found: clip(&check.node),
                });
            }
        }
        Ok(())
    }
}

impl Deregistration {
    /// A peer is allowed, since peering removes what it imported with the same request.
    pub(crate) fn validate(&self) -> Verdict {
        required(&self.node, InvalidRecord::MissingNodeName)?;
        one_scope(&self.peer, &self.partition, &self.namespace)
    }
}

impl Node {
    pub(crate) fn validate_request(&self) -> Verdict {
        required(&self.name, InvalidRecord::MissingNodeName)?;
        local(&self.peer)?;
        // Last, because a registration may excuse it.
        required(&self.address, InvalidRecord::MissingNodeAddress)
    }

    pub(crate) fn validate_stored(&self) -> Verdict {
        required(&self.name, InvalidRecord::MissingNodeName)?;
        one_scope(&self.peer, &self.partition, "")
    }
}

impl Check {
    pub(crate) fn validate_request(&self) -> Verdict {
        local(&self.peer)
    }

    pub(crate) fn validate_stored(&self) -> Verdict {
        required(&self.node, InvalidRecord::MissingNodeName)?;
        required(&self.id, InvalidRecord::MissingCheckId)?;
        one_scope(&self.peer, &self.partition, &self.namespace)
    }
}

impl Service {
    pub(crate) fn validate_request(&self) -> Verdict {
        required(&self.name, InvalidRecord::MissingServiceName)?;
        local(&self.peer)?;
        if parse_ip(&self.address).is_some_and(|ip| ip.to_canonical().is_unspecified()) {
            return Err(InvalidRecord::AnyAddress(clip(&self.address)));
        }
        let unset = Proxy::default();
        let proxy = self.proxy.as_deref().unwrap_or(&unset);
        self.validate_kind(proxy)?;
        self.validate_upstreams(&proxy.upstreams)
    }

    pub(crate) fn validate_stored(&self) -> Verdict {
        required(&self.name, InvalidRecord::MissingServiceName)?;
        required(&self.id, InvalidRecord::MissingServiceId)?;
        one_scope(&self.peer, &self.partition, &self.namespace)?;
        self.validate_meta()?;
        self.validate_depth()
    }

    /// For an instance that is only named, to be read or deleted.
    pub(crate) fn validate_reference(&self) -> Verdict {
        required(&self.id, InvalidRecord::MissingServiceId)?;
        local(&self.peer)?;
        one_scope(&self.peer, &self.partition, &self.namespace)
    }

    fn validate_kind(&self, proxy: &Proxy) -> Verdict {
        let kind = self.kind;
        let destination = &proxy.destination_service_name;
        let unset =
            |field, is_unset: bool| ensure(is_unset, InvalidRecord::NotForKind { field, kind });
        if kind == ServiceKind::ConnectProxy {
            required(destination, InvalidRecord::MissingDestination)?;
            exact("Proxy.DestinationServiceName", destination)?;
            unset("Connect.Native", !self.connect.native)?;
        }
        if kind.is_gateway() {
            let texts = [
                ("Proxy.DestinationServiceName", destination),
                ("Proxy.DestinationServiceID", &proxy.destination_service_id),
                ("Proxy.LocalServiceAddress", &proxy.local_service_address),
                ("Proxy.LocalServiceSocketPath", &proxy.local_service_socket_path),
            ];
            for (field, text) in texts {
                unset(field, text.is_empty())?;
            }
            unset("Proxy.LocalServicePort", proxy.local_service_port == 0)?;
            unset("Proxy.Upstreams", proxy.upstreams.is_empty())?;
            unset("Connect.SidecarService", self.connect.sidecar_service.is_none())?;
        }
        if matches!(kind, ServiceKind::MeshGateway | ServiceKind::TerminatingGateway) {
            ensure(self.port != 0, InvalidRecord::MissingPort(kind))?;
        }
        if self.port == 0 && self.connect_name().is_some() {
            required(&self.socket_path, InvalidRecord::MissingPortOrSocket)?;
        }
        Ok(())
    }

    fn validate_upstreams(&self, upstreams: &[Upstream]) -> Verdict {
        let mut destinations = HashSet::new();
        let mut bindings = HashSet::new();
        for (position, upstream) in upstreams.iter().enumerate() {
            let name = &upstream.destination_name;
            required(name, InvalidRecord::MissingUpstreamName(position))?;
            if !upstream.destination_peer.is_empty() && !upstream.datacenter.is_empty() {
                return Err(InvalidRecord::UpstreamPeerAndDatacenter(clip(name)));
            }
            let destination = [
                upstream.destination_type.as_str(),
                &resolve(&upstream.destination_partition, &self.partition),
                &resolve(&upstream.destination_namespace, &self.namespace),
                &upstream.destination_peer,
                &upstream.datacenter,
                name,
            ]
            .map(folded);
            if !destinations.insert(destination) {
                return Err(InvalidRecord::DuplicateUpstream(clip(name)));
            }
            if upstream.centrally_configured {
                continue;
            }
            exact("an upstream's DestinationName", name)?;
            let (port, socket) = (upstream.local_bind_port, &*upstream.local_bind_socket_path);
            let binding = match (&*upstream.local_bind_address, port, socket) {
                (_, 0, "") => None,
                (_, 0, socket) => Some((socket, 0)),
                ("", port, "") => Some(("127.0.0.1", port)),
                (address, port, "") => Some((address, port)),
                _ => None,
            };
            let Some(binding) = binding else {
                return Err(InvalidRecord::UpstreamBinding(clip(name)));
            };
            if !bindings.insert(binding) {
                return Err(InvalidRecord::DuplicateUpstreamBinding(clip(name)));
            }
        }
        Ok(())
    }

    fn validate_meta(&self) -> Verdict {
        let pairs = self.meta.len();
        ensure(pairs <= MAX_META_PAIRS, InvalidRecord::TooManyMetaPairs(pairs))?;
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-');
        for (key, value) in &self.meta {
            let excused = self.kind == ServiceKind::MeshGateway && key == "consul-wan-federation";
            let fault = if key.is_empty() || !key.bytes().all(allowed) {
                InvalidRecord::InvalidMetaKey
            } else if key.len() > MAX_META_KEY {
                InvalidRecord::MetaKeyTooLong
            } else if key.starts_with("consul-") && !excused {
                InvalidRecord::ReservedMetaKey
            } else if value.len() > MAX_META_VALUE {
                InvalidRecord::MetaValueTooLong
            } else {
                continue;
            };
            return Err(fault(clip(key)));
        }
        Ok(())
    }

    fn validate_depth(&self) -> Verdict {
        let sidecars = successors(Some(self), |s| s.connect.sidecar_service.as_deref());
        for (depth, service) in sidecars.enumerate() {
            ensure(depth <= MAX_DEPTH, InvalidRecord::TooDeep("Connect.SidecarService"))?;
            let Some(proxy) = &service.proxy else {
                continue;
            };
            shallow("Proxy.Config", &proxy.config)?;
            for upstream in &proxy.upstreams {
                shallow("an upstream's Config", &upstream.config)?;
            }
            for extension in &proxy.envoy_extensions {
                shallow("an Envoy extension's Arguments", &extension.arguments)?;
            }
        }
        Ok(())
    }
}

fn ensure(holds: bool, otherwise: InvalidRecord) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

fn required(text: &str, otherwise: InvalidRecord) -> Verdict {
    ensure(!text.is_empty(), otherwise)
}

fn exact(field: &'static str, name: &str) -> Verdict {
    ensure(name != WILDCARD, InvalidRecord::Wildcard(field))
}

fn local(peer: &str) -> Verdict {
    match peer {
        "" => Ok(()),
        _ => Err(InvalidRecord::PeerNotAllowed(clip(peer))),
    }
}

fn one_scope(peer: &str, partition: &str, namespace: &str) -> Verdict {
    exact("PeerName", peer)?;
    exact("Partition", partition)?;
    exact("Namespace", namespace)
}

fn agree(field: &'static str, expected: &str, found: &str) -> Verdict {
    if same_name(expected, found) {
        return Ok(());
    }
    let spelled =
        |name: &str| clip(if name.is_empty() && field != "PeerName" { "default" } else { name });
    Err(InvalidRecord::MixedScope { field, expected: spelled(expected), found: spelled(found) })
}

fn shallow(field: &'static str, config: &BTreeMap<String, ConfigValue>) -> Verdict {
    ensure(!is_too_deep(config), InvalidRecord::TooDeep(field))
}

/// The partition or namespace that an upstream means, given the proxy's own.
fn resolve(name: &str, own: &str) -> String {
    let mut name = if name.is_empty() { own } else { name }.to_owned();
    clear_default(&mut name);
    name
}
