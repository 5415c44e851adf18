//! What the server says of itself, and the services on its own node.

use axum::body::Body;
use axum::extract::Path;
use axum::response::IntoResponse;
use serde_json::json;
use watchpost::acl::Authorizer;
use watchpost::filter::Filter;
use watchpost::unstable::is_blank;
use watchpost::{Check, Command, Deregistration, Registration, Scope, Service, TxnOp, Verb};

use super::params::Params;
use super::query::Answer;
use super::reads::by_id;
use crate::agent::{Agent, SERVER_SERVICE};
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
    let node = params.agent.node.clone();
    let removals = match params.flag("replace-existing-checks")? {
        true => removals_of_checks(&params.agent, &service).await?,
        false => Vec::new(),
    };
    let command: Command = if removals.is_empty() {
        Registration::new(node).with_skip_node_update(true).with_service(service).into()
    } else {
        Vec::from_iter(removals.into_iter().chain([TxnOp::service(Verb::Set, node.name, service)]))
            .into()
    };
    params.apply(command).await??;
    Ok(().into_response())
}

async fn removals_of_checks(agent: &Agent, service: &Service) -> Result<Vec<TxnOp>, ApiError> {
    if let Some(cluster) = &agent.cluster {
        cluster.catch_up(Freshness::Leased).await?;
    }
    let id = if service.id.is_empty() { &service.name } else { &service.id };
    let scope =
        Scope::local().with_partition(&service.partition).with_namespace(&service.namespace);
    let checks = agent.catalog.read().view().in_scope(&scope).node_checks(&agent.node.name).value;
    let own = checks.iter().filter(|check| check.service_id.to_lowercase() == id.to_lowercase());
    Ok(own.map(|check| TxnOp::check(Verb::Delete, Check::clone(check))).collect())
}

pub async fn deregister(Path(id): Path<String>, params: Params) -> Answer {
    let request =
        Deregistration::service(&params.agent.node.name, &id).in_scope(&params.reading.scope);
    if !params.apply(request).await??.changed {
        return Err(ApiError::not_found(format_args!("Unknown service ID {id:?}")));
    }
    Ok(().into_response())
}
