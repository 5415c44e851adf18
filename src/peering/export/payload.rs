//! What is exported, as functions of the catalog.

use std::sync::Arc;

use crate::catalog::{CatalogView, SIDECAR_SUFFIX, VirtualIp};
use crate::certificates::{mesh_gateway_spiffe_id, service_spiffe_id};
use crate::chain::ChainRequest;
use crate::model::config::{ConfigKind, is_http_like};
use crate::model::{
    Check, CheckStatus, Connect, Node, PeerMeta, Proxy, Service, ServiceHealth, ServiceKind,
    folded, same_name,
};

/// Who exports to whom.
pub(in crate::peering) struct Parties {
    pub(in crate::peering) datacenter: String,
    pub(in crate::peering) peer: String,
}

/// Without anything that only means something in this cluster.
pub(super) fn instances(view: CatalogView<'_, '_>, name: &str) -> Vec<ServiceHealth> {
    let rows = view.health(name).value;
    let typical = rows.iter().filter(|row| row.service.kind == ServiceKind::Typical);
    let exported = typical.filter(|row| !may_displace_sidecar(view, row)).map(|row| {
        let stored = Service::clone(&row.service);
        let (proxy, connect, create_index, modify_index) = Default::default();
        stand_in(row, Service { proxy, connect, create_index, modify_index, ..stored })
    });
    exported.collect()
}

/// Whether it has the node and the ID that one of [`sidecars`] could get. The peer would store
/// only one of the two, and lose both when that one went.
fn may_displace_sidecar(view: CatalogView<'_, '_>, row: &ServiceHealth) -> bool {
    let has_such_id = row.service.id.rsplit_once('-').is_some_and(|(stem, position)| {
        position.parse::<usize>().is_ok()
            && folded(stem).strip_suffix("-instance").is_some_and(|it| it.ends_with(SIDECAR_SUFFIX))
    });
    has_such_id && {
        let gateways = view.health_of_kind(ServiceKind::MeshGateway).value;
        gateways.iter().any(|gateway| same_name(&gateway.node.name, &row.node.name))
    }
}

pub(super) fn is_in_mesh(view: CatalogView<'_, '_>, name: &str) -> bool {
    view.has_connect_instances(name)
        || ConfigKind::ROUTING.into_iter().any(|kind| view.config_entry(kind, name).value.is_some())
}

/// The peer reaches a service's sidecars only through our mesh gateways, so those pose as them.
pub(super) fn sidecars(
    view: CatalogView<'_, '_>,
    name: &str,
    parties: &Parties,
    trust_domain: &str,
) -> Vec<ServiceHealth> {
    let connect = Connect::new().with_peer_meta(peer_meta(view, name, parties, trust_domain));
    let gateways = view.health_of_kind(ServiceKind::MeshGateway).value;
    let posing = gateways.iter().enumerate().map(|(position, gateway)| {
        let Service { address, tagged_addresses, port, weights, .. } = &*gateway.service;
        let proxy =
            Proxy::new(name).with_destination_service_id(format!("{name}-instance-{position}"));
        let sidecar = Service::connect_proxy(format!("{name}{SIDECAR_SUFFIX}"), name)
            .with_id(format!("{name}{SIDECAR_SUFFIX}-instance-{position}"))
            .with_address(address)
            .with_port(*port)
            .with_weights(*weights)
            .with_proxy(proxy)
            .with_connect(connect.clone());
        stand_in(gateway, Service { tagged_addresses: tagged_addresses.clone(), ..sidecar })
    });
    posing.collect()
}

fn peer_meta(view: CatalogView<'_, '_>, name: &str, parties: &Parties, domain: &str) -> PeerMeta {
    let Parties { datacenter, peer } = parties;
    let chain =
        view.discovery_chain(&ChainRequest::new(name, datacenter, domain)).map(|it| it.value);
    let protocol = chain.as_ref().map_or("tcp", |chain| &chain.protocol);
    let mut identities = vec![
        service_spiffe_id(domain, datacenter, name),
        mesh_gateway_spiffe_id(domain, datacenter),
    ];
    // A gateway ends TLS only for HTTP. Otherwise the caller meets each target's own certificate.
    let targets = chain.iter().flat_map(|chain| chain.targets.keys());
    for target in targets.filter(|it| !it.is_imported() && !is_http_like(protocol)) {
        let identity = service_spiffe_id(domain, &target.datacenter, &target.service);
        if !identities.contains(&identity) {
            identities.push(identity);
        }
    }
    PeerMeta::new(protocol)
        .with_sni([format!("{name}.default.default.{peer}.external.{domain}")])
        .with_spiffe_id(identities)
}

/// `service` on the node of `row`, and as healthy as `row` is.
fn stand_in(row: &ServiceHealth, mut service: Service) -> ServiceHealth {
    service.tagged_addresses.remove(VirtualIp::TAG);
    let node = Node { create_index: 0, modify_index: 0, ..Node::clone(&row.node) };
    let is_maintenance =
        |id: &str| id == "_node_maintenance" || id.starts_with("_service_maintenance:");
    let statuses = row.checks.iter().map(|check| match is_maintenance(&check.id) {
        true => CheckStatus::Maintenance,
        false => check.status,
    });
    let overall = statuses.max().map(|status| Check {
        service_name: service.name.clone(),
        ..Check::new(format!("{}:overall-check", service.id), status)
            .with_name("overall-check")
            .with_node(&node.name)
            .for_service(&service.id)
    });
    ServiceHealth::new(node, service, Vec::from_iter(overall.map(Arc::new)))
}
