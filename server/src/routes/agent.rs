//! What the server says of itself, and the services on its own node.

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::json;
use watchpost::acl::Authorizer;
use watchpost::filter::Filter;
use watchpost::unstable::is_blank;
use watchpost::{
    CatalogView, Check, Command, Deregistration, Node, Registration, Scope, Service, TxnOp, Verb,
};

use super::params::Params;
use super::query::Answer;
use super::reads::by_id;
use crate::agent::SERVER_SERVICE;
use crate::cluster::Freshness;
use crate::http::body::{Fields, parse_request};
use crate::http::{ApiError, read_body};

pub async fn datacenters(params: Params) -> Answer {
    let own = &*params.agent.node.datacenter;
    params.json(&Vec::from_iter([own].into_iter().chain(params.agent.remotes.names())))
}

/// Clients ask this before anything else, so it takes no rule. A wrong secret is still refused.
pub async fn describe(params: Params) -> Answer {
    let (node, address) = (&params.agent.node, params.agent.address());
    let id = params.agent.node_id(params.agent.catalog.read().view());
    params.json(&json!({
        "Config": {
            "Datacenter": node.datacenter,
            "PrimaryDatacenter": params.agent.primary_datacenter(),
            "NodeName": node.name,
            "NodeID": id,
            "Server": true,
            "Version": env!("CARGO_PKG_VERSION"),
        },
        "Member": {"Name": node.name, "Addr": address.ip(), "Port": address.port(), "Status": 1},
        "Meta": node.meta,
    }))
}

pub async fn services(params: Params) -> Answer {
    let (node, filter) =
        (params.agent.node.name.clone(), Filter::<Service>::parse(&params.reading.filter)?);
    params
        .answer(move |view, caller| {
            view.node_services(&node).map(|found| {
                let mut services =
                    caller.readable(found.into_iter().flat_map(|found| found.services));
                // A Consul agent does not list the server's own service.
                services.retain(|service| service.id != SERVER_SERVICE && filter.matches(service));
                by_id(services)
            })
        })
        .await
}

pub async fn register(params: Params, body: Body) -> Answer {
    let body = read_body(body).await?;
    let (mut service, mut definition): (Service, _) =
        (parse_request(&body)?, Fields::parse(&body)?);
    service.name = definition.take("Name", "text")?;
    if service.name.is_empty() {
        return Err(ApiError::bad_request("Missing service name: Name is empty"));
    }
    // Clients send an absent check as null, as `{}`, or with every field empty.
    if ["Check", "Checks"].iter().any(|key| !is_blank(&definition.take_value(key))) {
        return Err(ApiError::not_implemented(
            "running checks; leave out Check and Checks, and report results through /v1/catalog/register",
        ));
    }
    if service.connect.sidecar_service.is_some() {
        return Err(ApiError::not_implemented(
            "Connect.SidecarService; register the proxy as a service of its own",
        ));
    }
    params.fill_scope(&mut service.partition, Some(&mut service.namespace));
    let (agent, replaces) = (&params.agent, params.flag("replace-existing-checks")?);
    loop {
        if let Some(cluster) = agent.cluster.as_ref().filter(|_| replaces) {
            cluster.catch_up(Freshness::Leased).await?;
        }
        let command = registration(agent.catalog.read().view(), &agent.node, &service, replaces);
        match params.apply(command).await? {
            // Another write has changed one of the checks since they were listed.
            Err(error) if error.is_stale() => {}
            outcome => return Ok(outcome.map(|_| ().into_response())?),
        }
    }
}

fn registration(
    view: CatalogView<'_, '_>,
    node: &Node,
    service: &Service,
    replaces_checks: bool,
) -> Command {
    let id = if service.id.is_empty() { &service.name } else { &service.id };
    let scope =
        Scope::local().with_partition(&service.partition).with_namespace(&service.namespace);
    let checks = replaces_checks.then(|| view.in_scope(&scope).node_checks(&node.name).value);
    let own =
        checks.iter().flatten().filter(|it| it.service_id.to_lowercase() == id.to_lowercase());
    let mut operations =
        Vec::from_iter(own.map(|it| TxnOp::check(Verb::DeleteCas, Check::clone(it))));
    if operations.is_empty() {
        let node = Registration::new(node.clone()).with_skip_node_update(true);
        return node.with_service(service.clone()).into();
    }
    operations.push(TxnOp::service(Verb::Set, &node.name, service.clone()));
    operations.into()
}

pub async fn deregister(Path(id): Path<String>, params: Params) -> Answer {
    let request =
        Deregistration::service(&params.agent.node.name, &id).in_scope(&params.reading.scope);
    if !params.apply(request).await??.changed {
        return Err(ApiError::not_found(format_args!("Unknown service ID {id:?}")));
    }
    Ok(().into_response())
}

#[cfg(test)]
mod tests {
    use watchpost::{Catalog, CheckStatus};

    use super::*;

    #[test]
    fn replacing_checks_spares_one_that_has_moved_to_another_instance_meanwhile() {
        let (catalog, node) = (Catalog::new(), Node::new("a", "127.0.0.1"));
        let give_check_to = |name| {
            let check = Check::new("up", CheckStatus::Passing).for_service(name);
            let instance = Registration::new(node.clone()).with_service(Service::new(name));
            catalog.apply(instance.with_check(check)).unwrap();
        };
        let replacing = || registration(catalog.read().view(), &node, &Service::new("web"), true);
        give_check_to("web");
        let late = replacing();
        give_check_to("db");
        assert!(catalog.apply(late).unwrap_err().is_stale());
        catalog.apply(replacing()).unwrap();
        assert_eq!(catalog.read().view().service_checks("db").value.len(), 1);
    }
}
