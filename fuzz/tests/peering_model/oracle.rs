//! What a peer should hold, worked out from a dump of the exporter's nodes, one line to a record.

use std::collections::BTreeSet;

use watchpost::config::{ConfigKind, ExportedServices};
use watchpost::{Catalog, CheckStatus, Node, NodeInfo, Service, ServiceKind};

use crate::cluster::dump;

pub type Lines = BTreeSet<String>;

/// Without indexes, or whose rows they are.
pub fn lines(nodes: &[NodeInfo]) -> Lines {
    let mut lines = Lines::new();
    for NodeInfo { node, services, checks, .. } in nodes {
        lines.insert(node_line(node));
        lines.extend(services.iter().map(|service| service_line(node, service)));
        lines.extend(checks.iter().map(|it| check_line(node, &it.id, &it.service_id, it.status)));
    }
    lines
}

pub fn exported(catalog: &Catalog, peer: &str) -> Lines {
    let (nodes, snapshot) = (dump(catalog, ""), catalog.read());
    let instances = || nodes.iter().flat_map(|at| at.services.iter().map(move |it| (at, &**it)));
    let of_kind = |kind| instances().filter(move |(_, it)| it.kind == kind);
    let resolvers = snapshot.view().config_entries(ConfigKind::ServiceResolver).value;
    let resolved = Vec::from_iter(resolvers.iter().map(|it| it.name().to_lowercase()));

    let entry = snapshot.view().config::<ExportedServices>("default").value;
    let listed = entry.iter().flat_map(|it| &it.services);
    let listed = listed.filter(|it| it.consumers.iter().any(|to| to.peer.to_lowercase() == peer));
    let mut names = BTreeSet::from_iter(listed.map(|it| it.name.to_lowercase()));
    if names.remove("*") {
        names.extend(of_kind(ServiceKind::Typical).map(|(_, it)| it.name.to_lowercase()));
        names.extend(resolved.clone());
    }
    names.retain(|name| name != "consul" && !name.ends_with("-sidecar-proxy"));

    let mut lines = Lines::new();
    let mut add = |at: &NodeInfo, real: &Service, id: &str, line| {
        lines.extend([node_line(&at.node), line]);
        let check = format!("{id}:overall-check");
        lines.extend(overall(at, real).map(|status| check_line(&at.node, &check, id, status)));
    };
    for name in &names {
        let is_it = |other: &str| other.to_lowercase() == *name;
        for (at, service) in of_kind(ServiceKind::Typical).filter(|(_, it)| is_it(&it.name)) {
            let plain = service.clone().with_connect(Default::default());
            add(at, service, &service.id, service_line(&at.node, &plain));
        }
        if resolved.contains(name)
            || instances().any(|(_, it)| it.connect_name().is_some_and(is_it))
        {
            for (position, (at, gateway)) in of_kind(ServiceKind::MeshGateway).enumerate() {
                let id = format!("{name}-sidecar-proxy-instance-{position}");
                let proxy = Service::connect_proxy(format!("{name}-sidecar-proxy"), name);
                let proxy = proxy.with_id(&id).with_port(gateway.port);
                add(at, gateway, &id, service_line(&at.node, &proxy));
            }
        }
    }
    lines
}

fn overall(at: &NodeInfo, service: &Service) -> Option<CheckStatus> {
    let applies = |owner: &str| owner.is_empty() || owner.eq_ignore_ascii_case(&service.id);
    let checks = Vec::from_iter(at.checks.iter().filter(|it| applies(&it.service_id)));
    if checks.iter().any(|it| it.id.contains("maintenance")) {
        return Some(CheckStatus::Maintenance);
    }
    [CheckStatus::Critical, CheckStatus::Warning, CheckStatus::Passing]
        .into_iter()
        .find(|status| checks.iter().any(|it| it.status == *status))
}

fn node_line(node: &Node) -> String {
    format!("{} is {:?} at {}", node.name, node.id, node.address)
}

/// A stand-in's spelling is that of the export, which may have several.
fn service_line(node: &Node, service: &Service) -> String {
    let Service { kind, id, name, port, tags, .. } = service;
    let line = format!("{kind:?} {name} {id} {port} {tags:?} for {:?}", service.connect_name());
    let is_proxy = *kind == ServiceKind::ConnectProxy;
    format!("{} runs {}", node.name, if is_proxy { line.to_lowercase() } else { line })
}

fn check_line(node: &Node, id: &str, owner: &str, status: CheckStatus) -> String {
    format!("{} has {id} of {owner:?} {status}", node.name).to_lowercase()
}
